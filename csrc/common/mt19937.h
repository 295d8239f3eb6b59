// The 32-bit Mersenne Twister, as in C++'s std::mt19937 and NumPy's RandomState.
#ifndef ENVSCALE_MT19937_H
#define ENVSCALE_MT19937_H

#include <stdint.h>

enum { ES_MT_WORDS = 624, ES_MT_SHIFT = 397 };

typedef struct es_mt19937 {
  uint32_t words[ES_MT_WORDS];
  uint32_t next;  // any value is safe, so a restored generator needs no check
} es_mt19937;

static inline void es_mt_seed(es_mt19937 *mt, uint32_t seed) {
  mt->words[0] = seed;
  for (uint32_t i = 1; i < ES_MT_WORDS; i++) {
    mt->words[i] = 1812433253u * (mt->words[i - 1] ^ mt->words[i - 1] >> 30) + i;
  }
  mt->next = 0;
}

// Twists one word per draw, so that no draw costs more than another.
static inline uint32_t es_mt_next(es_mt19937 *mt) {
  uint32_t i = mt->next % ES_MT_WORDS;
  mt->next = (i + 1) % ES_MT_WORDS;
  uint32_t joined = (mt->words[i] & 0x80000000u) | (mt->words[mt->next] & 0x7FFFFFFFu);
  uint32_t word = mt->words[(i + ES_MT_SHIFT) % ES_MT_WORDS] ^ joined >> 1;
  word ^= joined & 1 ? 0x9908B0DFu : 0;
  mt->words[i] = word;
  word ^= word >> 11;
  word ^= word << 7 & 0x9D2C5680u;
  word ^= word << 15 & 0xEFC60000u;
  return word ^ word >> 18;
}

#endif
