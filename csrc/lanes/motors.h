// The forces of actuators, of tendons' springs and dampers, and of the fluid.
#ifndef ENVSCALE_LANES_MOTORS_H
#define ENVSCALE_LANES_MOTORS_H

#include "lanes/workspace.h"

INLINE vec tendon_length(const es_lanes_model *model, const workspace *work, int first, int end) {
  vec sum = ZERO;
  for (int t = first; t < end; t++) {
    sum = mul_add(work->numbers.coefficients[t], work->qpos[model->terms[t].qpos], sum);
  }
  return sum;
}

INLINE vec tendon_velocity(const es_lanes_model *model, const workspace *work, int first, int end) {
  vec sum = ZERO;
  for (int t = first; t < end; t++) {
    sum = mul_add(work->numbers.coefficients[t], work->qvel[model->terms[t].dof], sum);
  }
  return sum;
}

INLINE void exert(const es_lanes_model *model, int index, workspace *work, vec *forces) {
  const motor_numbers *motor = &work->numbers.motors[index];
  int first = model->motors[index].first_term, end = model->motors[index].term_end;
  vec effort = index < model->control_count ? motor->gain * work->controls[index] : ZERO;
  if (model->has_feedback) {
    vec length = tendon_length(model, work, first, end) * motor->gear;
    vec speed = tendon_velocity(model, work, first, end) * motor->gear;
    effort += mul_add(motor->bias[2], speed, mul_add(motor->bias[1], length, motor->bias[0]));
  }
  effort = work->efforts[index] = clamp(effort, motor->force_range);
  for (int t = first; t < end; t++) {
    vec *force = &forces[model->terms[t].dof];
    *force = mul_add(work->numbers.coefficients[t] * motor->gear, effort, *force);
  }
}

// From the controls and the state to motor_force.
static void actuate(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->dof_count; i++) work->actuator_force[i] = ZERO;
  for (int i = 0; i < model->control_count; i++) exert(model, i, work, work->actuator_force);
  for (int i = 0; i < model->dof_count; i++) {
    work->actuator_force[i] = clamp(work->actuator_force[i], work->numbers.dofs[i].force_range);
    work->motor_force[i] = work->actuator_force[i] + work->applied_force[i];
  }
  for (int i = model->control_count; i < model->motor_count; i++) {
    exert(model, i, work, work->motor_force);
  }
}

INLINE mask is_inside(vec x, const vec range[2]) { return below(range[0], x) & below(x, range[1]); }

// An actuator at the end of its force range, or of its joint's, does not resist a change of speed.
static void add_servo_resistance(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->control_count; i++) {
    const motor_numbers *motor = &work->numbers.motors[i];
    int dof = model->terms[model->motors[i].first_term].dof;
    mask is_free = is_inside(work->efforts[i], motor->force_range) &
                   is_inside(work->actuator_force[dof], work->numbers.dofs[dof].force_range);
    vec damping = -motor->bias[2] * motor->gear * motor->gear;
    work->resistance[dof] += only(is_free, damping * model->timestep);
  }
}

INLINE vec3 resist(vec3 speed, vec viscous, vec3 drag) {
  return (vec3){-speed.x * mul_add(drag.x, magnitude(speed.x), viscous),
                -speed.y * mul_add(drag.y, magnitude(speed.y), viscous),
                -speed.z * mul_add(drag.z, magnitude(speed.z), viscous)};
}

// MuJoCo's inertia model: each body is the box that has its mass and moments.
static void add_fluid_forces(const es_lanes_model *model, workspace *work) {
  for (int index = 1; index < model->body_count; index++) {
    if (model->bodies[index].link == 0) continue;
    const body_numbers *body = &work->numbers.bodies[index];
    link_state *state = &work->links[model->bodies[index].link];
    const frame *self = &state->frame;
    basis axes = axes_of(self, &body->axes);
    vec3 center = point_of(self, body->center);
    vec3 glide = sub3(motion_at(&self->velocity, center), work->numbers.world->wind);
    vec3 force = resist(rotate_back(&axes, glide), body->viscous_force, body->drag_force);
    vec3 torque = resist(rotate_back(&axes, angular(&self->velocity)), body->viscous_torque,
                         body->drag_torque);
    force = rotate(&axes, force);
    screw wrench = screw_of(cross_add(center, force, rotate(&axes, torque)), force);
    add_screw(&state->body.force, &wrench);
  }
}

#endif
