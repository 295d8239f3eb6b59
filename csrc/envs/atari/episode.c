// Resets and steps, as ale-py's AtariVectorEnv makes them and as EnvPool does.
#include "envs/atari/env.h"

// As GNU's std::uniform_int_distribution draws from 0 to `count` - 1.
static uint32_t draw_below(es_mt19937 *generator, uint32_t count) {
  uint64_t product;
  do {
    product = (uint64_t)es_mt_next(generator) * count;
  } while ((uint32_t)product < -count % count);
  return (uint32_t)(product >> 32);
}

static uint32_t draw_noops(const env_session *s) {
  int32_t noop_max = s->atari->options.noop_max;
  return noop_max ? draw_below(&s->env->noops, (uint32_t)noop_max) : 0;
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

static void draw(const env_session *s, const picture *p, int screen) {
  canvas target = atari_canvas(s, screen);
  if (target.pixels) atari_draw_picture(&s->atari->model.console, p, &s->scratch->run, target);
}

static void push_first_image(const env_session *s) {
  draw(s, screen_of(&s->env->game.console), 0);
  atari_push_image(s, 1);
  s->env->earlier.kind = BLANK_PICTURE;
}

static bool fires_on_reset(const es_atari *atari) {
  return atari->options.fires_on_reset && atari->has_fire;
}

static void begin_as_ale(const env_session *s) {
  atari_reset(&s->game);
  s->env->age = 0;
  uint32_t noops = draw_noops(s);
  if (fires_on_reset(s->atari)) {
    atari_act(&s->game, FIRE, 1, unseen);
    if (noops) noops--;
  }
  idle(s, noops);
  memset(s->env->stack, 0, s->atari->image_size * (size_t)s->atari->options.stack_size);
  push_first_image(s);
}

static bool is_too_old(const env_session *s) {
  return s->env->age >= (uint32_t)s->atari->options.episode_limit;
}

// After a lost life, the game and the stack carry on.
static void begin_as_envpool(const env_session *s, bool is_fresh) {
  const es_atari_options *options = &s->atari->options;
  bool restarts =
      is_fresh || !options->ends_on_life_loss || s->env->game.standing.is_over || is_too_old(s);
  if (restarts) {
    atari_reset(&s->game);
    s->env->age = 0;
  }
  restarts |= idle(s, draw_noops(s) + !fires_on_reset(s->atari));
  if (fires_on_reset(s->atari)) atari_act(&s->game, FIRE, 1, unseen);
  push_first_image(s);
  for (int i = 1; restarts && i < options->stack_size; i++) atari_repeat_image(s);
}

void atari_begin_episode(const env_session *s) {
  atari_env *env = s->env;
  bool is_fresh = env->has_new_seed || has_failed(&env->game);
  if (env->has_new_seed) {
    es_mt_seed(&env->noops, env->seed);
    atari_load(&s->game, env->seed);
    env->has_new_seed = false;
  }
  if (s->atari->options.follows_envpool) {
    begin_as_envpool(s, is_fresh);
  } else {
    begin_as_ale(s);
  }
  env->reward = 0;
  env->lives = lives_of(&s->atari->model, &env->game);
}

static bool has_lost_life(const env_session *s) {
  int32_t lives = lives_of(&s->atari->model, &s->env->game);
  return lives < s->env->lives && lives > 0;
}

static bool pools(const es_atari_options *options) {
  return options->max_pools && options->frame_skip > 1;
}

// Plays one frame of a step, `left` more being to come. The last two are drawn.
static void play_frame(const env_session *s, action a, float strength, int32_t left) {
  int screen = pools(&s->atari->options) ? 1 - left : -left;
  int32_t reward = atari_act(&s->game, a, strength, screen < 0 ? unseen : atari_canvas(s, screen));
  s->env->reward = (int32_t)((uint32_t)s->env->reward + (uint32_t)reward);
}

// A step that stops early does not look at the frame on which it stops, so what is left of the
// previous step's pooled screen shows instead.
static outcome step_as_ale(const env_session *s, action a, float strength) {
  const es_atari_options *options = &s->atari->options;
  const console_model *model = &s->atari->model.console;
  atari_env *env = s->env;
  picture *last_pooled = s->scratch->last_pooled;
  atari_copy_picture(model, &last_pooled[0], &env->earlier);
  atari_copy_picture(model, &last_pooled[1], screen_of(&env->game.console));
  int32_t left = options->frame_skip;
  bool stops = false;
  while (left > 0 && !stops) {
    play_frame(s, a, strength, --left);
    if (left == 1) atari_copy_picture(model, &env->earlier, screen_of(&env->game.console));
    env->age++;
    stops = env->game.standing.is_over || is_too_old(s) ||
            (options->ends_on_life_loss && has_lost_life(s));
  }
  if (!stops) {
    atari_push_image(s, pools(options) ? 2 : 1);
  } else if (left == 0 && pools(options)) {
    draw(s, &last_pooled[0], 1);
    draw(s, &last_pooled[1], 2);
    atari_push_image(s, 3);
  } else {
    atari_repeat_image(s);
  }
  bool signals_life =
      (options->ends_on_life_loss || options->reports_life_loss) && has_lost_life(s);
  bool is_terminated = env->game.standing.is_over || signals_life;
  return (outcome){.is_terminated = is_terminated,
                   .is_truncated = is_too_old(s) && !is_terminated,
                   .goes_on = !stops};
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
  return (outcome){.is_terminated = is_done && !is_too_old(s), .is_truncated = is_too_old(s)};
}

outcome atari_step(const env_session *s, action a, float strength) {
  const es_atari_options *options = &s->atari->options;
  atari_env *env = s->env;
  env->reward = 0;
  outcome result = options->follows_envpool ? step_as_envpool(s, a) : step_as_ale(s, a, strength);
  result.reward = options->clips_reward ? (env->reward > 0) - (env->reward < 0) : env->reward;
  env->lives = lives_of(&s->atari->model, &env->game);
  return result;
}
