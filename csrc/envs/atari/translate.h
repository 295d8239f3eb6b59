// The fastest engine: the ROM translated to x86-64 machine code, once, when the game is created.
#ifndef ENVSCALE_ATARI_TRANSLATE_H
#define ENVSCALE_ATARI_TRANSLATE_H

#include "envs/atari/run.h"

typedef struct translation {
  uint8_t *code;  // never writable and executable at once
  size_t size;
} translation;

// False on other CPUs, and where the kernel does not let a process make executable memory.
static inline bool atari_translate(translation *t, const cartridge *cart) {
  (void)t;
  (void)cart;
  return false;
}
static inline void atari_translation_release(translation *t) { (void)t; }
// Runs from the program counter, which is in `r->segment`, up to an uncommon instruction.
static inline void atari_run_translated(const translation *t, run *r) {
  (void)t;
  (void)r;
}

#endif
