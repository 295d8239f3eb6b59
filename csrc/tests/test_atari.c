// Random ROMs and damaged states, for the sanitizers. They cannot see into translated code, so
// every engine and vector path must also leave the very bytes that the plain interpreter does.
#include "envs/atari/env.h"
#include "envs/atari/opcodes.h"
#include "tests/check.h"

enum { STEPS = 6, DAMAGES = 4 };

static es_mt19937 dice;
static uint32_t below(uint32_t count) { return es_mt_next(&dice) % count; }

static void *zeros(size_t size) {
  size = (size + 63) / 64 * 64;
  void *block = aligned_alloc(64, size);
  CHECK(block);
  return memset(block, 0, size);
}

static uint16_t random_address(void) {
  static const uint16_t starts[] = {0, 0x80, 0x280, 0x1000, 0x1FC0, 0xF080, 0xDFC0, 0xFFC0};
  return (uint16_t)(below(2) ? 0xF000 + below(BANK_SIZE) : starts[below(8)] + below(64));
}

// Noise jams within a few instructions. This has no jams but in operands that are run as code, and
// it ends frames often, to keep them cheap.
static void write_program(uint8_t *rom, size_t size) {
  static const uint8_t end_frame[] = {0xA9, 2,     0x85, VSYNC, 0x85, WSYNC,
                                      0x85, WSYNC, 0x4A, 0x85,  0};
  static const uint8_t wait_for_timer[] = {0x8D, 0x95, 2, 0xAD, 0x84, 2, 0xD0, 0xFB};
  static const uint8_t skip_lines[] = {0xA2, 20, 0x85, WSYNC, 0xCA, 0xD0, 0xFB, 0xCA, 0x9A};
  for (size_t at = 0; at + 16 < size;) {
    uint32_t kind = below(100);
    if (kind < 3) {
      const uint8_t *idiom = kind == 0 ? end_frame : kind == 1 ? wait_for_timer : skip_lines;
      size_t length = kind == 0 ? sizeof end_frame : kind == 1 ? sizeof wait_for_timer : 9;
      memcpy(rom + at, idiom, length);
      at += length;
      continue;
    }
    uint8_t opcode = kind < 30 ? 0x84 + below(3) : below(256);
    instruction known = atari_instructions[opcode];
    bool goes_far = known.operation >= JMP && known.operation <= BRK;
    if (known.operation == JAM || (goes_far && below(4))) continue;
    uint16_t operand = kind < 30 ? 2 + below(CXCLR) : random_address();
    if (known.mode == REL) operand = below(30) ? 0 : below(256);
    if (known.mode == IMM) operand = below(256);
    rom[at] = opcode;
    rom[at + 1] = (uint8_t)operand;
    rom[at + 2] = operand >> 8;
    at += length_of(known.mode);
  }
}

static es_atari_cartridge random_cartridge(uint8_t *rom, int round) {
  static const size_t sizes[] = {0x1000, 0x2000, 0x4000, 0x2000, 0x4000, 0x2000, 0x2000, 0x28FF};
  es_atari_mapper mapper = round % 8;
  size_t size = sizes[mapper];
  for (size_t i = 0; i < size; i++) rom[i] = (uint8_t)below(256);
  if (round / 8 % 4 != 3) write_program(rom, size);
  for (size_t bank = BANK_SIZE; round / 8 % 4 < 2 && bank <= size; bank += BANK_SIZE) {
    memcpy(rom + bank - 4, (uint8_t[]){0x00, 0xF1, 0x00, 0xF2}, 4);
  }
  // Without jams even there, a program runs for ever, and its frames are cut.
  for (size_t i = 0; round / 8 % 4 == 0 && i < size; i++) {
    if (atari_instructions[rom[i]].operation == JAM && rom[i] > 0x20 && rom[i] != 0xF2) rom[i]--;
  }
  return (es_atari_cartridge){.name = "kung_fu_master",
                              .rom = rom,
                              .rom_size = size,
                              .mapper = mapper,
                              .controller = below(4),
                              .first_line = (int32_t)below(41),
                              .height = 200 + (int32_t)below(51),
                              .paddle_limit = 790196,
                              .is_pal = below(2),
                              .has_hmove_blanks = below(2)};
}

