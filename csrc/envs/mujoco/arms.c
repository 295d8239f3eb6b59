// Reacher and Pusher. The last joints of each model place the goal, and Pusher's object.
#include "envs/mujoco/task.h"

enum { REACHER_JOINTS = 2, PUSHER_JOINTS = 7 };

static const double *position_of(const es_mujoco_view *view, int body) {
  return view->outputs->xpos + 3 * body;
}

static double distance_between(const es_mujoco_view *view, int body, int other) {
  const double *a = position_of(view, body), *b = position_of(view, other);
  return norm(view->rules, (double[]){a[0] - b[0], a[1] - b[1], a[2] - b[2]}, 3);
}

static void draw_arm_velocity(const es_mujoco_view *view, int resting_joints) {
  int nv = view->rules->nv;
  es_mujoco_add_uniform(&view->env->rng, view->qvel, nv, 0.005);
  for (int i = nv - resting_joints; i < nv; i++) view->qvel[i] = 0;
}

static void draw_reacher(const es_mujoco_view *view) {
  es_rng *rng = &view->env->rng;
  double *goal = view->qpos + view->rules->nq - 2;
  es_mujoco_add_uniform(rng, view->qpos, view->rules->nq, 0.1);
  do {
    goal[0] = es_rng_uniform(rng, -0.2, 0.2);
    goal[1] = es_rng_uniform(rng, -0.2, 0.2);
  } while (norm(view->rules, goal, 2) >= 0.2);
  draw_arm_velocity(view, 2);
}

static void observe_reacher(const es_mujoco_view *view, double *row) {
  const es_mujoco_rules *rules = view->rules;
  for (int i = 0; i < REACHER_JOINTS; i++) *row++ = cos(view->qpos[i]);
  for (int i = 0; i < REACHER_JOINTS; i++) *row++ = sin(view->qpos[i]);
  row = append(row, view->qpos + REACHER_JOINTS, rules->nq - REACHER_JOINTS);
  row = append(row, view->qvel, REACHER_JOINTS);
  for (int axis = 0; axis < 2; axis++) {
    row[axis] =
        position_of(view, rules->tip_body)[axis] - position_of(view, rules->goal_body)[axis];
  }
}

static es_mujoco_outcome score_reacher(const es_mujoco_view *view, const double velocity[2],
                                       double *info) {
  (void)velocity;
  const es_mujoco_rules *rules = view->rules;
  info[0] = -distance_between(view, rules->tip_body, rules->goal_body) * rules->distance_weight;
  info[1] = -es_mujoco_control_cost(view);
  return (es_mujoco_outcome){.reward = info[0] + info[1]};
}

const es_mujoco_task es_mujoco_reacher = {
    .draw_start = draw_reacher, .observe = observe_reacher, .score = score_reacher};

static void draw_pusher(const es_mujoco_view *view) {
  double *object = view->qpos + view->rules->nq - 4, *goal = object + 2;
  do {
    object[0] = es_rng_uniform(&view->env->rng, -0.3, 0);
    object[1] = es_rng_uniform(&view->env->rng, -0.2, 0.2);
  } while (norm(view->rules, object, 2) <= 0.17);
  goal[0] = goal[1] = 0;
  draw_arm_velocity(view, 4);
}

static void observe_pusher(const es_mujoco_view *view, double *row) {
  row = append(row, view->qpos, PUSHER_JOINTS);
  row = append(row, view->qvel, PUSHER_JOINTS);
  row = append(row, position_of(view, view->rules->tip_body), 3);
  row = append(row, position_of(view, view->rules->object_body), 3);
  append(row, position_of(view, view->rules->goal_body), 3);
}

static es_mujoco_outcome score_pusher(const es_mujoco_view *view, const double velocity[2],
                                      double *info) {
  (void)velocity;
  const es_mujoco_rules *rules = view->rules;
  info[0] = -distance_between(view, rules->object_body, rules->goal_body) * rules->distance_weight;
  info[1] = -es_mujoco_control_cost(view);
  info[2] = -distance_between(view, rules->object_body, rules->tip_body) * rules->near_weight;
  return (es_mujoco_outcome){.reward = info[0] + info[1] + info[2]};
}

const es_mujoco_task es_mujoco_pusher = {
    .draw_start = draw_pusher, .observe = observe_pusher, .score = score_pusher};
