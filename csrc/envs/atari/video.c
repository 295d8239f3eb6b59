// What each TIA register does to the picture. Compiled once per vector path.
#include "envs/atari/beam.h"

static void settle(beam *b) {
  collide_up_to(b, b->x);
  paint_up_to(b, b->x);
}

ALWAYS_INLINE int clock_in_line(uint32_t time) { return (int)(time % LINE_CYCLES * 3); }

static void reset_player(beam *b, int player, uint32_t time) {
  video_state *v = &b->state;
  int clock = clock_in_line(time);
  int position = clock < BLANK_CLOCKS ? 3 : (clock - 63) % WIDTH;
  int distance = (position - v->position[player] + WIDTH) % WIDTH;
  int copy_mode = v->registers[NUSIZ0 + player] % COPY_MODES;
  bool is_about_to_draw = false, is_drawing = false;
  for (int copy = 0; copies_of_mode[copy_mode] >> copy; copy++) {
    int into = distance - 16 * copy;
    if (into < 0 || !(copies_of_mode[copy_mode] >> copy & 1)) continue;
    is_about_to_draw |= into < 4;
    is_drawing |= into >= 4 && into < 4 + (8 << scale_of_mode[copy_mode]);
  }
  if (is_drawing) advance(b, 3 * (int64_t)time + 11);
  v->position[player] = (uint8_t)position;
  v->hides_first_copy[player] = !is_about_to_draw;
  b->has_line_end_work = true;
  place_player(b, player);
}

// For a missile or the ball. ale-py has special cases for three games' strobes during an HMOVE.
static uint8_t reset_position(const video_state *v, int object, uint32_t time) {
  static const struct {
    uint8_t object, cycles_since_hmove, clock, position;
  } special[] = {{MISSILE0, 20, 69, 8}, {MISSILE1, 3, 18, 3}, {BALL, 3, 18, 3},  {BALL, 6, 27, 5},
                 {BALL, 7, 30, 6},      {BALL, 18, 60, 10},   {BALL, 18, 69, 10}};
  int clock = clock_in_line(time);
  for (size_t i = 0; i < sizeof special / sizeof *special; i++) {
    if (special[i].clock == clock && special[i].object == object &&
        special[i].cycles_since_hmove == time - v->last_hmove) {
      return special[i].position;
    }
  }
  return (uint8_t)(clock < BLANK_CLOCKS ? 2 : (clock - 64) % WIDTH);
}

static void lock_missile(beam *b, int player, uint8_t is_locked) {
  video_state *v = &b->state;
  if (v->registers[RESMP0 + player] && !is_locked) {
    v->position[MISSILE0 + player] = v->position[player];
    move(v, MISSILE0 + player, 4 << scale_of_mode[v->registers[NUSIZ0 + player] % COPY_MODES]);
    if (player == 0) v->star_shape = STAR_NORMAL;
  }
  v->registers[RESMP0 + player] = is_locked;
  place_missile(b, player);
}

static void move_all(beam *b, uint32_t time, const uint8_t *motions) {
  video_state *v = &b->state;
  unsigned cycle = time % LINE_CYCLES;
  if (b->has_hmove_blanks && (cycle <= 20 || cycle == LINE_CYCLES - 1)) {
    paint_up_to(b, b->x);
    v->has_pending_blank = 1;
    b->is_uneven = true;
  }
  v->last_hmove = time;
  bool has_changed = v->hides_first_copy[0] | v->hides_first_copy[1] | v->star_shape;
  v->hides_first_copy[0] = v->hides_first_copy[1] = v->has_stars = 0;
  v->star_shape = STAR_NORMAL;
  bool has_motion = memcmp(motions, (uint8_t[MOVABLES]){0}, MOVABLES);
  if (!has_changed && !has_motion && !b->tables->moves[cycle][0]) return;
  int8_t moves[MOVABLES];
  for (int i = 0; i < MOVABLES; i++) {
    moves[i] = b->tables->moves[cycle][motions[i] >> 4];
    has_changed |= moves[i];
  }
  if (!has_changed) return;
  for (int i = 0; i < MOVABLES; i++) move(v, i, moves[i]);
  place_movables(b);
}

static void set_control(beam *b, uint8_t control, uint32_t time) {
  video_state *v = &b->state;
  uint8_t changes = v->registers[CTRLPF] ^ control;
  if (changes & (SCORE | PRIORITY)) paint_up_to(b, b->x);
  v->registers[CTRLPF] = control;
  place_ball(b);
  if (v->is_reflected == (control & REFLECT)) return;
  if (clock_in_line(time) < BLANK_CLOCKS + WIDTH / 2 - 1) {
    v->is_reflected = control & REFLECT;
    show_playfield(b);
  } else {
    b->has_line_end_work = true;
  }
}

ALWAYS_INLINE void set_size(beam *b, int player, uint8_t nusiz) {
  video_state *v = &b->state;
  uint8_t star_shape = player == 0 ? v->star_shape : STAR_NORMAL;
  if (v->registers[NUSIZ0 + player] == nusiz && !v->hides_first_copy[player] && !star_shape) return;
  v->registers[NUSIZ0 + player] = nusiz;
  v->hides_first_copy[player] = 0;
  if (player == 0) v->star_shape = STAR_NORMAL;
  place_player(b, player);
  place_missile(b, player);
}

