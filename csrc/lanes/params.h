// The parameters that lanes derives from a model, each with a value for every lane, so that every
// env can have its own. The includer defines `vec`: a vector for the steppers, a double for
// params.c.
#ifndef ENVSCALE_LANES_PARAMS_H
#define ENVSCALE_LANES_PARAMS_H

#include "lanes/stepper.h"

typedef struct vec3 {
  vec x, y, z;
} vec3;

// A rotation, as the images of the three axes.
typedef struct basis {
  vec3 x, y, z;
} basis;

typedef struct quaternion {
  vec w;
  vec3 v;
} quaternion;

// How a constraint yields: from MuJoCo's margin, solref and solimp.
typedef struct solver_params {
  vec margin;
  vec K, B;  // of the reference acceleration
  vec dmin, dspan;
  vec inverse_width, midpoint, power;
  vec lower_scale, upper_scale;  // of the curve's two halves
  vec inverse_A;                 // 1 / efc_diagApprox
} solver_params;

typedef struct contact_params {
  vec friction[5];  // as in mjContact, but zero past its condim
  vec falls_back;   // 1 where MuJoCo takes the step in which it touches, else 0
  solver_params solver;
} contact_params;

typedef struct world_params {
  vec3 gravity, wind;
  vec floor_height;
  vec3 magnetic;
} world_params;

// Points and directions are in a link's frame: its own, or for its placement its parent's.
typedef struct link_params {
  vec qpos0;
  vec3 offset, x_axis, z_axis;  // with the joint at qpos0
  vec mass;
  vec3 center;
  // About the center: moment * identity + the sum of excess[i] * outer(excess_axes[i]).
  vec moment, excess[2];
  vec3 excess_axes[2];
  vec stiffness, qpos_spring;
  vec rbound;  // nothing touches the floor while the joint is higher than this
  vec range[2];
  solver_params limit;
  quaternion orientation;  // of those axes
  vec ball_stiffness;
  quaternion ball_spring;
} link_params;

typedef struct dof_params {
  vec armature, damping;
  vec forcerange[2];  // of its actuators together
  vec frictionloss, friction_D, friction_B;
} dof_params;

typedef struct floor_point_params {
  vec3 center;
  vec radius;
  contact_params contact;
  vec3 axis;    // the capsule's, which turns the friction pyramid; else zero
  vec3 middle;  // of a corner's box
} floor_point_params;

typedef struct shape {
  vec3 position;
  basis axes;
  vec3 size;
  // It lies within `box_radius` of a box, which is given in its own frame.
  vec3 box_center, box_size;
  vec box_radius;
  vec rbound, id, body;
} shape;

// With the capsule around it. A plane has its normal for `half`, and a box bound its corner.
typedef struct geom_params {
  vec3 center, half;  // from the center to one end's
  vec reach;          // the radius, its share of any margin, and some to spare
  vec extent;         // that, and the length of `half`
  vec radius;
  vec inverse_square;  // of the length of `half`; zero for a sphere
  shape shape;
} geom_params;

typedef struct pair_params {
  vec reach;  // the margin, and some to spare
  vec margin_and_gap;
  contact_params contact;
} pair_params;

typedef struct actuator_params {
  vec ctrlrange[2], gain, bias[3], forcerange[2], gear;
} actuator_params;

// act_dot = (ctrl - leak * act) * rate
typedef struct activation_params {
  vec leak, rate;
  vec timestep;  // less than the model's where a filter is integrated exactly
  vec range[2];
} activation_params;

typedef struct constraint_params {
  solver_params solver;
  vec range[2];
  vec length0[2], polycoef[5];
  vec3 anchors[2];
  quaternion orientations[2];
  vec torquescale, rotation_inverse_A;
} constraint_params;

typedef struct body_params {
  vec mass;
  vec3 center;
  basis axes;  // of its principal moments
  vec3 moments;
  // The fluid's resistance to moving and to turning: in proportion to the speed, and to its square.
  vec viscous_force, viscous_torque;
  vec3 drag_force, drag_torque;
  vec compensated_mass;  // times gravcomp
} body_params;

typedef struct site_params {
  vec3 position;
  basis axes;
  quaternion orientation;
  vec3 size;
} site_params;

typedef struct params {
  world_params *world;
  link_params *links;
  dof_params *dofs;
  floor_point_params *floor_points;
  geom_params *geoms;
  pair_params *pairs;
  vec *wrap_prm;
  actuator_params *actuators;
  activation_params *activations;
  constraint_params *constraints;
  body_params *bodies;
  site_params *sites;
} params;

// Points `to` into `values`, which may be NULL for only counting them.
static inline size_t lay_out(const es_lanes_model *model, vec *values, params *to) {
  size_t count = 0;
#define NEXT(member, records)                            \
  to->member = values ? (void *)(values + count) : NULL; \
  count += (size_t)(records) * (sizeof *to->member / sizeof(vec))
  NEXT(world, 1);
  NEXT(links, model->link_count + model->nmocap);
  NEXT(dofs, model->nv);
  NEXT(floor_points, model->floor_point_count);
  NEXT(geoms, model->geom_count);
  NEXT(pairs, model->pair_count);
  NEXT(wrap_prm, model->wrap_count);
  NEXT(actuators, model->actuator_count);
  NEXT(activations, model->na);
  NEXT(constraints, model->constraint_count);
  NEXT(bodies, model->nbody);
  NEXT(sites, model->site_count);
#undef NEXT
  return count;
}

#endif
