// An env of the pool: a game, its preprocessing and its episodes.
#ifndef ENVSCALE_ATARI_ENV_H
#define ENVSCALE_ATARI_ENV_H

#include "envs/atari/game.h"
#include "envs/atari/resize.h"

struct es_atari {
  game_model model;
  resize_plan plan;
  resize_function *resize;
  es_atari_options options;
  size_t image_size;
  bool has_fire;  // among the agent's actions
  es_family family;
};

// These bytes are a saved state: changing them takes a new state version.
typedef struct atari_env {
  uint32_t seed, has_new_seed;
  uint32_t age;           // of the episode, in the unit of es_atari_options.episode_limit
  int32_t lives, reward;  // of the last step; the reward is not clipped
  uint32_t newest;        // image in the stack
  es_mt19937 noops;
  uint32_t unused;
  game game;
  picture earlier;  // what the screen was last pooled with
  alignas(64) uint8_t stack[];
} atari_env;

enum { MAX_POOLED = 3 };

typedef struct atari_scratch {
  run run;
  alignas(64) uint8_t screens[MAX_POOLED][SCREEN_SIZE];
  uint8_t plane[SCREEN_SIZE];
  uint8_t channel[MAX_IMAGE_SIDE * MAX_IMAGE_SIDE];
  picture last_pooled[2];
  resize_scratch resize;
} atari_scratch;

typedef struct env_session {
  const es_atari *atari;
  atari_env *env;
  atari_scratch *scratch;
  session game;
} env_session;

static inline env_session open_session(const es_atari *atari, void *env, void *scratch) {
  env_session s = {.atari = atari, .env = env, .scratch = scratch};
  s.game = (session){&atari->model, &s.env->game, &s.scratch->run};
  return s;
}

// observation.c

// One of the scratch's screens, with the palette that `atari_push_image` expects.
canvas atari_canvas(const env_session *s, int screen);
// Pools and resizes the scratch's first `screens`, and makes that the newest image of the stack.
void atari_push_image(const env_session *s, int screens);
void atari_repeat_image(const env_session *s);
void atari_observe(const es_atari *atari, const atari_env *env, uint8_t *observation);

// episode.c

typedef struct outcome {
  int32_t reward;
  bool is_terminated, is_truncated;
  bool goes_on;  // although it is reported as terminated
} outcome;

void atari_begin_episode(const env_session *s);
outcome atari_step(const env_session *s, action a, float strength);

#endif
