// One frame's work: the machine that is being run, and what it needs only until the frame ends.
//
// Three engines execute the 6507's code. The plain interpreter (cpu.c) knows every rule. The
// predecoded interpreter (predecoded.c) and the translation to x86-64 (translate.c) know only the
// common cases, and stop just before any other instruction for the plain one to execute it.
#ifndef ENVSCALE_ATARI_RUN_H
#define ENVSCALE_ATARI_RUN_H

#include "envs/atari/cartridge.h"
#include "envs/atari/video.h"

enum {
  // The fast engines count instructions only at jumps, so they stop when a run of code without
  // one might use up the frame's allowance.
  BUDGET_MARGIN = BANK_SIZE + 1,
  LOG_CAPACITY = 6 * FRAME_INSTRUCTIONS + 1,  // BRK can push into ENAM0, GRP1 and GRP0
};

// The segment of ROM in which a fast engine is running, and the ROM that it can read from there.
typedef struct segment {
  uint32_t address, image_offset;
  const uint8_t *rom;  // the CPU's 4 KB
  // An address reads plain ROM if (address & address_bits) - plain_address < cartridge.plain_size.
  uint32_t address_bits, plain_address;
} segment;

typedef struct run {
  machine m;
  tia_port port;
  tia_entry *log_end;
  uint32_t time_limit;  // a TIA write from then on ends the frame
  int32_t budget;       // instructions left
  segment segment;
  const cartridge *cart;
  const video_functions *video;
  uint8_t bus;  // the last byte read or written
  bool has_just_written, has_ended;
  beam beam;
  uint8_t sliced_rom[BANK_SIZE];  // E0's four slices side by side
  uint8_t copied_slices[4];       // their numbers plus 1
  tia_entry log[LOG_CAPACITY];
} run;

// The address bits that decide whether a read gives plain ROM from the bank at `image_offset`.
static inline uint32_t address_bits_of(const cartridge *cart) {
  return cart->mapper == ES_ATARI_FE ? 0x3FFF : 0x1FFF;
}

static inline uint32_t plain_address_of(const cartridge *cart, uint32_t image_offset) {
  bool has_bank_bit = cart->mapper == ES_ATARI_FE && image_offset < BANK_SIZE;
  return (CARTRIDGE_BIT | (has_bank_bit ? 0x2000 : 0)) + cart->plain_start;
}

// The plain interpreter: executes one instruction.
void atari_cpu_step(run *r);
// One access at `time`, for translated code. They return the byte, with the time after it in
// `r->m.time`, or else -1 for an access that would switch banks or might end the frame.
int32_t atari_cpu_load(run *r, uint16_t address, uint32_t time, uint8_t bus);
int32_t atari_cpu_store(run *r, uint16_t address, uint32_t time, uint8_t value);

static inline void replay_log(run *r) {
  r->video->replay(&r->beam, r->log, r->log_end);
  r->log_end = r->log;
}

#endif
