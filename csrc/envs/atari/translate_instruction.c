// Translates what each instruction does to the registers, and its jumps. alu.h says it in C.
#include "envs/atari/translator.h"

#define CARRY FIELD(m.cpu.carry)
#define OVERFLOW FIELD(m.cpu.overflow)
#define STACK FIELD(m.cpu.s)

enum { NEGATIVE_BITS = 0x180 };

static reg register_of(operation op) {
  // clang-format off
  switch (op) {
    case LDX: case STX: case CPX: case INX: case DEX: case TAX: case TSX: return REG_X;
    case LDY: case STY: case CPY: case INY: case DEY: case TAY: return REG_Y;
    default: return REG_A;
  }
  // clang-format on
}

static void set_nz(translator *t, reg result) { x_move(&t->hot, REG_NZ, result); }

static void get_carry(assembler *a, bool inverted) {
  x_op_with(a, X_CMP, BYTE, CARRY, 1);
  if (!inverted) x_flip_carry(a);
}

static void test_bits(assembler *a) {
  x_test(a, BYTE, direct(RAX), 0x40);
  x_set_if(a, IF_NOT_ZERO, OVERFLOW);
  x_lea(a, REG_NZ, indexed(RAX, RAX, 0));
  x_op_with(a, X_AND, DWORD, direct(REG_NZ), 0x100);
  x_op(a, X_AND, DWORD, RAX, direct(REG_A));
  x_op(a, X_OR, DWORD, REG_NZ, direct(RAX));
}

static void translate_read(translator *t, operation op) {
  assembler *a = &t->hot;
  reg target = register_of(op);
  if (op == ADC || op == SBC) {
    x_op_with(a, X_CMP, BYTE, FIELD(m.cpu.decimal), 0);
    leave_if(t, IF_NOT_ZERO);
  }
  atari_translate_load(t, op <= LDY ? target : RAX);
  if (op == BIT) {
    test_bits(a);
    return;
  }
  if (op == CMP || op == CPX || op == CPY) {
    set_nz(t, target);
    x_op(a, X_SUB, BYTE, REG_NZ, direct(RAX));
    x_set_if(a, IF_NOT_BELOW, CARRY);
    return;
  }
  if (op == ADC || op == SBC) {
    get_carry(a, op == SBC);
    x_op(a, op == ADC ? X_ADC : X_SBB, BYTE, target, direct(RAX));
    x_set_if(a, op == ADC ? IF_BELOW : IF_NOT_BELOW, CARRY);
    x_set_if(a, IF_OVERFLOW, OVERFLOW);
  } else if (op > LDY) {
    x_op(a, op == ORA ? X_OR : op == AND ? X_AND : X_XOR, DWORD, target, direct(RAX));
  }
  set_nz(t, target);
}

static void shift_or_count(assembler *a, operation op, reg value) {
  if (op == INC || op == DEC) {
    x_op_with(a, X_ADD, BYTE, direct(value), op == INC ? 1 : -1);
    return;
  }
  if (op == ROL || op == ROR) get_carry(a, false);
  shift how = op == ASL ? X_SHL : op == LSR ? X_SHR : op == ROL ? X_RCL : X_RCR;
  x_shift(a, how, BYTE, direct(value), 1);
  x_set_if(a, IF_BELOW, CARRY);
}

static void translate_modify(translator *t, operation op) {
  if (t->d.how == IMP) {
    shift_or_count(&t->hot, op, REG_A);
    set_nz(t, REG_A);
    return;
  }
  operand byte = atari_translate_ram_operand(t);
  x_load(&t->hot, BYTE, REG_NZ, byte);
  shift_or_count(&t->hot, op, REG_NZ);
  x_store(&t->hot, BYTE, byte, REG_NZ);
}

static void translate_on_registers(translator *t, operation op) {
  assembler *a = &t->hot;
  reg target = register_of(op);
  // clang-format off
  switch (op) {
    case TAX: case TAY: x_move(a, target, REG_A); break;
    case TXA: x_move(a, target, REG_X); break;
    case TYA: x_move(a, target, REG_Y); break;
    case TSX: x_load(a, BYTE, target, STACK); break;
    case INX: case INY: shift_or_count(a, INC, target); break;
    case DEX: case DEY: shift_or_count(a, DEC, target); break;
    case TXS: x_store(a, BYTE, STACK, REG_X); return;
    case CLC: case SEC: x_set(a, BYTE, CARRY, op == SEC); return;
    case CLI: case SEI: x_set(a, BYTE, FIELD(m.cpu.interrupt), op == SEI); return;
    case CLD: case SED: x_set(a, BYTE, FIELD(m.cpu.decimal), op == SED); return;
    case CLV: x_set(a, BYTE, OVERFLOW, 0); return;
    default: return;
  }
  // clang-format on
  set_nz(t, target);
}

static void settle_clock(translator *t, int32_t lag) {
  if (t->lag != lag) x_lea(&t->hot, CLOCK, memory(CLOCK, t->lag - lag));
  t->lag = lag;
}

