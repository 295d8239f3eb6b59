target_sources(es_core PRIVATE queries.c step.c)
