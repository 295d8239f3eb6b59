// A game as an agent plays it, frame by frame: ale-py's load, reset and act.
#ifndef ENVSCALE_ATARI_GAME_H
#define ENVSCALE_ATARI_GAME_H

#include "envs/atari/console.h"
#include "envs/atari/controls.h"
#include "envs/atari/rules.h"

typedef struct game {
  standing standing;
  int32_t resistance;  // the paddle's
  uint32_t held_action;
  float held_strength;
  uint32_t frame, episode_frame;
  uint32_t is_stuck_in_menu;
  es_mt19937 stickiness;
  int32_t total_reward;  // since the last reset
  console console;
} game;

typedef struct session session;

// How a game gets from its title screen to its mode and into play.
typedef struct menu {
  const char *name;
  void (*select)(const session *s);  // may be NULL
  struct {
    uint16_t action, frames;
  } start[4];
} menu;

// NULL for a game that needs neither.
const menu *atari_find_menu(const char *name);

// What all games of one kind share.
typedef struct game_model {
  console_model console;
  es_atari_cartridge description;  // without its pointers
  const rules *rules;
  const menu *menu;
  double sticky_draws;  // a draw below this keeps the held action
} game_model;

// Both are 0 by default.
typedef struct variant {
  int32_t mode;
  uint8_t difficulty;
} variant;

struct session {
  const game_model *model;
  game *game;
  run *run;
  variant variant;
};

// As in ale-py, the variant takes effect only at the next reset.
void atari_load(const session *s, uint32_t seed);
void atari_reset(const session *s);
// One frame of the agent's, unless the game is over. Returns the reward.
int32_t atari_act(const session *s, action a, float strength, canvas target);
bool atari_game_is_valid(const game_model *model, const game *g);

// For menus: frames that are not the agent's.
void atari_hold_reset(const session *s);
void atari_press_select(const session *s, uint32_t frames);

static inline int32_t lives_of(const game_model *model, const game *g) {
  return g->standing.is_over && !model->rules->keeps_lives ? 0 : g->standing.lives;
}

static inline bool has_failed(const game *g) {
  return g->console.m.sync.is_jammed || g->is_stuck_in_menu;
}

#endif
