target_sources(es_core PRIVATE queries.c step.c)
es_add_simd_sources(ray SOURCES ray.c)
