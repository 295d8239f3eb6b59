// Arithmetic on one double per env. No operation mixes lanes, apart from the test `any`.
//
// Multiplications are fused only where the source says so, never at the compiler's choice. So
// adding a zero term leaves a lane's bits alone, and AVX2 and AVX-512 agree to the last bit.
#ifndef ENVSCALE_LANES_VECTOR_H
#define ENVSCALE_LANES_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#define RARELY(condition) __builtin_expect(condition, 0)

#if defined(__AVX512F__)
#include <immintrin.h>
#define WIDTH 8
typedef double vec __attribute__((vector_size(64)));
typedef __mmask8 mask;

INLINE vec splat(double x) { return _mm512_set1_pd(x); }
INLINE vec mul_add(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vec square_root(vec x) { return _mm512_sqrt_pd(x); }
INLINE mask below(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
INLINE vec choose(mask which, vec yes, vec no) { return _mm512_mask_blend_pd(which, no, yes); }
INLINE bool any(mask which) { return which; }
INLINE vec lesser(vec a, vec b) { return _mm512_min_pd(a, b); }
INLINE vec greater(vec a, vec b) { return _mm512_max_pd(a, b); }

#elif defined(__AVX2__)
#include <immintrin.h>
#define WIDTH 4
typedef double vec __attribute__((vector_size(32)));
typedef int64_t mask __attribute__((vector_size(32)));

INLINE vec splat(double x) { return _mm256_set1_pd(x); }
INLINE vec mul_add(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec square_root(vec x) { return _mm256_sqrt_pd(x); }
INLINE mask below(vec a, vec b) { return (mask)_mm256_cmp_pd(a, b, _CMP_LT_OQ); }
INLINE vec choose(mask which, vec yes, vec no) { return _mm256_blendv_pd(no, yes, (vec)which); }
INLINE bool any(mask which) { return _mm256_movemask_pd((vec)which); }
INLINE vec lesser(vec a, vec b) { return _mm256_min_pd(a, b); }
INLINE vec greater(vec a, vec b) { return _mm256_max_pd(a, b); }

#else
#define WIDTH 2
typedef double vec __attribute__((vector_size(16)));
typedef int64_t mask __attribute__((vector_size(16)));

INLINE vec splat(double x) { return (vec){x, x}; }
#ifdef FP_FAST_FMA
INLINE vec mul_add(vec a, vec b, vec c) {
  return (vec){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
}
#else
INLINE vec mul_add(vec a, vec b, vec c) { return a * b + c; }
#endif
INLINE vec square_root(vec x) { return (vec){sqrt(x[0]), sqrt(x[1])}; }
INLINE mask below(vec a, vec b) { return (mask)(a < b); }
INLINE vec choose(mask which, vec yes, vec no) {
  return (vec)((which & (mask)yes) | (~which & (mask)no));
}
INLINE bool any(mask which) { return which[0] | which[1]; }
INLINE vec lesser(vec a, vec b) { return choose(below(a, b), a, b); }
INLINE vec greater(vec a, vec b) { return choose(below(b, a), a, b); }
#endif

typedef uint64_t vec_bits __attribute__((vector_size(sizeof(vec))));

#define ZERO ((vec){0})
#define NO_LANES ((mask){0})
#define SIGN_BIT (UINT64_C(1) << 63)

INLINE mask is_negative(vec x) { return below(x, ZERO); }
INLINE mask is_positive(vec x) { return below(ZERO, x); }
#if WIDTH == 8
INLINE vec only(mask which, vec x) { return choose(which, x, ZERO); }
#else
INLINE vec only(mask which, vec x) { return (vec)(which & (mask)x); }
#endif
INLINE bool has_lane(mask which, int lane) { return only(which, splat(1))[lane] != 0; }
INLINE vec magnitude(vec x) { return (vec)((vec_bits)x & ~SIGN_BIT); }

INLINE vec clamp(vec x, const vec range[2]) { return lesser(greater(x, range[0]), range[1]); }

INLINE vec gather(const double *const rows[WIDTH], int64_t index) {
  vec gathered = ZERO;
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) gathered[lane] = rows[lane][index];
  return gathered;
}

INLINE vec polynomial(vec x, const double *highest_first, int count) {
  vec sum = splat(highest_first[0]);
  UNROLLED for (int i = 1; i < count; i++) sum = mul_add(sum, x, splat(highest_first[i]));
  return sum;
}

typedef struct cos_sin {
  vec cos, sin;
} cos_sin;

// Good to about 2e-16 for angles up to a million.
INLINE cos_sin cos_sin_of(vec angle) {
  static const double sine_series[] = {
      -1. / 1307674368000, 1. / 6227020800, -1. / 39916800, 1. / 362880,
      -1. / 5040,          1. / 120,        -1. / 6};
  static const double cosine_series[] = {1. / 20922789888000,
                                         -1. / 87178291200,
                                         1. / 479001600,
                                         -1. / 3628800,
                                         1. / 40320,
                                         -1. / 720,
                                         1. / 24,
                                         -1. / 2,
                                         1};
  // The head has 33 bits, so that its multiples are exact.
  const double quarter_turn_head = 0x1.921fb544p0, quarter_turn_tail = 0x1.0b4611a626331p-34;
  const double rounder = 0x1.8p52;  // adding it leaves the nearest integer in the lowest bits

  vec rounded = mul_add(angle, splat(M_2_PI), splat(rounder));
  vec quarters = rounded - rounder;
  vec rest = mul_add(quarters, splat(-quarter_turn_head), angle);
  rest = mul_add(quarters, splat(-quarter_turn_tail), rest);
  vec square = rest * rest;
  vec sine = mul_add(rest * square, polynomial(square, sine_series, 7), rest);
  vec cosine = polynomial(square, cosine_series, 9);

  vec_bits odd_sign = (vec_bits)rounded << 63;
  vec_bits half_turn_sign = ((vec_bits)rounded << 62) & SIGN_BIT;
  mask is_odd = is_negative((vec)(odd_sign | (vec_bits)splat(1)));
  return (cos_sin){
      .cos = (vec)((vec_bits)choose(is_odd, sine, cosine) ^ half_turn_sign ^ odd_sign),
      .sin = (vec)((vec_bits)choose(is_odd, cosine, sine) ^ half_turn_sign),
  };
}

#endif
