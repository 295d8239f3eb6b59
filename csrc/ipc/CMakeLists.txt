target_sources(es_core PRIVATE channel.c queue.c)
