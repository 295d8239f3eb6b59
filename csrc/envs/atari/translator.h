// What the parts of the translator share.
//
// Each instruction has code for its common case in a hot section, and the rest in a cold one: a
// call to the plain interpreter's bus, or a way to leave with nothing changed.
#ifndef ENVSCALE_ATARI_TRANSLATOR_H
#define ENVSCALE_ATARI_TRANSLATOR_H

#include "envs/atari/decode.h"
#include "envs/atari/translate.h"
#include "envs/atari/x86.h"

// All of these outlast a call to C. The 6507's registers are zero-extended.
static const reg RUN = RBX, CLOCK = RBP, REG_A = R12, REG_X = R13, REG_Y = R14, REG_NZ = R15;

#define FIELD(name) memory(RUN, (int32_t)offsetof(run, name))

typedef struct translator {
  const cartridge *cart;
  translation *native;
  assembler hot, cold;
  uint32_t exit;     // the shared way out, for the offset within the segment that is in RAX
  uint32_t give_up;  // the way out past the time limit
  uint32_t labels[IMAGE_SIZE];

  uint32_t offset;  // of the instruction in hand
  decoded d;
  uint32_t leave;  // its way out
  int32_t lag;     // the time at its end, less CLOCK
} translator;

static inline operand time_now(const translator *t) { return memory(CLOCK, t->lag); }

static inline void leave_if(translator *t, condition c) { x_jump(&t->hot, c, t->leave); }

// A byte of RAM, by a number below RAM_SIZE in a register plus a constant.
static inline operand ram_at(reg index, int32_t distance) {
  return indexed(RUN, index, (int32_t)offsetof(run, m.ram) + distance);
}

static inline bool falls_through(const decoded *d) {
  return d->is_fast && d->op != JMP && d->op != JSR && d->op != RTS;
}

// translate_instruction.c

void atari_translate_instruction(translator *t);
// Goes on at the offset of the image that is in RAX. The clock must not be behind.
void atari_translate_dispatch(translator *t);
// Goes on at this offset of the image.
void atari_translate_jump(translator *t, uint32_t target, bool is_next);

// translate_memory.c

void atari_translate_load(translator *t, reg to);
void atari_translate_store(translator *t, reg value);
// These go through the bus, in the cold section, and leave the stack pointer as it is.
void atari_translate_cold_push(translator *t, reg value);
void atari_translate_cold_pull(translator *t, reg to);
// Finds the operand in RAM, with the help of RDX, or else leaves.
operand atari_translate_ram_operand(translator *t);
// Makes RAX an offset from the first plain byte of ROM. The flags say "below" if it is one.
void atari_translate_rom_test(translator *t);

// translate_tia.c

// Returns false, having emitted nothing, for a register that is left to `atari_cpu_store`.
// RCX is kept.
bool atari_translate_tia_write(translator *t, unsigned address, reg value);

#endif
