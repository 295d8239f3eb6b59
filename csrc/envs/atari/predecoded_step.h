// The common cases of every instruction. Part of predecoded.c, which makes a handler of each.
//
// A function here that returns false has changed nothing, so the plain interpreter can start over.
#ifndef ENVSCALE_ATARI_PREDECODED_STEP_H
#define ENVSCALE_ATARI_PREDECODED_STEP_H

#include "envs/atari/alu.h"
#include "envs/atari/predecoded.h"

// What the compiler should keep in registers.
typedef struct hot {
  run *r;
  const predecoded_op *op, *first_op;  // the segment's first
  cpu_state cpu;
  uint32_t time;
  int32_t budget;
  tia_entry *log_end;
} hot;

// What the decoder knows about an address, beside the kinds of TIA write.
enum { ANYWHERE = -1, IN_RAM = -2 };

typedef struct access {
  uint32_t address;
  uint32_t time;  // at the instruction's end
  uint8_t bus;    // the byte that the CPU read last
} access;

ALWAYS_INLINE bool is_plain_rom(const run *r, uint32_t address) {
  return (address & r->segment.address_bits) - r->segment.plain_address < r->cart->plain_size;
}

ALWAYS_INLINE void index_access(access *a, operation op, uint32_t base, uint8_t index) {
  a->address = base + index;
  a->bus = (uint8_t)(base >> 8);
  if (is_read(op)) a->time += ((base & 0xFF) + index) >> 8;
}

ALWAYS_INLINE bool find_operand(const hot *h, operation op, mode how, access *a) {
  uint32_t operand = h->op->operand;
  uint8_t index = how == ZPX || how == ABX ? h->cpu.x : how == ZP || how == ABS ? 0 : h->cpu.y;
  if (how == IZX || how == IZY) {
    uint32_t pointer = (how == IZX ? (uint8_t)(operand + h->cpu.x) : operand) - RAM_SIZE;
    if (UNLIKELY(pointer >= RAM_SIZE - 1)) return false;
    const uint8_t *bytes = &h->r->m.ram[pointer];
    index_access(a, op, bytes[0] | bytes[1] << 8, how == IZY ? index : 0);
  } else if (how >= ABS) {
    index_access(a, op, operand, index);
  } else {
    a->address = (uint8_t)(operand + index);
    a->bus = (uint8_t)operand;
  }
  return true;
}

ALWAYS_INLINE bool try_load(const hot *h, int place, access a, uint8_t *value) {
  run *r = h->r;
  bool may_be_rom = place != IN_RAM && !(__builtin_constant_p(a.address < 256) && a.address < 256);
  if (may_be_rom && LIKELY(is_plain_rom(r, a.address))) {
    *value = r->segment.rom[a.address % BANK_SIZE];
  } else if (place == IN_RAM || LIKELY(is_ram(a.address))) {
    *value = r->m.ram[a.address % RAM_SIZE];
  } else if (is_tia(a.address) && a.address % TIA_READ_REGISTERS >= INPT0) {
    r->port.last_access = (tia_event){a.time, WSYNC, 0};
    *value = tia_input(&r->m, a.address % TIA_READ_REGISTERS, a.time) | (a.bus & BUS_BITS);
  } else if (is_riot(a.address) && timer_level(&r->m.timer, a.time) >= 0 && a.address & INTIM) {
    *value = a.address & 1 ? 0 : (uint8_t)timer_level(&r->m.timer, a.time);
  } else {
    return false;
  }
  return true;
}

ALWAYS_INLINE bool try_store(hot *h, int place, access *a, uint8_t value) {
  run *r = h->r;
  if (place == IN_RAM || (place == ANYWHERE && is_ram(a->address))) {
    r->m.ram[a->address % RAM_SIZE] = value;
    return true;
  }
  if (place == ANYWHERE && !is_tia(a->address)) return false;
  unsigned reg = a->address % TIA_REGISTERS;
  write_kind kind = place == ANYWHERE ? tia_registers[reg].kind : place;
  if (UNLIKELY(kind == SYNC || a->time >= r->time_limit)) return false;
  if (kind == GRAPHICS0) reg = GRP0;
  if (kind == GRAPHICS1) reg = GRP1;
  h->log_end = tia_write(&r->port, h->log_end, kind, a->time, reg, value);
  if (kind == WAIT) a->time = next_line_start(a->time);
  return true;
}