ALWAYS_INLINE void set_colour(beam *b, unsigned reg, uint8_t colour) {
  b->colours[reg - COLUP0] = b->palette[colour | b->state.colour_loss];
}

static void clear_collisions(beam *b) {
  mask none = b->tables->from[WIDTH];  // faster than memset, which some games would call each line
  for (int bit = 0; bit < COLLISION_BITS; bit++) b->overlaps[bit] = none;
  b->state.collisions = 0;
  b->collided = b->x;
}

ALWAYS_INLINE void apply(beam *b, const tia_entry *entry) {
  unsigned reg = entry->event.reg;
  uint8_t value = entry->event.value;
  uint32_t time = entry->event.time;
  video_state *v = &b->state;
  // clang-format off
  switch (reg) {
    case VBLANK: settle(b); v->registers[reg] = value; break;
    case NUSIZ0: set_size(b, 0, value); break;
    case NUSIZ1: set_size(b, 1, value); break;
    case COLUP0: case COLUP1: case COLUPF: case COLUBK:
      paint_up_to(b, b->x);
      set_colour(b, reg, value);
      break;
    case CTRLPF: set_control(b, value, time); break;
    case REFP0: case REFP1: v->registers[reg] = value; place_player(b, reg - REFP0); break;
    case PF0: case PF1: case PF2: v->registers[reg] = value; show_playfield(b); break;
    case RESP0: case RESP1: reset_player(b, reg - RESP0, time); break;
    case RESM0: case RESM1:
      v->position[reg - RESP0] = reset_position(v, reg - RESP0, time);
      if (reg == RESM0) v->star_shape = STAR_NORMAL;
      place_missile(b, reg - RESM0);
      break;
    case RESBL: v->position[BALL] = reset_position(v, BALL, time); place_ball(b); break;
    case SHOW: case SHOW_LATER: b->shown[0] = value; show_player(b, 0); break;
    case SHOW + 1: case SHOW_LATER + 1: b->shown[1] = value; show_player(b, 1); break;
    case SHOW + DELAYED_BALL: case SHOW_LATER + DELAYED_BALL:
      b->shown[DELAYED_BALL] = value;
      show_ball(b);
      break;
    case ENAM0: case ENAM1: v->registers[reg] = value; show_missile(b, reg - ENAM0); break;
    case HMM0:
      if (time - v->last_hmove != 21) break;
      v->has_stars = b->has_line_end_work = true;
      v->star_phase = 0;
      break;
    case RESMP0: case RESMP1: lock_missile(b, reg - RESMP0, value); break;
    case HMOVE: move_all(b, time, entry->motions); break;
    case CXCLR: clear_collisions(b); break;
  }
  // clang-format on
}

ALWAYS_INLINE void advance_to(beam *b, tia_event event) {
  advance(b, 3 * (int64_t)event.time + b->tables->delays[event.reg][event.time % 4]);
}

static void replay(beam *b, const tia_entry *log, const tia_entry *end) {
  for (; log < end; log++) {
    advance_to(b, log->event);
    // In this mode any object's register may change the playfield's colour.
    if (UNLIKELY((~b->state.registers[CTRLPF] & (SCORE | PRIORITY)) == 0)) paint_up_to(b, b->x);
    apply(b, log);
  }
}

// Some games do this on every line, so it looks at the register's two pairs alone.
static uint8_t read_collisions(beam *b, tia_event access, unsigned reg) {
  advance_to(b, access);
  mask range = uncollided_pixels(b, b->x);
  unsigned bits = b->state.collisions >> 2 * reg & 3;
  for (unsigned i = 0, bit = 2 * reg; i < 2; i++, bit++) {
    int one = colliders[bit][0], other = colliders[bit][1];
    if (one == other) continue;
    mask fresh = mask_and(mask_and(b->line[one], b->line[other]), range);
    bits |= mask_any(mask_or(b->overlaps[bit], fresh)) << i;
  }
  return (uint8_t)(bits << 6);
}

static void finish(beam *b, tia_event access) {
  advance_to(b, access);
  settle(b);
  unsigned collisions = 0;
  for (int bit = 0; bit < COLLISION_BITS; bit++) collisions |= mask_any(b->overlaps[bit]) << bit;
  b->state.collisions |= collisions;
}

static void begin(beam *b, const video_tables *tables, const video_format *format,
                  const video_state *state, canvas target) {
  int32_t progress = state->drawn - window_start(format);
  int32_t rows = progress > 0 ? (progress - 1) / LINE_CLOCKS : 0;
  *b = (beam){
      .tables = tables,
      .state = *state,
      .palette = target.palette,
      .row = target.pixels ? target.pixels + rows * WIDTH : NULL,
      .line_end = window_start(format) + (rows + 1) * LINE_CLOCKS,
      .window_end = window_end(format),
      .has_line_end_work = true,
      .has_hmove_blanks = format->has_hmove_blanks,
  };
  for (int i = 0; i < DELAYABLES; i++) {
    b->shown[i] = shown_by(state->registers, state->old_graphics, i);
  }
  place_all(b);
  for (unsigned reg = COLUP0; b->row && reg <= COLUBK; reg++) {
    set_colour(b, reg, state->registers[reg]);
  }
  advance(b, state->drawn);
  b->painted = b->collided = b->x;
}

const video_functions ES_SIMD_NAME(atari_video) = {begin, replay, read_collisions, finish};
