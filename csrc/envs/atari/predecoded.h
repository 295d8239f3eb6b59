// The portable fast engine: the ROM decoded once, into a handler and an operand for each byte.
#ifndef ENVSCALE_ATARI_PREDECODED_H
#define ENVSCALE_ATARI_PREDECODED_H

#include "envs/atari/decode.h"

enum { MAX_TIMER_WAITS = 64 };

typedef struct predecoded_op {
  uint16_t handler;
  uint16_t operand;  // for a branch, its signed distance and, in the high byte, its extra cycles
} predecoded_op;

typedef struct predecoded {
  predecoded_op ops[IMAGE_SIZE];
  struct {
    timer_wait loop;
    predecoded_op read;
  } waits[MAX_TIMER_WAITS];
} predecoded;

void atari_predecode(predecoded *program, const cartridge *cart);
// Runs from the program counter, which is in `r->segment`, up to an uncommon instruction.
void atari_run_predecoded(const predecoded *program, run *r);

#endif
