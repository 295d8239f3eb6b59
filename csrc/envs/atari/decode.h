// What the fast engines need to know about the instruction at each byte of the ROM.
#ifndef ENVSCALE_ATARI_DECODE_H
#define ENVSCALE_ATARI_DECODE_H

#include "envs/atari/opcodes.h"
#include "envs/atari/riot.h"
#include "envs/atari/run.h"

typedef struct decoded {
  bool is_fast;  // documented, and with its successors in the same segment of plain ROM
  uint8_t opcode;
  operation op;
  mode how;
  uint32_t operand;  // for a branch, the target's offset in the image
  uint32_t next;     // the following instruction's
} decoded;

decoded atari_decode(const cartridge *cart, uint32_t offset);

// A loop that does nothing but read the timer until it has run down.
typedef struct timer_wait {
  uint8_t lowest, highest;  // the timer's levels at which the loop goes round again
  uint8_t cycles, instructions;
} timer_wait;

bool atari_find_timer_wait(const cartridge *cart, uint32_t offset, timer_wait *wait);

// How many rounds of the loop can be left out, from its start at `time`.
ALWAYS_INLINE uint32_t rounds_to_skip(timer_wait wait, const timer_state *timer, uint32_t time,
                                      int32_t budget) {
  uint32_t read_at = time + cycles_of(LDA, ABS);
  int32_t level = timer_level(timer, read_at);
  if (level < wait.lowest || level > wait.highest) return 0;
  uint32_t age_at_exit = (uint32_t)(timer->count - wait.lowest) << timer->shift;
  uint32_t rounds = (age_at_exit - timer_age(timer, read_at) + wait.cycles - 1) / wait.cycles;
  int32_t spare = budget - BUDGET_MARGIN;
  if (LIKELY((int64_t)rounds * wait.instructions <= spare)) return rounds;
  return spare > 0 ? (uint32_t)spare / wait.instructions : 0;
}

#endif
