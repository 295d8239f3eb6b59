target_sources(es_core PRIVATE numpy_math.c program.c rules.c)
