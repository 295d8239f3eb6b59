// The Display Processor Chip in Pitfall II's cartridge: eight counters that fetch graphics, the
// last three of which can play square waves instead, and a random number.
#ifndef ENVSCALE_ATARI_DPC_H
#define ENVSCALE_ATARI_DPC_H

#include "envs/atari/machine.h"

enum { DPC_READ_REGISTERS = 0x40, DPC_REGISTERS = 0x80, DPC_GRAPHICS = 0x800, DPC_FIRST_VOICE = 5 };

static inline void dpc_step_random(dpc_state *dpc) {
  dpc->random = (uint8_t)(dpc->random << 1 | !__builtin_parity(dpc->random & 0xB8));
}

static inline bool dpc_plays_music(const dpc_state *dpc, unsigned fetcher) {
  return fetcher >= DPC_FIRST_VOICE && dpc->in_music_mode[fetcher - DPC_FIRST_VOICE];
}

static inline void dpc_set_low_count(dpc_state *dpc, unsigned fetcher, uint8_t low) {
  dpc->counts[fetcher] = (dpc->counts[fetcher] & 0x700) | low;
}

static inline void dpc_advance_voice(dpc_state *dpc, unsigned fetcher, uint32_t ticks) {
  int top = dpc->tops[fetcher];
  int low = top ? (dpc->counts[fetcher] & 0xFF) - (int)(ticks % (top + 1u)) : 0;
  if (low < 0) low += top + 1;
  if (low <= dpc->bottoms[fetcher]) {
    dpc->flags[fetcher] = 0;
  } else if (low <= top) {
    dpc->flags[fetcher] = 0xFF;
  }
  dpc_set_low_count(dpc, fetcher, (uint8_t)low);
}

static inline uint8_t dpc_amplitude(dpc_state *dpc, uint32_t time) {
  double elapsed = 15750.0 * (time - dpc->music_time) / 1193191.66666667 + dpc->music_fraction;
  uint32_t ticks = (uint32_t)elapsed;
  dpc->music_time = time;
  dpc->music_fraction = elapsed - ticks;
  uint8_t amplitude = 0;
  for (unsigned fetcher = DPC_FIRST_VOICE; fetcher < 8; fetcher++) {
    if (!dpc_plays_music(dpc, fetcher)) continue;
    if (ticks) dpc_advance_voice(dpc, fetcher, ticks);
    if (dpc->flags[fetcher]) amplitude += fetcher - 1;  // the voices weigh 4, 5 and 6
  }
  return amplitude;
}

static inline uint8_t dpc_read(dpc_state *dpc, const uint8_t *graphics, unsigned reg,
                               uint32_t time) {
  unsigned fetcher = reg % 8;
  uint8_t low = (uint8_t)dpc->counts[fetcher];
  if (low == dpc->tops[fetcher]) {
    dpc->flags[fetcher] = 0xFF;
  } else if (low == dpc->bottoms[fetcher]) {
    dpc->flags[fetcher] = 0;
  }
  uint8_t fetched = graphics[DPC_GRAPHICS - 1 - dpc->counts[fetcher] % DPC_GRAPHICS];
  uint8_t value = 0;
  // clang-format off
  switch (reg / 8) {
    case 0: value = fetcher < 4 ? dpc->random : dpc_amplitude(dpc, time); break;
    case 1: value = fetched; break;
    case 2: value = fetched & dpc->flags[fetcher]; break;
    case 7: value = dpc->flags[fetcher]; break;
  }
  // clang-format on
  if (!dpc_plays_music(dpc, fetcher)) {
    dpc->counts[fetcher] = (dpc->counts[fetcher] - 1u) % DPC_GRAPHICS;
  }
  return value;
}

static inline void dpc_write(dpc_state *dpc, unsigned reg, uint8_t value) {
  unsigned fetcher = reg % 8;
  switch (reg / 8) {
    case 0:
      dpc->tops[fetcher] = value;
      dpc->flags[fetcher] = 0;
      break;
    case 1:
      dpc->bottoms[fetcher] = value;
      break;
    case 2:
      dpc_set_low_count(dpc, fetcher, dpc_plays_music(dpc, fetcher) ? dpc->tops[fetcher] : value);
      break;
    case 3:
      dpc->counts[fetcher] = (uint16_t)((value & 7) << 8 | (dpc->counts[fetcher] & 0xFF));
      if (fetcher >= DPC_FIRST_VOICE) dpc->in_music_mode[fetcher - DPC_FIRST_VOICE] = value & 0x10;
      break;
    case 6:
      dpc->random = 1;
      break;
  }
}

#endif
