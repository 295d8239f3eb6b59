// The Atari envs' face to the pool and to Python.
#include <stdio.h>
#include <stdlib.h>

#include "envs/atari/env.h"
#include "os/clock.h"

enum { ENVPOOL_HEIGHT = 210 };  // it leaves out the rest of a taller screen
enum { CONSOLE_ACTION, STRENGTH, CONTROLS = 3 };

static const es_atari *game_of(const es_atari *atari, const atari_env *env) {
  return atari->games ? atari->games[env->game_index] : atari;
}

static env_session session_of(const es_call *call, int32_t id) {
  atari_env *env = es_env(call, id);
  return open_session(game_of(call->constants, env), env, call->scratch);
}

static void seed(const void *constants, void *bytes, const es_seed *value) {
  atari_env *env = bytes;
  env->seed = (uint32_t)value->value;
  env->has_new_seed = true;
  if (has_wrappers(constants)) atari_wrapper_state(constants, env)->seed = value->value;
}

static int32_t number_of(es_atari_info info, const es_atari *atari, const atari_env *env,
                         outcome step) {
  switch (info) {
    case ES_ATARI_INFO_LIVES:
      return env->lives;
    case ES_ATARI_INFO_FRAME:
      return (int32_t)env->game.frame;
    case ES_ATARI_INFO_EPISODE_FRAME:
      return (int32_t)env->game.episode_frame;
    case ES_ATARI_INFO_AGE:
      return (int32_t)env->age;
    case ES_ATARI_INFO_IS_OVER:
      return env->game.standing.is_over;
    case ES_ATARI_INFO_DISCOUNT:
      return !ends(step) && !(atari->options.discounts_life_loss && step.has_lost_life);
    case ES_ATARI_INFO_RAW_REWARD:
      return env->reward;
    case ES_ATARI_INFO_GAME_RETURN:
      return env->game.total_reward;
    default:
      return step.ends_game;
  }
}

static double *infos_of(const es_call *call, int32_t id) {
  return call->infos + (size_t)id * (size_t)((const es_atari *)call->constants)->family.info_count;
}

static void write_info(const es_call *call, int32_t id, outcome step) {
  const es_atari *atari = call->constants;
  const atari_env *env = es_env(call, id);
  double *column = infos_of(call, id);
  for (int32_t i = 0; i < atari->options.info_count; i++) {
    if (atari->options.infos[i] == ES_ATARI_INFO_RAM) {
      for (int k = 0; k < RAM_SIZE; k++) *column++ = env->game.console.m.ram[k];
    } else if (atari->options.infos[i] > ES_ATARI_INFO_RAM) {
      *column++ = atari_episode_statistic(atari, env, atari->options.infos[i]);
    } else {
      *column++ = number_of(atari->options.infos[i], atari, env, step);
    }
  }
}

static void report(const es_call *call, int32_t id, outcome step) {
  const game *g = &((const atari_env *)es_env(call, id))->game;
  write_info(call, id, step);
  if (g->console.m.sync.is_jammed) {
    char message[80];
    snprintf(message, sizeof message, "the game ran into an unstable opcode at $%04X",
             g->console.m.cpu.pc);
    es_fail(call, id, message);
  } else if (g->is_stuck_in_menu) {
    es_fail(call, id, "the game's menu never reached its mode");
  }
}

static void reset(const es_call *call) {
  const es_atari *atari = call->constants;
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    atari_env *env = es_env(call, id);
    // A saved state brings its game along, and a seed brings back the env's own.
    if (env->has_new_seed) env->game_index = (uint32_t)id % atari->game_count;
    env_session s = session_of(call, id);
    atari_begin_episode(&s, call->options != NULL);
    report(call, id, (outcome){0});
    memset(infos_of(call, id), 0, (size_t)atari->options.step_only_infos * sizeof(double));
  }
}

static outcome apply_action(const env_session *s, const es_call *call, int32_t id) {
  if (!s->atari->options.is_continuous) {
    return atari_step(s, s->atari->options.actions[call->choices[id]], 1);
  }
  const double *controls = call->controls + (size_t)id * CONTROLS;
  double number = controls[CONSOLE_ACTION];
  action a = number > 0 && number < AGENT_ACTIONS ? (action)number : NOOP;
  return atari_step(s, a, (float)controls[STRENGTH]);
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    env_session s = session_of(call, id);
    outcome result = apply_action(&s, call, id);
    call->rewards[id] = result.reward;
    if (result.is_terminated) call->terminated[id] = result.goes_on ? ES_TERMINATED_IN_NAME : true;
    call->truncated[id] = result.is_truncated;
    report(call, id, result);
  }
}

static void observe(const es_call *call, void *rows) {
  const es_atari *atari = call->constants;
  for (int32_t i = 0; i < call->count; i++) {
    uint8_t *row = (uint8_t *)rows + (size_t)i * atari->family.observation_size;
    atari_observe(atari, es_env(call, call->ids[i]), row);
  }
}

static void describe(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) write_info(call, call->ids[i], (outcome){0});
}

static bool is_valid(const void *constants, const void *bytes) {
  const atari_env *env = bytes;
  if (env->game_index >= ((const es_atari *)constants)->game_count) return false;
  const es_atari *atari = game_of(constants, env);
  if (has_wrappers(atari)) {
    const wrapper_state *w = atari_wrapper_state(atari, env);
    // With an even increment, the generator could draw 0 for ever.
    if (w->held_action >= AGENT_ACTIONS || !(w->rng.increment_low & 1)) return false;
    if (!atari_picture_is_valid(&atari->model.console, &w->later)) return false;
  }
  return env->newest < (uint32_t)atari->options.stack_size &&
         atari_game_is_valid(&atari->model, &env->game) &&
         atari_picture_is_valid(&atari->model.console, &env->earlier);
}

