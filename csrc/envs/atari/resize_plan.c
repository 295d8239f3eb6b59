#include <math.h>
#include <string.h>

#include "envs/atari/resize.h"

static double scale_of(const resize_axis *axis) {
  return 1 / ((double)axis->size / axis->source_size);
}

static void add_tap(resize_axis *axis, int output, int *tap, int pixel, double weight) {
  if (*tap == 0) axis->first[output] = pixel;
  axis->weights[*tap * axis->padded + output] = (float)weight;
  if (++*tap > axis->taps) axis->taps = *tap;
}

static void plan_shrinking(resize_axis *axis, bool only_sums) {
  const double scale = scale_of(axis), negligible = 1e-3;
  for (int i = 0; i < axis->size; i++) {
    double start = i * scale, end = start + scale;
    double cell = fmin(scale, axis->source_size - start), divisor = only_sums ? 1 : cell;
    int last = (int)fmin(floor(end), axis->source_size - 1), first = (int)fmin(ceil(start), last);
    int tap = 0;
    if (first - start > negligible) add_tap(axis, i, &tap, first - 1, (first - start) / divisor);
    for (int pixel = first; pixel < last; pixel++) add_tap(axis, i, &tap, pixel, 1 / divisor);
    if (end - last > negligible) {
      add_tap(axis, i, &tap, last, fmin(fmin(end - last, 1), cell) / divisor);
    }
  }
  for (int i = axis->size; i < axis->padded; i++) axis->first[i] = axis->first[axis->size - 1];
}

// The weights are whole numbers that add up to ENLARGING_ONE.
static void add_two_taps(resize_axis *axis, int output, int pixel, float share) {
  int tap = 0;
  add_tap(axis, output, &tap, pixel, rintf((1 - share) * ENLARGING_ONE));
  add_tap(axis, output, &tap, pixel + 1, rintf(share * ENLARGING_ONE));
}

// Rows beyond an edge keep their weights, and repeat the row at the edge.
static void plan_bilinear(resize_axis *axis, bool clamps) {
  for (int i = 0; i < axis->size; i++) {
    float place = (float)((i + 0.5) * scale_of(axis) - 0.5);
    if (clamps) place = fminf(fmaxf(place, 0), (float)axis->source_size - 1);
    add_two_taps(axis, i, (int)floorf(place), place - floorf(place));
  }
}

static void plan_enlarging(resize_axis *axis) {
  for (int i = 0; i < axis->size; i++) {
    int pixel = (int)floor(i * scale_of(axis));
    float share = (float)(i + 1 - (pixel + 1) * ((double)axis->size / axis->source_size));
    share = share <= 0 || pixel >= axis->source_size - 1 ? 0 : share - floorf(share);
    add_two_taps(axis, i, pixel, share);
  }
}

static bool plan_groups(resize_plan *plan) {
  const resize_axis *axis = &plan->across;
  for (int i = 0; i < axis->padded; i++) {
    int offset = axis->first[i] - axis->first[i - i % GROUP_OUTPUTS];
    if (offset + axis->taps > GROUP_PIXELS) return false;
    for (int tap = 0; tap < axis->taps; tap++) {
      plan->shuffles[tap * axis->padded + i] = 0x80808000u | (uint32_t)(offset + tap);
    }
  }
  return true;
}

static void find_readers(resize_plan *plan) {
  const resize_axis *axis = &plan->across;
  for (int i = 0; i < axis->size; i++) {
    for (int pixel = axis->first[i]; pixel < axis->first[i] + axis->taps && pixel < WIDTH;
         pixel++) {
      if (!plan->readers[pixel / 8].end) plan->readers[pixel / 8].first = (uint8_t)i;
      plan->readers[pixel / 8].end = (uint8_t)(i + 1);
    }
  }
}

static int find_equal_row(const resize_axis *axis, int row) {
  for (int earlier = row - 1; earlier >= 0; earlier--) {
    bool is_equal = true;
    for (int at = 0; at < axis->taps * axis->padded; at += axis->padded) {
      is_equal &= axis->weights[at + earlier] == axis->weights[at + row];
    }
    if (is_equal) return earlier;
  }
  return -1;
}

static void set_sizes(resize_axis *axis, int source_size, int size) {
  axis->source_size = source_size;
  axis->size = size;
  axis->padded = (size + RESIZE_LANES - 1) / RESIZE_LANES * RESIZE_LANES;
}

void atari_plan_resize(resize_plan *plan, int source_height, int height, int width,
                       bool is_bilinear) {
  memset(plan, 0, sizeof *plan);
  set_sizes(&plan->across, WIDTH, width);
  set_sizes(&plan->down, source_height, height);
  is_bilinear &= 2 * width != WIDTH || 2 * height != source_height;  // halving is always by area
  plan->interpolates = is_bilinear || width > WIDTH || height > source_height;
  if (is_bilinear) {
    plan_bilinear(&plan->across, true);
    plan_bilinear(&plan->down, false);
    return;
  }
  if (plan->interpolates) {
    plan_enlarging(&plan->across);
    plan_enlarging(&plan->down);
    return;
  }
  double across = scale_of(&plan->across), down = scale_of(&plan->down);
  bool is_whole = across == rint(across) && down == rint(down);
  plan->factor = is_whole ? 1 / (float)(across * down) : 1;
  plan->bias = across == 2 && down == 2 ? 0.125f : 0;  // halving alone rounds ties up
  plan_shrinking(&plan->across, is_whole);
  plan_shrinking(&plan->down, is_whole);
  plan->has_groups = plan_groups(plan);
  find_readers(plan);
  for (int row = 0; row < height; row++) plan->equal_rows[row] = find_equal_row(&plan->down, row);
}
