// MuJoCo's mj_forward and its integrators.
#ifndef ENVSCALE_LANES_FORWARD_H
#define ENVSCALE_LANES_FORWARD_H

#include "lanes/collision.h"
#include "lanes/sensor.h"

INLINE void link_rotation(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  joint_rotation(link, &work->params.links[index], &work->links[link->parent].frame,
                 &work->qpos[link->qpos], &work->links[index].frame);
}

INLINE void link_kinematics(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  const link_params *own = &work->params.links[index];
  link_state *state = &work->links[index];
  const frame *parent = &work->links[link->parent].frame;
  const vec *qpos = &work->qpos[link->qpos], *qvel = &work->qvel[link->dof];
  if (link->joint == ES_LANES_FREE) {
    free_kinematics(own, parent, qpos, qvel, &state->frame);
  } else {
    state->S = joint_kinematics(link, own, link->base == index, parent, *qpos - own->qpos0, *qvel,
                                &state->frame);
  }
}

static void kinematics(const es_lanes_model *model, workspace *work) {
  for (int index = 1; index < model->link_count; index++) link_rotation(model, index, work);
  for (int index = 1; index < model->link_count; index++) link_kinematics(model, index, work);
}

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
    find_limit(link, index, work);
    if (RARELY(link->has_friction)) set_friction(link->dof, work, &work->frictions[index]);
    contact_count = find_contacts(model, index, contact_count, work);
  }
  work->touching_count = contact_count;
  clear_contacts(work);
  if (model->pair_count) find_collisions(model, work);
  if (model->has_fluid) add_fluid_forces(model, work);
  solve(model, work);
}

// Sets qpos to `from` moved by `time * velocity`. See integrate_free for `rate`.
static void integrate_pos(const es_lanes_model *model, const vec *from, const vec *velocity,
                          double time, vec *qpos, vec *rate) {
  for (int index = 1; index < model->link_count; index++) {
    int q = model->links[index].qpos, dof = model->links[index].dof;
    if (model->links[index].joint == ES_LANES_FREE) {
      integrate_free(from + q, velocity + dof, splat(time), qpos + q, rate ? rate + dof : NULL);
    } else {
      qpos[q] = mul_add(velocity[dof], splat(time), from[q]);
    }
  }
}

#if SPACE == 3
// How a free body's bias force changes with its angular velocity, applied to `change`.
INLINE screw gyroscopic_derivative(const link_state *state, vec3 change) {
  const vec *m = state->body.moments;
  basis inertia = {{m[entry(0, 0)], m[entry(0, 1)], m[entry(0, 2)]},
                   {m[entry(1, 0)], m[entry(1, 1)], m[entry(1, 2)]},
                   {m[entry(2, 0)], m[entry(2, 1)], m[entry(2, 2)]}};
  vec3 omega = angular(&state->frame.velocity), h = state->body.first_moment;
  return screw_of(
      cross_add(change, rotate(&inertia, omega), cross(omega, rotate(&inertia, change))),
      cross_add(change, cross(omega, h), cross(omega, cross(change, h))));
}

// implicitfast also takes that derivative into the step of a free body with no joint below it. It
// is not symmetric, so it joins the DAMPED solve afterwards, by Woodbury's identity.
static void add_implicit_spin(const es_lanes_model *model, int index, const workspace *work,
                              vec *correction) {
  int dof = model->links[index].dof;
  const link_state *state = &work->links[index];
  const articulated *root = &work->roots[dof / DIM];
  screw responses[3];
  vec3 columns[3];
  for (int k = 0; k < 3; k++) {
    vec3 unit = {splat(k == 0), splat(k == 1), splat(k == 2)};
    screw force = gyroscopic_derivative(state, mul3(unit, splat(model->timestep)));
    eliminate_again(root, &force);
    for (int i = 0; i < DIM; i++) force.at[i] *= work->Dinv[dof + i];
    responses[k] = substitute(root, force.at);
    columns[k] = add3(unit, angular(&responses[k]));
  }
  screw qacc = from_free_dofs(&state->frame, &work->qacc[dof]), sum = state->acceleration;
  vec3 rest = sub3(angular(&qacc), angular(&sum));
  for (int k = 0; k < 3; k++) {  // Cramer's rule
    vec3 normal = cross(columns[(k + 1) % 3], columns[(k + 2) % 3]);
    sum = screw_mul_add(&responses[k], dot(normal, rest) / dot(normal, columns[k]), &sum);
  }
  to_free_dofs(&state->frame, &sum, &correction[dof]);
}
#endif

// The dampers also resist this step's change of speed. implicitfast differs only in which do.
static void damp_implicitly(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->nv; i++) {
    work->implicit_damping[i] = model->timestep * work->params.dofs[i].damping;
  }
  if (model->has_implicit_servos) add_actuator_damping(model, work);
  vec *correction = work->tau;
  for (int i = 0; i < model->nv; i++) correction[i] = work->qacc[i] * work->implicit_damping[i];
  backward_pass(model, DAMPED, ALL_LINKS, work);
  forward_pass(model, DAMPED, work, work->Dinv_u, correction);
#if SPACE == 3
  for (int index = 1; model->uses_implicitfast && index < model->link_count; index++) {
    if (model->links[index].has_implicit_spin) add_implicit_spin(model, index, work, correction);
  }
#endif
  for (int i = 0; i < model->nv; i++) {
    work->qvel[i] = mul_add(correction[i], splat(-model->timestep), work->qvel[i]);
  }
}

// `sensors` is NULL unless they are to be read in this step.
static void step_euler(const es_lanes_model *model, workspace *work, sensor_pass *sensors) {
  forward(model, work);
  if (sensors) read_sensors(sensors, AT_FIRST | AT_LAST);
  for (int i = 0; i < model->nv; i++) {
    work->qvel[i] = mul_add(work->qacc[i], splat(model->timestep), work->qvel[i]);
  }
  if (model->has_implicit_damping) damp_implicitly(model, work);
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
  for (int stage = 0;; stage++) {
    forward(model, work);
    for (int i = 0; i < model->nv; i++) {
      mean_rate[i] = mul_add(rate[i], splat(shares[stage]), mean_rate[i]);
      mean_qacc[i] = mul_add(work->qacc[i], splat(shares[stage]), mean_qacc[i]);
    }
    if (sensors && stage % 3 == 0) read_sensors(sensors, stage ? AT_LAST : AT_FIRST);
    if (stage == 3) break;
    double time = advances[stage] * model->timestep;
    for (int i = 0; i < model->nv; i++) {
      next_rate[i] = work->qvel[i] = mul_add(work->qacc[i], splat(time), work->rk4.qvel[i]);
    }
    integrate_pos(model, work->rk4.qpos, rate, time, work->qpos, next_rate);
    vec *spare = rate;
    rate = next_rate;
    next_rate = spare;
  }
  for (int i = 0; i < model->nv; i++) {
    work->qvel[i] = mul_add(mean_qacc[i], splat(model->timestep), work->rk4.qvel[i]);
  }
  integrate_pos(model, work->rk4.qpos, mean_rate, model->timestep, work->qpos, NULL);
}

#endif
