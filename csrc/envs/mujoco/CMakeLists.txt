target_sources(es_core PRIVATE engine.c guard.c workspace.c)
