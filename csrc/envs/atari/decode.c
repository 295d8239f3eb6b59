#include "envs/atari/decode.h"

#include "envs/atari/alu.h"

#define MARK(opcode, operation, mode) [opcode] = true,
static const bool is_documented[256] = {DOCUMENTED_OPCODES(MARK)};

static bool share_segment(const cartridge *cart, uint32_t one, uint32_t other) {
  return (one ^ other) < cart->segment_size;
}

decoded atari_decode(const cartridge *cart, uint32_t offset) {
  uint8_t opcode = cart->image[offset];
  instruction known = atari_instructions[opcode];
  decoded d = {.opcode = opcode, .op = known.operation, .how = known.mode};
  d.next = offset + length_of(d.how);
  d.is_fast = is_documented[opcode] && d.op != BRK && d.op != RTI &&
              share_segment(cart, offset, d.next) && is_plain_offset(cart, offset % BANK_SIZE) &&
              is_plain_offset(cart, (d.next - 1) % BANK_SIZE);
  if (!d.is_fast) return d;
  for (uint32_t at = d.next - 1; at > offset; at--) d.operand = d.operand << 8 | cart->image[at];
  if (d.how == REL) {
    d.operand = d.next + (uint32_t)(int8_t)d.operand;
    d.is_fast = share_segment(cart, offset, d.operand);
  }
  return d;
}

static bool reads_timer(decoded d) {
  return d.is_fast && d.how == ABS && is_riot(d.operand) && d.operand & INTIM &&
         (d.op == LDA || d.op == LDX || d.op == LDY || d.op == BIT);
}

// Whether the branch is taken at this level of the timer, whatever the registers held before.
static bool goes_round(decoded read, const decoded *test, operation branch, uint8_t level) {
  for (unsigned before = 0; before < 256; before++) {
    uint8_t byte = (uint8_t)before;
    cpu_state cpu = {.a = byte, .x = byte, .y = byte, .carry = byte & 1, .overflow = byte & 1};
    apply_read(&cpu, read.op, read.operand & 1 ? 0 : level);  // TIMINT is 0 while the timer runs
    if (test) apply_read(&cpu, test->op, (uint8_t)test->operand);
    if (!is_taken(&cpu, branch)) return false;
  }
  return true;
}

bool atari_find_timer_wait(const cartridge *cart, uint32_t offset, timer_wait *wait) {
  decoded read = atari_decode(cart, offset);
  if (!reads_timer(read)) return false;
  decoded test = atari_decode(cart, read.next);
  bool has_test = test.is_fast && test.how == IMM && test.op >= CMP && test.op <= CPY;
  decoded branch = has_test ? atari_decode(cart, test.next) : test;
  if (!branch.is_fast || branch.how != REL || branch.operand != offset) return false;

  const decoded *maybe_test = has_test ? &test : NULL;
  unsigned lowest = 0;
  while (lowest < 256 && !goes_round(read, maybe_test, branch.op, (uint8_t)lowest)) lowest++;
  if (lowest == 256) return false;
  unsigned highest = lowest;
  while (highest < 255 && goes_round(read, maybe_test, branch.op, (uint8_t)(highest + 1)))
    highest++;
  unsigned cycles = cycles_of(read.op, ABS) + (has_test ? cycles_of(test.op, IMM) : 0) +
                    cycles_of(branch.op, REL) + branch_cycles(branch.next, offset);
  *wait = (timer_wait){(uint8_t)lowest, (uint8_t)highest, (uint8_t)cycles, has_test ? 3 : 2};
  return true;
}
