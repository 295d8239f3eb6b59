// NumPy's default generator (PCG64), so that a native env draws what a Gymnasium env draws.
#ifndef ENVSCALE_RANDOM_H
#define ENVSCALE_RANDOM_H

#include <stdint.h>

typedef struct es_rng {
  uint64_t state_low, state_high;
  uint64_t increment_low, increment_high;
} es_rng;

static inline uint64_t es_rng_next(es_rng *rng) {
  __extension__ typedef unsigned __int128 wide;
  const wide multiplier = (wide)0x2360ED051FC65DA4u << 64 | 0x4385DF649FCCF645u;
  wide state = (wide)rng->state_high << 64 | rng->state_low;
  state = state * multiplier + ((wide)rng->increment_high << 64 | rng->increment_low);
  rng->state_low = (uint64_t)state;
  rng->state_high = (uint64_t)(state >> 64);
  uint64_t folded = rng->state_high ^ rng->state_low;
  unsigned turn = (unsigned)(rng->state_high >> 58);
  return folded >> turn | folded << (-turn & 63);
}

// Generator.random()
static inline double es_rng_double(es_rng *rng) {
  return (double)(es_rng_next(rng) >> 11) * 0x1p-53;
}

// Generator.uniform(low, high). Equal only when compiled with -ffp-contract=off.
static inline double es_rng_uniform(es_rng *rng, double low, double high) {
  return low + (high - low) * es_rng_double(rng);
}

#endif
