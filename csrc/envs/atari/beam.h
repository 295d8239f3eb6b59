// The beam's way down the screen: shapes, collisions and pixels. Part of video.c.
#ifndef ENVSCALE_ATARI_BEAM_H
#define ENVSCALE_ATARI_BEAM_H

#include "envs/atari/paint.h"

enum { REFLECT = 1, SCORE = 2, PRIORITY = 4 };  // bits of CTRLPF
enum { STAR_NORMAL, STAR_WIDE, STAR_HIDDEN };
enum { HMOVE_BLANK_WIDTH = 8 };

// The "show" functions bring an object's masks up to date with its registers, from pixel x on.

ALWAYS_INLINE void show(beam *b, int object, mask shape) {
  b->now[object] = shape;
  b->line[object] = mask_choose(b->tables->from[b->x], shape, b->line[object]);
}

ALWAYS_INLINE void show_player(beam *b, int player) {
  uint32_t pattern = b->patterns[player][b->shown[player]];
  uint32_t by = b->rotations[player];
  show(b, player, mask_and_pattern(*b->windows[player], pattern << by | pattern >> (-by & 31)));
}

ALWAYS_INLINE void show_if(beam *b, int object, bool is_enabled) {
  show(b, object, mask_and_pattern(*b->windows[object], -(uint32_t)is_enabled));
}

ALWAYS_INLINE void show_missile(beam *b, int player) {
  const uint8_t *registers = b->state.registers;
  show_if(b, MISSILE0 + player, registers[ENAM0 + player] & ~registers[RESMP0 + player]);
}

ALWAYS_INLINE void show_ball(beam *b) { show_if(b, BALL, b->shown[DELAYED_BALL]); }

ALWAYS_INLINE void show_playfield(beam *b) {
  const uint8_t *values = &b->state.registers[PF0];
  const mask(*parts)[256] = b->tables->playfield[b->state.is_reflected & 1];
  show(b, PLAYFIELD,
       mask_or(mask_or(parts[0][values[0]], parts[1][values[1]]), parts[2][values[2]]));
}

// The "place" functions also take in a new position or size.

ALWAYS_INLINE void place_player(beam *b, int player) {
  const video_state *v = &b->state;
  int copy_mode = v->registers[NUSIZ0 + player] % COPY_MODES, scale = scale_of_mode[copy_mode];
  int position = v->position[player];
  b->windows[player] = &b->tables->players[copy_mode][v->hides_first_copy[player] & 1][position];
  b->patterns[player] = b->tables->patterns[scale][v->registers[REFP0 + player] != 0];
  b->rotations[player] = (position + (scale > 0)) % 32u;
  show_player(b, player);
}

ALWAYS_INLINE void place_missile(beam *b, int player) {
  const video_state *v = &b->state;
  int object = MISSILE0 + player, nusiz = v->registers[NUSIZ0 + player];
  int star_shape = player == 0 ? v->star_shape : STAR_NORMAL;
  int size = (nusiz >> 4 & 3) | (star_shape == STAR_WIDE);
  b->windows[object] = &b->tables->missiles[nusiz % COPY_MODES][size][v->position[object]];
  if (star_shape == STAR_HIDDEN) b->windows[object] = &b->tables->from[WIDTH];
  show_missile(b, player);
}

ALWAYS_INLINE void place_ball(beam *b) {
  const video_state *v = &b->state;
  b->windows[BALL] = &b->tables->missiles[0][v->registers[CTRLPF] >> 4 & 3][v->position[BALL]];
  show_ball(b);
}

static void place_movables(beam *b) {
  for (int player = 0; player < 2; player++) {
    place_player(b, player);
    place_missile(b, player);
  }
  place_ball(b);
}

static void place_all(beam *b) {
  place_movables(b);
  show_playfield(b);
}

ALWAYS_INLINE void move(video_state *v, int object, int to_the_right) {
  v->position[object] = (uint8_t)((unsigned)(v->position[object] + to_the_right + WIDTH) % WIDTH);
}

// The objects behind each bit of video_state.collisions. Bit 12 is always 0.
static const uint8_t colliders[COLLISION_BITS][2] = {
    {MISSILE0, PLAYER0}, {MISSILE0, PLAYER1},   {MISSILE1, PLAYER1},  {MISSILE1, PLAYER0},
    {PLAYER0, BALL},     {PLAYER0, PLAYFIELD},  {PLAYER1, BALL},      {PLAYER1, PLAYFIELD},
    {MISSILE0, BALL},    {MISSILE0, PLAYFIELD}, {MISSILE1, BALL},     {MISSILE1, PLAYFIELD},
    {BALL, BALL},        {BALL, PLAYFIELD},     {MISSILE0, MISSILE1}, {PLAYER0, PLAYER1},
};

ALWAYS_INLINE mask uncollided_pixels(const beam *b, int end) {
  if (b->state.registers[VBLANK]) return b->tables->from[WIDTH];
  return mask_without(b->tables->from[b->collided], b->tables->from[end]);
}

