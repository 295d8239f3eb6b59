// The translation's layout, its memory, and the way in and out.
//
// Nobody can tell a ROM's code from its data, so every byte is translated as an instruction. What a
// disassembler would find comes first, which keeps the real code together.
#include <stdlib.h>
#include <sys/mman.h>

#include "envs/atari/translator.h"

typedef struct layout {
  uint16_t order[IMAGE_SIZE];
  uint32_t count;
  bool is_placed[IMAGE_SIZE], is_target[IMAGE_SIZE];
} layout;

// Jumps are cheapest to a place where the clock is not behind.
static void find_targets(layout *l, const cartridge *cart) {
  for (uint32_t offset = 0; offset < cart->code_size;) {
    decoded d = atari_decode(cart, offset);
    if (d.is_fast && d.how == REL) l->is_target[d.operand] = true;
    offset = d.next;
  }
}

static int32_t lag_after(const decoded *d, int32_t lag) {
  if (d->how == REL) return -(int32_t)branch_cycles(d->next, d->operand);
  bool waits = is_store(d->op) && d->how == ZP && d->operand == WSYNC;
  return waits ? 0 : lag + (int32_t)cycles_of(d->op, d->how);
}

// Places instructions up to the first jump, and returns the offset after them.
static uint32_t place_chain(layout *l, translator *t, uint32_t offset) {
  int32_t lag = 0;
  while (!l->is_placed[offset]) {
    decoded d = atari_decode(t->cart, offset);
    l->is_placed[offset] = true;
    l->order[l->count++] = (uint16_t)offset;
    t->native->lags[offset] = l->is_target[offset] ? 0 : lag;
    lag = lag_after(&d, t->native->lags[offset]);
    offset = d.next;
    if (!falls_through(&d)) break;
  }
  return offset;
}

static void plan(layout *l, translator *t) {
  uint32_t size = t->cart->code_size;
  find_targets(l, t->cart);
  for (uint32_t offset = 0; offset < size;) offset = place_chain(l, t, offset);
  for (uint32_t offset = 0; offset < size; offset++) place_chain(l, t, offset);
}

static const reg saved_registers[] = {RBX, RBP, R12, R13, R14, R15, RAX};  // RAX aligns the stack
enum { SAVED_REGISTERS = sizeof saved_registers / sizeof *saved_registers };

static void emit_entry(translator *t) {
  assembler *a = &t->hot;
  emit(a, 0xFA1E0FF3, 4);  // ENDBR64
  for (int i = 0; i < SAVED_REGISTERS; i++) x_push(a, saved_registers[i]);
  x_load(a, QWORD, RUN, direct(RDI));
  x_load(a, DWORD, CLOCK, FIELD(m.time));
  x_load(a, BYTE, REG_A, FIELD(m.cpu.a));
  x_load(a, BYTE, REG_X, FIELD(m.cpu.x));
  x_load(a, BYTE, REG_Y, FIELD(m.cpu.y));
  x_load(a, WORD, REG_NZ, FIELD(m.cpu.nz));
  x_load(a, WORD, RAX, FIELD(m.cpu.pc));
  x_op(a, X_SUB, DWORD, RAX, FIELD(segment.address));
  x_op(a, X_ADD, DWORD, RAX, FIELD(segment.image_offset));
  atari_translate_dispatch(t);
}

static void emit_exit(translator *t) {
  assembler *a = &t->hot;
  t->give_up = a->at;
  x_load(a, DWORD, CLOCK, FIELD(time_limit));
  t->exit = a->at;
  x_op(a, X_ADD, DWORD, RAX, FIELD(segment.address));
  x_store(a, WORD, FIELD(m.cpu.pc), RAX);
  x_store(a, DWORD, FIELD(m.time), CLOCK);
  x_store(a, BYTE, FIELD(m.cpu.a), REG_A);
  x_store(a, BYTE, FIELD(m.cpu.x), REG_X);
  x_store(a, BYTE, FIELD(m.cpu.y), REG_Y);
  x_store(a, WORD, FIELD(m.cpu.nz), REG_NZ);
  for (int i = SAVED_REGISTERS; i--;) x_pop(a, saved_registers[i]);
  x_return(a);
}

static void emit_all(translator *t, const layout *l) {
  emit_entry(t);
  emit_exit(t);
  for (uint32_t i = 0; i < l->count; i++) {
    t->offset = l->order[i];
    t->d = atari_decode(t->cart, t->offset);
    t->labels[t->offset] = t->hot.at;
    atari_translate_instruction(t);
    if (!falls_through(&t->d)) continue;
    atari_translate_jump(t, t->d.next, i + 1 < l->count && l->order[i + 1] == t->d.next);
  }
}

// The first pass finds the sizes and labels, and the second writes the code.
static bool assemble(translator *t, const layout *l) {
  translation *native = t->native;
  emit_all(t, l);
  native->size = t->hot.at + t->cold.at;
  uint8_t *code =
      mmap(NULL, native->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (code == MAP_FAILED) return false;
  native->code = code;
  t->cold = (assembler){code, t->hot.at};
  t->hot = (assembler){code, 0};
  emit_all(t, l);
  for (uint32_t i = 0; i < l->count; i++) native->entries[i] = code + t->labels[i];
  return mprotect(code, native->size, PROT_READ | PROT_EXEC) == 0;
}

bool atari_translate(translation *native, const cartridge *cart) {
#ifndef __x86_64__
  return false;
#endif
  struct {
    translator t;
    layout l;
  } *work = calloc(1, sizeof *work);
  if (!work) return false;
  work->t.cart = cart;
  work->t.native = native;
  plan(&work->l, &work->t);
  bool is_ready = assemble(&work->t, &work->l);
  free(work);
  return is_ready;
}

void atari_translation_release(translation *native) {
  if (native->code) munmap(native->code, native->size);
}

// Clang's sanitizer would look for a type signature before the code.
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
void atari_run_translated(const translation *native, run *r) {
  ((void (*)(run *))(uintptr_t)native->code)(r);
}
