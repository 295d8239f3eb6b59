// The forces of actuators, of tendons' springs and dampers, and of the fluid.
#ifndef ENVSCALE_LANES_FORCES_H
#define ENVSCALE_LANES_FORCES_H

#include "lanes/workspace.h"

INLINE vec tendon_length(const es_lanes_model *model, const workspace *work, int first, int end) {
  vec sum = ZERO;
  for (int t = first; t < end; t++) {
    sum = mul_add(work->params.wrap_prm[t], work->qpos[model->wraps[t].qpos], sum);
  }
  return sum;
}

INLINE vec tendon_velocity(const es_lanes_model *model, const workspace *work, int first, int end) {
  vec sum = ZERO;
  for (int t = first; t < end; t++) {
    sum = mul_add(work->params.wrap_prm[t], work->qvel[model->wraps[t].dof], sum);
  }
  return sum;
}

INLINE void apply_actuator(const es_lanes_model *model, int index, workspace *work, vec *forces) {
  const actuator_params *actuator = &work->params.actuators[index];
  int first = model->actuators[index].first_wrap, end = model->actuators[index].wrap_end;
  vec scalar_force = index < model->nu ? actuator->gain * work->ctrl[index] : ZERO;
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

// From the controls and the state to qfrc_input.
static void actuation(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->nv; i++) work->qfrc_actuator[i] = ZERO;
  for (int i = 0; i < model->nu; i++) apply_actuator(model, i, work, work->qfrc_actuator);
  for (int i = 0; i < model->nv; i++) {
    work->qfrc_actuator[i] = clamp(work->qfrc_actuator[i], work->params.dofs[i].forcerange);
    work->qfrc_input[i] = work->qfrc_actuator[i] + work->qfrc_applied[i];
  }
  for (int i = model->nu; i < model->actuator_count; i++) {
    apply_actuator(model, i, work, work->qfrc_input);
  }
}

INLINE mask is_inside(vec x, const vec range[2]) { return below(range[0], x) & below(x, range[1]); }

// An actuator at the end of its force range, or of its joint's, does not resist a change of speed.
static void add_actuator_damping(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->nu; i++) {
    const actuator_params *actuator = &work->params.actuators[i];
    int dof = model->wraps[model->actuators[i].first_wrap].dof;
    mask is_free = is_inside(work->actuator_force[i], actuator->forcerange) &
                   is_inside(work->qfrc_actuator[dof], work->params.dofs[dof].forcerange);
    vec damping = -actuator->bias[2] * actuator->gear * actuator->gear;
    work->implicit_damping[dof] += only(is_free, damping * model->timestep);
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
