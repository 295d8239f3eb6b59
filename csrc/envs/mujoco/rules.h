// The MuJoCo tasks without their physics: starting states, observations, rewards, endings, infos.
//
// An engine's constants begin with a copy of the rules. It starts from es_mujoco_family and adds:
//
//   reset: es_mujoco_draw_start(rules, env);
//          compute the outputs at that state, as mj_forward does (cfrc_ext is zero);
//          es_mujoco_finish_reset(call, id, &outputs);
//   step:  advance env->state by frame_skip time steps under call->controls;
//          es_mujoco_finish_step(call, id, &outputs);
//
// A step's outputs are as mj_step and then mj_rnePostConstraint leave them. So they belong to the
// last evaluation of the dynamics (the fourth stage of RK4), not to the new state.
// On trouble, call es_fail in place of es_mujoco_finish_step: the last observation stays.
#ifndef ENVSCALE_MUJOCO_RULES_H
#define ENVSCALE_MUJOCO_RULES_H

#include "envscale/family.h"

#include "envs/mujoco/api.h"

// Every engine keeps its envs in this form, so that saved states move between engines.
typedef struct es_mujoco_env {
  es_rng rng;
  double tracked[2];    // x and y of the point whose speed is rewarded, after the last step
  uint64_t has_replay;  // whether es_mujoco_replay leads to the present state
  // state_count values in mj_getState's order: time, qpos, qvel, act, qacc_warmstart.
  // The observation and the replay follow.
  double state[];
} es_mujoco_env;

static inline double *es_mujoco_qpos(es_mujoco_env *env) { return env->state + 1; }

static inline double *es_mujoco_qvel(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return es_mujoco_qpos(env) + rules->nq;
}

// Where the solver starts from: any finite values will do.
static inline double *es_mujoco_warmstart(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return env->state + rules->state_count - rules->nv;
}

static inline double *es_mujoco_observation(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return env->state + rules->state_count;
}

// The state before the last step, then that step's controls. Gymnasium draws the outputs of a step
// rather than its state, so an equal picture takes that step again. An engine need not keep it.
static inline double *es_mujoco_replay(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return es_mujoco_observation(rules, env) + rules->observation_count;
}

// All but scratch_size, step_ns, lanes, reset and step. `rules` becomes the constants.
es_family es_mujoco_family(const es_mujoco_rules *rules);

void es_mujoco_draw_start(const es_mujoco_rules *rules, es_mujoco_env *env);
void es_mujoco_finish_reset(const es_call *call, int32_t id, const es_mujoco_outputs *outputs);
void es_mujoco_finish_step(const es_call *call, int32_t id, const es_mujoco_outputs *outputs);

#endif
