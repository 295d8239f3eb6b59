// Max-pooling and OpenCV's INTER_AREA resize, to the bit: its single-precision weights, its order
// of additions, no fused multiply-add, and its other formulas for whole factors and for enlarging.
// Its INTER_LINEAR is the last of those with other weights.
#ifndef ENVSCALE_ATARI_RESIZE_H
#define ENVSCALE_ATARI_RESIZE_H

#include <stdalign.h>

#include "common/simd.h"
#include "envs/atari/machine.h"

enum {
  MAX_IMAGE_SIDE = 512,
  RESIZE_LANES = 8,
  MAX_WEIGHTS = 2560,  // taps times padded outputs, for any side up to MAX_HEIGHT
  GROUP_OUTPUTS = 4,   // the vector paths gather this many outputs' pixels from one load...
  GROUP_PIXELS = 16,   // ...of this many
  ENLARGING_ONE = 2048,
};

// Output i is the sum over its taps t of pixel first[i] + t times weights[t * padded + i].
typedef struct resize_axis {
  alignas(32) float weights[MAX_WEIGHTS];
  int32_t first[MAX_IMAGE_SIDE];
  int32_t source_size, size, padded, taps;
} resize_axis;

typedef struct resize_plan {
  resize_axis across, down;
  alignas(32) uint32_t shuffles[MAX_WEIGHTS];  // laid out as across.weights, if `has_groups`
  int32_t equal_rows[MAX_HEIGHT];              // the last earlier row with equal weights, or -1
  struct {
    uint8_t first, end;
  } readers[WIDTH / 8];  // the outputs that depend on each 8 pixels
  float factor, bias;    // for whole factors, which sum the pixels first
  bool has_groups, interpolates;
} resize_plan;

typedef struct resize_scratch {
  alignas(32) float rows[(MAX_HEIGHT + 1) * WIDTH];
  alignas(32) uint8_t pooled[WIDTH + 32];
} resize_scratch;

void atari_plan_resize(resize_plan *plan, int source_height, int height, int width,
                       bool is_bilinear);

// Resizes the larger of each pixel of two screens, which may be the same one.
typedef void resize_function(const resize_plan *plan, const uint8_t *one, const uint8_t *other,
                             uint8_t *image, resize_scratch *scratch);

resize_function atari_interpolate;
ES_SIMD_DECLARE(resize_function, atari_shrink);

#endif
