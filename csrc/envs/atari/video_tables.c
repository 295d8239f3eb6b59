// The shapes and timings that video.c looks up.
#include "envs/atari/video.h"

// Sets `count` pixels from `first` on, wrapping around the line.
static void set_pixels(mask *m, int first, int count) {
  uint32_t words[MASK_BYTES / sizeof(uint32_t)];
  memcpy(words, m, sizeof words);
  for (int x = first; x < first + count; x++) words[x % WIDTH / 32] |= 1u << x % 32;
  memcpy(m, words, sizeof words);
}

static void set_copies(mask *m, unsigned copies, int first, int width) {
  for (int copy = 0; copies >> copy; copy++) {
    if (copies >> copy & 1) set_pixels(m, first + 16 * copy, width);
  }
}

static void init_windows(video_tables *tables, int copy_mode, int position) {
  unsigned copies = copies_of_mode[copy_mode];
  int scale = scale_of_mode[copy_mode];
  for (unsigned hidden = 0; hidden < 2; hidden++) {
    // Stretched players start a pixel late.
    set_copies(&tables->players[copy_mode][hidden][position], copies & ~hidden,
               position + (scale > 0), 8 << scale);
  }
  for (int size = 0; size < 4; size++) {
    set_copies(&tables->missiles[copy_mode][size][position], copies, position, 1 << size);
  }
}

// The playfield's 20 cells are PF0's bits 4 to 7, PF1's 7 to 0, and PF2's 0 to 7.
static void init_playfield(video_tables *tables, int reflected, int value) {
  for (int cell = 0; cell < 20; cell++) {
    int reg = (cell + 4) / 8;
    int bit = reg == 1 ? 11 - cell : (cell + 4) % 8;
    if (!(value >> bit & 1)) continue;
    mask *m = &tables->playfield[reflected][reg][value];
    set_pixels(m, 4 * cell, 4);
    set_pixels(m, 4 * (reflected ? 39 - cell : 20 + cell), 4);
  }
}

static uint32_t pattern_of(int scale, int reflected, int graphics) {
  uint32_t pattern = 0;
  for (int x = 0; x < 32; x++) {
    int cell = (x >> scale) % 8;
    pattern |= (uint32_t)(graphics >> (reflected ? cell : 7 - cell) & 1) << x;
  }
  return pattern;
}

// An HMOVE that comes late has time for only some of its pulses.
static int move_of(int cycle, int motion) {
  int pulses = motion ^ 8;
  if (cycle <= 20) {
    int room = (70 - 3 * cycle) / 4;
    return 8 - (pulses < room ? pulses : room);
  }
  if (cycle <= 54) return 0;
  if (cycle == LINE_CYCLES - 1) return 8 - pulses;
  int lost = (222 - 3 * cycle) / 4;
  return pulses > lost ? lost - pulses : 0;
}

static int delay_of(int reg, int phase) {
  static const uint8_t playfield_delays[] = {4, 5, 2, 3};
  // clang-format off
  switch (reg) {
    case VBLANK: case REFP0: case REFP1: case GRP0: case GRP1: return 1;
    case NUSIZ0: case NUSIZ1: case RESM0: case RESM1: return 8;
    case PF0: case PF1: case PF2: return playfield_delays[phase];
    default: return reg >= SHOW_LATER;
  }
  // clang-format on
}

static void init_byte(video_tables *tables, int value) {
  uint8_t bytes[8];
  for (int bit = 0; bit < 8; bit++) bytes[bit] = value >> bit & 1 ? 0xFF : 0;
  memcpy(&tables->spread[value], bytes, sizeof bytes);
  for (int reflected = 0; reflected < 2; reflected++) {
    init_playfield(tables, reflected, value);
    for (int scale = 0; scale < 3; scale++) {
      tables->patterns[scale][reflected][value] = pattern_of(scale, reflected, value);
    }
  }
}

void atari_video_tables_init(video_tables *tables) {
  memset(tables, 0, sizeof *tables);
  for (int x = 0; x < WIDTH; x++) {
    set_pixels(&tables->from[x], x, WIDTH - x);
    for (int copy_mode = 0; copy_mode < COPY_MODES; copy_mode++) init_windows(tables, copy_mode, x);
  }
  for (int value = 0; value < 256; value++) init_byte(tables, value);
  for (int cycle = 0; cycle < LINE_CYCLES; cycle++) {
    for (int motion = 0; motion < 16; motion++) {
      tables->moves[cycle][motion] = (int8_t)move_of(cycle, motion);
    }
  }
  for (int reg = 0; reg < TIA_EVENTS; reg++) {
    for (int phase = 0; phase < 4; phase++)
      tables->delays[reg][phase] = (uint8_t)delay_of(reg, phase);
  }
}
