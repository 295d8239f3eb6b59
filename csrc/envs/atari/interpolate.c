// Interpolation in fixed point: for bilinear resizing, and for an image larger than the screen.
#include "envs/atari/resize.h"

static int larger(uint8_t a, uint8_t b) { return a > b ? a : b; }

static void stretch_row(const resize_axis *axis, const uint8_t *one, const uint8_t *other,
                        int *row) {
  for (int i = 0; i < axis->size; i++) {
    int left = axis->first[i], right = left + 1 < WIDTH ? left + 1 : left;
    row[i] = (larger(one[left], other[left]) * (int)axis->weights[i] +
              larger(one[right], other[right]) * (int)axis->weights[axis->padded + i]) >>
             4;
  }
}

void atari_interpolate(const resize_plan *plan, const uint8_t *one, const uint8_t *other,
                       uint8_t *image, resize_scratch *scratch) {
  (void)scratch;
  const resize_axis *down = &plan->down;
  int rows[2][MAX_IMAGE_SIDE], stretched[2] = {-1, -1};  // source row y goes into rows[y % 2]
  for (int i = 0; i < down->size; i++, image += plan->across.size) {
    int upper = down->first[i], lower = upper + 1 < down->source_size ? upper + 1 : upper;
    if (upper < 0) upper = 0;
    for (int y = upper; y <= lower; y++) {
      if (stretched[y % 2] == y) continue;
      stretch_row(&plan->across, one + y * WIDTH, other + y * WIDTH, rows[y % 2]);
      stretched[y % 2] = y;
    }
    int upper_weight = (int)down->weights[i], lower_weight = (int)down->weights[down->padded + i];
    for (int x = 0; x < plan->across.size; x++) {
      int sum =
          (upper_weight * rows[upper % 2][x] >> 16) + (lower_weight * rows[lower % 2][x] >> 16);
      image[x] = (uint8_t)((sum + 2) >> 2);
    }
  }
}
