// Each game's score, lives and ending, which are read from its RAM after every frame.
//
// The addresses were worked out by the contributors to the Arcade Learning Environment
// (Bellemare et al. 2013, Machado et al. 2018).
#ifndef ENVSCALE_ATARI_RULES_H
#define ENVSCALE_ATARI_RULES_H

#include <stddef.h>

#include "envs/atari/machine.h"

typedef struct standing {
  int32_t score, reward, lives;
  int32_t is_over;
  int32_t memory[4];  // for the few games whose rules look back further
} standing;

typedef struct rules {
  const char *name;
  void (*judge)(standing *s, const machine *m);
  standing start;
  bool keeps_lives;  // other games report none once they are over
} rules;

// NULL for an unknown game.
const rules *atari_find_rules(const char *name);
const rules *atari_find_special_rules(const char *name);

// The notation of the rules and menus. They have the machine in `m`.
#define AT(address) (m->ram[(address) - RAM_SIZE])
#define LOW(address) (AT(address) & 15)
#define HIGH(address) (AT(address) >> 4)
#define HAS_BIT(address, bit) (AT(address) >> (bit) & 1)
#define SIGNED(address) ((int8_t)AT(address))

// A number whose places, the most significant first, are the bytes at these addresses.
#define NUMBER(base, place, ...) \
  number_at(m, base, place, (const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))
#define BCD(...) NUMBER(100, two_digits, __VA_ARGS__)
#define BLANKED(...) NUMBER(10, digit_or_blank, __VA_ARGS__)

static inline int two_digits(int byte) { return 10 * (byte >> 4) + (byte & 15); }
static inline int digit_or_blank(int byte) { return (byte & 15) == 10 ? 0 : byte & 15; }

ALWAYS_INLINE int number_at(const machine *m, int base, int (*place)(int), const uint8_t *addresses,
                            size_t count) {
  int number = 0;
  for (size_t i = 0; i < count; i++) number = number * base + place(AT(addresses[i]));
  return number;
}

// In unsigned arithmetic, since a saved state may hold any number.
static inline int32_t plus(int32_t a, int32_t b) { return (int32_t)((uint32_t)a + (uint32_t)b); }
static inline int32_t minus(int32_t a, int32_t b) { return (int32_t)((uint32_t)a - (uint32_t)b); }

// The reward is the change in score.
static inline void set_standing(standing *s, int32_t score, int32_t lives, bool is_over) {
  s->reward = minus(score, s->score);
  s->score = score;
  s->lives = lives;
  s->is_over = is_over;
}

#endif