// Every loop has a jump backwards or through memory, and this before it.
static void check_time(translator *t) {
  x_op(&t->hot, X_CMP, DWORD, CLOCK, FIELD(time_limit));
  x_jump(&t->hot, IF_NOT_LESS, t->give_up);
}

static void prepare_jump(translator *t, uint32_t target) {
  settle_clock(t, t->native->lags[target]);
  if (target <= t->offset) check_time(t);
}

void atari_translate_jump(translator *t, uint32_t target, bool is_next) {
  prepare_jump(t, target);
  if (!is_next) x_jump(&t->hot, ALWAYS, t->labels[target]);
}

void atari_translate_dispatch(translator *t) {
  check_time(t);
  x_set_pointer(&t->hot, RSI, (uintptr_t)t->native);
  x_op(&t->hot, X_SUB, DWORD, CLOCK, (operand){true, RSI, RAX, 2, offsetof(translation, lags)});
  x_jump_through(&t->hot, (operand){true, RSI, RAX, 3, offsetof(translation, entries)});
}

static void translate_branch(translator *t, operation op) {
  assembler *a = &t->hot;
  int32_t extra = (int32_t)branch_cycles(t->d.next, t->d.operand);
  t->lag += extra;
  prepare_jump(t, t->d.operand);
  t->lag -= extra;
  // clang-format off
  switch (op) {
    case BPL: case BMI: x_test(a, DWORD, direct(REG_NZ), NEGATIVE_BITS); break;
    case BVC: case BVS: x_op_with(a, X_CMP, BYTE, OVERFLOW, 0); break;
    case BCC: case BCS: x_op_with(a, X_CMP, BYTE, CARRY, 0); break;
    default: x_test(a, BYTE, direct(REG_NZ), 0xFF); break;
  }
  // clang-format on
  bool if_set = op == BMI || op == BVS || op == BCS || op == BNE;
  x_jump(a, if_set ? IF_NOT_ZERO : IF_ZERO, t->labels[t->d.operand]);
}

// Jumps to `otherwise` unless the stack, with `below` more bytes under its top and `above` over it,
// is in RAM. RDX gets the place of the lowest of these bytes.
static void find_stack(translator *t, int below, int above, uint32_t otherwise) {
  x_load(&t->hot, BYTE, RDX, STACK);
  x_op_with(&t->hot, X_SUB, DWORD, direct(RDX), RAM_SIZE + below);
  x_op_with(&t->hot, X_CMP, DWORD, direct(RDX), RAM_SIZE - below - above);
  x_jump(&t->hot, IF_NOT_BELOW, otherwise);
}

static uint32_t segment_start(const translator *t) { return t->offset & -t->cart->segment_size; }

static void translate_direct_jump(translator *t, operation op) {
  assembler *a = &t->hot;
  uint32_t size = t->cart->segment_size, address = t->d.operand & -size;
  x_op_with(a, X_CMP, DWORD, FIELD(segment.address), (int32_t)address);
  leave_if(t, IF_NOT_ZERO);
  if (op == JSR) {
    find_stack(t, 1, 0, t->leave);
    x_set(a, WORD, ram_at(RDX, 0), address + (t->d.next - 1) % size);
    x_op_with(a, X_SUB, BYTE, STACK, 2);
  }
  atari_translate_jump(t, segment_start(t) + t->d.operand % size, false);
}

// To the address in RCX, if that is in this segment.
static void translate_computed_jump(translator *t, int popped) {
  assembler *a = &t->hot;
  x_op(a, X_SUB, DWORD, RCX, FIELD(segment.address));
  x_op_with(a, X_CMP, DWORD, direct(RCX), (int32_t)t->cart->segment_size);
  leave_if(t, IF_NOT_BELOW);
  if (popped) x_op_with(a, X_ADD, BYTE, STACK, popped);
  x_lea(a, RAX, memory(RCX, (int32_t)segment_start(t)));
  settle_clock(t, 0);
  atari_translate_dispatch(t);
}

static void translate_return(translator *t) {
  find_stack(t, 0, 2, t->leave);
  x_load(&t->hot, WORD, RAX, ram_at(RDX, 1));
  x_lea(&t->hot, RCX, memory(RAX, 1));
  atari_translate_rom_test(t);  // RTS reads that byte
  leave_if(t, IF_NOT_BELOW);
  translate_computed_jump(t, 2);
}

static void translate_indirect_jump(translator *t) {
  uint32_t pointer = t->d.operand;
  if (!is_ram(pointer) || pointer % RAM_SIZE == RAM_SIZE - 1) {
    leave_if(t, ALWAYS);
    return;
  }
  x_load(&t->hot, WORD, RCX, ram_at(RSP, (int32_t)(pointer % RAM_SIZE)));
  translate_computed_jump(t, 0);
}

static void add_flag(assembler *a, operand flag, uint8_t bit) {
  x_load(a, BYTE, RCX, flag);
  x_shift(a, X_SHL, DWORD, direct(RCX), bit);
  x_op(a, X_OR, DWORD, RAX, direct(RCX));
}

