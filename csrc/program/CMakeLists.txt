target_sources(es_core PRIVATE draws.c rules.c verify.c)
es_add_simd_sources(program SOURCES interpret.c OPTIONS -fno-math-errno)
