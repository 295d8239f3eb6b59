// The choice among vector paths, for code that es_add_simd_sources compiles once per path.
#ifndef ENVSCALE_SIMD_H
#define ENVSCALE_SIMD_H

#include "common/api.h"

#define ES_JOIN_(name, suffix) name##_##suffix
#define ES_JOIN(name, suffix) ES_JOIN_(name, suffix)
// In such a source, ES_SIMD_NAME(draw) is draw_portable, draw_avx2 or draw_avx512.
#define ES_SIMD_NAME(name) ES_JOIN(name, ES_SIMD_SUFFIX)

#ifdef __x86_64__
#define ES_SIMD_DECLARE(type, name) extern type name##_portable, name##_avx2, name##_avx512
#define ES_SIMD_PICK(simd, name)             \
  ((simd) == ES_SIMD_AVX512 ? &name##_avx512 \
   : (simd) == ES_SIMD_AVX2 ? &name##_avx2   \
                            : &name##_portable)
#else
#define ES_SIMD_DECLARE(type, name) extern type name##_portable
#define ES_SIMD_PICK(simd, name) ((void)(simd), &name##_portable)
#endif

#endif
