// Arithmetic and random draws that round as NumPy's do.
#ifndef ENVSCALE_PROGRAM_NUMPY_MATH_H
#define ENVSCALE_PROGRAM_NUMPY_MATH_H

#include <math.h>

#include "envscale/random.h"

#include "common/mt19937.h"

static inline double clip(double value, double low, double high) {
  value = low > value ? low : value;
  return high < value ? high : value;
}

// np.sum(np.square(np.clip(values, low, high)))
double es_numpy_sum_of_squares(const double *values, int count, double low, double high);
// The same, for values that were float32.
float es_numpy_sum_of_squares32(const double *values, int count, double low, double high);

// Generator.standard_normal(), given NumPy's own function for it.
double es_numpy_normal(double (*standard_normal)(void *bit_generator), es_rng *rng);

// RandomState's random_sample(), randn() and randint(highest + 1).
double es_numpy_legacy_double(es_mt19937 *twister);
double es_numpy_legacy_normal(es_mt19937 *twister, double *spare, double *has_spare);
uint32_t es_numpy_legacy_integer(es_mt19937 *twister, uint32_t highest);

#endif
