#include "envs/mujoco/numpy_math.h"

enum { PARTIAL_SUMS = 8, LONGEST_BLOCK = 128 };

// NumPy halves a long sum, and adds a short one as eight interleaved sums and a tail.
#define DEFINE_SUM_OF_SQUARES(name, real)                                          \
  real name(const double *values, int count, es_mujoco_range range) {              \
    if (count > LONGEST_BLOCK) {                                                   \
      int half = count / 2 / PARTIAL_SUMS * PARTIAL_SUMS;                          \
      return name(values, half, range) + name(values + half, count - half, range); \
    }                                                                              \
    real p[PARTIAL_SUMS] = {0};                                                    \
    for (; count >= PARTIAL_SUMS; count -= PARTIAL_SUMS, values += PARTIAL_SUMS) { \
      for (int i = 0; i < PARTIAL_SUMS; i++) {                                     \
        real value = (real)clip(values[i], range);                                 \
        p[i] += value * value;                                                     \
      }                                                                            \
    }                                                                              \
    real sum = ((p[0] + p[1]) + (p[2] + p[3])) + ((p[4] + p[5]) + (p[6] + p[7]));  \
    for (int i = 0; i < count; i++) {                                              \
      real value = (real)clip(values[i], range);                                   \
      sum += value * value;                                                        \
    }                                                                              \
    return sum;                                                                    \
  }

DEFINE_SUM_OF_SQUARES(es_numpy_sum_of_squares, double)
DEFINE_SUM_OF_SQUARES(es_numpy_sum_of_squares32, float)

double es_numpy_scalar_square(double value) {
  volatile double two = 2;  // or the compiler would multiply, which now and then rounds otherwise
  return pow(value, two);
}

// NumPy's public bitgen_t.
typedef struct bit_generator {
  void *state;
  uint64_t (*next_uint64)(void *state);
  uint32_t (*next_uint32)(void *state);
  double (*next_double)(void *state);
  uint64_t (*next_raw)(void *state);
} bit_generator;

static uint64_t next_uint64(void *rng) { return es_rng_next(rng); }
static double next_double(void *rng) { return es_rng_double(rng); }

double es_numpy_normal(const es_mujoco_rules *rules, es_rng *rng) {
  bit_generator source = {.state = rng, .next_uint64 = next_uint64, .next_double = next_double};
  return rules->standard_normal(&source);
}
