// A MuJoCo task without its physics: starting states, observations, rewards, endings, infos.
//
// An engine's constants begin with a copy of the rules. It starts from es_mujoco_family, and for
// each env calls es_mujoco_attach, then:
//
//   reset: runs rules->start;
//          computes the requested arrays at that state, as mj_forward does (cfrc_ext is zero);
//          runs rules->observe;
//   step:  runs rules->before;
//          advances env->state by frame_skip time steps under the controls;
//          computes the requested arrays, for the moment that the task names;
//          runs rules->step, and takes the machine's reward and ending.
//
// On trouble, call es_fail in place of the last program: the last observation stays.
#ifndef ENVSCALE_PROGRAM_RULES_H
#define ENVSCALE_PROGRAM_RULES_H

#include "program/program.h"

// Every engine keeps its envs in this form, so that saved states move between engines.
typedef struct es_mujoco_env {
  es_rng rng;
  double tracked[2];    // x and y of the point whose speed is rewarded, after the last step
  uint64_t has_replay;  // whether es_mujoco_replay leads to the present state
  // state_count values in mj_getState's order: time, qpos, qvel, act, qacc_warmstart.
  // The observation, the replay, the task's memory and perhaps a Mersenne Twister follow.
  double state[];
} es_mujoco_env;

static inline double *es_mujoco_qpos(es_mujoco_env *env) { return env->state + 1; }

static inline double *es_mujoco_qvel(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return es_mujoco_qpos(env) + rules->nq;
}

// Where the solver starts from: any finite values will do.
static inline double *es_mujoco_warmstart(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return env->state + rules->qacc_warmstart;
}

static inline double *es_mujoco_observation(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return env->state + rules->state_count;
}

// The state before the last step, then that step's controls. Gymnasium draws the outputs of a step
// rather than its state, so an equal picture takes that step again. An engine need not keep it.
static inline double *es_mujoco_replay(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return es_mujoco_observation(rules, env) + rules->observation_count;
}

static inline double *es_mujoco_memory(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return es_mujoco_replay(rules, env) + rules->state_count + rules->nu;
}

static inline es_mt19937 *es_mujoco_twister(const es_mujoco_rules *rules, es_mujoco_env *env) {
  if (rules->standard_normal) return NULL;
  return (es_mt19937 *)(es_mujoco_memory(rules, env) + rules->memory_count);
}

// Points the machine at an env that is about to change. `controls` is NULL outside a step.
static inline void es_mujoco_attach(es_mujoco_machine *machine, es_mujoco_env *env,
                                    const double *controls, bool was_float32, double *info) {
  const es_mujoco_rules *rules = machine->rules;
  machine->arrays[ES_MUJOCO_CONSTANTS] = (double *)rules->constants;
  machine->arrays[ES_MUJOCO_STATE] = env->state;
  machine->arrays[ES_MUJOCO_TRACKED] = env->tracked;
  machine->arrays[ES_MUJOCO_OBSERVATION] = es_mujoco_observation(rules, env);
  machine->arrays[ES_MUJOCO_MEMORY] = es_mujoco_memory(rules, env);
  machine->arrays[ES_MUJOCO_CONTROLS] = (double *)controls;
  machine->arrays[ES_MUJOCO_INFO] = info;
  machine->rng = &env->rng;
  machine->twister = es_mujoco_twister(rules, env);
  machine->was_float32 = was_float32;
  env->has_replay = false;
}

static inline const double *es_mujoco_controls_of(const es_call *call, int32_t id) {
  const es_mujoco_rules *rules = call->constants;
  if (rules->choice_count) return rules->choices + call->choices[id];
  return call->controls + (size_t)id * (size_t)rules->action_count;
}

static inline double *es_mujoco_info_of(const es_call *call, int32_t id) {
  size_t count = (size_t)((const es_mujoco_rules *)call->constants)->info_count;
  return count ? call->infos + (size_t)id * count : NULL;
}

// All but scratch_size, step_ns, lanes, reset and step. `rules` becomes the constants.
es_family es_mujoco_family(const es_mujoco_rules *rules);

#endif
