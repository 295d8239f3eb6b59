#include "program/draws.h"

#include <math.h>

enum { MOST_DRAWS = 1000 };  // a damaged state may hold a twister that is stuck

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

double es_numpy_normal(double (*standard_normal)(void *bit_generator), es_rng *rng) {
  bit_generator source = {.state = rng, .next_uint64 = next_uint64, .next_double = next_double};
  return standard_normal(&source);
}

double es_numpy_legacy_double(es_mt19937 *twister) {
  uint32_t high = es_mt_next(twister) >> 5, low = es_mt_next(twister) >> 6;
  return (high * 0x1p26 + low) * 0x1p-53;
}

// Marsaglia's polar method, which gives two values at a time.
double es_numpy_legacy_normal(es_mt19937 *twister, double *spare, double *has_spare) {
  if (*has_spare) {
    *has_spare = 0;
    return *spare;
  }
  for (int draw = 0; draw < MOST_DRAWS; draw++) {
    double x = 2 * es_numpy_legacy_double(twister) - 1;
    double y = 2 * es_numpy_legacy_double(twister) - 1;
    double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    double scale = sqrt(-2 * log(square) / square);
    *spare = scale * x;
    *has_spare = 1;
    return scale * y;
  }
  return 0;
}

uint32_t es_numpy_legacy_integer(es_mt19937 *twister, uint32_t highest) {
  if (!highest) return 0;
  uint32_t mask = UINT32_MAX >> __builtin_clz(highest);
  for (int draw = 0; draw < MOST_DRAWS; draw++) {
    uint32_t value = es_mt_next(twister) & mask;
    if (value <= highest) return value;
  }
  return 0;
}
