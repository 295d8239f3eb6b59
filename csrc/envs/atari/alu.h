// What the 6507's operations do to its registers. With a constant operation, each switch folds
// away.
#ifndef ENVSCALE_ATARI_ALU_H
#define ENVSCALE_ATARI_ALU_H

#include "envs/atari/opcodes.h"

ALWAYS_INLINE uint8_t status_of(const cpu_state *cpu) {
  return (uint8_t)((cpu->nz & 0x180 ? 0x80 : 0) | cpu->overflow << 6 | 0x30 | cpu->decimal << 3 |
                   cpu->interrupt << 2 | (cpu->nz & 0xFF ? 0 : 2) | cpu->carry);
}

ALWAYS_INLINE void set_status(cpu_state *cpu, uint8_t status) {
  cpu->nz = (uint16_t)((status & 0x80) << 1 | (~status & 2));
  cpu->overflow = status >> 6 & 1;
  cpu->decimal = status >> 3 & 1;
  cpu->interrupt = status >> 2 & 1;
  cpu->carry = status & 1;
}

ALWAYS_INLINE int from_bcd(uint8_t digits) { return 10 * (digits >> 4) + (digits & 15); }
ALWAYS_INLINE uint8_t to_bcd(unsigned n) { return (uint8_t)(n % 100 / 10 << 4 | n % 10); }

ALWAYS_INLINE void set_sum(cpu_state *cpu, uint8_t value, uint8_t sum) {
  cpu->overflow = ((cpu->a ^ sum) & (value ^ sum)) >> 7;
  cpu->nz = cpu->a = sum;
}

ALWAYS_INLINE void add_binary(cpu_state *cpu, uint8_t value) {
  unsigned sum = cpu->a + value + cpu->carry;
  cpu->carry = sum >> 8;
  set_sum(cpu, value, (uint8_t)sum);
}

// ale-py's decimal mode works on the numbers that the bytes stand for, not digit by digit.
ALWAYS_INLINE void add(cpu_state *cpu, uint8_t value) {
  if (LIKELY(!cpu->decimal)) {
    add_binary(cpu, value);
    return;
  }
  int sum = from_bcd(cpu->a) + from_bcd(value) + cpu->carry;
  cpu->carry = sum > 99;
  set_sum(cpu, value, to_bcd(sum & 0xFF));
}

ALWAYS_INLINE void subtract(cpu_state *cpu, uint8_t value) {
  if (LIKELY(!cpu->decimal)) {
    add_binary(cpu, (uint8_t)~value);
    return;
  }
  int borrow = !cpu->carry;
  int difference = from_bcd(cpu->a) - from_bcd(value) - borrow;
  if (difference < 0) difference += 100;
  cpu->carry = cpu->a >= value + borrow;
  set_sum(cpu, value, difference < 0 ? (uint8_t)from_bcd((uint8_t)difference) : to_bcd(difference));
}

ALWAYS_INLINE void compare(cpu_state *cpu, uint8_t left, uint8_t right) {
  cpu->carry = left >= right;
  cpu->nz = (uint8_t)(left - right);
}

ALWAYS_INLINE uint8_t shift_or_count(cpu_state *cpu, operation op, uint8_t value) {
  uint8_t carry = cpu->carry;
  if (op == ASL || op == ROL) cpu->carry = value >> 7;
  if (op == LSR || op == ROR) cpu->carry = value & 1;
  // clang-format off
  switch (op) {
    case ASL: value <<= 1; break;
    case LSR: value >>= 1; break;
    case ROL: value = (uint8_t)(value << 1 | carry); break;
    case ROR: value = (uint8_t)(value >> 1 | carry << 7); break;
    case INC: value++; break;
    default: value--; break;
  }
  // clang-format on
  cpu->nz = value;
  return value;
}

ALWAYS_INLINE void and_and_rotate(cpu_state *cpu, uint8_t value) {
  uint8_t both = cpu->a & value, result = shift_or_count(cpu, ROR, both);
  cpu->overflow = (both ^ result) >> 6 & 1;
  cpu->carry = cpu->decimal ? both >= 0x50 : both >> 7;
  if (cpu->decimal && (both & 15) >= 5) result = (result & 0xF0) | ((result + 6) & 15);
  cpu->a = result + (cpu->decimal && cpu->carry ? 0x60 : 0);
}

