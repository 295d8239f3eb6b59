// MuJoCo's mj_forward and its integrators.
#ifndef ENVSCALE_LANES_FORWARD_H
#define ENVSCALE_LANES_FORWARD_H

#include "lanes/collision/driver.h"
#include "lanes/damping.h"
#include "lanes/equality.h"
#include "lanes/sensor.h"

// The group's work then ends at once, so that it adds next to nothing to MuJoCo's.
INLINE bool have_all_fallen_back(const workspace *work) { return !any(~work->fallback); }

// From qpos, qvel and the controls to qacc.
static void forward(const es_lanes_model *model, workspace *work) {
  work->evaluation++;
  if (model->has_feedback) actuation(model, work);
  for (int i = 0; i < model->nv; i++) {
    work->tau[i] = mul_add(work->qvel[i], -work->params.dofs[i].damping, work->qfrc_input[i]);
  }
  for (int index = 1; index < model->link_count; index++) link_rotation(model, index, work);
  int contact_count = 0;
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    const link_params *own = &work->params.links[index];
    link_kinematics(model, index, work);
    rigid_dynamics(own, link->excess_count, &work->links[index].frame, &work->links[index].body);
    vec *force = &work->tau[link->dof];
    *force = mul_add(own->qpos_spring - work->qpos[link->qpos], own->stiffness, *force);
    find_limit(model, index, work);
    if (RARELY(link->has_friction)) set_friction(link->dof, work, &work->frictions[index]);
    contact_count = find_contacts(model, index, contact_count, work);
  }
  work->touching_count = contact_count;
  clear_contacts(work);
  if (model->pair_count) find_collisions(model, work);
#if SPACE == 3
  if (model->constraint_count) find_joint_rows(model, work);
#endif
  if (model->has_fluid) add_fluid_forces(model, work);
  if (RARELY(work->pushed_end)) add_applied_forces(model, work);
  if (!have_all_fallen_back(work)) solve(model, work);
}

static void integrate_act(const es_lanes_model *model, const vec *from, const vec *act_dot,
                          workspace *work) {
  for (int i = 0; i < model->na; i++) {
    work->act[i] = next_activation(&work->params.activations[i], from[i], act_dot[i]);
  }
}

// `sensors` is NULL unless they are to be read in this step.
static void step_euler(const es_lanes_model *model, workspace *work, sensor_pass *sensors) {
  forward(model, work);
  if (have_all_fallen_back(work)) return;
  if (sensors) read_sensors(sensors, AT_FIRST | AT_LAST);
  for (int i = 0; i < model->nv; i++) {
    work->qvel[i] = mul_add(work->qacc[i], splat(model->timestep), work->qvel[i]);
  }
  if (model->has_implicit_damping) damp_implicitly(model, work);
  integrate_act(model, work->act, work->act_dot, work);
  integrate_pos(model, work->qpos, work->qvel, model->timestep, work->qpos, NULL);
}

static void step_rk4(const es_lanes_model *model, workspace *work, sensor_pass *sensors) {
  static const double shares[] = {1. / 6, 1. / 3, 1. / 3, 1. / 6}, advances[] = {0.5, 0.5, 1};
  vec *rate = work->rk4.rates[0], *next_rate = work->rk4.rates[1];
  vec *mean_rate = work->rk4.mean_rate, *mean_qacc = work->rk4.mean_qacc;
  for (int i = 0; i < model->nq; i++) work->rk4.qpos[i] = work->qpos[i];
  for (int i = 0; i < model->nv; i++) {
    rate[i] = work->rk4.qvel[i] = work->qvel[i];
    mean_rate[i] = mean_qacc[i] = ZERO;
  }
  vec *act = work->rk4.act, *mean_act_dot = work->rk4.mean_act_dot;
  for (int i = 0; i < model->na; i++) act[i] = work->act[i], mean_act_dot[i] = ZERO;
  for (int stage = 0;; stage++) {
    forward(model, work);
    if (have_all_fallen_back(work)) return;
    for (int i = 0; i < model->nv; i++) {
      mean_rate[i] = mul_add(rate[i], splat(shares[stage]), mean_rate[i]);
      mean_qacc[i] = mul_add(work->qacc[i], splat(shares[stage]), mean_qacc[i]);
    }
    for (int i = 0; i < model->na; i++) {
      mean_act_dot[i] = mul_add(work->act_dot[i], splat(shares[stage]), mean_act_dot[i]);
    }
    if (sensors && stage % 3 == 0) read_sensors(sensors, stage ? AT_LAST : AT_FIRST);
    if (stage == 3) break;
    double time = advances[stage] * model->timestep;
    for (int i = 0; i < model->nv; i++) {
      next_rate[i] = work->qvel[i] = mul_add(work->qacc[i], splat(time), work->rk4.qvel[i]);
    }
    for (int i = 0; i < model->na; i++)
      work->act[i] = mul_add(work->act_dot[i], splat(time), act[i]);
    integrate_pos(model, work->rk4.qpos, rate, time, work->qpos, next_rate);
    vec *spare = rate;
    rate = next_rate;
    next_rate = spare;
  }
  for (int i = 0; i < model->nv; i++) {
    work->qvel[i] = mul_add(mean_qacc[i], splat(model->timestep), work->rk4.qvel[i]);
  }
  integrate_act(model, act, mean_act_dot, work);
  integrate_pos(model, work->rk4.qpos, mean_rate, model->timestep, work->qpos, NULL);
}

#endif
