// The kernels stay inside arrays of exactly their size, and every vector path gives one result.
// tests/test_wrappers.py compares the values with Gymnasium's.
#include <string.h>

#include "tests/check.h"
#include "wrappers/wrappers.h"

static uint64_t digest;

// Notes an array's bytes, and frees it.
static void finish(void *array, size_t size) {
  for (size_t i = 0; i < size; i++) digest = digest * 1099511628211 + ((uint8_t *)array)[i];
  free(array);
}

static void *numbers(bool doubles, int count) {
  void *array = malloc(count * (doubles ? sizeof(double) : sizeof(float)));
  for (int i = 0; i < count; i++) {
    if (doubles) ((double *)array)[i] = 1 + i * 37 % 101 / 7.0;
    if (!doubles) ((float *)array)[i] = 1 + i * 37 % 101 / 7.0f;
  }
  return array;
}

static void normalize(const es_wrapper_kernels *kernels, bool doubles, int rows, int width) {
  size_t real = doubles ? sizeof(double) : sizeof(float);
  void *batch = numbers(doubles, rows * width), *moments = numbers(doubles, width);
  void *work = numbers(doubles, 4 * width), *normalized = numbers(false, rows * width);
  void *bounds = numbers(false, 2 * rows * width), *clipped = numbers(false, rows * width);
  kernels->normalize(doubles, batch, rows, width, moments, moments, 3, true, 1e-8, work,
                     normalized);
  kernels->clip_each(normalized, rows * width, bounds, clipped);
  finish(work, 2 * width * real);
  finish(normalized, rows * width * sizeof(float));
  finish(clipped, rows * width * sizeof(float));
  free(batch), free(moments), free(bounds);
}

static void step(const es_wrapper_kernels *kernels, bool same_step, int count) {
  uint8_t *flags = malloc(count), *ended = calloc(count, 1);
  for (int i = 0; i < count; i++) flags[i] = i % 3 == 0;
  int endings = (count + 2) / 3;
  double *rewards = numbers(true, count), *report = numbers(true, 3 * (count + endings));
  double *normalized = numbers(true, count), *clipped = numbers(true, count);
  es_episodes episodes = {
      count, same_step, numbers(true, count), numbers(true, count), calloc(count, 8), ended};
  es_returns returns = {count, same_step, numbers(false, count), calloc(count, 4), 0, 1, 1};
  for (int repeat = 0; repeat < 2; repeat++) {
    CHECK(kernels->add_step(&episodes, rewards, flags, flags, 20) == endings);
    kernels->report_episodes(&episodes, 30, endings, report);
    CHECK(report[count + endings - 1] == report[(count - 1) / 3 * 3]);
    kernels->normalize_rewards(&returns, 0.9, true, true, 1e-8, rewards, flags, flags, normalized);
  }
  CHECK(returns.count == 1 + 2 * count - (same_step ? 0 : endings));
  kernels->clip(normalized, count, 0.5, 1, clipped);
  kernels->to_gray((uint8_t *)rewards, count, flags);
  finish(flags, count), finish(report, 3 * (count + endings) * 8), finish(clipped, count * 8);
  free(ended), free(rewards), free(normalized), free(returns.discounted), free(returns.ended);
  free(episodes.returns), free(episodes.start_times), free(episodes.lengths);
}

int main(void) {
  uint64_t portable = 0;
  for (es_simd path = ES_SIMD_PORTABLE; path <= es_best_simd(); path++) {
    digest = 0;
    for (int count = 1; count < 300; count += 1 + count / 8) {
      for (int choice = 0; choice < 2; choice++) {
        step(es_wrapper_kernels_for(path), choice, count);
        for (int width = 2; width < 36; width++) {
          normalize(es_wrapper_kernels_for(path), choice, count, width);
        }
      }
    }
    if (path == ES_SIMD_PORTABLE) portable = digest;
    CHECK(digest == portable);
  }
  return 0;
}