static es_atari_options random_options(void) {
  es_atari_options options = {.protocol = below(4),
                              .difficulty = (uint8_t)below(4),
                              .interpolates = !below(4),
                              .pads_with_zeros = below(2),
                              .ends_on_life_loss = below(2),
                              .noop_max = (int32_t)below(3),
                              .actions = {NOOP, FIRE, UPLEFT, DOWNRIGHTFIRE},
                              .action_count = 4,
                              .frame_skip = 1 + (int32_t)below(4),
                              .episode_limit = 1 + (int32_t)below(20),
                              .max_pools = true,
                              .observation = below(4) ? ES_ATARI_GREY : ES_ATARI_RGB,
                              .stack_size = 1 + (int32_t)below(3),
                              .image_height = below(2) ? 84 : 1 + (int32_t)below(300),
                              .image_width = below(2) ? 84 : 1 + (int32_t)below(200)};
  for (int i = 0; i < 4 * 256; i++) options.palettes[i / 256][i % 256] = (uint8_t)below(256);
  return options;
}

// A reset runs 68 frames, so this starts from a console that has just been switched on.
static void switch_on(const env_session *s) {
  const game_model *model = &s->atari->model;
  s->env->game.resistance = centred_paddle(&model->description);
  atari_console_reset(&model->console, &s->env->game.console);
  if (has_wrappers(s->atari)) atari_wrapper_state(s->atari, s->env)->rng.increment_low = 1;
}

static void play(const env_session *s) {
  for (int step = 0; step < STEPS; step++) {
    atari_step(s, s->atari->options.actions[step % 4], 1);
    CHECK(s->atari->family.is_valid(s->atari, s->env));
    cpu_state *cpu = &s->env->game.console.m.cpu;
    if (s->env->game.console.m.sync.is_jammed) cpu->pc = 0xF000 | (cpu->pc * 5 + step);
    s->env->game.console.m.sync.is_jammed = s->env->game.standing.is_over = false;
  }
}

// Whatever passes for a valid state must be safe to step.
static void damage(const env_session *s) {
  game *g = &s->env->game;
  for (int i = 0; i < 60; i++) {
    machine *m = below(2) ? &g->console.m : &g->console.pictures[below(2)].recipe;
    uint8_t *byte = below(4) ? (uint8_t *)m + below(sizeof *m)
                             : (uint8_t *)g + below(offsetof(game, stickiness));
    uint8_t before = *byte;
    *byte = (uint8_t)below(256);
    if (!s->atari->family.is_valid(s->atari, s->env)) *byte = before;
  }
  atari_step(s, FIRE, 1);
}

static void try_rom(int round, void *scratch) {
  static uint8_t rom[IMAGE_SIZE];
  es_atari_cartridge description = random_cartridge(rom, round);
  es_atari_options options = random_options();
  void *expected = NULL;
  for (int path = 0; path <= 2 + (es_best_simd() == ES_SIMD_AVX512); path++) {
    options.engine = path < ES_ATARI_TRANSLATED ? path : ES_ATARI_TRANSLATED;
    options.simd = path == 3 ? ES_SIMD_AVX512 : path && es_best_simd() ? ES_SIMD_AVX2 : 0;
    es_atari *atari = es_atari_create(&description, &options);
    CHECK(atari);
#ifdef __x86_64__
    CHECK(es_atari_engine_in_use(atari) == options.engine);
#endif
    size_t size = es_atari_env_size(atari);
    memset(scratch, 0, es_atari_scratch_size());
    env_session s = open_session(atari, zeros(size), scratch);
    switch_on(&s);
    play(&s);
    if (!expected) expected = memcpy(zeros(size), s.env, size);
    if (memcmp(expected, s.env, size)) fprintf(stderr, "round %d, path %d\n", round, path);
    CHECK(memcmp(expected, s.env, size) == 0);
    for (int i = 0; i < DAMAGES; i++) damage(&s);
    if (path == 2 && round % 9 == 0) {
      s.env->has_new_seed = true;
      atari_begin_episode(&s, true);
    }
    free(s.env);
    es_atari_destroy(atari);
  }
  free(expected);
}

// An argument sets the number of ROMs.
int main(int count, char **arguments) {
  int rounds = count > 1 ? atoi(arguments[1]) : 64;
  void *scratch = zeros(es_atari_scratch_size());
  for (int round = 0; round < rounds; round++) {
    es_mt_seed(&dice, (uint32_t)round);
    try_rom(round, scratch);
  }
  free(scratch);
  return 0;
}
