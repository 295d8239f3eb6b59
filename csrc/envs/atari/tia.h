// The TIA as the CPU sees it.
//
// The CPU draws nothing. It appends its writes to a log, leaving out those that change nothing,
// and video.c replays the log when a collision register is read and at the end of the frame.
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
};
enum { INPT0 = 8, INPT4 = 12, TIA_INPUTS_END = 14, TIA_READ_REGISTERS = 16 };
// clang-format on

// When a write goes into the log.
typedef enum write_kind {
  LATCH,      // if a bit that matters has changed
  STROBE,     // always
  GRAPHICS0,  // as a latch, or if vertical delay has something to take over
  GRAPHICS1,
  MOTION_CLEAR,  // if there is any motion
  WAIT,          // never: this is WSYNC
  SYNC,          // as a latch, but only the plain interpreter knows what else it does
} write_kind;

typedef struct tia_register {
  uint8_t kind;
  uint8_t bits;  // those that matter
} tia_register;

// clang-format off
static const tia_register tia_registers[TIA_REGISTERS] = {
    [VSYNC] = {SYNC, 0}, [VBLANK] = {SYNC, 0x02}, [WSYNC] = {WAIT, 0},
    [NUSIZ0] = {STROBE, 0x37}, [NUSIZ1] = {STROBE, 0x37}, [CTRLPF] = {STROBE, 0x37},
    [COLUP0] = {LATCH, 0xFE}, [COLUP1] = {LATCH, 0xFE}, [COLUPF] = {LATCH, 0xFE},
    [COLUBK] = {LATCH, 0xFE}, [REFP0] = {LATCH, 0x08}, [REFP1] = {LATCH, 0x08},
    [PF0] = {LATCH, 0xF0}, [PF1] = {LATCH, 0xFF}, [PF2] = {LATCH, 0xFF},
    [RESP0] = {STROBE, 0}, [RESP1] = {STROBE, 0}, [RESM0] = {STROBE, 0}, [RESM1] = {STROBE, 0},
    [RESBL] = {STROBE, 0}, [GRP0] = {GRAPHICS0, 0xFF}, [GRP1] = {GRAPHICS1, 0xFF},
    [ENAM0] = {LATCH, 0x02}, [ENAM1] = {LATCH, 0x02}, [ENABL] = {LATCH, 0x02},
    [HMP0] = {LATCH, 0xF0}, [HMP1] = {LATCH, 0xF0}, [HMM0] = {LATCH, 0xF0}, [HMM1] = {LATCH, 0xF0},
    [HMBL] = {LATCH, 0xF0}, [VDELP0] = {LATCH, 0x01}, [VDELP1] = {LATCH, 0x01},
    [VDELBL] = {LATCH, 0x01}, [RESMP0] = {LATCH, 0x02}, [RESMP1] = {LATCH, 0x02},
    [HMOVE] = {STROBE, 0}, [HMCLR] = {MOTION_CLEAR, 0}, [CXCLR] = {STROBE, 0},
};
// clang-format on

// The time, the register and the bits that matter of the value.
typedef uint64_t tia_entry;
enum { ENTRY_TIME_SHIFT = 16, ENTRY_REGISTER_SHIFT = 8 };

ALWAYS_INLINE tia_entry entry_of(uint32_t time, unsigned reg, uint8_t value) {
  return (tia_entry)time << ENTRY_TIME_SHIFT | reg << ENTRY_REGISTER_SHIFT | value;
}

// The registers as they will be once the log has been replayed.
typedef struct tia_port {
  tia_entry last_access;  // logged or not: a cut frame is drawn up to it
  uint8_t old_graphics[2], old_ball;
  uint8_t registers[TIA_REGISTERS];
} tia_port;

ALWAYS_INLINE bool replace(uint8_t *latch, uint8_t value) {
  bool differs = *latch != value;
  *latch = value;
  return differs;
}

ALWAYS_INLINE bool clear_motion(tia_port *port) {
  uint32_t first_four;
  memcpy(&first_four, &port->registers[HMP0], sizeof first_four);
  bool had_motion = first_four | port->registers[HMBL];
  memset(&port->registers[HMP0], 0, MOVABLES);
  return had_motion;
}

// Returns the log's new end. Whether a write is kept is hard to predict, so this has no branch.
ALWAYS_INLINE tia_entry *tia_log(tia_port *port, tia_entry *end, write_kind kind, uint32_t time,
                                 unsigned reg, uint8_t value) {
  value &= tia_registers[reg].bits;
  *end = port->last_access = entry_of(time, reg, value);
  if (kind == WAIT) return end;
  if (kind == STROBE) return end + 1;
  if (kind == MOTION_CLEAR) return end + clear_motion(port);
  bool matters = replace(&port->registers[reg], value);
  if (kind == GRAPHICS0) matters |= replace(&port->old_graphics[1], port->registers[GRP1]);
  if (kind == GRAPHICS1) {
    matters |= replace(&port->old_graphics[0], port->registers[GRP0]);
    matters |= replace(&port->old_ball, port->registers[ENABL]);
  }
  return end + matters;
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