ALWAYS_INLINE void collide_up_to(beam *b, int end) {
  mask range = uncollided_pixels(b, end);
  b->collided = end;
  mask any = b->line[0], several = b->tables->from[WIDTH];
  for (int i = 1; i < OBJECTS; i++) {
    several = mask_or(several, mask_and(any, b->line[i]));
    any = mask_or(any, b->line[i]);
  }
  if (!mask_any(mask_and(several, range))) return;
  mask objects[OBJECTS];
  for (int i = 0; i < OBJECTS; i++) objects[i] = mask_and(b->line[i], range);
#pragma GCC unroll 16
  for (int bit = 0; bit < COLLISION_BITS; bit++) {
    int one = colliders[bit][0], other = colliders[bit][1];
    if (one == other) continue;
    b->overlaps[bit] = mask_or(b->overlaps[bit], mask_and(objects[one], objects[other]));
  }
}

// With both SCORE and PRIORITY set, ale-py uses the score colours only while nothing else is on.
static bool shows_only_playfield(const beam *b) {
  const video_state *v = &b->state;
  for (int player = 0; player < 2; player++) {
    if (b->shown[player]) return false;
    if (v->registers[ENAM0 + player] & ~v->registers[RESMP0 + player]) return false;
  }
  return !b->shown[DELAYED_BALL];
}

ALWAYS_INLINE layers layers_of(const beam *b) {
  mask first = mask_or(b->line[PLAYER0], b->line[MISSILE0]);
  mask second = mask_or(b->line[PLAYER1], b->line[MISSILE1]);
  mask field = mask_or(b->line[PLAYFIELD], b->line[BALL]);
  pixels first_colour = all_of(b->colours[0]), second_colour = all_of(b->colours[1]);
  pixels field_colour = all_of(b->colours[2]), background = all_of(b->colours[3]);
  int control = b->state.registers[CTRLPF] & (SCORE | PRIORITY);
  if (control == SCORE || (control == (SCORE | PRIORITY) && shows_only_playfield(b))) {
    mask right_half = b->tables->from[WIDTH / 2];
    first = mask_or(first, mask_without(b->line[PLAYFIELD], right_half));
    second = mask_or(second, mask_and(b->line[PLAYFIELD], right_half));
  } else if (control) {
    first = mask_without(first, field);
    second = mask_without(second, field);
  }
  return (layers){{field, second, first}, background, {field_colour, second_colour, first_colour}};
}

static void paint_pixels(const beam *b, int first, int end) {
  if (b->state.registers[VBLANK]) {
    memset(b->row + first, b->palette[0], (size_t)(end - first));
    return;
  }
  layers l = layers_of(b);
  paint(b->tables, &l, b->row, first, end);
}

ALWAYS_INLINE void paint_up_to(beam *b, int end) {
  int first = b->painted;
  if (first >= end) return;
  b->painted = end;
  if (b->row) paint_pixels(b, first, end);
  if (b->state.has_pending_blank && first < HMOVE_BLANK_WIDTH) {
    b->is_uneven = true;
    if (LIKELY(first == 0 && end >= HMOVE_BLANK_WIDTH)) {
      if (b->row) memset(b->row, b->palette[0], HMOVE_BLANK_WIDTH);
    } else if (b->row) {
      for (int x = first; x < end && x < HMOVE_BLANK_WIDTH; x++) b->row[x] = b->palette[0];
    }
    b->state.has_pending_blank = end < HMOVE_BLANK_WIDTH;
  }
}

// The effect behind Cosmic Ark's stars, which Journey Escape also uses.
static void step_stars(video_state *v) {
  static const uint8_t moves[] = {33, 0, 17, 18};
  static const uint8_t shapes[] = {STAR_WIDE, STAR_HIDDEN, STAR_NORMAL, STAR_NORMAL};
  int phase = v->star_phase % 4;
  move(v, MISSILE0, -moves[phase]);
  v->star_shape = shapes[phase];
  v->star_phase = (uint8_t)(phase + 1);
}

static void do_line_end_work(beam *b) {
  video_state *v = &b->state;
  v->is_reflected = v->registers[CTRLPF] & REFLECT;
  v->hides_first_copy[0] = v->hides_first_copy[1] = 0;
  if (v->has_stars) step_stars(v);
  b->has_line_end_work = v->has_stars;
  place_all(b);
}

// Finishes this line and every later one that ends before `clock`.
static void finish_lines(beam *b, int32_t clock) {
  do {
    collide_up_to(b, WIDTH);
    paint_up_to(b, WIDTH);
    bool repeats = !b->is_uneven && !b->has_line_end_work;
    if (b->has_line_end_work) do_line_end_work(b);
    for (int i = 0; i < OBJECTS; i++) b->line[i] = b->now[i];
    b->painted = b->collided = 0;
    b->is_uneven = false;
    b->line_end += LINE_CLOCKS;
    if (b->row) b->row += WIDTH;
    for (; repeats && clock > b->line_end; b->line_end += LINE_CLOCKS) {
      if (!b->row) continue;
      memcpy(b->row, b->row - WIDTH, WIDTH);
      b->row += WIDTH;
    }
  } while (clock > b->line_end);
}

// The beam never goes back, and stays on a line until it has gone past its end.
ALWAYS_INLINE void advance(beam *b, int64_t to) {
  int32_t clock = to < b->window_end ? (int32_t)to : b->window_end;
  if (clock < b->state.drawn) clock = b->state.drawn;
  b->state.drawn = clock;
  if (clock > b->line_end) finish_lines(b, clock);
  int32_t x = clock - b->line_end + WIDTH;
  b->x = x > 0 ? x : 0;
  b->is_uneven |= x > 0;
}

#endif
