#include "envs/atari/predecoded_step.h"

// clang-format off
#define TIA_STORES(X, op) \
  X(op, LATCH) X(op, COLOUR) X(op, STROBE) X(op, GRAPHICS0) X(op, GRAPHICS1) X(op, BALL_GRAPHICS) \
  X(op, DELAY) X(op, MOTION) X(op, STAR_MOTION) X(op, MOTION_CLEAR) X(op, MOVE) X(op, WAIT)
#define ALL_TIA_STORES(X) TIA_STORES(X, STA) TIA_STORES(X, STX) TIA_STORES(X, STY)
// clang-format on

// A handler below 256 is an opcode's, for any address.
enum {
  RAM_HANDLERS = 0x100,
  TIA_HANDLERS = 0x200,
  LEAVE = TIA_HANDLERS + 3 * SYNC,
  WAIT_FOR_TIMER,
  HANDLERS
};

#define TIA_HANDLER(op, kind) (TIA_HANDLERS + ((op) - STA) * SYNC + (kind))

static predecoded_op predecode(const cartridge *cart, uint32_t offset) {
  decoded d = atari_decode(cart, offset);
  if (!d.is_fast) return (predecoded_op){LEAVE, 0};
  predecoded_op result = {d.opcode, (uint16_t)d.operand};
  if (d.how == REL) {
    result.operand =
        (uint16_t)(branch_cycles(d.next, d.operand) << 8 | (uint8_t)(d.operand - d.next));
  } else if (d.how == ZP && is_ram(d.operand)) {
    result.handler += RAM_HANDLERS;
  } else if (d.how == ZP && is_store(d.op)) {
    write_kind kind = tia_registers[d.operand % TIA_REGISTERS].kind;
    result.handler = kind == SYNC ? LEAVE : TIA_HANDLER(d.op, kind);
  }
  return result;
}

void atari_predecode(predecoded *program, const cartridge *cart) {
  uint16_t waits = 0;
  for (uint32_t offset = 0; offset < IMAGE_SIZE; offset++) {
    program->ops[offset] = predecode(cart, offset);
    if (waits < MAX_TIMER_WAITS &&
        atari_find_timer_wait(cart, offset, &program->waits[waits].loop)) {
      program->waits[waits].read = program->ops[offset];
      program->ops[offset] = (predecoded_op){WAIT_FOR_TIMER, waits++};
    }
  }
}

// Skips the loop's idle rounds, and then executes its read of the timer.
ALWAYS_INLINE void wait_for_timer(hot *h, const predecoded *program) {
  timer_wait loop = program->waits[h->op->operand].loop;
  predecoded_op read = program->waits[h->op->operand].read;
  uint32_t rounds = rounds_to_skip(loop, &h->r->m.timer, h->time, h->budget);
  h->time += rounds * loop.cycles + cycles_of(LDA, ABS);
  h->budget -= (int32_t)(rounds * loop.instructions + 1);
  h->op += length_of(ABS);
  uint8_t value = riot_read(&h->r->m, read.operand, h->time);
  apply_read(&h->cpu, atari_instructions[read.handler].operation, value);
}

// Each handler ends in a jump of its own, which the host's branch predictor learns separately.
// clang-format off
#define NEXT goto *handlers[h.op->handler]
#define HANDLE(label, op, how, place) \
  label: \
    if (is_branch(op) && is_taken(&h.cpu, op)) { \
      if (!take_branch(&h)) goto leave; \
      NEXT; \
    } \
    if (!execute(&h, op, how, place)) goto leave; \
    NEXT;

#define HANDLE_ANY(opcode, op, how) HANDLE(any_##opcode, op, how, ANYWHERE)
#define HANDLE_RAM(opcode, op, how) HANDLE(ram_##opcode, op, how, IN_RAM)
#define HANDLE_TIA(op, kind) HANDLE(op##_##kind, op, ZP, kind)
#define LIST_ANY(opcode, op, how) [opcode] = &&any_##opcode,
#define LIST_RAM(opcode, op, how) [RAM_HANDLERS + opcode] = &&ram_##opcode,
#define LIST_TIA(op, kind) [TIA_HANDLER(op, kind)] = &&op##_##kind,

void atari_run_predecoded(const predecoded *program, run *r) {
  static const void *const handlers[HANDLERS] = {
      DOCUMENTED_OPCODES(LIST_ANY) ZERO_PAGE_OPCODES(LIST_RAM) ALL_TIA_STORES(LIST_TIA)
      [LEAVE] = &&leave, [WAIT_FOR_TIMER] = &&wait};
  const predecoded_op *first_op = &program->ops[r->segment.image_offset];
  hot h = {r, first_op + (r->m.cpu.pc - r->segment.address), first_op,
           r->m.cpu, r->m.time, r->budget, r->log_end};
  NEXT;
  DOCUMENTED_OPCODES(HANDLE_ANY)
  ZERO_PAGE_OPCODES(HANDLE_RAM)
  ALL_TIA_STORES(HANDLE_TIA)
wait:
  wait_for_timer(&h, program);
  NEXT;
leave:
  r->m.cpu = h.cpu;
  r->m.cpu.pc = (uint16_t)(r->segment.address + (h.op - first_op));
  r->m.time = h.time;
  r->budget = h.budget;
  r->log_end = h.log_end;
}
// clang-format on
