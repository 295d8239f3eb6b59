// The TIA as the CPU sees it.
//
// The CPU draws nothing. It keeps the registers, works out vertical delay, and logs the writes that
// change the picture. video.c replays the log when a collision register is read and at the end of
// the frame.
#ifndef ENVSCALE_ATARI_TIA_H
#define ENVSCALE_ATARI_TIA_H

#include <string.h>

#include "envs/atari/machine.h"

// clang-format off
enum {
  VSYNC, VBLANK, WSYNC, RSYNC, NUSIZ0, NUSIZ1, COLUP0, COLUP1, COLUPF, COLUBK, CTRLPF, REFP0, REFP1,
  PF0, PF1, PF2, RESP0, RESP1, RESM0, RESM1, RESBL, GRP0 = 0x1B, GRP1, ENAM0, ENAM1, ENABL,
  HMP0, HMP1, HMM0, HMM1, HMBL, VDELP0, VDELP1, VDELBL, RESMP0, RESMP1, HMOVE, HMCLR, CXCLR,
  TIA_REGISTERS = 0x40,
  // The log also holds what each delayable object shows, at once or a colour clock later.
  SHOW = TIA_REGISTERS, SHOW_LATER = SHOW + DELAYABLES, TIA_EVENTS = SHOW_LATER + DELAYABLES,
};
enum { INPT0 = 8, INPT4 = 12, TIA_INPUTS_END = 14, TIA_READ_REGISTERS = 16 };
// clang-format on

// When a write goes into the log.
typedef enum write_kind {
  LATCH,      // if a bit that matters has changed
  COLOUR,     // as a latch, if someone will see the frame
  STROBE,     // always
  GRAPHICS0,  // as SHOW events, if what an object shows has changed
  GRAPHICS1,
  BALL_GRAPHICS,
  DELAY,
  MOTION,        // never: HMOVE's entry has the motions
  STAR_MOTION,   // if it may start the star effect
  MOTION_CLEAR,  // never
  MOVE,          // always
  WAIT,          // never: this is WSYNC
  SYNC,          // as a latch, but only the plain interpreter knows what else it does
} write_kind;

enum { BEFORE_STARS = 0x70, STARS = 0x60 };  // values of HMM0

typedef struct tia_register {
  uint8_t kind;
  uint8_t bits;  // those that matter
} tia_register;

// clang-format off
static const tia_register tia_registers[TIA_REGISTERS] = {
    [VSYNC] = {SYNC, 0}, [VBLANK] = {SYNC, 0x02}, [WSYNC] = {WAIT, 0},
    [NUSIZ0] = {STROBE, 0x37}, [NUSIZ1] = {STROBE, 0x37}, [CTRLPF] = {STROBE, 0x37},
    [COLUP0] = {COLOUR, 0xFE}, [COLUP1] = {COLOUR, 0xFE}, [COLUPF] = {COLOUR, 0xFE},
    [COLUBK] = {COLOUR, 0xFE}, [REFP0] = {LATCH, 0x08}, [REFP1] = {LATCH, 0x08},
    [PF0] = {LATCH, 0xF0}, [PF1] = {LATCH, 0xFF}, [PF2] = {LATCH, 0xFF},
    [RESP0] = {STROBE, 0}, [RESP1] = {STROBE, 0}, [RESM0] = {STROBE, 0}, [RESM1] = {STROBE, 0},
    [RESBL] = {STROBE, 0}, [GRP0] = {GRAPHICS0, 0xFF}, [GRP1] = {GRAPHICS1, 0xFF},
    [ENAM0] = {LATCH, 0x02}, [ENAM1] = {LATCH, 0x02}, [ENABL] = {BALL_GRAPHICS, 0x02},
    [HMP0] = {MOTION, 0xF0}, [HMP1] = {MOTION, 0xF0}, [HMM0] = {STAR_MOTION, 0xF0},
    [HMM1] = {MOTION, 0xF0}, [HMBL] = {MOTION, 0xF0},
    [VDELP0] = {DELAY, 0x01}, [VDELP1] = {DELAY, 0x01}, [VDELBL] = {DELAY, 0x01},
    [RESMP0] = {LATCH, 0x02}, [RESMP1] = {LATCH, 0x02},
    [HMOVE] = {MOVE, 0}, [HMCLR] = {MOTION_CLEAR, 0}, [CXCLR] = {STROBE, 0},
};
// clang-format on

static const uint8_t graphics_registers[DELAYABLES] = {GRP0, GRP1, ENABL};

typedef struct tia_event {
  uint32_t time;
  uint8_t reg, value;
} tia_event;

typedef struct tia_entry {
  tia_event event;
  uint8_t motions[8];  // for HMOVE: the registers from HMP0 on
} tia_entry;

