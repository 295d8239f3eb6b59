// Translates writes to the TIA. This is `tia_write` for a register that is known beforehand.
#include "envs/atari/translator.h"

#define ENTRY(name) memory(RSI, (int32_t)offsetof(tia_entry, name))

static operand byte_after(operand first, int distance) {
  first.displacement += distance;
  return first;
}

static operand port_register(unsigned number) {
  return byte_after(FIELD(port.registers), (int)number);
}

// Leaves the entry's address in RSI.
static void append(translator *t, unsigned event, reg value) {
  assembler *a = &t->hot;
  x_load(a, QWORD, RSI, FIELD(log_end));
  x_lea(a, RDX, time_now(t));
  x_store(a, DWORD, ENTRY(event.time), RDX);
  x_set(a, BYTE, ENTRY(event.reg), event);
  x_store(a, BYTE, ENTRY(event.value), value);
  encode(a, QWORD, 0x8D, RDX, memory(RSI, sizeof(tia_entry)));
  x_store(a, QWORD, FIELD(log_end), RDX);
}

static void append_if_changed(translator *t, operand latch, unsigned event, reg value) {
  x_op(&t->hot, X_CMP, BYTE, value, latch);
  uint32_t same = x_skip(&t->hot, IF_ZERO);
  x_store(&t->hot, BYTE, latch, value);
  append(t, event, value);
  x_land(&t->hot, same);
}

// Logs what the object shows, unless its vertical delay is as `unless` says.
static void show(translator *t, condition unless, unsigned when, int object, reg value) {
  x_op_with(&t->hot, X_CMP, BYTE, port_register(VDELP0 + object), 0);
  uint32_t other = x_skip(&t->hot, unless);
  append_if_changed(t, byte_after(FIELD(port.shown), object), when + object, value);
  x_land(&t->hot, other);
}

static void show_prompt(translator *t, unsigned when, int object, reg value) {
  x_store(&t->hot, BYTE, port_register(graphics_registers[object]), value);
  show(t, IF_NOT_ZERO, when, object, value);
}

static void show_delayed(translator *t, int object) {
  x_load(&t->hot, BYTE, RAX, port_register(graphics_registers[object]));
  x_store(&t->hot, BYTE, byte_after(FIELD(port.old_graphics), object), RAX);
  show(t, IF_ZERO, SHOW_LATER, object, RAX);
}

static void set_colour(translator *t, unsigned number, reg value) {
  x_op_with(&t->hot, X_CMP, BYTE, FIELD(port.is_seen), 0);
  uint32_t unseen = x_skip(&t->hot, IF_ZERO);
  append_if_changed(t, port_register(number), number, value);
  x_land(&t->hot, unseen);
  x_store(&t->hot, BYTE, port_register(number), value);
}

static void wait_for_line(translator *t) {
  const int32_t reciprocal = (int32_t)((UINT64_C(1) << 32) / LINE_CYCLES + 1);  // good below 2^27
  x_lea(&t->hot, RAX, memory(CLOCK, t->lag + LINE_CYCLES - 1));
  x_multiply(&t->hot, QWORD, RAX, RAX, reciprocal);
  x_shift(&t->hot, X_SHR, QWORD, direct(RAX), 32);
  x_multiply(&t->hot, DWORD, CLOCK, RAX, LINE_CYCLES);
  t->lag = 0;
}

static void set_star_motion(translator *t, reg value) {
  x_op_with(&t->hot, X_CMP, BYTE, port_register(HMM0), BEFORE_STARS);
  uint32_t not_before = x_skip(&t->hot, IF_NOT_ZERO);
  x_op_with(&t->hot, X_CMP, BYTE, direct(value), STARS);
  uint32_t not_stars = x_skip(&t->hot, IF_NOT_ZERO);
  append(t, HMM0, value);
  x_land(&t->hot, not_before);
  x_land(&t->hot, not_stars);
  x_store(&t->hot, BYTE, port_register(HMM0), value);
}

bool atari_translate_tia_write(translator *t, unsigned address, reg value) {
  assembler *a = &t->hot;
  unsigned number = address % TIA_REGISTERS;
  tia_register known = tia_registers[number];
  if (known.kind == SYNC || known.kind == DELAY) return false;
  if (known.bits && known.bits != 0xFF) {
    x_move(a, RAX, value);
    x_op_with(a, X_AND, DWORD, direct(value = RAX), (int8_t)known.bits);
  }
  switch (known.kind) {
    case LATCH:
      if (known.bits) append_if_changed(t, port_register(number), number, value);
      break;
    case COLOUR:
      set_colour(t, number, value);
      break;
    case STROBE:
      if (known.bits) x_store(a, BYTE, port_register(number), value);
      append(t, number, value);
      break;
    case GRAPHICS0:
      show_prompt(t, SHOW_LATER, PLAYER0, value);
      show_delayed(t, PLAYER1);
      break;
    case GRAPHICS1:
      show_prompt(t, SHOW_LATER, PLAYER1, value);
      show_delayed(t, PLAYER0);
      show_delayed(t, DELAYED_BALL);
      break;
    case BALL_GRAPHICS:
      show_prompt(t, SHOW, DELAYED_BALL, value);
      break;
    case MOTION:
      x_store(a, BYTE, port_register(number), value);
      break;
    case STAR_MOTION:
      set_star_motion(t, value);
      break;
    case MOTION_CLEAR:
      x_set(a, DWORD, port_register(HMP0), 0);
      x_set(a, BYTE, port_register(HMBL), 0);
      break;
    case MOVE:
      append(t, number, value);
      x_load(a, QWORD, RAX, port_register(HMP0));
      x_store(a, QWORD, ENTRY(motions), RAX);
      break;
    default:
      wait_for_line(t);
  }
  return true;
}
