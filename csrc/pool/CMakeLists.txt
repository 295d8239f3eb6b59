file(GLOB pool_sources CONFIGURE_DEPENDS *.c)
target_sources(es_core PRIVATE ${pool_sources})
