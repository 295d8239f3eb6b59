// NumPy's SeedSequence, for seeds below 2^64.
#ifndef ENVSCALE_SEED_SEQUENCE_H
#define ENVSCALE_SEED_SEQUENCE_H

#include "envscale/random.h"

static inline uint32_t es_seed_hash(uint32_t value, uint32_t *constant, uint32_t multiplier) {
  value ^= *constant;
  *constant *= multiplier;
  value *= *constant;
  return value ^ value >> 16;
}

// SeedSequence(seed).generate_state(count)
static inline void es_seed_words(uint64_t seed, uint32_t *words, int count) {
  uint32_t pool[4] = {(uint32_t)seed, (uint32_t)(seed >> 32)}, constant = 0x43B0D7E5u;
  for (int i = 0; i < 4; i++) pool[i] = es_seed_hash(pool[i], &constant, 0x931E8875u);
  for (int from = 0; from < 4; from++) {
    for (int to = 0; to < 4; to++) {
      if (to == from) continue;
      uint32_t mixed =
          0xCA01F9DDu * pool[to] - 0x4973F715u * es_seed_hash(pool[from], &constant, 0x931E8875u);
      pool[to] = mixed ^ mixed >> 16;
    }
  }
  constant = 0x8B51F9DDu;
  for (int i = 0; i < count; i++) words[i] = es_seed_hash(pool[i % 4], &constant, 0x58F38DEDu);
}

// default_rng(seed)
static inline es_rng es_seeded_rng(uint64_t seed) {
  uint32_t words[8];
  es_seed_words(seed, words, 8);
  uint64_t wide[4];
  for (int i = 0; i < 4; i++) wide[i] = words[2 * i] | (uint64_t)words[2 * i + 1] << 32;
  es_rng rng = {.increment_low = wide[3] << 1 | 1, .increment_high = wide[2] << 1 | wide[3] >> 63};
  rng.state_low = rng.increment_low + wide[1];
  rng.state_high = rng.increment_high + wide[0] + (rng.state_low < wide[1]);
  es_rng_next(&rng);
  return rng;
}

#endif
