// MuJoCo's mj_forward and its integrators.
#ifndef ENVSCALE_LANES_DYNAMICS_H
#define ENVSCALE_LANES_DYNAMICS_H

#include "envs/lanes/constraints.h"
#include "envs/lanes/solver.h"

INLINE void turn_link(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  turn_joint(link, &work->links[link->parent].frame, &work->qpos[link->qpos],
             &work->links[index].frame);
}

INLINE void place_link(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  link_state *state = &work->links[index];
  const frame *parent = &work->links[link->parent].frame;
  const vec *qpos = &work->qpos[link->qpos], *qvel = &work->qvel[link->dof];
  if (link->joint == ES_LANES_FREE) {
    place_free(link, parent, qpos, qvel, &state->frame);
  } else {
    state->axis = place_joint(link, link->base == index, parent, *qpos - link->reference, *qvel,
                              &state->frame);
  }
}

// From qpos, qvel and motor_force to qacc.
static void evaluate(const es_lanes_model *model, workspace *work) {
  work->evaluation++;
  for (int i = 0; i < model->dof_count; i++) {
    work->joint_force[i] =
        mul_add(work->qvel[i], splat(-model->dofs[i].damping), work->motor_force[i]);
  }
  for (int index = 1; index < model->link_count; index++) turn_link(model, index, work);
  for (int index = 1; index < model->link_count; index++) place_link(model, index, work);
  int contact_count = 0;
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    weigh(link, &work->links[index].frame, &work->links[index].body);
    vec *force = &work->joint_force[link->dof];
    *force =
        mul_add(link->spring_rest - work->qpos[link->qpos], splat(link->spring_stiffness), *force);
    find_limit(link, index, work);
    contact_count = find_contacts(model, index, contact_count, work);
  }
  solve(model, work);
}

// Sets qpos to `from` moved by `time * velocity`. See move_free for `rate`.
static void move(const es_lanes_model *model, const vec *from, const vec *velocity, double time,
                 vec *qpos, vec *rate) {
  for (int index = 1; index < model->link_count; index++) {
    int q = model->links[index].qpos, dof = model->links[index].dof;
    if (model->links[index].joint == ES_LANES_FREE) {
      move_free(from + q, velocity + dof, splat(time), qpos + q, rate ? rate + dof : NULL);
    } else {
      qpos[q] = mul_add(velocity[dof], splat(time), from[q]);
    }
  }
}

static void step_euler(const es_lanes_model *model, workspace *work) {
  vec time = splat(model->timestep);
  evaluate(model, work);
  for (int i = 0; i < model->dof_count; i++) {
    work->qvel[i] = mul_add(work->qacc[i], time, work->qvel[i]);
  }
  if (model->has_implicit_damping) {  // the dampers also resist this step's change of speed
    vec *resistance = work->joint_force;
    for (int i = 0; i < model->dof_count; i++) {
      resistance[i] = work->qacc[i] * (model->timestep * model->dofs[i].damping);
    }
    sweep_up(model, DAMPED, ALL_LINKS, work);
    sweep_down(model, DAMPED, work, resistance);
    for (int i = 0; i < model->dof_count; i++) {
      work->qvel[i] = mul_add(-resistance[i], time, work->qvel[i]);
    }
  }
  move(model, work->qpos, work->qvel, model->timestep, work->qpos, NULL);
}

static void step_rk4(const es_lanes_model *model, workspace *work) {
  static const double shares[] = {1. / 6, 1. / 3, 1. / 3, 1. / 6}, advances[] = {0.5, 0.5, 1};
  vec *rate = work->rk4.rates[0], *next_rate = work->rk4.rates[1];
  vec *mean_rate = work->rk4.mean_rate, *mean_qacc = work->rk4.mean_qacc;
  for (int i = 0; i < model->qpos_count; i++) work->rk4.qpos[i] = work->qpos[i];
  for (int i = 0; i < model->dof_count; i++) {
    rate[i] = work->rk4.qvel[i] = work->qvel[i];
    mean_rate[i] = mean_qacc[i] = ZERO;
  }
  for (int stage = 0;; stage++) {
    evaluate(model, work);
    for (int i = 0; i < model->dof_count; i++) {
      mean_rate[i] = mul_add(rate[i], splat(shares[stage]), mean_rate[i]);
      mean_qacc[i] = mul_add(work->qacc[i], splat(shares[stage]), mean_qacc[i]);
    }
    if (stage == 3) break;
    double time = advances[stage] * model->timestep;
    for (int i = 0; i < model->dof_count; i++) {
      next_rate[i] = work->qvel[i] = mul_add(work->qacc[i], splat(time), work->rk4.qvel[i]);
    }
    move(model, work->rk4.qpos, rate, time, work->qpos,
         model->corrects_rotation ? next_rate : NULL);
    vec *spare = rate;
    rate = next_rate;
    next_rate = spare;
  }
  for (int i = 0; i < model->dof_count; i++) {
    work->qvel[i] = mul_add(mean_qacc[i], splat(model->timestep), work->rk4.qvel[i]);
  }
  move(model, work->rk4.qpos, mean_rate, model->timestep, work->qpos, NULL);
}

#endif
