// The plain interpreter, and the bus.
//
// Like ale-py's, it charges all of an instruction's cycles first, so that every access sees the
// time at the instruction's end, and it makes no dummy reads but those of the stack instructions.
#include "envs/atari/alu.h"
#include "envs/atari/riot.h"
#include "envs/atari/run.h"

#define DESCRIBE(opcode, operation, mode) [opcode] = {operation, mode},
const instruction atari_instructions[256] = {DOCUMENTED_OPCODES(DESCRIBE)
                                                 UNDOCUMENTED_OPCODES(DESCRIBE)};

ALWAYS_INLINE uint8_t read_tia(run *r, unsigned reg) {
  r->port.last_access = (tia_event){r->m.time, WSYNC, 0};
  if (reg >= INPT0) return tia_input(&r->m, reg, r->m.time) | (r->bus & BUS_BITS);
  replay_log(r);
  return r->video->read_collisions(&r->beam, r->port.last_access, reg) | (r->bus & BUS_BITS);
}

static void write_vsync(run *r, bool is_on) {
  sync_state *sync = &r->m.sync;
  if (is_on) {
    sync->is_vsync_armed = true;
    sync->vsync_deadline = r->m.time + LINE_CYCLES;
  } else if (sync->is_vsync_armed && (int32_t)(r->m.time - sync->vsync_deadline) >= 0) {
    sync->is_vsync_armed = false;
    r->has_ended = true;
  }
}

static void write_tia(run *r, unsigned reg, uint8_t value) {
  machine *m = &r->m;
  r->log_end = tia_write(&r->port, r->log_end, tia_registers[reg].kind, m->time, reg, value);
  if (m->time >= r->time_limit) r->has_ended = true;
  if (reg == WSYNC && !r->has_just_written) m->time = next_line_start(m->time);
  if (reg == VSYNC) write_vsync(r, value & 2);
  if (reg == VBLANK) {
    if (m->sync.is_dumping && !(value & 0x80)) m->sync.dump_released_at = m->time;
    m->sync.is_dumping = value >> 7;
  }
}

static uint8_t read_device(run *r, uint16_t address) {
  if (address & CARTRIDGE_BIT) return atari_cartridge_read(r->cart, &r->m, address);
  if (is_riot(address)) return riot_read(&r->m, address, r->m.time);
  return read_tia(r, address % TIA_READ_REGISTERS);
}

ALWAYS_INLINE uint8_t load(run *r, uint16_t address) {
  if (address & CARTRIDGE_BIT && is_plain_offset(r->cart, address % BANK_SIZE)) {
    r->bus = r->cart->image[image_offset(r->cart, &r->m, address)];
  } else {
    r->bus = is_ram(address) ? r->m.ram[address % RAM_SIZE] : read_device(r, address);
  }
  r->has_just_written = false;
  return r->bus;
}

static void store(run *r, uint16_t address, uint8_t value) {
  if (is_ram(address)) {
    r->m.ram[address % RAM_SIZE] = value;
  } else if (is_tia(address)) {
    write_tia(r, address % TIA_REGISTERS, value);
  } else if (is_riot(address)) {
    riot_write(&r->m, address, value, r->m.time);
  } else {
    atari_cartridge_write(r->cart, &r->m, address, value);
  }
  r->bus = value;
  r->has_just_written = true;
}

int32_t atari_cpu_load(run *r, uint16_t address, uint32_t time, uint8_t bus) {
  if (time >= r->time_limit || is_hot_spot(r->cart, address)) return -1;
  r->m.time = time;
  r->bus = bus;
  if (is_tia(address)) return read_tia(r, address % TIA_READ_REGISTERS);
  if (address & CARTRIDGE_BIT) return atari_cartridge_read(r->cart, &r->m, address);
  return load(r, address);
}

int32_t atari_cpu_store(run *r, uint16_t address, uint32_t time, uint8_t value) {
  if (time >= r->time_limit || is_hot_spot(r->cart, address)) return -1;
  unsigned reg = address % TIA_REGISTERS;
  write_kind kind = tia_registers[reg].kind;
  r->m.time = time;
  if (is_tia(address) && kind != WAIT) {
    if (kind == SYNC) return -1;
    r->log_end = tia_write(&r->port, r->log_end, kind, time, reg, value);
    return value;
  }
  r->has_just_written = false;
  store(r, address, value);
  return value;
}

ALWAYS_INLINE uint8_t fetch(run *r) { return load(r, r->m.cpu.pc++); }

static uint16_t load_pair(run *r, uint16_t low, uint16_t high) {
  uint8_t low_byte = load(r, low);
  return (uint16_t)(low_byte | load(r, high) << 8);
}

static uint16_t load_word(run *r, uint16_t address) { return load_pair(r, address, address + 1); }

