// Compiled once per vector path. The loops are plain C, in forms that compilers vectorise.
#include <math.h>
#include <string.h>

#include "wrappers/wrappers.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
enum { ROWS_AT_ONCE = 4, NARROW = 32, ROWS_AS_ONE = 16, FLAGS_AT_ONCE = 64 };

#define REAL float
#include "wrappers/normalize.h"
#undef REAL
#define REAL double
#include "wrappers/normalize.h"
#undef REAL

static void normalize(bool doubles, const void *batch, int64_t rows, int64_t width,
                      const void *means, const void *variances, double count, bool updates,
                      double epsilon, void *work, float *normalized) {
  size_t row_size = width * (doubles ? sizeof(double) : sizeof(float));
  memcpy(work, means, row_size);
  memcpy((char *)work + row_size, variances, row_size);
  void *scratch = (char *)work + 2 * row_size;
  if (doubles) {
    normalize_double(batch, rows, width, work, count, updates, epsilon, scratch, normalized);
  } else {
    normalize_float(batch, rows, width, work, count, updates, epsilon, scratch, normalized);
  }
}

// The flags, each 0 or 1, from `first` on as bits. Few are set, and a branch on each would miss.
static uint64_t bits_of(const uint8_t *flags, int32_t first, int32_t count) {
  uint64_t bits = 0;
  if (count - first < FLAGS_AT_ONCE) {
    for (int32_t i = first; i < count; i++) bits |= (uint64_t)(flags[i] & 1) << (i - first);
    return bits;
  }
  for (int i = 0; i < FLAGS_AT_ONCE; i += 8) {
    uint64_t eight;
    memcpy(&eight, flags + first + i, 8);
    bits |= (eight & 0x0101010101010101) * 0x0102040810204080 >> 56 << i;
  }
  return bits;
}

#define FOR_EACH_SET(id, flags, count)                                 \
  for (int32_t first = 0, id; first < (count); first += FLAGS_AT_ONCE) \
    for (uint64_t bits = bits_of(flags, first, count);                 \
         bits && (id = first + __builtin_ctzll(bits), 1); bits &= bits - 1)

static void begin_episode(const es_episodes *episodes, int32_t id, double now) {
  episodes->returns[id] = 0;
  episodes->lengths[id] = 0;
  episodes->start_times[id] = now;
}

static int32_t add_step(const es_episodes *episodes, const double *restrict rewards,
                        const uint8_t *restrict terminated, const uint8_t *restrict truncated,
                        double now) {
  int32_t count = episodes->num_envs, endings = 0;
  double *returns = episodes->returns;
  int64_t *lengths = episodes->lengths;
  uint8_t *ended = episodes->ended;
  for (int32_t id = 0; id < count; id++) {
    returns[id] += rewards[id];
    lengths[id]++;
  }
  if (!episodes->same_step) {  // that step was only the reset
    FOR_EACH_SET(id, ended, count) begin_episode(episodes, id, now);
  }
  for (int32_t id = 0; id < count; id++)
    endings += ended[id] = (terminated[id] | truncated[id]) != 0;
  return endings;
}

static void report_episodes(const es_episodes *episodes, double now, int32_t endings,
                            void *report) {
  int32_t count = episodes->num_envs;
  int64_t width = (int64_t)count + endings, next = count;
  memset(report, 0, 3 * width * sizeof(double));
  double *returns = report, *seconds = returns + 2 * width;
  int64_t *lengths = (int64_t *)report + width;
  FOR_EACH_SET(id, episodes->ended, count) {
    returns[id] = returns[next] = episodes->returns[id];
    lengths[id] = lengths[next] = episodes->lengths[id];
    seconds[id] = seconds[next] = rint((now - episodes->start_times[id]) * 1e6) / 1e6;
    next++;
    if (episodes->same_step) begin_episode(episodes, id, now);
  }
}

