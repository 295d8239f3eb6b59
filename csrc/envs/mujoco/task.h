// What one task defines, and the pieces that tasks share.
#ifndef ENVSCALE_MUJOCO_TASK_H
#define ENVSCALE_MUJOCO_TASK_H

#include <string.h>

#include "common/mt19937.h"
#include "envs/mujoco/numpy_math.h"

// One env, just after the physics ran.
typedef struct es_mujoco_view {
  const es_mujoco_rules *rules;
  const es_mujoco_outputs *outputs;
  es_mujoco_env *env;
  double *qpos, *qvel;
  const double *controls;  // in a step
  bool was_float32;
} es_mujoco_view;

typedef struct es_mujoco_outcome {
  double reward;
  bool terminated;
} es_mujoco_outcome;

// The info row holds what `describe` writes, then what `score` writes.
typedef struct es_mujoco_task {
  void (*draw_start)(const es_mujoco_view *view);  // changes the model's initial state
  void (*observe)(const es_mujoco_view *view, double *observation);
  void (*track)(const es_mujoco_view *view, double position[2]);  // optional
  double *(*describe)(const es_mujoco_view *view, double *info);  // optional; returns its end
  // `velocity` is the tracked point's.
  es_mujoco_outcome (*score)(const es_mujoco_view *view, const double velocity[2], double *info);
} es_mujoco_task;

extern const es_mujoco_task es_mujoco_ant, es_mujoco_half_cheetah, es_mujoco_hopper,
    es_mujoco_walker, es_mujoco_swimmer, es_mujoco_humanoid, es_mujoco_humanoid_standup,
    es_mujoco_inverted_pendulum, es_mujoco_inverted_double_pendulum, es_mujoco_reacher,
    es_mujoco_pusher, es_mujoco_cheetah_run;

// dm_control draws from a RandomState, which its envs keep after the replay.
static inline es_mt19937 *es_mujoco_twister(const es_mujoco_rules *rules, es_mujoco_env *env) {
  return (es_mt19937 *)(es_mujoco_replay(rules, env) + rules->state_count + rules->nu);
}

void es_mujoco_add_uniform(es_rng *rng, double *values, int count, double scale);
// Uniform noise on qpos, and uniform or normal noise on qvel.
void es_mujoco_draw_uniform(const es_mujoco_view *view);
void es_mujoco_draw_normal(const es_mujoco_view *view);
// qpos without its skipped entries, then qvel.
void es_mujoco_observe_state(const es_mujoco_view *view, double *observation);
// The weighted sum of the squared controls, in the precision that the user gave them.
double es_mujoco_control_cost(const es_mujoco_view *view);

static inline double *append(double *row, const double *values, int count) {
  if (count > 0) memcpy(row, values, (size_t)count * sizeof *row);
  return row + count;
}

static inline double *append_clipped(double *restrict row, const double *values, int count,
                                     es_mujoco_range range) {
  for (int i = 0; i < count; i++) row[i] = clip(values[i], range);
  return row + count;
}

static inline double *append_positions(double *row, const es_mujoco_view *view) {
  int skipped = view->rules->skipped_positions;
  return append(row, view->qpos + skipped, view->rules->nq - skipped);
}

static inline bool is_inside(double value, es_mujoco_range range) {
  return range.low < value && value < range.high;
}

static inline bool all_inside(const double *values, int count, es_mujoco_range range) {
  bool inside = true;
  for (int i = 0; i < count; i++) inside &= is_inside(values[i], range);
  return inside;
}

static inline bool state_is_finite(const es_mujoco_view *view) {
  return all_inside(view->qpos, view->rules->nq + view->rules->nv, UNBOUNDED);
}

#endif
