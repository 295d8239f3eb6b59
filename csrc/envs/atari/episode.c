// Resets and steps, as ale-py's AtariVectorEnv makes them and as EnvPool does.
#include "envs/atari/env.h"

static uint32_t next_word(void *generator) { return es_mt_next(generator); }

static uint32_t draw_noops(const env_session *s) {
  int32_t noop_max = s->atari->options.noop_max;
  return noop_max ? draw_below(next_word, &s->env->noops, (uint32_t)noop_max) : 0;
}

// Returns whether the game ended meanwhile, and was reset.
static bool idle(const env_session *s, uint32_t frames) {
  bool was_reset = false;
  for (uint32_t i = 0; i < frames && !has_failed(&s->env->game); i++) {
    atari_act(&s->game, NOOP, 1, unseen);
    if (!s->env->game.standing.is_over) continue;
    atari_reset(&s->game);
    was_reset = true;
  }
  return was_reset;
}

static bool fires_on_reset(const es_atari *atari) {
  return atari->options.fires_on_reset && atari->has_fire;
}

static void load_if_seeded(const env_session *s) {
  if (!s->env->has_new_seed) return;
  es_mt_seed(&s->env->noops, s->env->seed);
  atari_load(&s->game, s->env->seed);
}

static void begin_as_ale(const env_session *s) {
  load_if_seeded(s);
  atari_reset(&s->game);
  s->env->age = 0;
  uint32_t noops = draw_noops(s);
  if (fires_on_reset(s->atari)) {
    atari_act(&s->game, FIRE, 1, unseen);
    if (noops) noops--;
  }
  idle(s, noops);
  atari_push_first_image(s);
  atari_pad_stack(s);
}

static bool is_too_old(const env_session *s) {
  return s->env->age >= (uint32_t)s->atari->options.episode_limit;
}

// After a lost life, the game and the stack carry on.
static void begin_as_envpool(const env_session *s, bool is_fresh) {
  const es_atari_options *options = &s->atari->options;
  load_if_seeded(s);
  bool restarts = is_fresh || s->env->has_new_seed || !options->ends_on_life_loss ||
                  s->env->game.standing.is_over || is_too_old(s);
  if (restarts) {
    atari_reset(&s->game);
    s->env->age = 0;
  }
  restarts |= idle(s, draw_noops(s) + !fires_on_reset(s->atari));
  if (fires_on_reset(s->atari)) atari_act(&s->game, FIRE, 1, unseen);
  atari_push_first_image(s);
  if (restarts) atari_pad_stack(s);
}

void atari_begin_episode(const env_session *s, bool is_explicit) {
  atari_env *env = s->env;
  switch (s->atari->options.protocol) {
    case ES_ATARI_ALE:
      begin_as_ale(s);
      break;
    case ES_ATARI_ENVPOOL:
      begin_as_envpool(s, is_explicit || has_failed(&env->game));
      break;
    case ES_ATARI_GYMNASIUM:
      atari_begin_as_gymnasium(s);
      break;
    case ES_ATARI_SB3:
      atari_begin_as_sb3(s);
  }
  env->has_new_seed = false;
  env->reward = 0;
  env->lives = lives_of(&s->atari->model, &env->game);
}

static bool pools(const es_atari_options *options) {
  return options->max_pools && options->frame_skip > 1;
}

// Plays one frame of a step, `left` more being to come. The last two are drawn.
static void play_frame(const env_session *s, action a, float strength, int32_t left) {
  int screen = pools(&s->atari->options) ? 1 - left : -left;
  int32_t reward = atari_act(&s->game, a, strength, screen < 0 ? unseen : atari_canvas(s, screen));
  s->env->reward = plus(s->env->reward, reward);
}

// A step that stops early does not look at the frame on which it stops, so what is left of the
// previous step's pooled screen shows instead.
outcome atari_play_frames(const env_session *s, action a, float strength,
                          outcome (*judge)(const env_session *s)) {
  const es_atari_options *options = &s->atari->options;
  const console_model *model = &s->atari->model.console;
  atari_env *env = s->env;
  picture *last_pooled = s->scratch->last_pooled;
  atari_copy_picture(model, &last_pooled[0], &env->earlier);
  atari_copy_picture(model, &last_pooled[1], screen_of(&env->game.console));
  int32_t left = options->frame_skip;
  outcome result = {0};
  while (left > 0 && !ends(result)) {
    play_frame(s, a, strength, --left);
    if (left == 1) atari_copy_picture(model, &env->earlier, screen_of(&env->game.console));
    result = judge(s);
  }
  if (!ends(result)) {
    atari_push_image(s, pools(options) ? 2 : 1);
  } else if (left == 0 && pools(options)) {
    atari_draw(s, &last_pooled[0], 1);
    atari_draw(s, &last_pooled[1], 2);
    atari_push_image(s, 3);
  } else {
    atari_repeat_image(s);
  }
  return result;
}

static outcome judge_as_ale(const env_session *s) {
  s->env->age++;
  bool is_terminated =
      s->env->game.standing.is_over || (s->atari->options.ends_on_life_loss && has_lost_life(s));
  return (outcome){.is_terminated = is_terminated, .is_truncated = is_too_old(s)};
}

static outcome step_as_ale(const env_session *s, action a, float strength) {
  outcome result = atari_play_frames(s, a, strength, judge_as_ale);
  result.ends_game = ends(result);
  result.goes_on = !result.ends_game;
  result.is_terminated |= s->atari->options.reports_life_loss && has_lost_life(s);
  result.is_truncated &= !result.is_terminated;
  return result;
}

static outcome step_as_envpool(const env_session *s, action a) {
  const es_atari_options *options = &s->atari->options;
  atari_env *env = s->env;
  int32_t left = options->frame_skip;
  do {
    play_frame(s, a, 1, --left);
  } while (left > 0 && !env->game.standing.is_over);
  if (left < 2) {
    atari_push_image(s, left == 0 && pools(options) ? 2 : 1);
  } else {
    atari_repeat_image(s);
  }
  env->age++;
  bool is_done = env->game.standing.is_over || (options->ends_on_life_loss && has_lost_life(s));
  return (outcome){.is_terminated = is_done && !is_too_old(s),
                   .is_truncated = is_too_old(s),
                   .ends_game = env->game.standing.is_over || is_too_old(s),
                   .has_lost_life = lives_of(&s->atari->model, &env->game) < env->lives};
}

outcome atari_step(const env_session *s, action a, float strength) {
  const es_atari_options *options = &s->atari->options;
  atari_env *env = s->env;
  env->reward = 0;
  outcome result = options->protocol == ES_ATARI_ALE         ? step_as_ale(s, a, strength)
                   : options->protocol == ES_ATARI_ENVPOOL   ? step_as_envpool(s, a)
                   : options->protocol == ES_ATARI_GYMNASIUM ? atari_step_as_gymnasium(s, a)
                                                             : atari_step_as_sb3(s, a);
  result.reward = options->clips_reward ? (env->reward > 0) - (env->reward < 0) : env->reward;
  env->lives = lives_of(&s->atari->model, &env->game);
  return result;
}
