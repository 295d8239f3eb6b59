target_sources(es_core PRIVATE engine.c guard.c set_const.c workspace.c)
