// Like every api.h, this is also read by cffi, so it has no preprocessor lines.

typedef enum es_simd { ES_SIMD_PORTABLE, ES_SIMD_AVX2, ES_SIMD_AVX512 } es_simd;

// The widest vector path that this CPU and kernel can run.
es_simd es_best_simd(void);
