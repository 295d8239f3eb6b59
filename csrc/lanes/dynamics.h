// MuJoCo's mj_forward and its integrators.
#ifndef ENVSCALE_LANES_DYNAMICS_H
#define ENVSCALE_LANES_DYNAMICS_H

#include "lanes/collisions.h"
#include "lanes/probes.h"

INLINE void turn_link(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  turn_joint(link, &work->numbers.links[index], &work->links[link->parent].frame,
             &work->qpos[link->qpos], &work->links[index].frame);
}

INLINE void place_link(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  const link_numbers *own = &work->numbers.links[index];
  link_state *state = &work->links[index];
  const frame *parent = &work->links[link->parent].frame;
  const vec *qpos = &work->qpos[link->qpos], *qvel = &work->qvel[link->dof];
  if (link->joint == ES_LANES_FREE) {
    place_free(own, parent, qpos, qvel, &state->frame);
  } else {
    state->axis = place_joint(link, own, link->base == index, parent, *qpos - own->reference, *qvel,
                              &state->frame);
  }
}

static void place_links(const es_lanes_model *model, workspace *work) {
  for (int index = 1; index < model->link_count; index++) turn_link(model, index, work);
  for (int index = 1; index < model->link_count; index++) place_link(model, index, work);
}

// From qpos, qvel and the controls to qacc.
static void evaluate(const es_lanes_model *model, workspace *work) {
  work->evaluation++;
  if (model->has_feedback) actuate(model, work);
  for (int i = 0; i < model->dof_count; i++) {
    work->joint_force[i] =
        mul_add(work->qvel[i], -work->numbers.dofs[i].damping, work->motor_force[i]);
  }
  for (int index = 1; index < model->link_count; index++) turn_link(model, index, work);
  int contact_count = 0;
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    const link_numbers *own = &work->numbers.links[index];
    place_link(model, index, work);
    weigh(own, link->excess_count, &work->links[index].frame, &work->links[index].body);
    vec *force = &work->joint_force[link->dof];
    *force = mul_add(own->spring_rest - work->qpos[link->qpos], own->spring_stiffness, *force);
    find_limit(link, index, work);
    if (RARELY(link->has_friction)) set_friction(link->dof, work, &work->frictions[index]);
    contact_count = find_contacts(model, index, contact_count, work);
  }
  work->touching_count = contact_count;
  work->collision_count = work->coupled_count = 0;
  if (model->pair_count) find_collisions(model, work);
  if (model->has_fluid) add_fluid_forces(model, work);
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

// The dampers also resist this step's change of speed. implicitfast differs only in which do.
static void damp_implicitly(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->dof_count; i++) {
    work->resistance[i] = model->timestep * work->numbers.dofs[i].damping;
  }
  if (model->has_implicit_servos) add_servo_resistance(model, work);
  vec *braking = work->joint_force;
  for (int i = 0; i < model->dof_count; i++) braking[i] = work->qacc[i] * work->resistance[i];
  sweep_up(model, DAMPED, ALL_LINKS, work);
  sweep_down(model, DAMPED, work, work->unheld, braking);
  for (int i = 0; i < model->dof_count; i++) {
    work->qvel[i] = mul_add(braking[i], splat(-model->timestep), work->qvel[i]);
  }
}

// `probes` is NULL unless they are to be read in this step.
static void step_euler(const es_lanes_model *model, workspace *work, reader *probes) {
  evaluate(model, work);
  if (probes) read_probes(probes, AT_FIRST | AT_LAST);
  for (int i = 0; i < model->dof_count; i++) {
    work->qvel[i] = mul_add(work->qacc[i], splat(model->timestep), work->qvel[i]);
  }
  if (model->has_implicit_damping) damp_implicitly(model, work);
  move(model, work->qpos, work->qvel, model->timestep, work->qpos, NULL);
}

static void step_rk4(const es_lanes_model *model, workspace *work, reader *probes) {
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
    if (probes && stage % 3 == 0) read_probes(probes, stage ? AT_LAST : AT_FIRST);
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
