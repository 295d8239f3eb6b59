// The area filter, which leaves out the work for whatever equals the row above. Compiled once per
// vector path.
#include <string.h>

#include "envs/atari/resize.h"

#ifdef __AVX2__
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif

typedef float floats __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t integers __attribute__((vector_size(4 * LANES)));

// Pools a row into `pooled`, and returns a bit for each 8 pixels that have changed there.
ALWAYS_INLINE uint32_t pool_row(const uint8_t *one, const uint8_t *other,
                                uint8_t *restrict pooled) {
  uint32_t changes = 0;
#ifdef __AVX2__
  for (int x = 0; x < WIDTH; x += 32) {
    __m256i now = _mm256_max_epu8(_mm256_loadu_si256((const __m256i *)(one + x)),
                                  _mm256_loadu_si256((const __m256i *)(other + x)));
    __m256i is_same = _mm256_cmpeq_epi64(now, *(const __m256i *)(pooled + x));
    changes |= (uint32_t)(_mm256_movemask_pd((__m256d)is_same) ^ 15) << x / 8;
    *(__m256i *)(pooled + x) = now;
  }
#else
  uint8_t now[WIDTH];
  for (int x = 0; x < WIDTH; x++) now[x] = one[x] > other[x] ? one[x] : other[x];
  if (!memcmp(now, pooled, WIDTH)) return 0;
  for (int x = 0; x < WIDTH; x += 8) changes |= (uint32_t)!!memcmp(now + x, pooled + x, 8) << x / 8;
  memcpy(pooled, now, WIDTH);
#endif
  return changes;
}

#ifdef __AVX2__
ALWAYS_INLINE void shrink_groups(const resize_plan *plan, int taps, int padded,
                                 const uint8_t *pixels, float *row) {
  const resize_axis *axis = &plan->across;
  for (int i = 0; i < padded; i += LANES) {
    __m256i bytes = _mm256_loadu2_m128i((const __m128i *)(pixels + axis->first[i + GROUP_OUTPUTS]),
                                        (const __m128i *)(pixels + axis->first[i]));
    floats sum = {0};
    for (int tap = 0, at = i; tap < taps; tap++, at += padded) {
      __m256i values = _mm256_shuffle_epi8(bytes, *(const __m256i *)&plan->shuffles[at]);
      floats term = (floats)_mm256_cvtepi32_ps(values) * *(const floats *)&axis->weights[at];
      if (tap) term += sum;
      sum = term;
    }
    *(floats *)&row[i] = sum;
  }
}
#endif

// `above` is the last row that was shrunk, and `changes` says how this one differs from it.
ALWAYS_INLINE void shrink_row(const resize_plan *plan, int taps, int padded, const uint8_t *pixels,
                              uint32_t changes, const float *above, float *row) {
#ifdef __AVX2__
  if (plan->has_groups) {
    shrink_groups(plan, taps, padded, pixels, row);
    return;
  }
#endif
  const resize_axis *axis = &plan->across;
  memcpy(row, above, (size_t)padded * sizeof *row);
  for (int i = 0; changes; changes &= changes - 1) {
    int word = __builtin_ctz(changes);
    if (i < plan->readers[word].first) i = plan->readers[word].first;
    for (; i < plan->readers[word].end; i++) {
      const uint8_t *first = pixels + axis->first[i];
      float sum = first[0] * axis->weights[i];
      for (int tap = 1; tap < taps; tap++) sum += first[tap] * axis->weights[tap * padded + i];
      row[i] = sum;
    }
  }
}

// Rounds half to even, and writes LANES bytes.
ALWAYS_INLINE void store_rounded(floats values, uint8_t *to) {
#ifdef __AVX2__
  __m256i whole = _mm256_cvtps_epi32(values);
  __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
  _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(words, words));
#else
  integers whole = (integers)(values + 0x1p23f);  // the low bits of such a float are its value
  for (int i = 0; i < LANES; i++) to[i] = (uint8_t)whole[i];
#endif
}

ALWAYS_INLINE void blend_rows(const resize_plan *plan, int taps, int width, int output,
                              const float *const *rows, uint8_t *restrict to) {
  const float *weights = &plan->down.weights[output];
  const int stride = plan->down.padded;
  const bool scales = plan->factor != 1;
  for (int x = 0; x < width; x += LANES) {
    floats sum = *(const floats *)&rows[0][x] * weights[0];
    for (int tap = 1; tap < taps; tap++)
      sum += *(const floats *)&rows[tap][x] * weights[tap * stride];
    if (scales) sum = sum * plan->factor + plan->bias;
    if (x + LANES <= width) {
      store_rounded(sum, to + x);
    } else {
      uint8_t last[LANES];
      store_rounded(sum, last);
      memcpy(to + x, last, (size_t)(width - x));
    }
  }
}

// Distinct shrunk rows go round a ring that is just long enough, so that they stay in the cache.
ALWAYS_INLINE void shrink(const resize_plan *plan, int taps_across, int taps_down, int width,
                          const uint8_t *one, const uint8_t *other, uint8_t *image,
                          resize_scratch *scratch) {
  const resize_axis *down = &plan->down;
  const int padded = (width + RESIZE_LANES - 1) / RESIZE_LANES * RESIZE_LANES;
  const float *rows[2 * MAX_HEIGHT];
  float *newest = memset(scratch->rows, 0, (size_t)padded * sizeof *newest);
  memset(scratch->pooled, 0, sizeof scratch->pooled);
  for (int i = 0, y = 0, last_change = 0; i < down->size; i++) {
    for (; y < down->first[i] + taps_down; y++) {
      uint32_t changes =
          y < down->source_size ? pool_row(one + y * WIDTH, other + y * WIDTH, scratch->pooled) : 0;
      if (changes) {
        float *row = newest == scratch->rows + taps_down * padded ? scratch->rows : newest + padded;
        shrink_row(plan, taps_across, padded, scratch->pooled, changes, newest, row);
        newest = row;
        last_change = y;
      }
      rows[y] = newest;
    }
    int earlier = plan->equal_rows[i];
    if (earlier >= 0 && last_change <= down->first[earlier]) {
      memcpy(image + i * width, image + earlier * width, (size_t)width);
    } else {
      blend_rows(plan, taps_down, width, i, &rows[down->first[i]], image + i * width);
    }
  }
}

void ES_SIMD_NAME(atari_shrink)(const resize_plan *plan, const uint8_t *one, const uint8_t *other,
                                uint8_t *image, resize_scratch *scratch) {
  int across = plan->across.taps, down = plan->down.taps, width = plan->across.size;
  if (across == 3 && down == 3 && width == 84) {  // the usual size, for the compiler to unroll
    shrink(plan, 3, 3, 84, one, other, image, scratch);
  } else {
    shrink(plan, across, down, width, one, other, image, scratch);
  }
}
