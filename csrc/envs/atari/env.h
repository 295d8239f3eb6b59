// An env of the pool: a game, its preprocessing and its episodes.
//
// The processor runs as translated x86-64 code (translate.c), which is never writable and
// executable at once, or in a portable interpreter (predecoded.c). Both leave rare cases to cpu.c.
// It logs the writes that affect the picture, and video.c draws from that log; a skipped frame
// gets collisions but no pixels. Where ale-py differs from a real console, this follows ale-py.
#ifndef ENVSCALE_ATARI_ENV_H
#define ENVSCALE_ATARI_ENV_H

#include "envs/atari/game.h"
#include "envs/atari/resize.h"

struct es_atari {
  game_model model;
  resize_plan plan;
  resize_function *resize;
  es_atari_options options;
  size_t image_size, stack_bytes;
  bool has_fire;                 // among the agent's actions
  const es_atari *const *games;  // of a pool with several, or NULL
  uint32_t game_count;
  double creation_time;
  es_family family;
  uint8_t pooled_greys[256][256];  // by two colour numbers, for Stable-Baselines3
};

// These bytes are a saved state: changing them takes a new state version.
typedef struct atari_env {
  uint32_t seed, has_new_seed;
  uint32_t age;           // of the episode, in the unit of es_atari_options.episode_limit
  int32_t lives, reward;  // of the last step; the reward is not clipped
  uint32_t newest;        // image in the stack
  es_mt19937 noops;
  uint32_t game_index;
  game game;
  picture earlier;  // what the screen was last pooled with
  alignas(64) uint8_t stack[];
} atari_env;

// What the presets' wrappers remember. It follows the stack, and is part of a saved state.
typedef struct wrapper_state {
  uint64_t seed;
  es_rng rng;
  uint32_t spare_half, has_spare_half;
  uint32_t held_action, is_mid_game;
  uint64_t first_frame;  // the episode frame at which the agent took over
  double start_time;     // 0 unless episodes are timed
  picture later;         // what `earlier` is pooled with
} wrapper_state;

static inline bool has_wrappers(const es_atari *atari) {
  return atari->options.protocol >= ES_ATARI_GYMNASIUM;
}

static inline size_t wrapper_offset(const es_atari *atari) {
  return sizeof(atari_env) + (atari->stack_bytes + 63) / 64 * 64;
}

static inline wrapper_state *atari_wrapper_state(const es_atari *atari, const atari_env *env) {
  return (wrapper_state *)((char *)env + wrapper_offset(atari));
}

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
  variant chosen = {atari->options.mode_offset, atari->options.difficulty};
  s.game = (session){&atari->model, &s.env->game, &s.scratch->run, chosen};
  return s;
}

// observation.c

void atari_plan_greys(es_atari *atari);
// One of the scratch's screens, with the palette that `atari_push_image` expects.
canvas atari_canvas(const env_session *s, int screen);
void atari_draw(const env_session *s, const picture *p, int screen);
// Pools and resizes the scratch's first `screens`, and makes that the newest image of the stack.
void atari_push_image(const env_session *s, int screens);
// The screen as it stands, pooled with nothing.
void atari_push_first_image(const env_session *s);
void atari_repeat_image(const env_session *s);
// Replaces all but the newest image, with that one or with zeros.
void atari_pad_stack(const env_session *s);
const uint8_t *atari_newest_image(const env_session *s);
void atari_observe(const es_atari *atari, const atari_env *env, void *observation);

// episode.c

typedef struct outcome {
  int32_t reward;
  bool is_terminated, is_truncated;
  bool goes_on;  // although it is reported as terminated
  bool ends_game, has_lost_life;
} outcome;

static inline bool ends(outcome result) { return result.is_terminated || result.is_truncated; }

static inline bool has_lost_life(const env_session *s) {
  int32_t lives = lives_of(&s->atari->model, &s->env->game);
  return lives < s->env->lives && lives > 0;
}

// From 0 to `count` - 1 by Lemire's method, which both NumPy and GNU's C++ library use.
static inline uint32_t draw_below(uint32_t (*next)(void *), void *generator, uint32_t count) {
  uint64_t product;
  do {
    product = (uint64_t)next(generator) * count;
  } while ((uint32_t)product < -count % count);
  return (uint32_t)(product >> 32);
}

// `is_explicit` is false in an autoreset.
void atari_begin_episode(const env_session *s, bool is_explicit);
outcome atari_step(const env_session *s, action a, float strength);
// A step's frames and its image. It stops early once `judge` sees an ending, which it returns.
outcome atari_play_frames(const env_session *s, action a, float strength,
                          outcome (*judge)(const env_session *s));

// wrappers.c

// One of the last three kinds of info.
double atari_episode_statistic(const es_atari *atari, const atari_env *env, es_atari_info info);
void atari_begin_as_gymnasium(const env_session *s);
void atari_begin_as_sb3(const env_session *s);
outcome atari_step_as_gymnasium(const env_session *s, action a);
outcome atari_step_as_sb3(const env_session *s, action a);

#endif
