// A model's numbers, with a value for each lane, so that every env can have its own.
// mujoco/lanes/numbers.py fills the same records in the same order.
#ifndef ENVSCALE_LANES_NUMBERS_H
#define ENVSCALE_LANES_NUMBERS_H

#include "lanes/stepper.h"
#include "lanes/vec3.h"

// How a constraint yields: MuJoCo's margin, solref and solimp.
typedef struct softness {
  vec margin;
  vec stiffness, damping;  // of the reference acceleration
  vec least_impedance, impedance_span;
  vec inverse_width, midpoint;
  vec power;                     // the same in all lanes
  vec lower_scale, upper_scale;  // of the curve's two halves
  vec mass;                      // what the constraint is reckoned to move
} softness;

typedef struct world_numbers {
  vec3 gravity, wind;
} world_numbers;

// Points and directions are in a link's frame: its own, or for its placement its parent's.
typedef struct link_numbers {
  vec reference;
  vec3 offset, x_axis, z_axis;  // with the joint at `reference`
  vec mass;
  vec3 center;
  // About the center: moment * identity + the sum of excess[i] * outer(excess_axes[i]).
  vec moment, excess[2];
  vec3 excess_axes[2];
  vec spring_stiffness, spring_rest;
  vec reach;  // no ball touches the floor while the joint is higher than this
  vec range[2];
  softness limit;
  quaternion orientation;  // of those axes
} link_numbers;

typedef struct dof_numbers {
  vec armature, damping;
  vec force_range[2];  // of its actuators together
  vec friction_loss, friction_weight, friction_damping;
} dof_numbers;

typedef struct ball_numbers {
  vec3 center;
  vec radius;
  softness softness;
  vec friction;
  vec3 axis;    // the capsule's, which turns the friction pyramid; else zero
  vec3 middle;  // of a corner's box
} ball_numbers;

typedef struct shape_numbers {
  vec3 center, half;  // from the center to one end's
  vec radius;
  vec inverse_square;  // of the length of `half`; zero for a sphere
} shape_numbers;

typedef struct pair_numbers {
  vec reach;  // the radii, the margin, and some to spare
  vec friction;
  softness softness;
} pair_numbers;

typedef struct motor_numbers {
  vec control_range[2], gain, bias[3], force_range[2], gear;
} motor_numbers;

typedef struct body_numbers {
  vec mass;
  vec3 center;
  basis axes;  // of its principal moments
  vec3 moments;
  // The fluid's resistance to moving and to turning: in proportion to the speed, and to its square.
  vec viscous_force, viscous_torque;
  vec3 drag_force, drag_torque;
} body_numbers;

typedef struct mark_numbers {
  vec3 position;
  basis axes;
  quaternion orientation;
  vec3 size;
} mark_numbers;

typedef struct numbers {
  const world_numbers *world;
  const link_numbers *links;
  const dof_numbers *dofs;
  const ball_numbers *balls;
  const shape_numbers *shapes;
  const pair_numbers *pairs;
  const vec *coefficients;  // of the terms
  const motor_numbers *motors;
  const body_numbers *bodies;
  const mark_numbers *marks;
} numbers;

// Points `to` into `values`, which may be NULL for only counting them.
static size_t lay_out(const es_lanes_model *model, const vec *values, numbers *to) {
  size_t count = 0;
#define NEXT(member, records)                                  \
  to->member = values ? (const void *)(values + count) : NULL; \
  count += (size_t)(records) * (sizeof *to->member / sizeof(vec))
  NEXT(world, 1);
  NEXT(links, model->link_count);
  NEXT(dofs, model->dof_count);
  NEXT(balls, model->ball_count);
  NEXT(shapes, model->shape_count);
  NEXT(pairs, model->pair_count);
  NEXT(coefficients, model->term_count);
  NEXT(motors, model->motor_count);
  NEXT(bodies, model->body_count);
  NEXT(marks, model->mark_count);
#undef NEXT
  return count;
}

#endif
