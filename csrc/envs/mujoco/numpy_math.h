// Arithmetic that rounds as NumPy's does.
#ifndef ENVSCALE_MUJOCO_NUMPY_MATH_H
#define ENVSCALE_MUJOCO_NUMPY_MATH_H

#include <math.h>

#include "envs/mujoco/rules.h"

#define UNBOUNDED ((es_mujoco_range){-INFINITY, INFINITY})

static inline double clip(double value, es_mujoco_range range) {
  value = range.low > value ? range.low : value;
  return range.high < value ? range.high : value;
}

static inline double multiply_add(double a, double b, double sum, bool fused) {
  return fused ? fma(a, b, sum) : a * b + sum;
}

// np.linalg.norm of a few values, which is the BLAS's dot product.
static inline double norm(const es_mujoco_rules *rules, const double *values, int count) {
  double sum = values[0] * values[0];
  for (int i = 1; i < count; i++) {
    sum = multiply_add(values[i], values[i], sum, rules->dot_is_fused);
  }
  return sqrt(sum);
}

// np.sum(np.square(np.clip(values, *range)))
double es_numpy_sum_of_squares(const double *values, int count, es_mujoco_range range);
// The same, for values that were float32.
float es_numpy_sum_of_squares32(const double *values, int count, es_mujoco_range range);
// value ** 2 of a scalar
double es_numpy_scalar_square(double value);
// Generator.standard_normal()
double es_numpy_normal(const es_mujoco_rules *rules, es_rng *rng);

#endif
