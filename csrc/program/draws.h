// Random draws that equal NumPy's.
#ifndef ENVSCALE_PROGRAM_DRAWS_H
#define ENVSCALE_PROGRAM_DRAWS_H

#include "envscale/random.h"

#include "common/mt19937.h"

// Generator.standard_normal(), given NumPy's own function for it.
double es_numpy_normal(double (*standard_normal)(void *bit_generator), es_rng *rng);

// RandomState's random_sample(), randn() and randint(highest + 1).
double es_numpy_legacy_double(es_mt19937 *twister);
double es_numpy_legacy_normal(es_mt19937 *twister, double *spare, double *has_spare);
uint32_t es_numpy_legacy_integer(es_mt19937 *twister, uint32_t highest);

#endif
