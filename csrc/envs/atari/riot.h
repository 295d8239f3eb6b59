// The RIOT's ports and timer, with ale-py's account of a timer that has run out.
#ifndef ENVSCALE_ATARI_RIOT_H
#define ENVSCALE_ATARI_RIOT_H

#include "envs/atari/machine.h"

enum { SWCHA, SWACNT, SWCHB, SWBCNT, INTIM, TIMINT };

// Who answers at an address outside the cartridge.
ALWAYS_INLINE bool is_ram(unsigned address) { return (address & 0x1280) == 0x80; }
ALWAYS_INLINE bool is_riot(unsigned address) { return (address & 0x1280) == 0x280; }
ALWAYS_INLINE bool is_tia(unsigned address) { return (address & 0x1080) == 0; }

ALWAYS_INLINE uint32_t timer_age(const timer_state *timer, uint32_t time) {
  return time - 1 - timer->loaded_at;
}

// Negative once the timer has run out.
ALWAYS_INLINE int32_t timer_level(const timer_state *timer, uint32_t time) {
  return (int32_t)(timer->count - (timer_age(timer, time) >> timer->shift) - 1);
}

static inline uint8_t timer_read(timer_state *timer, uint32_t time) {
  int32_t level = timer_level(timer, time);
  if (level >= 0) return (uint8_t)level;
  uint32_t left = ((uint32_t)timer->count << timer->shift) - timer_age(timer, time) - 1;
  if (!timer->lateness && (int32_t)left <= -2) timer->lateness = 0 - left;
  return (uint8_t)(timer->lateness ? (uint32_t)level + 1 - timer->lateness : left);
}

static inline uint8_t riot_read(machine *m, unsigned address, uint32_t time) {
  // clang-format off
  switch (address & 7) {
    case SWCHA: return m->input.directions;
    case SWACNT: return m->port_directions;
    case SWCHB: return m->input.switches;
    case SWBCNT: return 0;
    case INTIM: case INTIM + 2: return timer_read(&m->timer, time);
    default: return timer_level(&m->timer, time) >= 0 || m->timer.lateness ? 0 : 0x80;
  }
  // clang-format on
}

static inline void riot_write(machine *m, unsigned address, uint8_t value, uint32_t time) {
  static const uint8_t shifts[] = {0, 3, 6, 10};
  if ((address & 0x14) == 0x14) {
    m->timer = (timer_state){.loaded_at = time, .count = value, .shift = shifts[address & 3]};
  } else if ((address & 7) == SWACNT) {
    m->port_directions = value;
  }
}

#endif
