// A bit for each pixel of a line, in the widest vectors that this file is compiled for.
#ifndef ENVSCALE_ATARI_MASK_H
#define ENVSCALE_ATARI_MASK_H

#include <stdalign.h>
#include <string.h>

#include "envs/atari/machine.h"

#ifdef __AVX2__
#include <immintrin.h>
#define MASK_PARTS 1
#else
#define MASK_PARTS 2
#endif

enum { MASK_BYTES = 32, MASK_WORDS = WIDTH / 32 };

typedef uint32_t mask_part __attribute__((vector_size(MASK_BYTES / MASK_PARTS)));

// Pixel x is bit x % 32 of word x / 32. The layout is the same on every vector path.
typedef struct mask {
  alignas(MASK_BYTES) mask_part parts[MASK_PARTS];
} mask;

#define FOR_EACH_PART(i) for (int i = 0; i < MASK_PARTS; i++)

ALWAYS_INLINE mask mask_and(mask a, mask b) {
  FOR_EACH_PART(i) a.parts[i] &= b.parts[i];
  return a;
}

ALWAYS_INLINE mask mask_or(mask a, mask b) {
  FOR_EACH_PART(i) a.parts[i] |= b.parts[i];
  return a;
}

ALWAYS_INLINE mask mask_without(mask a, mask b) {
  FOR_EACH_PART(i) a.parts[i] &= ~b.parts[i];
  return a;
}

// Keeps the pixels of `a` at which a pattern, repeated every 32 pixels, has a 1.
ALWAYS_INLINE mask mask_and_pattern(mask a, uint32_t pattern) {
  FOR_EACH_PART(i) a.parts[i] &= pattern;
  return a;
}

ALWAYS_INLINE mask mask_choose(mask where, mask there, mask elsewhere) {
  return mask_or(mask_and(there, where), mask_without(elsewhere, where));
}

ALWAYS_INLINE uint32_t mask_word(const mask *a, int word) {
  uint32_t bits;
  memcpy(&bits, (const char *)a + word * sizeof bits, sizeof bits);
  return bits;
}

ALWAYS_INLINE bool mask_any(mask a) {
#ifdef __AVX2__
  return !_mm256_testz_si256((__m256i)a.parts[0], (__m256i)a.parts[0]);
#else
  mask_part both = a.parts[0] | a.parts[1];
  uint64_t halves[2];
  memcpy(halves, &both, sizeof halves);
  return halves[0] | halves[1];
#endif
}

#endif
