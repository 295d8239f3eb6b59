// Translates loads and stores: in line for the memory that the operand suggests, and through the
// plain interpreter's bus for anything else.
#include "envs/atari/translator.h"

static bool is_static(const decoded *d) { return d->how == ZP || d->how == ABS; }
static reg index_of(const decoded *d) { return d->how == ZPX || d->how == ABX ? REG_X : REG_Y; }
static operand ram_byte(uint32_t address) { return ram_at(RSP, (int32_t)(address % RAM_SIZE)); }

static bool is_plain_rom(const translator *t, uint32_t address) {
  uint32_t first = plain_address_of(t->cart, t->offset);
  return (address & address_bits_of(t->cart)) - first < t->cart->plain_size;
}

void atari_translate_rom_test(translator *t) {
  x_op_with(&t->hot, X_AND, DWORD, direct(RAX), (int32_t)address_bits_of(t->cart));
  x_op_with(&t->hot, X_SUB, DWORD, direct(RAX), (int32_t)plain_address_of(t->cart, t->offset));
  x_op_with(&t->hot, X_CMP, DWORD, direct(RAX), (int32_t)t->cart->plain_size);
}

// The call has the address in RSI and the time in RDX. Its result is in RAX, and it may have moved
// the clock.
static void call_bus(translator *t, assembler *a, uintptr_t function) {
  x_load(a, WORD, RSI, direct(RSI));
  x_load(a, QWORD, RDI, direct(RUN));
  x_call(a, function);
  x_op_with(a, X_CMP, DWORD, direct(RAX), 0);
  x_jump(a, IF_SIGN, t->leave);
  x_load(a, DWORD, CLOCK, FIELD(m.time));
  x_op_with(a, X_SUB, DWORD, direct(CLOCK), t->lag);
}

// Puts the address before indexing into RCX. A pointer outside the RAM leaves.
static void find_base(translator *t, assembler *a) {
  const decoded *d = &t->d;
  if (d->how == IZX) {
    x_lea(a, RCX, memory(REG_X, (int32_t)d->operand + RAM_SIZE));
    x_load(a, BYTE, RCX, direct(RCX));
    x_op_with(a, X_CMP, DWORD, direct(RCX), RAM_SIZE - 1);
    x_jump(a, IF_NOT_BELOW, t->leave);
    x_load(a, WORD, RCX, ram_at(RCX, 0));
  } else if (d->how != IZY) {
    x_set(a, DWORD, direct(RCX), d->operand);
  } else if (d->operand - RAM_SIZE < RAM_SIZE - 1) {
    x_load(a, WORD, RCX, ram_byte(d->operand));
  } else {
    x_jump(a, ALWAYS, t->leave);
  }
}

// Adds a cycle to `time` if the index carries out of the base's low byte, which is spoilt.
static void charge_page_crossing(translator *t, assembler *a, reg base, reg time) {
  x_op(a, X_ADD, BYTE, base, direct(index_of(&t->d)));
  x_op_with(a, X_ADC, DWORD, direct(time), 0);
}

// Sets RSI to the address, RDX to the time, and RCX to the byte that was last on the bus.
static void prepare_call(translator *t, assembler *a) {
  const decoded *d = &t->d;
  find_base(t, a);
  x_lea(a, RDX, time_now(t));
  x_lea(a, RSI, is_static(d) || d->how == IZX ? memory(RCX, 0) : indexed(RCX, index_of(d), 0));
  if (is_read(d->op) && may_cross_page(d->how)) charge_page_crossing(t, a, RCX, RDX);
  if (d->how >= IZX) {
    x_shift(a, X_SHR, DWORD, direct(RCX), 8);
  } else {
    x_op_with(a, X_AND, DWORD, direct(RSI), 0xFF);
  }
}

static void load_through_bus(translator *t, assembler *a, reg to) {
  prepare_call(t, a);
  call_bus(t, a, (uintptr_t)atari_cpu_load);
  x_move(a, to, RAX);
}

static void store_through_bus(translator *t, assembler *a, reg value) {
  prepare_call(t, a);
  x_move(a, RCX, value);
  call_bus(t, a, (uintptr_t)atari_cpu_store);
}

// Whether the operand is likely to be in RAM. Zero-page indexing from the TIA usually stays there.
static bool suggests_ram(const decoded *d) {
  bool is_indirect = d->how == IZX || d->how == IZY;
  return !is_indirect && (is_ram(d->operand) || (!is_static(d) && d->operand < RAM_SIZE));
}

