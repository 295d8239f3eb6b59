// InvertedPendulum and InvertedDoublePendulum.
#include "envs/mujoco/task.h"

static es_mujoco_outcome score_single(const es_mujoco_view *view, const double velocity[2],
                                      double *info) {
  (void)velocity;
  bool fallen = !state_is_finite(view) || fabs(view->qpos[1]) > 0.2;
  info[0] = !fallen;
  return (es_mujoco_outcome){.reward = !fallen, .terminated = fallen};
}

const es_mujoco_task es_mujoco_inverted_pendulum = {.draw_start = es_mujoco_draw_uniform,
                                                    .observe = es_mujoco_observe_state,
                                                    .score = score_single};

static void observe_double(const es_mujoco_view *view, double *row) {
  const es_mujoco_range limit = {-10, 10};
  *row++ = view->qpos[0];
  for (int i = 1; i < view->rules->nq; i++) *row++ = sin(view->qpos[i]);
  for (int i = 1; i < view->rules->nq; i++) *row++ = cos(view->qpos[i]);
  row = append_clipped(row, view->qvel, view->rules->nv, limit);
  *row = clip(view->outputs->qfrc_constraint[0], limit);
}

static es_mujoco_outcome score_double(const es_mujoco_view *view, const double velocity[2],
                                      double *info) {
  (void)velocity;
  const double *tip = view->outputs->site_xpos;
  bool fallen = tip[2] <= 1;
  double survival = view->rules->healthy_reward * !fallen;
  double distance = 0.01 * es_numpy_scalar_square(tip[0]) + es_numpy_scalar_square(tip[2] - 2);
  double speed =
      1e-3 * es_numpy_scalar_square(view->qvel[1]) + 5e-3 * es_numpy_scalar_square(view->qvel[2]);
  append(info, (double[]){survival, -distance, -speed}, 3);
  return (es_mujoco_outcome){.reward = survival - distance - speed, .terminated = fallen};
}

const es_mujoco_task es_mujoco_inverted_double_pendulum = {
    .draw_start = es_mujoco_draw_normal, .observe = observe_double, .score = score_double};
