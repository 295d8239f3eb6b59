target_sources(es_core PRIVATE bell.c mail.c queue.c)
