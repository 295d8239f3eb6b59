// NumPy's SeedSequence, and the generator that default_rng makes of it.
#ifndef ENVSCALE_SEED_SEQUENCE_H
#define ENVSCALE_SEED_SEQUENCE_H

#include "envscale/random.h"

// A seed is a whole number in 32-bit words, the lowest first. Zeros above these words change it.
enum { ES_MIXED_WORDS = 4 };

static inline uint32_t es_seed_hash(uint32_t value, uint32_t *constant, uint32_t multiplier) {
  value ^= *constant;
  *constant *= multiplier;
  value *= *constant;
  return value ^ value >> 16;
}

// SeedSequence(seed).generate_state(count), for a seed of ES_MIXED_WORDS or more.
static inline void es_long_seed_words(const uint32_t *seed, int length, uint32_t *words,
                                      int count) {
  uint32_t pool[ES_MIXED_WORDS], constant = 0x43B0D7E5u;
  for (int i = 0; i < ES_MIXED_WORDS; i++) pool[i] = es_seed_hash(seed[i], &constant, 0x931E8875u);
  for (int from = 0; from < length; from++) {
    for (int to = 0; to < ES_MIXED_WORDS; to++) {
      if (to == from) continue;
      uint32_t word = from < ES_MIXED_WORDS ? pool[from] : seed[from];
      uint32_t mixed =
          0xCA01F9DDu * pool[to] - 0x4973F715u * es_seed_hash(word, &constant, 0x931E8875u);
      pool[to] = mixed ^ mixed >> 16;
    }
  }
  constant = 0x8B51F9DDu;
  for (int i = 0; i < count; i++) {
    words[i] = es_seed_hash(pool[i % ES_MIXED_WORDS], &constant, 0x58F38DEDu);
  }
}

// default_rng(seed)
static inline es_rng es_long_seeded_rng(const uint32_t *seed, int length) {
  uint32_t words[8];
  es_long_seed_words(seed, length, words, 8);
  uint64_t wide[4];
  for (int i = 0; i < 4; i++) wide[i] = words[2 * i] | (uint64_t)words[2 * i + 1] << 32;
  es_rng rng = {.increment_low = wide[3] << 1 | 1, .increment_high = wide[2] << 1 | wide[3] >> 63};
  rng.state_low = rng.increment_low + wide[1];
  rng.state_high = rng.increment_high + wide[0] + (rng.state_low < wide[1]);
  es_rng_next(&rng);
  return rng;
}

static inline void es_seed_words(uint64_t seed, uint32_t *words, int count) {
  const uint32_t parts[ES_MIXED_WORDS] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
  es_long_seed_words(parts, ES_MIXED_WORDS, words, count);
}

static inline es_rng es_seeded_rng(uint64_t seed) {
  const uint32_t parts[ES_MIXED_WORDS] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
  return es_long_seeded_rng(parts, ES_MIXED_WORDS);
}

#endif