typedef struct tia_port {
  tia_event last_access;  // logged or not: a cut frame is drawn up to it
  uint8_t registers[TIA_REGISTERS];
  uint8_t old_graphics[DELAYABLES], shown[DELAYABLES];
  uint8_t is_seen;
} tia_port;

ALWAYS_INLINE uint8_t shown_by(const uint8_t *registers, const uint8_t *old_graphics, int object) {
  return registers[VDELP0 + object] ? old_graphics[object] : registers[graphics_registers[object]];
}

ALWAYS_INLINE bool replace(uint8_t *latch, uint8_t value) {
  bool differs = *latch != value;
  *latch = value;
  return differs;
}

// These return the log's new end.

ALWAYS_INLINE tia_entry *log_if(bool matters, tia_entry *end, uint32_t time, unsigned reg,
                                uint8_t value) {
  end->event.time = time;
  end->event.reg = (uint8_t)reg;
  end->event.value = value;
  return end + matters;
}

ALWAYS_INLINE tia_entry *log_shown(tia_port *port, tia_entry *end, uint32_t time, unsigned when,
                                   int object, uint8_t value) {
  return log_if(replace(&port->shown[object], value), end, time, when + object, value);
}

ALWAYS_INLINE tia_entry *log_prompt(tia_port *port, tia_entry *end, uint32_t time, unsigned when,
                                    int object, uint8_t value) {
  return port->registers[VDELP0 + object] ? end : log_shown(port, end, time, when, object, value);
}

ALWAYS_INLINE tia_entry *log_delayed(tia_port *port, tia_entry *end, uint32_t time, int object) {
  uint8_t value = port->old_graphics[object] = port->registers[graphics_registers[object]];
  if (!port->registers[VDELP0 + object]) return end;
  return log_shown(port, end, time, SHOW_LATER, object, value);
}

ALWAYS_INLINE tia_entry *tia_write(tia_port *port, tia_entry *end, write_kind kind, uint32_t time,
                                   unsigned reg, uint8_t value) {
  port->last_access.time = time;
  port->last_access.reg = (uint8_t)reg;
  if (kind == WAIT) return end;
  value &= tia_registers[reg].bits;
  uint8_t before = port->registers[reg];
  port->registers[reg] = value;
  switch (kind) {
    case GRAPHICS0:
      end = log_prompt(port, end, time, SHOW_LATER, PLAYER0, value);
      return log_delayed(port, end, time, PLAYER1);
    case GRAPHICS1:
      end = log_prompt(port, end, time, SHOW_LATER, PLAYER1, value);
      return log_delayed(port, log_delayed(port, end, time, PLAYER0), time, DELAYED_BALL);
    case BALL_GRAPHICS:
      return log_prompt(port, end, time, SHOW, DELAYED_BALL, value);
    case DELAY: {
      int object = (int)reg - VDELP0;
      return log_shown(port, end, time, SHOW, object,
                       shown_by(port->registers, port->old_graphics, object));
    }
    case MOTION:
      return end;
    case STAR_MOTION:
      return log_if(before == BEFORE_STARS && value == STARS, end, time, reg, value);
    case MOTION_CLEAR:
      memset(&port->registers[HMP0], 0, MOVABLES);
      return end;
    case MOVE:
      memcpy(end->motions, &port->registers[HMP0], sizeof end->motions);
      return log_if(true, end, time, reg, value);
    case COLOUR:
      return log_if((value != before) & port->is_seen, end, time, reg, value);
    default:
      return log_if(kind == STROBE || value != before, end, time, reg, value);
  }
}

ALWAYS_INLINE uint32_t next_line_start(uint32_t time) {
  return (time + LINE_CYCLES - 1) / LINE_CYCLES * LINE_CYCLES;
}

// Bit 7 of a read register from INPT0 up.
ALWAYS_INLINE uint8_t tia_input(const machine *m, unsigned reg, uint32_t time) {
  if (reg >= INPT4) return reg < TIA_INPUTS_END ? m->input.triggers[reg - INPT4] : 0;
  int32_t charge = m->input.charge_cycles[reg - INPT0];
  if (charge == ALWAYS_CHARGED) return 0x80;
  if (charge == NEVER_CHARGED || m->sync.is_dumping) return 0;
  // Unsigned, as in ale-py: a paddle that charged before this frame began reads as empty.
  uint32_t charged_at = m->sync.dump_released_at + (uint32_t)charge;
  return time - m->sync.frame_began_at > charged_at - m->sync.frame_began_at ? 0x80 : 0;
}

// The TIA drives two bits of a read. The others keep what was on the bus.
enum { BUS_BITS = 0x3F };

#endif
