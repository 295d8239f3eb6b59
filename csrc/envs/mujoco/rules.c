#include "envs/mujoco/task.h"

static const es_mujoco_task *const tasks[] = {
    [ES_MUJOCO_ANT] = &es_mujoco_ant,
    [ES_MUJOCO_HALF_CHEETAH] = &es_mujoco_half_cheetah,
    [ES_MUJOCO_HOPPER] = &es_mujoco_hopper,
    [ES_MUJOCO_WALKER] = &es_mujoco_walker,
    [ES_MUJOCO_SWIMMER] = &es_mujoco_swimmer,
    [ES_MUJOCO_HUMANOID] = &es_mujoco_humanoid,
    [ES_MUJOCO_HUMANOID_STANDUP] = &es_mujoco_humanoid_standup,
    [ES_MUJOCO_INVERTED_PENDULUM] = &es_mujoco_inverted_pendulum,
    [ES_MUJOCO_INVERTED_DOUBLE_PENDULUM] = &es_mujoco_inverted_double_pendulum,
    [ES_MUJOCO_REACHER] = &es_mujoco_reacher,
    [ES_MUJOCO_PUSHER] = &es_mujoco_pusher,
    [ES_MUJOCO_CHEETAH_RUN] = &es_mujoco_cheetah_run,
};

void es_mujoco_add_uniform(es_rng *rng, double *values, int count, double scale) {
  for (int i = 0; i < count; i++) values[i] += es_rng_uniform(rng, -scale, scale);
}

void es_mujoco_draw_uniform(const es_mujoco_view *view) {
  const es_mujoco_rules *rules = view->rules;
  es_mujoco_add_uniform(&view->env->rng, view->qpos, rules->nq + rules->nv, rules->reset_noise);
}

void es_mujoco_draw_normal(const es_mujoco_view *view) {
  const es_mujoco_rules *rules = view->rules;
  es_mujoco_add_uniform(&view->env->rng, view->qpos, rules->nq, rules->reset_noise);
  for (int i = 0; i < rules->nv; i++) {
    view->qvel[i] += rules->reset_noise * es_numpy_normal(rules, &view->env->rng);
  }
}

void es_mujoco_observe_state(const es_mujoco_view *view, double *observation) {
  append(append_positions(observation, view), view->qvel, view->rules->nv);
}

double es_mujoco_control_cost(const es_mujoco_view *view) {
  const es_mujoco_rules *rules = view->rules;
  if (!view->was_float32) {
    return rules->control_weight * es_numpy_sum_of_squares(view->controls, rules->nu, UNBOUNDED);
  }
  float sum = es_numpy_sum_of_squares32(view->controls, rules->nu, UNBOUNDED);
  if (rules->weighs_in_float32) return (float)rules->control_weight * sum;
  return rules->control_weight * sum;
}

static es_mujoco_view view_of(const es_mujoco_rules *rules, es_mujoco_env *env,
                              const es_mujoco_outputs *outputs) {
  return (es_mujoco_view){.rules = rules,
                          .outputs = outputs,
                          .env = env,
                          .qpos = es_mujoco_qpos(env),
                          .qvel = es_mujoco_qvel(rules, env)};
}

void es_mujoco_draw_start(const es_mujoco_rules *rules, es_mujoco_env *env) {
  append(env->state, rules->initial_state, rules->state_count);
  es_mujoco_view view = view_of(rules, env, NULL);
  tasks[rules->kind]->draw_start(&view);
}

// What a reset and a step have in common. Returns the rest of the info row.
static double *record(const es_call *call, int32_t id, const es_mujoco_view *view) {
  const es_mujoco_task *task = tasks[view->rules->kind];
  double *info = call->infos + (size_t)id * (size_t)view->rules->info_count;
  view->env->has_replay = false;
  task->observe(view, es_mujoco_observation(view->rules, view->env));
  if (task->track) task->track(view, view->env->tracked);
  return task->describe ? task->describe(view, info) : info;
}

void es_mujoco_finish_reset(const es_call *call, int32_t id, const es_mujoco_outputs *outputs) {
  es_mujoco_view view = view_of(call->constants, es_env(call, id), outputs);
  record(call, id, &view);
}

void es_mujoco_finish_step(const es_call *call, int32_t id, const es_mujoco_outputs *outputs) {
  const es_mujoco_rules *rules = call->constants;
  es_mujoco_view view = view_of(rules, es_env(call, id), outputs);
  view.controls = call->controls + (size_t)id * (size_t)rules->nu;
  view.was_float32 = call->was_float32[id];

  const double *tracked = view.env->tracked;
  double before[2] = {tracked[0], tracked[1]};
  double *info = record(call, id, &view);
  double dt = rules->timestep * rules->frame_skip;
  double velocity[2] = {(tracked[0] - before[0]) / dt, (tracked[1] - before[1]) / dt};
  es_mujoco_outcome outcome = tasks[rules->kind]->score(&view, velocity, info);
  call->rewards[id] = outcome.reward;
  call->terminated[id] = outcome.terminated;
}

static void store_seed(const void *constants, void *bytes, const es_seed *seed) {
  const es_mujoco_rules *rules = constants;
  es_mujoco_env *env = bytes;
  env->rng = seed->rng;
  if (rules->kind == ES_MUJOCO_CHEETAH_RUN) {
    es_mt_seed(es_mujoco_twister(rules, env), (uint32_t)seed->value);
  }
}

static void observe(const es_call *call, void *rows) {
  const es_mujoco_rules *rules = call->constants;
  for (int32_t i = 0; i < call->count; i++) {
    es_mujoco_env *env = es_env(call, call->ids[i]);
    rows = append(rows, es_mujoco_observation(rules, env), rules->observation_count);
  }
}

// With an even increment the generator may be stuck, and a draw that rejects values never ends.
// MuJoCo checks the state itself.
static bool is_valid(const void *constants, const void *env) {
  (void)constants;
  return ((const es_mujoco_env *)env)->rng.increment_low & 1;
}

es_family es_mujoco_family(const es_mujoco_rules *rules) {
  size_t doubles = (size_t)(2 * rules->state_count + rules->observation_count + rules->nu);
  size_t twister_size = rules->kind == ES_MUJOCO_CHEETAH_RUN ? sizeof(es_mt19937) : 0;
  return (es_family){
      .abi = ES_FAMILY_ABI,
      .constants = rules,
      .env_size = sizeof(es_mujoco_env) + doubles * sizeof(double) + twister_size,
      .observation_size = (size_t)rules->observation_count * sizeof(double),
      .control_count = rules->nu,
      .info_count = rules->info_count,
      .seed = store_seed,
      .observe = observe,
      .is_valid = is_valid,
  };
}
