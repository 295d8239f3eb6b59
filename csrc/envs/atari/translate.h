// The fastest engine: the ROM translated to x86-64 machine code, once, when the game is created.
#ifndef ENVSCALE_ATARI_TRANSLATE_H
#define ENVSCALE_ATARI_TRANSLATE_H

#include "envs/atari/run.h"

// It holds its own address, so it cannot be moved.
typedef struct translation {
  uint8_t *code;  // never writable and executable at once
  size_t size;
  // For the instruction at each byte of the image: its code, and how many cycles the code's clock
  // is behind there. Straight code leaves the clock alone, and jumps settle the difference.
  const uint8_t *entries[IMAGE_SIZE];
  int32_t lags[IMAGE_SIZE];
} translation;

// False on other CPUs, and where the kernel does not let a process make executable memory.
bool atari_translate(translation *native, const cartridge *cart);
void atari_translation_release(translation *native);
// Runs from the program counter, which is in `r->segment`, up to an uncommon instruction. Once
// past `r->time_limit` it may stop anywhere, and leave nothing valid but the time.
void atari_run_translated(const translation *native, run *r);

#endif