// The copy's tables are its own. It shares the translated code, and the games of a mix.
static void *copy_constants(const void *constants) {
  es_atari *copy = aligned_alloc(alignof(es_atari), sizeof *copy);
  return copy ? memcpy(copy, constants, sizeof *copy) : NULL;
}

static bool is_between(int32_t value, int32_t lowest, int32_t highest) {
  return value >= lowest && value <= highest;
}

static bool are_in_range(const es_atari_cartridge *description, const es_atari_options *options) {
  for (int i = 0; i < AGENT_ACTIONS; i++) {
    if (options->actions[i] >= AGENT_ACTIONS) return false;
  }
  return is_between(description->paddle_limit, LOWEST_RESISTANCE, 1 << 24) &&
         options->protocol <= ES_ATARI_SB3 && options->difficulty < 4 &&
         is_between(options->info_count, 0, sizeof options->infos / sizeof *options->infos) &&
         is_between(options->step_only_infos, 0, options->info_count) &&
         is_between(options->action_count, 1, AGENT_ACTIONS) &&
         is_between(options->image_height, 1, MAX_IMAGE_SIDE) &&
         is_between(options->image_width, 1, MAX_IMAGE_SIDE) && options->stack_size > 0 &&
         options->frame_skip > 0 && options->noop_max >= 0 && options->episode_limit > 0;
}

static bool init_model(game_model *model, const es_atari_cartridge *description,
                       const es_atari_options *options) {
  model->description = *description;
  model->description.name = NULL;
  model->description.rom = NULL;
  model->rules = atari_find_rules(description->name);
  model->menu = atari_find_menu(description->name);
  model->sticky_draws = options->sticky_probability * 0x1p32;
  return model->rules &&
         atari_model_init(&model->console, description, options->simd, options->engine);
}

static void init_family(es_atari *atari) {
  enum { FRAME_NS = 10000 };
  const es_atari_options *options = &atari->options;
  size_t pixels_size = atari->stack_bytes * (options->scales ? sizeof(float) : 1);
  int32_t columns = 0;
  for (int32_t i = 0; i < options->info_count; i++) {
    columns += options->infos[i] == ES_ATARI_INFO_RAM ? RAM_SIZE : 1;
  }
  atari->family = (es_family){
      .abi = ES_FAMILY_ABI,
      .constants = atari,
      .env_size = has_wrappers(atari) ? wrapper_offset(atari) + sizeof(wrapper_state)
                                      : sizeof(atari_env) + atari->stack_bytes,
      .scratch_size = sizeof(atari_scratch),
      .observation_size = options->observation == ES_ATARI_RAM ? RAM_SIZE : pixels_size,
      .choice_count = options->is_continuous ? 0 : options->action_count,
      .control_count = options->is_continuous ? CONTROLS : 0,
      .info_count = columns,
      .step_ns = FRAME_NS * (options->frame_skip < 100 ? options->frame_skip : 100),
      .seed = seed,
      .reset = reset,
      .step = step,
      .observe = observe,
      .describe = has_wrappers(atari) ? NULL : describe,
      .is_valid = is_valid,
      .copy_constants = copy_constants,
      .free_constants = free,
  };
}

es_atari *es_atari_create(const es_atari_cartridge *description, const es_atari_options *options) {
  if (!are_in_range(description, options)) return NULL;
  es_atari *atari = aligned_alloc(alignof(es_atari), sizeof *atari);
  if (!atari) return NULL;
  memset(atari, 0, sizeof *atari);
  if (!init_model(&atari->model, description, options)) {
    es_atari_destroy(atari);
    return NULL;
  }
  atari->options = *options;
  atari->has_fire = memchr(options->actions, FIRE, (size_t)options->action_count);
  static const size_t channels[] = {[ES_ATARI_GREY] = 1, [ES_ATARI_RGB] = 3, [ES_ATARI_RAM] = 0};
  atari->image_size =
      channels[options->observation] * (size_t)(options->image_height * options->image_width);
  atari->stack_bytes = atari->image_size * (size_t)options->stack_size;
  atari->game_count = 1;
  atari->creation_time = es_now_seconds();
  atari_plan_greys(atari);
  bool crops = options->protocol == ES_ATARI_ENVPOOL && description->height > ENVPOOL_HEIGHT;
  atari_plan_resize(&atari->plan, crops ? ENVPOOL_HEIGHT : description->height,
                    options->image_height, options->image_width, options->interpolates);
  atari->resize =
      atari->plan.interpolates ? atari_interpolate : ES_SIMD_PICK(options->simd, atari_shrink);
  init_family(atari);
  return atari;
}

void es_atari_destroy(es_atari *atari) {
  atari_model_release(&atari->model.console);
  free(atari);
}

void es_atari_mix(es_atari *atari, const es_atari *const *games, int32_t count) {
  atari->games = games;
  atari->game_count = (uint32_t)count;
}

const es_family *es_atari_family(const es_atari *atari) { return &atari->family; }
es_atari_engine es_atari_engine_in_use(const es_atari *atari) {
  return atari->model.console.engine;
}
