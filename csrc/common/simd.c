#include "common/simd.h"

// The features tested here are those that es_add_simd_sources turns on.
es_simd es_best_simd(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    int wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return wide ? ES_SIMD_AVX512 : ES_SIMD_AVX2;
  }
#endif
  return ES_SIMD_PORTABLE;
}