// In the order of NumPy's pairwise sum.
static float sum_of(const float *values, int32_t count) {
  if (count > 128) {
    int32_t half = count / 2 / 8 * 8;
    return sum_of(values, half) + sum_of(values + half, count - half);
  }
  float sum = 0;
  int32_t done = 0;
  if (count >= 8) {
    float __attribute__((vector_size(32))) parts, next;
    memcpy(&parts, values, sizeof parts);
    for (done = 8; done + 8 <= count; done += 8) {
      memcpy(&next, values + done, sizeof next);
      parts += next;
    }
    sum = ((parts[0] + parts[1]) + (parts[2] + parts[3])) +
          ((parts[4] + parts[5]) + (parts[6] + parts[7]));
  }
  for (; done < count; done++) sum += values[done];
  return sum;
}

static void add_moments(es_returns *running, float *values, int32_t count) {
  float mean = sum_of(values, count) / (float)count;
  for (int32_t i = 0; i < count; i++) values[i] = (values[i] - mean) * (values[i] - mean);
  float variance = sum_of(values, count) / (float)count;
  double shift = mean - running->mean, total = running->count + count;
  double spread = running->variance * running->count + variance * (float)count;
  running->mean += shift * count / total;
  running->variance = (spread + shift * shift * running->count * count / total) / total;
  running->count = total;
}

// Adds a step to the returns, and lists those that it changed. Returns their number.
static int32_t discount(int32_t num_envs, bool same_step, double gamma, bool rounds_product,
                        float *restrict returns, float *restrict ended,
                        const double *restrict rewards, const uint8_t *restrict terminated,
                        const uint8_t *restrict truncated, float *restrict changed) {
  if (same_step) memset(ended, 0, num_envs * sizeof *ended);
  for (int32_t id = 0; id < num_envs; id++) {
    double kept = rounds_product ? returns[id] * (float)gamma : returns[id] * gamma;
    float next = (float)(kept * (1 - terminated[id]) + rewards[id]);
    returns[id] = ended[id] != 0 ? returns[id] : next;
  }
  int32_t count = 0;
  for (int32_t id = 0; id < num_envs; id++) {
    uint32_t flag;
    memcpy(&flag, &ended[id], sizeof flag);
    changed[count] = returns[id];
    count += !flag;
  }
  for (int32_t id = 0; id < num_envs; id++) {
    int has_ended = terminated[id] | truncated[id];
    ended[id] = (float)has_ended;
    returns[id] = same_step & has_ended ? 0 : returns[id];
  }
  return count;
}

static void normalize_rewards(es_returns *returns, double gamma, bool rounds_product, bool updates,
                              double epsilon, const double *rewards, const uint8_t *terminated,
                              const uint8_t *truncated, double *normalized) {
  int32_t num_envs = returns->num_envs;
  float *changed = (float *)normalized;  // room that is free until the last loop
  int32_t count = discount(num_envs, returns->same_step, gamma, rounds_product, returns->discounted,
                           returns->ended, rewards, terminated, truncated, changed);
  if (updates && count) add_moments(returns, changed, count);
  double scale = sqrt(returns->variance + epsilon);
  for (int32_t id = 0; id < num_envs; id++) normalized[id] = rewards[id] / scale;
}

static void clip(const double *restrict values, int64_t count, double low, double high,
                 double *restrict clipped) {
  for (int64_t i = 0; i < count; i++) {
    double raised = values[i] < low ? low : values[i];
    clipped[i] = raised > high ? high : raised;
  }
}

static void clip_each(const float *restrict values, int64_t count, const float *restrict bounds,
                      float *restrict clipped) {
  for (int64_t i = 0; i < count; i++) {
    float low = bounds[i], high = bounds[count + i], raised = values[i] < low ? low : values[i];
    clipped[i] = raised > high ? high : raised;
  }
}

static void to_gray(const uint8_t *restrict rgb, int64_t pixels, uint8_t *restrict gray) {
  for (int64_t i = 0; i < pixels; i++, rgb += 3) {
    gray[i] = (uint8_t)(int32_t)(rgb[0] * 0.2125 + rgb[1] * 0.7154 + rgb[2] * 0.0721);
  }
}

const es_wrapper_kernels ES_SIMD_NAME(es_wrapper_kernels) = {
    .add_step = add_step,
    .report_episodes = report_episodes,
    .normalize_rewards = normalize_rewards,
    .clip = clip,
    .clip_each = clip_each,
    .normalize = normalize,
    .to_gray = to_gray,
};
