target_sources(es_core PRIVATE wrappers.c)
es_add_simd_sources(es_wrappers SOURCES kernels.c
  OPTIONS -O3 -fno-strict-aliasing -fno-math-errno -fno-trapping-math)
