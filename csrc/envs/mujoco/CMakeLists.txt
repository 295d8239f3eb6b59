target_sources(es_core PRIVATE engine.c set_const.c workspace.c)