ALWAYS_INLINE void apply_read(cpu_state *cpu, operation op, uint8_t value) {
  // clang-format off
  switch (op) {
    case LDA: cpu->nz = cpu->a = value; break;
    case LDX: cpu->nz = cpu->x = value; break;
    case LDY: cpu->nz = cpu->y = value; break;
    case LAX: cpu->nz = cpu->a = cpu->x = value; break;
    case ORA: cpu->nz = cpu->a |= value; break;
    case AND: cpu->nz = cpu->a &= value; break;
    case EOR: cpu->nz = cpu->a ^= value; break;
    case ADC: add(cpu, value); break;
    case SBC: subtract(cpu, value); break;
    case CMP: compare(cpu, cpu->a, value); break;
    case CPX: compare(cpu, cpu->x, value); break;
    case CPY: compare(cpu, cpu->y, value); break;
    case BIT:
      cpu->nz = (uint16_t)((value & cpu->a) | (value & 0x80) << 1);
      cpu->overflow = value >> 6 & 1;
      break;
    case ANC: cpu->nz = cpu->a &= value; cpu->carry = cpu->a >> 7; break;
    case ALR: cpu->a = shift_or_count(cpu, LSR, cpu->a & value); break;
    case ARR: and_and_rotate(cpu, value); break;
    case SBX: compare(cpu, cpu->a & cpu->x, value); cpu->x = (uint8_t)cpu->nz; break;
    default: break;
  }
  // clang-format on
}

// The undocumented ones are a documented one followed by a read of its result.
ALWAYS_INLINE uint8_t apply_modify(cpu_state *cpu, operation op, uint8_t value) {
  static const uint8_t reads[] = {ORA, EOR, AND, ADC, SBC, CMP};
  if (op < SLO) return shift_or_count(cpu, op, value);
  value = shift_or_count(cpu, op - SLO + ASL, value);
  apply_read(cpu, reads[op - SLO], value);
  return value;
}

ALWAYS_INLINE uint8_t value_to_store(const cpu_state *cpu, operation op) {
  return op == STA ? cpu->a : op == STX ? cpu->x : op == STY ? cpu->y : cpu->a & cpu->x;
}

ALWAYS_INLINE void apply_to_registers(cpu_state *cpu, operation op) {
  // clang-format off
  switch (op) {
    case TAX: cpu->nz = cpu->x = cpu->a; break;
    case TAY: cpu->nz = cpu->y = cpu->a; break;
    case TXA: cpu->nz = cpu->a = cpu->x; break;
    case TYA: cpu->nz = cpu->a = cpu->y; break;
    case TSX: cpu->nz = cpu->x = cpu->s; break;
    case TXS: cpu->s = cpu->x; break;
    case INX: cpu->nz = ++cpu->x; break;
    case INY: cpu->nz = ++cpu->y; break;
    case DEX: cpu->nz = --cpu->x; break;
    case DEY: cpu->nz = --cpu->y; break;
    case CLC: case SEC: cpu->carry = op == SEC; break;
    case CLI: case SEI: cpu->interrupt = op == SEI; break;
    case CLD: case SED: cpu->decimal = op == SED; break;
    case CLV: cpu->overflow = 0; break;
    default: break;
  }
  // clang-format on
}

ALWAYS_INLINE bool is_taken(const cpu_state *cpu, operation branch) {
  // clang-format off
  switch (branch) {
    case BPL: return !(cpu->nz & 0x180);
    case BMI: return cpu->nz & 0x180;
    case BVC: return !cpu->overflow;
    case BVS: return cpu->overflow;
    case BCC: return !cpu->carry;
    case BCS: return cpu->carry;
    case BNE: return cpu->nz & 0xFF;
    default: return !(cpu->nz & 0xFF);
  }
  // clang-format on
}

#endif
