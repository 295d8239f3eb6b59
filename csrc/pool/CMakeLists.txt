target_sources(es_core PRIVATE actions.c advance.c event.c ledger.c pool.c queue.c states.c whole.c workers.c)
