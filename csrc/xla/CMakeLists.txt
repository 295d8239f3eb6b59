target_sources(es_core PRIVATE call.c handler.c)
