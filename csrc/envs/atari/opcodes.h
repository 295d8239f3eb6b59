// The 6507's instruction set: what each opcode does, how it finds its operand, and what it costs.
#ifndef ENVSCALE_ATARI_OPCODES_H
#define ENVSCALE_ATARI_OPCODES_H

#include "envs/atari/machine.h"

// clang-format off
typedef enum operation {
  JAM,
  // Reads
  LDA, LDX, LDY, ORA, AND, EOR, ADC, SBC, CMP, CPX, CPY, BIT, SKIP, LAX, ANC, ALR, ARR, SBX,
  // Stores
  STA, STX, STY, SAX,
  // Read-modify-writes
  ASL, LSR, ROL, ROR, INC, DEC, SLO, SRE, RLA, RRA, ISC, DCP,
  // On registers alone
  TAX, TAY, TXA, TYA, TSX, TXS, INX, INY, DEX, DEY, CLC, SEC, CLI, SEI, CLV, CLD, SED, NOP,
  // Branches
  BPL, BMI, BVC, BVS, BCC, BCS, BNE, BEQ,
  // Jumps and the stack
  JMP, JSR, RTS, RTI, BRK, PHA, PHP, PLA, PLP,
} operation;

// Implied, immediate, relative, zero page, absolute, indirect; X and Y are indexes.
typedef enum mode { IMP, IMM, REL, ZP, ZPX, ZPY, IZX, IZY, ABS, ABX, ABY, IND } mode;

// Lists of X(opcode, operation, mode).
#define ZERO_PAGE_OPCODES(X) \
  X(0x05, ORA, ZP) X(0x25, AND, ZP) X(0x45, EOR, ZP) X(0x65, ADC, ZP) X(0x85, STA, ZP) \
  X(0xA5, LDA, ZP) X(0xC5, CMP, ZP) X(0xE5, SBC, ZP) X(0x06, ASL, ZP) X(0x26, ROL, ZP) \
  X(0x46, LSR, ZP) X(0x66, ROR, ZP) X(0x86, STX, ZP) X(0xA6, LDX, ZP) X(0xC6, DEC, ZP) \
  X(0xE6, INC, ZP) X(0x24, BIT, ZP) X(0x84, STY, ZP) X(0xA4, LDY, ZP) X(0xC4, CPY, ZP) \
  X(0xE4, CPX, ZP)

#define ARITHMETIC_OPCODES(X, ora, and, eor, adc, lda, cmp, sbc, mode) \
  X(ora, ORA, mode) X(and, AND, mode) X(eor, EOR, mode) X(adc, ADC, mode) X(lda, LDA, mode) \
  X(cmp, CMP, mode) X(sbc, SBC, mode)

#define MODIFYING_OPCODES(X, asl, rol, lsr, ror, dec, inc, mode) \
  X(asl, ASL, mode) X(rol, ROL, mode) X(lsr, LSR, mode) X(ror, ROR, mode) X(dec, DEC, mode) \
  X(inc, INC, mode)

#define DOCUMENTED_OPCODES(X) \
  ZERO_PAGE_OPCODES(X) \
  ARITHMETIC_OPCODES(X, 0x01, 0x21, 0x41, 0x61, 0xA1, 0xC1, 0xE1, IZX) X(0x81, STA, IZX) \
  ARITHMETIC_OPCODES(X, 0x09, 0x29, 0x49, 0x69, 0xA9, 0xC9, 0xE9, IMM) \
  ARITHMETIC_OPCODES(X, 0x0D, 0x2D, 0x4D, 0x6D, 0xAD, 0xCD, 0xED, ABS) X(0x8D, STA, ABS) \
  ARITHMETIC_OPCODES(X, 0x11, 0x31, 0x51, 0x71, 0xB1, 0xD1, 0xF1, IZY) X(0x91, STA, IZY) \
  ARITHMETIC_OPCODES(X, 0x15, 0x35, 0x55, 0x75, 0xB5, 0xD5, 0xF5, ZPX) X(0x95, STA, ZPX) \
  ARITHMETIC_OPCODES(X, 0x19, 0x39, 0x59, 0x79, 0xB9, 0xD9, 0xF9, ABY) X(0x99, STA, ABY) \
  ARITHMETIC_OPCODES(X, 0x1D, 0x3D, 0x5D, 0x7D, 0xBD, 0xDD, 0xFD, ABX) X(0x9D, STA, ABX) \
  MODIFYING_OPCODES(X, 0x0E, 0x2E, 0x4E, 0x6E, 0xCE, 0xEE, ABS) \
  MODIFYING_OPCODES(X, 0x16, 0x36, 0x56, 0x76, 0xD6, 0xF6, ZPX) \
  MODIFYING_OPCODES(X, 0x1E, 0x3E, 0x5E, 0x7E, 0xDE, 0xFE, ABX) \
  X(0x0A, ASL, IMP) X(0x2A, ROL, IMP) X(0x4A, LSR, IMP) X(0x6A, ROR, IMP) \
  X(0xA2, LDX, IMM) X(0xAE, LDX, ABS) X(0xB6, LDX, ZPY) X(0xBE, LDX, ABY) \
  X(0xA0, LDY, IMM) X(0xAC, LDY, ABS) X(0xB4, LDY, ZPX) X(0xBC, LDY, ABX) \
  X(0x8E, STX, ABS) X(0x96, STX, ZPY) X(0x8C, STY, ABS) X(0x94, STY, ZPX) \
  X(0xE0, CPX, IMM) X(0xEC, CPX, ABS) X(0xC0, CPY, IMM) X(0xCC, CPY, ABS) X(0x2C, BIT, ABS) \
  X(0xAA, TAX, IMP) X(0xA8, TAY, IMP) X(0x8A, TXA, IMP) X(0x98, TYA, IMP) X(0xBA, TSX, IMP) \
  X(0x9A, TXS, IMP) X(0xE8, INX, IMP) X(0xC8, INY, IMP) X(0xCA, DEX, IMP) X(0x88, DEY, IMP) \
  X(0x18, CLC, IMP) X(0x38, SEC, IMP) X(0x58, CLI, IMP) X(0x78, SEI, IMP) X(0xB8, CLV, IMP) \
  X(0xD8, CLD, IMP) X(0xF8, SED, IMP) X(0xEA, NOP, IMP) \
  X(0x10, BPL, REL) X(0x30, BMI, REL) X(0x50, BVC, REL) X(0x70, BVS, REL) \
  X(0x90, BCC, REL) X(0xB0, BCS, REL) X(0xD0, BNE, REL) X(0xF0, BEQ, REL) \
  X(0x4C, JMP, ABS) X(0x6C, JMP, IND) X(0x20, JSR, ABS) X(0x60, RTS, IMP) X(0x40, RTI, IMP) \
  X(0x00, BRK, IMP) X(0x48, PHA, IMP) X(0x08, PHP, IMP) X(0x68, PLA, IMP) X(0x28, PLP, IMP)

