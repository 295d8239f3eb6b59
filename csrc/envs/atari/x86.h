// As much of an x86-64 assembler as the translator needs.
#ifndef ENVSCALE_ATARI_X86_H
#define ENVSCALE_ATARI_X86_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct assembler {
  uint8_t *code;  // NULL while the code is only being measured
  uint32_t at;
} assembler;

// The low bytes of RBP, RSI and RDI cannot be used.
typedef enum reg { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R12 = 12, R13, R14, R15 } reg;

// A register, or the memory at base + index + displacement.
typedef struct operand {
  bool is_memory;
  reg base, index;  // an index of RSP means none
  uint8_t index_shift;
  int32_t displacement;
} operand;

typedef enum width { BYTE, WORD, DWORD, QWORD } width;

// clang-format off
typedef enum condition {
  IF_OVERFLOW, IF_BELOW = 2, IF_NOT_BELOW, IF_ZERO, IF_NOT_ZERO, IF_SIGN = 8, IF_NOT_LESS = 13,
  ALWAYS = 16
} condition;
typedef enum arithmetic { X_ADD, X_OR, X_ADC, X_SBB, X_AND, X_SUB, X_XOR, X_CMP } arithmetic;
typedef enum shift { X_RCL = 2, X_RCR, X_SHL, X_SHR } shift;
// clang-format on

static inline operand direct(reg r) { return (operand){.base = r}; }

static inline operand indexed(reg base, reg index, int32_t displacement) {
  return (operand){true, base, index, 0, displacement};
}

static inline operand memory(reg base, int32_t displacement) {
  return indexed(base, RSP, displacement);
}

static inline void emit(assembler *a, uint64_t value, int bytes) {
  for (int i = 0; a->code && i < bytes; i++) a->code[a->at + i] = (uint8_t)(value >> 8 * i);
  a->at += bytes;
}

static inline bool fits_byte(int32_t value) { return value == (int8_t)value; }

// `field` is a register or more of the opcode. An opcode over 0xFF is one that follows 0x0F.
static inline void encode(assembler *a, width w, unsigned opcode, unsigned field, operand o) {
  unsigned rex = (w == QWORD) << 3 | field / 8 << 2 | o.index / 8 << 1 | o.base / 8;
  if (w == WORD) emit(a, 0x66, 1);
  if (rex) emit(a, 0x40 | rex, 1);
  if (opcode > 0xFF) emit(a, 0x0F, 1);
  emit(a, opcode, 1);
  if (!o.is_memory) {
    emit(a, 0xC0 | field % 8 << 3 | o.base % 8, 1);
    return;
  }
  bool is_near = fits_byte(o.displacement), has_sib = o.index != RSP || o.base % 8 == RSP;
  emit(a, (is_near ? 0x40 : 0x80) | field % 8 << 3 | (has_sib ? RSP : o.base % 8), 1);
  if (has_sib) emit(a, o.index_shift << 6 | o.index % 8 << 3 | o.base % 8, 1);
  emit(a, (uint32_t)o.displacement, is_near ? 1 : 4);
}

// Bytes and words are zero-extended.
static inline void x_load(assembler *a, width w, reg to, operand from) {
  encode(a, w == QWORD ? QWORD : DWORD, w == BYTE ? 0xFB6 : w == WORD ? 0xFB7 : 0x8B, to, from);
}

static inline void x_store(assembler *a, width w, operand to, reg from) {
  encode(a, w, 0x88 | (w != BYTE), from, to);
}

static inline void x_move(assembler *a, reg to, reg from) { x_load(a, DWORD, to, direct(from)); }
static inline void x_lea(assembler *a, reg to, operand sum) { encode(a, DWORD, 0x8D, to, sum); }

static inline void x_set(assembler *a, width w, operand to, uint32_t value) {
  encode(a, w, 0xC6 | (w != BYTE), 0, to);
  emit(a, value, 1 << w);
}

static inline void x_set_pointer(assembler *a, reg to, uintptr_t value) {
  emit(a, 0x48 | (0xB8u + to) << 8, 2);
  emit(a, value, 8);
}

static inline void x_op(assembler *a, arithmetic op, width w, reg left, operand right) {
  encode(a, w, op << 3 | 2 | (w != BYTE), left, right);
}

static inline void x_op_with(assembler *a, arithmetic op, width w, operand left, int32_t right) {
  bool is_short = w == BYTE || fits_byte(right);
  encode(a, w, w == BYTE ? 0x80 : is_short ? 0x83 : 0x81, op, left);
  emit(a, (uint32_t)right, is_short ? 1 : 4);
}

static inline void x_test(assembler *a, width w, operand o, uint32_t bits) {
  encode(a, w, 0xF6 | (w != BYTE), 0, o);
  emit(a, bits, 1 << w);
}

static inline void x_shift(assembler *a, shift op, width w, operand o, uint8_t count) {
  encode(a, w, (count == 1 ? 0xD0 : 0xC0) | (w != BYTE), op, o);
  if (count != 1) emit(a, count, 1);
}

static inline void x_multiply(assembler *a, width w, reg to, reg from, int32_t factor) {
  encode(a, w, 0x69, to, direct(from));
  emit(a, (uint32_t)factor, 4);
}

static inline void x_set_if(assembler *a, condition c, operand byte) {
  encode(a, BYTE, 0xF90 | c, 0, byte);
}

static inline void x_flip_carry(assembler *a) { emit(a, 0xF5, 1); }
static inline void x_return(assembler *a) { emit(a, 0xC3, 1); }
static inline void x_push(assembler *a, reg r) { encode(a, DWORD, 0xFF, 6, direct(r)); }
static inline void x_pop(assembler *a, reg r) { encode(a, DWORD, 0x8F, 0, direct(r)); }
static inline void x_jump_through(assembler *a, operand o) { encode(a, DWORD, 0xFF, 4, o); }

static inline void x_call(assembler *a, uintptr_t function) {
  x_set_pointer(a, RAX, function);
  encode(a, DWORD, 0xFF, 2, direct(RAX));
}

// Its size does not depend on the target, so measuring the code also finds its labels.
static inline void x_jump(assembler *a, condition c, uint32_t target) {
  emit(a, c == ALWAYS ? 0xE9 : 0x0F | (0x80u | c) << 8, c == ALWAYS ? 1 : 2);
  emit(a, target - (a->at + 4), 4);
}

// Skips what is emitted from here until `x_land`, which must be under 128 bytes.
static inline uint32_t x_skip(assembler *a, condition c) {
  emit(a, 0x70 | c, 2);
  return a->at;
}

static inline void x_land(assembler *a, uint32_t skip) {
  if (a->code) a->code[skip - 1] = (uint8_t)(a->at - skip);
}

#endif
