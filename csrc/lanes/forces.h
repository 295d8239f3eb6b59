// The forces that are no constraint's: actuators, springs, gravity compensation, xfrc_applied and
// the fluid.
#ifndef ENVSCALE_LANES_FORCES_H
#define ENVSCALE_LANES_FORCES_H

#include <string.h>

#include "lanes/kinematics.h"

INLINE vec tendon_length(const es_lanes_model *model, const workspace *work, int first, int end) {
  vec sum = ZERO;
  for (int t = first; t < end; t++) {
    sum = mul_add(work->params.wrap_prm[t], work->qpos[model->wraps[t].qpos], sum);
  }
  return sum;
}

// How fast those wraps lengthen, with these values of the dofs.
INLINE vec along_wraps(const es_lanes_model *model, const workspace *work, int first, int end,
                       const vec *dofs) {
  vec sum = ZERO;
  for (int t = first; t < end; t++) {
    sum = mul_add(work->params.wrap_prm[t], dofs[model->wraps[t].dof], sum);
  }
  return sum;
}

INLINE vec tendon_velocity(const es_lanes_model *model, const workspace *work, int first, int end) {
  return along_wraps(model, work, first, end, work->qvel);
}

INLINE vec next_activation(const activation_params *self, vec act, vec act_dot) {
  return clamp(mul_add(act_dot, self->timestep, act), self->range);
}

// Sets act_dot, and returns what the gain multiplies.
static vec activation(const es_lanes_model *model, int index, workspace *work) {
  int at = model->actuators[index].act;
  if (at < 0) return work->ctrl[index];
  const activation_params *own = &work->params.activations[at];
  vec act = work->act[at];
  work->fallback |= ~below(magnitude(act), splat(MAXVAL));  // MuJoCo goes on, by its own rounding
  work->act_dot[at] = mul_add(-own->leak, act, work->ctrl[index]) * own->rate;
  return model->actuators[index].acts_early ? next_activation(own, act, work->act_dot[at]) : act;
}

INLINE void apply_actuator(const es_lanes_model *model, int index, vec input, workspace *work,
                           vec *forces) {
  const actuator_params *actuator = &work->params.actuators[index];
  int first = model->actuators[index].first_wrap, end = model->actuators[index].wrap_end;
  vec scalar_force = actuator->gain * input;
  if (model->has_feedback) {
    vec length = tendon_length(model, work, first, end) * actuator->gear;
    vec speed = tendon_velocity(model, work, first, end) * actuator->gear;
    scalar_force +=
        mul_add(actuator->bias[2], speed, mul_add(actuator->bias[1], length, actuator->bias[0]));
  }
  scalar_force = work->actuator_force[index] = clamp(scalar_force, actuator->forcerange);
  for (int t = first; t < end; t++) {
    vec *force = &forces[model->wraps[t].dof];
    *force = mul_add(work->params.wrap_prm[t] * actuator->gear, scalar_force, *force);
  }
}

// Adds to qfrc_actuator where a joint has actuatorgravcomp, and else to qfrc_input.
static void compensate_gravity(const es_lanes_model *model, workspace *work) {
  screw wrenches[ES_LANES_MAX_LINKS];
  vec forces[ES_LANES_MAX_DOFS];
  kinematics(model, work);
  for (int index = 0; index < model->link_count; index++) wrenches[index] = (screw){0};
  for (int index = 1; index < model->nbody; index++) {
    const body_params *body = &work->params.bodies[index];
    int link = model->bodies[index].link;
    vec3 force = mul3(work->params.world->gravity, -body->compensated_mass);
    screw wrench = screw_of(cross(point_of(&work->links[link].frame, body->center), force), force);
    add_screw(&wrenches[link], &wrench);
  }
  project_on_dofs(model, work, wrenches, forces);
  for (int i = 0; i < model->nv; i++) {
    (model->actgravcomp >> i & 1 ? work->qfrc_actuator : work->qfrc_input)[i] += forces[i];
  }
}