ALWAYS_INLINE bool use_memory(hot *h, operation op, mode how, int place, access *a) {
  if (!find_operand(h, op, how, a)) return false;
  if (is_store(op)) return try_store(h, place, a, value_to_store(&h->cpu, op));
  if (is_modify(op)) {
    if (place != IN_RAM && !is_ram(a->address)) return false;
    uint8_t *byte = &h->r->m.ram[a->address % RAM_SIZE];
    *byte = apply_modify(&h->cpu, op, *byte);
    return true;
  }
  uint8_t value;
  if (!try_load(h, place, *a, &value)) return false;
  apply_read(&h->cpu, op, value);
  return true;
}

ALWAYS_INLINE bool use_stack(hot *h, operation op, access *a) {
  cpu_state *cpu = &h->cpu;
  if (op == PHA || op == PHP) {
    a->address = cpu->s;
    if (!try_store(h, ANYWHERE, a, op == PHA ? cpu->a : status_of(cpu))) return false;
    cpu->s--;
    return true;
  }
  if (UNLIKELY(cpu->s < RAM_SIZE || cpu->s == 0xFF)) return false;
  uint8_t value = h->r->m.ram[++cpu->s % RAM_SIZE];
  if (op == PLA) {
    apply_read(cpu, LDA, value);
  } else {
    set_status(cpu, value);
  }
  return true;
}

ALWAYS_INLINE bool jump(hot *h, operation op, mode how) {
  run *r = h->r;
  uint8_t *ram = r->m.ram;
  uint32_t target = h->op->operand, top = h->cpu.s - (uint32_t)RAM_SIZE;
  if (op == RTS) {
    if (UNLIKELY(top >= RAM_SIZE - 2)) return false;
    target = ram[top + 1] | ram[top + 2] << 8;
    if (UNLIKELY(!is_plain_rom(r, target++))) return false;
  } else if (how == IND) {
    if (!is_ram(target) || target % RAM_SIZE == RAM_SIZE - 1) return false;
    target = ram[target % RAM_SIZE] | ram[target % RAM_SIZE + 1] << 8;
  }
  target -= r->segment.address;
  if (UNLIKELY(target >= r->cart->segment_size || h->budget < BUDGET_MARGIN)) return false;
  if (op == JSR) {
    if (UNLIKELY(top - 1 >= RAM_SIZE - 1)) return false;
    uint32_t last_byte = r->segment.address + (uint32_t)(h->op - h->first_op) + 2;
    ram[top] = (uint8_t)(last_byte >> 8);
    ram[top - 1] = (uint8_t)last_byte;
  }
  h->cpu.s += op == JSR ? -2 : op == RTS ? 2 : 0;
  h->op = h->first_op + target;
  return true;
}

// Everything but a branch that is taken.
ALWAYS_INLINE bool execute(hot *h, operation op, mode how, int place) {
  access a = {.time = h->time + cycles_of(op, how)};
  bool jumps = op == JMP || op == JSR || op == RTS;
  if (op == BRK || op == RTI) return false;
  if (jumps) {
    if (!jump(h, op, how)) return false;
  } else if (op > JMP) {
    if (!use_stack(h, op, &a)) return false;
  } else if (how == IMM) {
    apply_read(&h->cpu, op, (uint8_t)h->op->operand);
  } else if (is_on_registers(op)) {
    apply_to_registers(&h->cpu, op);
  } else if (how == IMP) {
    h->cpu.a = apply_modify(&h->cpu, op, h->cpu.a);
  } else if (!is_branch(op)) {
    if (!use_memory(h, op, how, place, &a)) return false;
  }
  if (!jumps) h->op += length_of(how);
  h->time = a.time;
  h->budget--;
  return true;
}

ALWAYS_INLINE bool take_branch(hot *h) {
  if (UNLIKELY(h->budget < BUDGET_MARGIN)) return false;
  uint16_t operand = h->op->operand;
  h->time += cycles_of(BNE, REL) + (operand >> 8);
  h->op += (int)length_of(REL) + (int8_t)operand;
  h->budget--;
  return true;
}

#endif
