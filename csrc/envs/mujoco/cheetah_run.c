// dm_control's cheetah run. The engine lets the drawn pose settle before the episode starts.
#include "envs/mujoco/task.h"

static const double RUN_SPEED = 10;

// RandomState.random_sample()
static double twister_double(es_mt19937 *twister) {
  uint32_t high = es_mt_next(twister) >> 5, low = es_mt_next(twister) >> 6;
  return (high * 0x1p26 + low) * 0x1p-53;
}

static void draw_pose(const es_mujoco_view *view) {
  es_mt19937 *twister = es_mujoco_twister(view->rules, view->env);
  for (int joint = 0; joint < view->rules->nq; joint++) {
    es_mujoco_range range = view->rules->joint_ranges[joint];
    if (range.low < range.high) {
      view->qpos[joint] = range.low + (range.high - range.low) * twister_double(twister);
    }
  }
}

static es_mujoco_outcome score_run(const es_mujoco_view *view, const double velocity[2],
                                   double *info) {
  (void)velocity;
  (void)info;
  double speed = view->outputs->subtree_linvel[3 * view->rules->main_body];
  double shortfall = (RUN_SPEED - speed) / RUN_SPEED;
  return (es_mujoco_outcome){.reward = speed >= RUN_SPEED ? 1 : shortfall < 1 ? 1 - shortfall : 0};
}

const es_mujoco_task es_mujoco_cheetah_run = {
    .draw_start = draw_pose, .observe = es_mujoco_observe_state, .score = score_run};
