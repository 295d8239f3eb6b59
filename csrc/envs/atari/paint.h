// Turns masks into pixels, 32 at a time. Part of video.c, and compiled once per vector path.
#ifndef ENVSCALE_ATARI_PAINT_H
#define ENVSCALE_ATARI_PAINT_H

#include "envs/atari/video.h"

#ifdef __AVX2__

typedef __m256i pixels;

ALWAYS_INLINE pixels all_of(uint8_t colour) { return _mm256_set1_epi8((char)colour); }

ALWAYS_INLINE pixels cover(const video_tables *tables, pixels under, uint32_t where, pixels over) {
  (void)tables;
#ifdef __AVX512BW__
  return _mm256_mask_blend_epi8(where, under, over);
#else
  const int64_t each = 0x0101010101010101;
  const __m256i byte_of_pixel = _mm256_setr_epi64x(0, each, 2 * each, 3 * each);
  const __m256i bit_of_pixel = _mm256_set1_epi64x((int64_t)0x8040201008040201u);
  __m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi32((int)where), byte_of_pixel);
  __m256i is_set = _mm256_cmpeq_epi8(_mm256_and_si256(bytes, bit_of_pixel), bit_of_pixel);
  return _mm256_blendv_epi8(under, over, is_set);
#endif
}

#else

typedef uint64_t sixteen_pixels __attribute__((vector_size(16)));
typedef struct pixels {
  sixteen_pixels halves[2];
} pixels;

ALWAYS_INLINE pixels all_of(uint8_t colour) {
  uint64_t eight = colour * UINT64_C(0x0101010101010101);
  return (pixels){{{eight, eight}, {eight, eight}}};
}

ALWAYS_INLINE pixels cover(const video_tables *tables, pixels under, uint32_t where, pixels over) {
  if (!where) return under;
  for (int half = 0; half < 2; half++, where >>= 16) {
    sixteen_pixels is_set = {tables->spread[where & 0xFF], tables->spread[where >> 8 & 0xFF]};
    under.halves[half] ^= (under.halves[half] ^ over.halves[half]) & is_set;
  }
  return under;
}

#endif

enum { LAYERS = 3 };

// From the lowest up.
typedef struct layers {
  mask masks[LAYERS];
  pixels background, colours[LAYERS];
} layers;

ALWAYS_INLINE pixels compose(const video_tables *tables, const layers *l, int word) {
  pixels result = l->background;
  for (int i = 0; i < LAYERS; i++) {
    result = cover(tables, result, mask_word(&l->masks[i], word), l->colours[i]);
  }
  return result;
}

// Paints the row's pixels from `first` up to `end`, and no others.
ALWAYS_INLINE void paint(const video_tables *tables, const layers *l, uint8_t *row, int first,
                         int end) {
  if (end - first == WIDTH) {
    for (int word = 0; word < MASK_WORDS; word++) {
      pixels result = compose(tables, l, word);
      memcpy(row + 32 * word, &result, sizeof result);
    }
    return;
  }
  mask range = mask_without(tables->from[first], tables->from[end]);
  for (int word = first / 32; 32 * word < end; word++) {
    pixels result;
    memcpy(&result, row + 32 * word, sizeof result);
    result = cover(tables, result, mask_word(&range, word), compose(tables, l, word));
    memcpy(row + 32 * word, &result, sizeof result);
  }
}

#endif
