target_sources(es_core PRIVATE engine.c guard.c numpy_math.c program.c rules.c workspace.c)
