// The Atari envs' face to the pool and to Python.
#include <stdio.h>
#include <stdlib.h>

#include "envs/atari/env.h"

// The columns of an info row.
enum { LIVES, FRAME_NUMBER, EPISODE_FRAME_NUMBER, ALE_INFOS };
enum { RAW_REWARD = LIVES + 1, IS_GAME_OVER, ELAPSED_STEPS, RAM, ENVPOOL_INFOS = RAM + RAM_SIZE };
enum { ENVPOOL_HEIGHT = 210 };  // it leaves out the rest of a taller screen
enum { CONSOLE_ACTION, STRENGTH, CONTROLS = 3 };

static void seed(const void *constants, void *bytes, const es_seed *value) {
  (void)constants;
  atari_env *env = bytes;
  env->seed = (uint32_t)value->value;
  env->has_new_seed = true;
}

static void write_info(const es_call *call, int32_t id) {
  const es_atari *atari = call->constants;
  const atari_env *env = es_env(call, id);
  double *info = call->infos + (size_t)id * (size_t)atari->family.info_count;
  info[LIVES] = env->lives;
  if (atari->options.follows_envpool) {
    info[RAW_REWARD] = env->reward;
    info[IS_GAME_OVER] = env->game.standing.is_over;
    info[ELAPSED_STEPS] = (int32_t)env->age;
    for (int i = 0; i < RAM_SIZE; i++) info[RAM + i] = env->game.console.m.ram[i];
  } else {
    info[FRAME_NUMBER] = (int32_t)env->game.frame;
    info[EPISODE_FRAME_NUMBER] = (int32_t)env->game.episode_frame;
  }
}

static void report(const es_call *call, int32_t id) {
  const game *g = &((const atari_env *)es_env(call, id))->game;
  write_info(call, id);
  if (g->console.m.sync.is_jammed) {
    char message[80];
    snprintf(message, sizeof message, "the game ran into an unstable opcode at $%04X",
             g->console.m.cpu.pc);
    es_fail(call, id, message);
  } else if (g->is_stuck_in_menu) {
    es_fail(call, id, "the game's menu never reached the default mode");
  }
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    env_session s = open_session(call->constants, es_env(call, call->ids[i]), call->scratch);
    atari_begin_episode(&s);
    report(call, call->ids[i]);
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
    env_session s = open_session(call->constants, es_env(call, id), call->scratch);
    outcome result = apply_action(&s, call, id);
    call->rewards[id] = result.reward;
    if (result.is_terminated) call->terminated[id] = result.goes_on ? ES_TERMINATED_IN_NAME : true;
    call->truncated[id] = result.is_truncated;
    report(call, id);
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
  for (int32_t i = 0; i < call->count; i++) write_info(call, call->ids[i]);
}

static bool is_valid(const void *constants, const void *bytes) {
  const es_atari *atari = constants;
  const atari_env *env = bytes;
  return env->newest < (uint32_t)atari->options.stack_size &&
         atari_game_is_valid(&atari->model, &env->game) &&
         atari_picture_is_valid(&atari->model.console, &env->earlier);
}

static bool is_between(int32_t value, int32_t lowest, int32_t highest) {
  return value >= lowest && value <= highest;
}

static bool are_in_range(const es_atari_cartridge *description, const es_atari_options *options) {
  for (int i = 0; i < AGENT_ACTIONS; i++) {
    if (options->actions[i] >= AGENT_ACTIONS) return false;
  }
  return is_between(description->paddle_limit, LOWEST_RESISTANCE, 1 << 24) &&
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
  size_t stack_bytes = atari->image_size * (size_t)options->stack_size;
  atari->family = (es_family){
      .abi = ES_FAMILY_ABI,
      .constants = atari,
      .env_size = sizeof(atari_env) + stack_bytes,
      .scratch_size = sizeof(atari_scratch),
      .observation_size = options->observation == ES_ATARI_RAM ? RAM_SIZE : stack_bytes,
      .choice_count = options->is_continuous ? 0 : options->action_count,
      .control_count = options->is_continuous ? CONTROLS : 0,
      .info_count = options->follows_envpool ? ENVPOOL_INFOS : ALE_INFOS,
      .step_ns = FRAME_NS * (options->frame_skip < 100 ? options->frame_skip : 100),
      .seed = seed,
      .reset = reset,
      .step = step,
      .observe = observe,
      .describe = describe,
      .is_valid = is_valid,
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
  bool crops = options->follows_envpool && description->height > ENVPOOL_HEIGHT;
  atari_plan_resize(&atari->plan, crops ? ENVPOOL_HEIGHT : description->height,
                    options->image_height, options->image_width);
  atari->resize = atari->plan.enlarges ? atari_enlarge : ES_SIMD_PICK(options->simd, atari_shrink);
  init_family(atari);
  return atari;
}

void es_atari_destroy(es_atari *atari) {
  atari_model_release(&atari->model.console);
  free(atari);
}

const es_family *es_atari_family(const es_atari *atari) { return &atari->family; }
es_atari_engine es_atari_engine_in_use(const es_atari *atari) {
  return atari->model.console.engine;
}
