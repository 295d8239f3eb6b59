// Forced ahead of a lanes source, so that its AVX-512 path compiles to plain C and runs on any
// x86-64 CPU. It tests the logic of eight lanes and bit masks, not the machine code.
#ifndef ENVSCALE_AVX512_EMULATION_H
#define ENVSCALE_AVX512_EMULATION_H

#include <immintrin.h>
#include <math.h>

typedef double eight __attribute__((vector_size(64)));

static eight emulated_set1(double x) { return (eight){x, x, x, x, x, x, x, x}; }

static eight emulated_fmadd(eight a, eight b, eight c) {
  for (int i = 0; i < 8; i++) c[i] = fma(a[i], b[i], c[i]);
  return c;
}

static eight emulated_sqrt(eight x) {
  for (int i = 0; i < 8; i++) x[i] = sqrt(x[i]);
  return x;
}

static eight emulated_min(eight a, eight b) {
  for (int i = 0; i < 8; i++) a[i] = a[i] < b[i] ? a[i] : b[i];
  return a;
}

static eight emulated_max(eight a, eight b) {
  for (int i = 0; i < 8; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
  return a;
}

static __mmask8 emulated_compare_CMP_LT_OQ(eight a, eight b) {
  __mmask8 bits = 0;
  for (int i = 0; i < 8; i++) bits |= (__mmask8)((a[i] < b[i]) << i);
  return bits;
}

static eight emulated_blend(__mmask8 bits, eight where_clear, eight where_set) {
  for (int i = 0; i < 8; i++) {
    if (bits >> i & 1) where_clear[i] = where_set[i];
  }
  return where_clear;
}

#undef _mm512_cmp_pd_mask  // without optimisation these two are macros
#undef _mm512_mask_blend_pd
#define _mm512_set1_pd emulated_set1
#define _mm512_fmadd_pd emulated_fmadd
#define _mm512_sqrt_pd emulated_sqrt
#define _mm512_min_pd emulated_min
#define _mm512_max_pd emulated_max
#define _mm512_cmp_pd_mask(a, b, predicate) emulated_compare##predicate(a, b)
#define _mm512_mask_blend_pd emulated_blend
#define __AVX512F__ 1

#endif