#define COMBINED_OPCODES(X, first, mode) \
  X(first, SLO, mode) X(first + 0x20, RLA, mode) X(first + 0x40, SRE, mode) \
  X(first + 0x60, RRA, mode) X(first + 0xC0, DCP, mode) X(first + 0xE0, ISC, mode)

#define IDLE_OPCODES(X, first, operation, mode) \
  X(first, operation, mode) X(first + 0x20, operation, mode) X(first + 0x40, operation, mode) \
  X(first + 0x60, operation, mode) X(first + 0xC0, operation, mode) X(first + 0xE0, operation, mode)

// Those that act alike on every chip. The rest are JAM.
#define UNDOCUMENTED_OPCODES(X) \
  COMBINED_OPCODES(X, 0x03, IZX) COMBINED_OPCODES(X, 0x07, ZP) COMBINED_OPCODES(X, 0x0F, ABS) \
  COMBINED_OPCODES(X, 0x13, IZY) COMBINED_OPCODES(X, 0x17, ZPX) COMBINED_OPCODES(X, 0x1B, ABY) \
  COMBINED_OPCODES(X, 0x1F, ABX) \
  IDLE_OPCODES(X, 0x1A, NOP, IMP) IDLE_OPCODES(X, 0x14, SKIP, ZPX) IDLE_OPCODES(X, 0x1C, SKIP, ABX) \
  X(0x80, SKIP, IMM) X(0x82, SKIP, IMM) X(0x89, SKIP, IMM) X(0xC2, SKIP, IMM) X(0xE2, SKIP, IMM) \
  X(0x04, SKIP, ZP) X(0x44, SKIP, ZP) X(0x64, SKIP, ZP) X(0x0C, SKIP, ABS) \
  X(0x83, SAX, IZX) X(0x87, SAX, ZP) X(0x8F, SAX, ABS) X(0x97, SAX, ZPY) \
  X(0xA3, LAX, IZX) X(0xA7, LAX, ZP) X(0xAF, LAX, ABS) X(0xB3, LAX, IZY) X(0xB7, LAX, ZPY) \
  X(0xBF, LAX, ABY) X(0x0B, ANC, IMM) X(0x2B, ANC, IMM) X(0x4B, ALR, IMM) X(0x6B, ARR, IMM) \
  X(0xCB, SBX, IMM) X(0xEB, SBC, IMM)
// clang-format on

typedef struct instruction {
  uint8_t operation, mode;
} instruction;

extern const instruction atari_instructions[256];

ALWAYS_INLINE bool is_read(operation op) { return op >= LDA && op < STA; }
ALWAYS_INLINE bool is_store(operation op) { return op >= STA && op < ASL; }
ALWAYS_INLINE bool is_modify(operation op) { return op >= ASL && op < TAX; }
ALWAYS_INLINE bool is_on_registers(operation op) { return op >= TAX && op < BPL; }
ALWAYS_INLINE bool is_branch(operation op) { return op >= BPL && op < JMP; }

ALWAYS_INLINE unsigned length_of(mode how) { return how == IMP ? 1 : how < ABS ? 2 : 3; }

// Whether a read takes a cycle more when its index carries into the next page.
ALWAYS_INLINE bool may_cross_page(mode how) { return how == ABX || how == ABY || how == IZY; }

// Without that cycle, and without those of a taken branch.
ALWAYS_INLINE unsigned cycles_of(operation op, mode how) {
  static const uint8_t to_read[] = {[IMP] = 2, [IMM] = 2, [REL] = 2, [ZP] = 3,
                                    [ZPX] = 4, [ZPY] = 4, [IZX] = 6, [IZY] = 5,
                                    [ABS] = 4, [ABX] = 4, [ABY] = 4, [IND] = 5};
  static const uint8_t to_jump[] = {[JMP] = 3, [JSR] = 6, [RTS] = 6, [RTI] = 6, [BRK] = 7,
                                    [PHA] = 3, [PHP] = 3, [PLA] = 4, [PLP] = 4};
  if (op >= JMP && how != IND) return to_jump[op];
  if (is_store(op)) return to_read[how] + may_cross_page(how);
  if (is_modify(op) && how != IMP) return to_read[how] + may_cross_page(how) + 2;
  if (op == LAX && how == ZP) return 4;  // as in ale-py; the chip takes 3
  return to_read[how];
}

// What a taken branch adds, `next` being the address after it.
ALWAYS_INLINE unsigned branch_cycles(unsigned next, unsigned target) {
  return (next ^ target) & 0xFF00 ? 2 : 1;
}

#endif