static void add_ball_springs(const es_lanes_model *model, workspace *work) {
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    if (link->joint != ES_LANES_BALL || link->ball_axis > 0) continue;
    const link_params *own = &work->params.links[index];
    quaternion turn =
        compose(conjugate(own->ball_spring), unit_quaternion(&work->qpos[link->qpos]));
    vec *forces = &work->qfrc_input[link->dof];
    store3(forces, mul_add3(rotation_vector(turn), -own->ball_stiffness, load3(forces)));
  }
}

// From the controls and the state to qfrc_input.
static void actuation(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->nv; i++) work->qfrc_actuator[i] = ZERO;
  for (int i = 0; i < model->nu; i++) {
    vec input = RARELY(model->na) ? activation(model, i, work) : work->ctrl[i];
    apply_actuator(model, i, input, work, work->qfrc_actuator);
  }
  const vec *applied = work->qfrc_applied;
  if (RARELY(model->has_gravcomp)) {
    applied = memcpy(work->qfrc_input, applied, sizeof(vec) * (size_t)model->nv);
    compensate_gravity(model, work);
  }
  for (int i = 0; i < model->nv; i++) {
    work->qfrc_actuator[i] = clamp(work->qfrc_actuator[i], work->params.dofs[i].forcerange);
    work->qfrc_input[i] = work->qfrc_actuator[i] + applied[i];
  }
  for (int i = model->nu; i < model->actuator_count; i++) {
    apply_actuator(model, i, ZERO, work, work->qfrc_input);
  }
  if (RARELY(model->has_ball_springs)) add_ball_springs(model, work);
}

// In the world's axes, at a body's center of mass.
typedef struct applied_wrench {
  vec3 force, torque;
} applied_wrench;

INLINE applied_wrench xfrc_applied(const workspace *work, int body) {
  vec values[6];
  for (int i = 0; i < 6; i++) values[i] = gather(work->xfrc_applied, 6 * body + i);
  return (applied_wrench){load3(values), load3(values + 3)};
}

static void add_applied_forces(const es_lanes_model *model, workspace *work) {
  for (int index = work->first_pushed; index < work->pushed_end; index++) {
    if (model->bodies[index].link == 0) continue;
    link_state *state = &work->links[model->bodies[index].link];
    applied_wrench own = xfrc_applied(work, index);
    vec3 center = point_of(&state->frame, work->params.bodies[index].center);
    screw wrench = screw_of(cross_add(center, own.force, own.torque), own.force);
    add_screw(&state->body.force, &wrench);
  }
}

INLINE vec3 fluid_drag(vec3 speed, vec viscous, vec3 drag) {
  return (vec3){-speed.x * mul_add(drag.x, magnitude(speed.x), viscous),
                -speed.y * mul_add(drag.y, magnitude(speed.y), viscous),
                -speed.z * mul_add(drag.z, magnitude(speed.z), viscous)};
}

// MuJoCo's inertia model: each body is the box that has its mass and moments.
static void add_fluid_forces(const es_lanes_model *model, workspace *work) {
  for (int index = 1; index < model->nbody; index++) {
    if (model->bodies[index].link == 0) continue;
    const body_params *body = &work->params.bodies[index];
    link_state *state = &work->links[model->bodies[index].link];
    const frame *self = &state->frame;
    basis axes = axes_of(self, &body->axes);
    vec3 center = point_of(self, body->center);
    vec3 linvel = sub3(motion_at(&self->velocity, center), work->params.world->wind);
    vec3 force = fluid_drag(rotate_back(&axes, linvel), body->viscous_force, body->drag_force);
    vec3 torque = fluid_drag(rotate_back(&axes, angular(&self->velocity)), body->viscous_torque,
                             body->drag_torque);
    force = rotate(&axes, force);
    screw wrench = screw_of(cross_add(center, force, rotate(&axes, torque)), force);
    add_screw(&state->body.force, &wrench);
  }
}

#endif
