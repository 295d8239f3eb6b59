// The presets: resets and steps as ale-py's single env makes them under Gymnasium's
// AtariPreprocessing, and under Stable-Baselines3's AtariWrapper.
#include <math.h>

#include "common/seed_sequence.h"
#include "envs/atari/env.h"
#include "os/clock.h"

static wrapper_state *wrappers_of(const env_session *s) {
  return atari_wrapper_state(s->atari, s->env);
}

// NumPy makes two 32-bit draws of each 64-bit one.
static uint32_t next_half(void *state) {
  wrapper_state *w = state;
  w->has_spare_half = !w->has_spare_half;
  if (!w->has_spare_half) return w->spare_half;
  uint64_t whole = es_rng_next(&w->rng);
  w->spare_half = (uint32_t)(whole >> 32);
  return (uint32_t)whole;
}

// Generator.integers(1, noop_max + 1), which draws nothing if there is no choice.
static uint32_t draw_noops(const env_session *s) {
  uint32_t noop_max = (uint32_t)s->atari->options.noop_max;
  return noop_max < 2 ? noop_max : 1 + draw_below(next_half, wrappers_of(s), noop_max);
}

static outcome ending_of(const es_atari *atari, const atari_env *env) {
  const game *g = &env->game;
  return (outcome){.is_terminated = g->standing.is_over,
                   .is_truncated = g->episode_frame >= (uint32_t)atari->options.episode_limit};
}

static bool is_done(const env_session *s) {
  return ends(ending_of(s->atari, s->env)) || has_failed(&s->env->game);
}

double atari_episode_statistic(const es_atari *atari, const atari_env *env, es_atari_info info) {
  if (!has_wrappers(atari) || !ends(ending_of(atari, env))) return 0;
  const wrapper_state *w = atari_wrapper_state(atari, env);
  if (info == ES_ATARI_INFO_EPISODE_RETURN) return env->game.total_reward;
  if (info == ES_ATARI_INFO_EPISODE_LENGTH)
    return env->game.episode_frame - (uint32_t)w->first_frame;
  double start = atari->options.times_from_start ? atari->creation_time : w->start_time;
  return round((es_now_seconds() - start) * 1e6) / 1e6;
}

// The wrappers pass a reset's seed on to every further reset that it leads to.
static void restart(const env_session *s) {
  wrapper_state *w = wrappers_of(s);
  if (s->env->has_new_seed) {
    uint32_t seeds[2];
    es_seed_words(w->seed, seeds, 2);
    w->rng = es_seeded_rng(seeds[0]);
    w->has_spare_half = false;
    atari_load(&s->game, seeds[1]);
  }
  atari_reset(&s->game);
  w->held_action = NOOP;
  w->first_frame = s->env->game.episode_frame;
  w->start_time = s->atari->options.times_episodes ? es_now_seconds() : 0;
}

// Stable-Baselines3 has sticky actions of its own, beside the console's.
static void act(const env_session *s, action a, canvas target) {
  wrapper_state *w = wrappers_of(s);
  double stickiness = s->atari->options.wrapper_sticky_probability;
  if (stickiness == 0 || es_rng_double(&w->rng) >= stickiness) w->held_action = a;
  s->env->reward = plus(s->env->reward, atari_act(&s->game, w->held_action, 1, target));
}

static void restart_and_idle(const env_session *s) {
  restart(s);
  for (uint32_t left = draw_noops(s); left > 0 && !has_failed(&s->env->game); left--) {
    act(s, NOOP, unseen);
    if (ends(ending_of(s->atari, s->env))) restart(s);
  }
}

void atari_begin_as_gymnasium(const env_session *s) {
  restart_and_idle(s);
  atari_push_first_image(s);
  atari_pad_stack(s);
}

static outcome judge_as_gymnasium(const env_session *s) {
  outcome result = ending_of(s->atari, s->env);
  int32_t lives = lives_of(&s->atari->model, &s->env->game);
  result.is_terminated |= s->atari->options.ends_on_life_loss && lives < s->env->lives;
  s->env->lives = lives;
  return result;
}

outcome atari_step_as_gymnasium(const env_session *s, action a) {
  outcome result = atari_play_frames(s, a, 1, judge_as_gymnasium);
  result.ends_game = ends(result);
  return result;
}

// MaxAndSkipEnv's two screens outlast a step that stops before them, and a reset too.
static void skip_frames(const env_session *s, action a, bool is_seen) {
  if (s->atari->options.frame_skip == 1) {
    act(s, a, is_seen ? atari_canvas(s, 0) : unseen);
    if (is_seen) atari_push_image(s, 1);
    return;
  }
  picture *kept[] = {&s->env->earlier, &wrappers_of(s)->later};
  int screen = 2 - s->atari->options.frame_skip;
  do {
    act(s, a, is_seen && screen >= 0 ? atari_canvas(s, screen) : unseen);
    if (screen >= 0) {
      atari_copy_picture(&s->atari->model.console, kept[screen], screen_of(&s->env->game.console));
    }
  } while (++screen < 2 && !is_done(s));
  if (!is_seen) return;
  for (screen = screen < 0 ? 0 : screen; screen < 2; screen++) atari_draw(s, kept[screen], screen);
  atari_push_image(s, 2);
}

static outcome play_life(const env_session *s, action a, bool is_seen) {
  skip_frames(s, a, is_seen);
  outcome result = ending_of(s->atari, s->env);
  result.ends_game = ends(result);
  if (s->atari->options.ends_on_life_loss) {
    wrappers_of(s)->is_mid_game = !result.ends_game;
    result.is_terminated |= has_lost_life(s);
  }
  s->env->lives = lives_of(&s->atari->model, &s->env->game);
  return result;
}

// EpisodicLifeEnv's reset, which only takes a step while the game lasts.
static void begin_life(const env_session *s, bool is_seen) {
  bool goes_on = wrappers_of(s)->is_mid_game;
  if (goes_on) skip_frames(s, NOOP, is_seen);
  if (!goes_on || is_done(s)) {
    restart_and_idle(s);
    if (is_seen) {
      atari_draw(s, screen_of(&s->env->game.console), 0);
      atari_push_image(s, 1);
    }
  }
  s->env->lives = lives_of(&s->atari->model, &s->env->game);
}

void atari_begin_as_sb3(const env_session *s) {
  wrapper_state *w = wrappers_of(s);
  if (s->env->has_new_seed || has_failed(&s->env->game)) {
    w->is_mid_game = false;
    s->env->earlier.kind = w->later.kind = BLANK_PICTURE;
  }
  begin_life(s, !s->atari->has_fire);
  for (int i = 1; s->atari->has_fire && i <= 2; i++) {
    if (ends(play_life(s, s->atari->options.actions[i], i == 2))) begin_life(s, false);
  }
  atari_pad_stack(s);
}

outcome atari_step_as_sb3(const env_session *s, action a) { return play_life(s, a, true); }
