target_sources(es_core PRIVATE counter.c event.c futex.c memory.c)