// For an operand that suggests RAM. Jumps to `otherwise` if it is not there.
static operand find_in_ram(translator *t, uint32_t otherwise) {
  const decoded *d = &t->d;
  if (is_static(d)) return ram_byte(d->operand);
  x_lea(&t->hot, RDX, memory(index_of(d), (int32_t)(d->operand & 0xFF) - RAM_SIZE));
  x_op_with(&t->hot, X_CMP, DWORD, direct(RDX), RAM_SIZE);
  x_jump(&t->hot, IF_NOT_BELOW, otherwise);
  return ram_at(RDX, 0);
}

operand atari_translate_ram_operand(translator *t) {
  if (suggests_ram(&t->d)) return find_in_ram(t, t->leave);
  leave_if(t, ALWAYS);
  return ram_byte(0);
}

static void load_rom(translator *t, reg to, reg index, uint32_t offset) {
  x_load(&t->hot, QWORD, RSI, FIELD(segment.rom));
  x_load(&t->hot, BYTE, to, indexed(RSI, index, (int32_t)offset));
}

static void load_from_table(translator *t, reg to) {
  const decoded *d = &t->d;
  if (is_static(d)) {
    load_rom(t, to, RSP, d->operand % BANK_SIZE);
    return;
  }
  if (d->operand & 0xFF) {
    x_op_with(&t->hot, X_CMP, BYTE, direct(index_of(d)), 0x100 - (int32_t)(d->operand & 0xFF));
    x_op_with(&t->hot, X_SBB, DWORD, direct(CLOCK), -1);  // a cycle, unless it is below
  }
  load_rom(t, to, index_of(d), d->operand % BANK_SIZE);
}

static void load_from_likely_rom(translator *t, reg to) {
  assembler *a = &t->hot;
  bool has_index = t->d.how != IZX;
  find_base(t, a);
  x_lea(a, RAX, indexed(RCX, has_index ? index_of(&t->d) : RSP, 0));
  atari_translate_rom_test(t);
  x_jump(a, IF_NOT_BELOW, t->cold.at);
  if (has_index) charge_page_crossing(t, a, RCX, CLOCK);
  load_rom(t, to, RAX, t->cart->plain_start);
}

static bool is_within_plain_rom(const translator *t) {
  uint32_t first = t->d.operand, last = first + (is_static(&t->d) ? 0 : 0xFF);
  return t->d.how >= ABS && is_plain_rom(t, first) && is_plain_rom(t, last) &&
         first / BANK_SIZE == last / BANK_SIZE;
}

void atari_translate_load(translator *t, reg to) {
  const decoded *d = &t->d;
  if (d->how == IMM) {
    x_set(&t->hot, DWORD, direct(to), d->operand);
    return;
  }
  if (is_within_plain_rom(t)) {
    load_from_table(t, to);
    return;
  }
  if (suggests_ram(d)) {
    x_load(&t->hot, BYTE, to, find_in_ram(t, t->cold.at));
  } else if (is_static(d)) {
    load_through_bus(t, &t->hot, to);
  } else {
    load_from_likely_rom(t, to);
  }
  if (is_static(d)) return;
  load_through_bus(t, &t->cold, to);
  x_jump(&t->cold, ALWAYS, t->hot.at);
}

void atari_translate_store(translator *t, reg value) {
  const decoded *d = &t->d;
  if (is_static(d) && is_tia(d->operand) && atari_translate_tia_write(t, d->operand, value)) return;
  if (!suggests_ram(d)) {
    store_through_bus(t, &t->hot, value);
    return;
  }
  x_store(&t->hot, BYTE, find_in_ram(t, t->cold.at), value);
  if (is_static(d)) return;
  store_through_bus(t, &t->cold, value);
  x_jump(&t->cold, ALWAYS, t->hot.at);
}

void atari_translate_cold_push(translator *t, reg value) {
  x_load(&t->cold, BYTE, RSI, FIELD(m.cpu.s));
  x_move(&t->cold, RCX, value);
  x_lea(&t->cold, RDX, time_now(t));
  call_bus(t, &t->cold, (uintptr_t)atari_cpu_store);
  x_jump(&t->cold, ALWAYS, t->hot.at);
}

void atari_translate_cold_pull(translator *t, reg to) {
  assembler *a = &t->cold;
  x_set(a, DWORD, direct(RAX), t->d.opcode);
  for (int above = 0; above < 2; above++) {  // the first read only leaves its byte on the bus
    x_move(a, RCX, RAX);
    x_load(a, BYTE, RAX, FIELD(m.cpu.s));
    x_op_with(a, X_ADD, BYTE, direct(RAX), above);
    x_move(a, RSI, RAX);
    x_lea(a, RDX, time_now(t));
    call_bus(t, a, (uintptr_t)atari_cpu_load);
  }
  x_move(a, to, RAX);
  x_jump(a, ALWAYS, t->hot.at);
}
