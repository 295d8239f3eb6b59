// Ant, HalfCheetah, Hopper, Walker2d, Swimmer and the two humanoids.
#include "envs/mujoco/task.h"

enum { SPATIAL = 6, INERTIA = 10, FREE_JOINT_DOFS = 6 };  // values per body or joint

static void track_root(const es_mujoco_view *view, double position[2]) {
  append(position, view->qpos, 2);
}

static double *describe_x(const es_mujoco_view *view, double *info) {
  return append(info, view->qpos, 1);
}

static double *describe_xy(const es_mujoco_view *view, double *info) {
  info = append(info, view->qpos, 2);
  *info++ = norm(view->rules, view->qpos, 2);
  return info;
}

static double displacement(const es_mujoco_view *view, int index) {
  return view->qpos[index] - view->rules->initial_state[1 + index];
}

// Speed less effort, for a body that cannot fall.
static es_mujoco_outcome score_speed(const es_mujoco_view *view, double speed, double *info) {
  double forward = view->rules->forward_weight * speed;
  double control_cost = es_mujoco_control_cost(view);
  append(info, (double[]){forward, -control_cost}, 2);
  return (es_mujoco_outcome){.reward = forward - control_cost};
}

// Speed and health less costs, for a body that can.
static es_mujoco_outcome score_upright(const es_mujoco_rules *rules, double speed, bool healthy,
                                       double control_cost, double contact_cost, double *info) {
  double forward = rules->forward_weight * speed;
  double survival = healthy * rules->healthy_reward;
  append(info, (double[]){forward, -control_cost, survival}, 3);
  return (es_mujoco_outcome){.reward = (forward + survival) - (control_cost + contact_cost),
                             .terminated = !healthy && rules->ends_when_unhealthy};
}

// HalfCheetah and Swimmer

static es_mujoco_outcome score_half_cheetah(const es_mujoco_view *view, const double velocity[2],
                                            double *info) {
  return score_speed(view, velocity[0], append(info, velocity, 1));
}

static es_mujoco_outcome score_swimmer(const es_mujoco_view *view, const double velocity[2],
                                       double *info) {
  return score_speed(view, velocity[0], append(info, velocity, 2));
}

const es_mujoco_task es_mujoco_half_cheetah = {es_mujoco_draw_normal, es_mujoco_observe_state,
                                               track_root, describe_x, score_half_cheetah};
const es_mujoco_task es_mujoco_swimmer = {es_mujoco_draw_uniform, es_mujoco_observe_state,
                                          track_root, describe_xy, score_swimmer};

// Hopper and Walker2d

static void observe_planar(const es_mujoco_view *view, double *row) {
  row = append_positions(row, view);
  append_clipped(row, view->qvel, view->rules->nv, (es_mujoco_range){-10, 10});
}

static double *describe_planar(const es_mujoco_view *view, double *info) {
  return append(info, (double[]){view->qpos[0], displacement(view, 1)}, 2);
}

static es_mujoco_outcome score_planar(const es_mujoco_view *view, const double velocity[2],
                                      double *info) {
  const es_mujoco_rules *rules = view->rules;
  bool healthy =
      is_inside(view->qpos[1], rules->healthy_z) && is_inside(view->qpos[2], rules->healthy_angle);
  if (rules->kind == ES_MUJOCO_HOPPER) {
    healthy &= all_inside(view->qpos + 2, rules->nq + rules->nv - 2, rules->healthy_state);
  }
  info = append(info, velocity, 1);
  return score_upright(rules, velocity[0], healthy, es_mujoco_control_cost(view), 0, info);
}

const es_mujoco_task es_mujoco_hopper = {es_mujoco_draw_uniform, observe_planar, track_root,
                                         describe_planar, score_planar};
const es_mujoco_task es_mujoco_walker = {es_mujoco_draw_uniform, observe_planar, track_root,
                                         describe_planar, score_planar};

// Ant

static double contact_cost_within(const es_mujoco_view *view, es_mujoco_range force_range) {
  int count = SPATIAL * view->rules->nbody;
  return view->rules->contact_weight *
         es_numpy_sum_of_squares(view->outputs->cfrc_ext, count, force_range);
}

static void observe_ant(const es_mujoco_view *view, double *row) {
  const es_mujoco_rules *rules = view->rules;
  row = append(append_positions(row, view), view->qvel, rules->nv);
  if (rules->observes_cfrc_ext) {
    append_clipped(row, view->outputs->cfrc_ext + SPATIAL, SPATIAL * (rules->nbody - 1),
                   rules->contact_force);
  }
}

