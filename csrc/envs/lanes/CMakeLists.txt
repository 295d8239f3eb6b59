target_sources(es_core PRIVATE lanes.c)
es_add_simd_sources(lanes SOURCES planar.c spatial.c OPTIONS -fno-math-errno)