static void get_status(assembler *a) {
  x_load(a, BYTE, RAX, CARRY);
  x_op_with(a, X_OR, DWORD, direct(RAX), 0x30);
  x_test(a, BYTE, direct(REG_NZ), 0xFF);
  x_set_if(a, IF_ZERO, direct(RCX));
  add_flag(a, direct(RCX), 1);
  add_flag(a, FIELD(m.cpu.interrupt), 2);
  add_flag(a, FIELD(m.cpu.decimal), 3);
  add_flag(a, OVERFLOW, 6);
  x_test(a, DWORD, direct(REG_NZ), NEGATIVE_BITS);
  x_set_if(a, IF_NOT_ZERO, direct(RCX));
  add_flag(a, direct(RCX), 7);
}

static void push_accumulator(translator *t) {
  find_stack(t, 0, 0, t->cold.at);
  x_store(&t->hot, BYTE, ram_at(RDX, 0), REG_A);
  atari_translate_cold_push(t, REG_A);
  x_op_with(&t->hot, X_SUB, BYTE, STACK, 1);
}

// Games mostly do this with the stack on a missile's or the ball's switch, which takes the Z flag.
static void push_status(translator *t) {
  assembler *a = &t->hot;
  x_load(a, BYTE, RCX, STACK);
  x_op_with(a, X_SUB, DWORD, direct(RCX), ENAM0);
  x_op_with(a, X_CMP, DWORD, direct(RCX), ENABL + 1 - ENAM0);
  x_jump(a, IF_NOT_BELOW, t->cold.at);
  x_op_with(a, X_CMP, BYTE, direct(REG_NZ), 1);
  x_op(a, X_SBB, DWORD, RAX, direct(RAX));
  for (int number = ENAM0; number <= ENABL; number++) {
    x_op_with(a, X_CMP, DWORD, direct(RCX), number - ENAM0);
    uint32_t other = x_skip(a, IF_NOT_ZERO);
    atari_translate_tia_write(t, number, RAX);
    x_land(a, other);
  }
  get_status(&t->cold);
  atari_translate_cold_push(t, RAX);
  x_op_with(a, X_SUB, BYTE, STACK, 1);
}

static void pull_accumulator(translator *t) {
  find_stack(t, 0, 1, t->cold.at);
  x_load(&t->hot, BYTE, REG_A, ram_at(RDX, 1));
  atari_translate_cold_pull(t, REG_A);
  x_op_with(&t->hot, X_ADD, BYTE, STACK, 1);
  set_nz(t, REG_A);
}

static void translate_jump_or_stack(translator *t, operation op) {
  // clang-format off
  switch (op) {
    case PHA: push_accumulator(t); break;
    case PHP: push_status(t); break;
    case PLA: pull_accumulator(t); break;
    case PLP: leave_if(t, ALWAYS); break;
    case RTS: translate_return(t); break;
    default: t->d.how == IND ? translate_indirect_jump(t) : translate_direct_jump(t, op); break;
  }
  // clang-format on
}

static uint32_t cycles_to_skip(const run *r, timer_wait wait, uint32_t time) {
  return rounds_to_skip(wait, &r->m.timer, time, INT32_MAX) * wait.cycles;
}

static void skip_timer_wait(translator *t, timer_wait wait) {
  uint32_t packed;
  _Static_assert(sizeof packed == sizeof wait, "it is passed in one register");
  memcpy(&packed, &wait, sizeof packed);
  x_load(&t->hot, QWORD, RDI, direct(RUN));
  x_set(&t->hot, DWORD, direct(RSI), packed);
  x_lea(&t->hot, RDX, time_now(t));
  x_call(&t->hot, (uintptr_t)cycles_to_skip);
  x_op(&t->hot, X_ADD, DWORD, CLOCK, direct(RAX));
}

static void emit_way_out(translator *t, assembler *a) {
  x_lea(a, CLOCK, time_now(t));
  x_set(a, DWORD, direct(RAX), t->offset % t->cart->segment_size);
  x_jump(a, ALWAYS, t->exit);
}

void atari_translate_instruction(translator *t) {
  operation op = t->d.op;
  t->lag = t->native->lags[t->offset];
  t->leave = t->cold.at;
  emit_way_out(t, t->d.is_fast ? &t->cold : &t->hot);
  if (!t->d.is_fast) return;
  timer_wait wait;
  if (atari_find_timer_wait(t->cart, t->offset, &wait)) skip_timer_wait(t, wait);
  t->lag += (int32_t)cycles_of(op, t->d.how);
  if (is_read(op)) {
    translate_read(t, op);
  } else if (is_store(op)) {
    atari_translate_store(t, register_of(op));
  } else if (is_modify(op)) {
    translate_modify(t, op);
  } else if (is_on_registers(op)) {
    translate_on_registers(t, op);
  } else if (is_branch(op)) {
    translate_branch(t, op);
  } else {
    translate_jump_or_stack(t, op);
  }
}