static void track_main_body(const es_mujoco_view *view, double position[2]) {
  append(position, view->outputs->xpos + 3 * view->rules->main_body, 2);
}

static es_mujoco_outcome score_ant(const es_mujoco_view *view, const double velocity[2],
                                   double *info) {
  const es_mujoco_rules *rules = view->rules;
  double z = view->qpos[2];
  bool healthy = state_is_finite(view) && rules->healthy_z.low <= z && z <= rules->healthy_z.high;
  double contact_cost = contact_cost_within(view, rules->contact_force);
  info = append(info, (double[]){velocity[0], velocity[1], -contact_cost}, 3);
  return score_upright(rules, velocity[0], healthy, es_mujoco_control_cost(view), contact_cost,
                       info);
}

const es_mujoco_task es_mujoco_ant = {es_mujoco_draw_normal, observe_ant, track_main_body,
                                      describe_xy, score_ant};

// Humanoid and HumanoidStandup

static void observe_humanoid(const es_mujoco_view *view, double *row) {
  const es_mujoco_rules *rules = view->rules;
  const es_mujoco_outputs *outputs = view->outputs;
  int moving = rules->nbody - 1;  // the world is left out
  row = append(append_positions(row, view), view->qvel, rules->nv);
  if (rules->observes_cinert) row = append(row, outputs->cinert + INERTIA, INERTIA * moving);
  if (rules->observes_cvel) row = append(row, outputs->cvel + SPATIAL, SPATIAL * moving);
  if (rules->observes_qfrc_actuator) {
    row = append(row, outputs->qfrc_actuator + FREE_JOINT_DOFS, rules->nv - FREE_JOINT_DOFS);
  }
  if (rules->observes_cfrc_ext) append(row, outputs->cfrc_ext + SPATIAL, SPATIAL * moving);
}

static void track_mass_center(const es_mujoco_view *view, double position[2]) {
  const es_mujoco_rules *rules = view->rules;
  for (int axis = 0; axis < 2; axis++) {
    double moment = 0;
    for (int body = 0; body < rules->nbody; body++) {
      moment = multiply_add(rules->body_mass[body], view->outputs->xipos[3 * body + axis], moment,
                            rules->einsum_is_fused);
    }
    position[axis] = moment / rules->total_mass;
  }
}

static double *describe_tendons(const es_mujoco_view *view, double *info) {
  info = append(info, view->outputs->ten_length, view->rules->ntendon);
  return append(info, view->outputs->ten_velocity, view->rules->ntendon);
}

static double *describe_humanoid(const es_mujoco_view *view, double *info) {
  return describe_tendons(view, describe_xy(view, info));
}

static double *describe_standup(const es_mujoco_view *view, double *info) {
  info = append(info, (double[]){view->qpos[0], view->qpos[1], displacement(view, 2)}, 3);
  return describe_tendons(view, info);
}

// The humanoids square mjData's controls, which are doubles whatever the user gave.
static double humanoid_control_cost(const es_mujoco_view *view) {
  const es_mujoco_rules *rules = view->rules;
  return rules->control_weight * es_numpy_sum_of_squares(view->controls, rules->nu, UNBOUNDED);
}

static double humanoid_contact_cost(const es_mujoco_view *view) {
  return clip(contact_cost_within(view, UNBOUNDED), view->rules->contact_cost);
}

static es_mujoco_outcome score_humanoid(const es_mujoco_view *view, const double velocity[2],
                                        double *info) {
  bool healthy = is_inside(view->qpos[2], view->rules->healthy_z);
  double contact_cost = humanoid_contact_cost(view);
  info = append(info, (double[]){velocity[0], velocity[1], -contact_cost}, 3);
  return score_upright(view->rules, velocity[0], healthy, humanoid_control_cost(view), contact_cost,
                       info);
}

static es_mujoco_outcome score_standup(const es_mujoco_view *view, const double velocity[2],
                                       double *info) {
  (void)velocity;
  double height = view->qpos[2] / view->rules->timestep;  // Gymnasium ignores uph_cost_weight
  double control_cost = humanoid_control_cost(view);
  double contact_cost = humanoid_contact_cost(view);
  append(info, (double[]){height, -control_cost, -contact_cost}, 3);
  return (es_mujoco_outcome){.reward = height - control_cost - contact_cost + 1};
}

const es_mujoco_task es_mujoco_humanoid = {es_mujoco_draw_uniform, observe_humanoid,
                                           track_mass_center, describe_humanoid, score_humanoid};
const es_mujoco_task es_mujoco_humanoid_standup = {es_mujoco_draw_uniform, observe_humanoid, NULL,
                                                   describe_standup, score_standup};