ALWAYS_INLINE uint16_t fetch_word(run *r) {
  uint8_t low = fetch(r);
  return (uint16_t)(low | fetch(r) << 8);
}

static uint16_t add_index(run *r, operation op, uint16_t base, uint8_t index) {
  if (is_read(op)) r->m.time += ((base & 0xFF) + index) >> 8;
  return base + index;
}

static uint16_t address_of_operand(run *r, operation op, mode how) {
  cpu_state *cpu = &r->m.cpu;
  // clang-format off
  switch (how) {
    case IMM: return cpu->pc++;
    case ZP: return fetch(r);
    case ZPX: return (uint8_t)(fetch(r) + cpu->x);
    case ZPY: return (uint8_t)(fetch(r) + cpu->y);
    case IZX: return load_word(r, (uint8_t)(fetch(r) + cpu->x));
    case IZY: return add_index(r, op, load_word(r, fetch(r)), cpu->y);
    case ABX: return add_index(r, op, fetch_word(r), cpu->x);
    case ABY: return add_index(r, op, fetch_word(r), cpu->y);
    case ABS: return fetch_word(r);
    default: break;
  }
  // clang-format on
  uint16_t pointer = fetch_word(r);
  return load_pair(r, pointer, (pointer & 0xFF00) | (uint8_t)(pointer + 1));
}

static uint8_t peek_stack(run *r) { return load(r, 0x100 | r->m.cpu.s); }
static void push(run *r, uint8_t value) { store(r, 0x100 | r->m.cpu.s--, value); }

static uint8_t pull(run *r) {
  r->m.cpu.s++;
  return peek_stack(r);
}

static void push_pc(run *r) {
  push(r, (uint8_t)(r->m.cpu.pc >> 8));
  push(r, (uint8_t)r->m.cpu.pc);
}

static void pull_pc(run *r) {
  uint8_t low = pull(r);
  r->m.cpu.pc = (uint16_t)(low | pull(r) << 8);
}

static void call(run *r) {
  uint8_t low = fetch(r);
  peek_stack(r);
  push_pc(r);
  r->m.cpu.pc = (uint16_t)(low | load(r, r->m.cpu.pc) << 8);
}

static void interrupt(run *r) {
  fetch(r);
  push_pc(r);
  push(r, status_of(&r->m.cpu));
  r->m.cpu.interrupt = 1;
  r->m.cpu.pc = load_word(r, 0xFFFE);
}

static void jump_or_use_stack(run *r, operation op, mode how) {
  cpu_state *cpu = &r->m.cpu;
  if (op == RTS || op == RTI || op == PLA || op == PLP) peek_stack(r);
  // clang-format off
  switch (op) {
    case JMP: cpu->pc = address_of_operand(r, op, how); break;
    case JSR: call(r); break;
    case RTS: pull_pc(r); fetch(r); break;
    case RTI: set_status(cpu, pull(r)); pull_pc(r); break;
    case BRK: interrupt(r); break;
    case PHA: push(r, cpu->a); break;
    case PHP: push(r, status_of(cpu)); break;
    case PLA: apply_read(cpu, LDA, pull(r)); break;
    case PLP: set_status(cpu, pull(r)); break;
    default: r->m.sync.is_jammed = r->has_ended = true; cpu->pc--; break;
  }
  // clang-format on
}

static void branch(run *r, operation op) {
  cpu_state *cpu = &r->m.cpu;
  int8_t distance = (int8_t)fetch(r);
  if (!is_taken(cpu, op)) return;
  uint16_t target = (uint16_t)(cpu->pc + distance);
  r->m.time += branch_cycles(cpu->pc, target);
  cpu->pc = target;
}

void atari_cpu_step(run *r) {
  cpu_state *cpu = &r->m.cpu;
  r->bus = cpu->pc >> 8;  // as after a jump; it shows only in code that runs in the TIA
  instruction next = atari_instructions[fetch(r)];
  operation op = next.operation;
  mode how = next.mode;
  r->budget--;
  r->m.time += cycles_of(op, how);
  if (is_read(op)) {
    apply_read(cpu, op, load(r, address_of_operand(r, op, how)));
  } else if (is_store(op)) {
    store(r, address_of_operand(r, op, how), value_to_store(cpu, op));
  } else if (is_modify(op) && how == IMP) {
    cpu->a = apply_modify(cpu, op, cpu->a);
  } else if (is_modify(op)) {
    uint16_t address = address_of_operand(r, op, how);
    store(r, address, apply_modify(cpu, op, load(r, address)));
  } else if (is_on_registers(op)) {
    apply_to_registers(cpu, op);
  } else if (is_branch(op)) {
    branch(r, op);
  } else {
    jump_or_use_stack(r, op, how);
  }
}
