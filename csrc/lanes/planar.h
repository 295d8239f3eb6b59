// The geometry of a robot that stays in the x-z plane: a free link with hinges below it.
// It is spatial.h, whose comments apply, less the terms that are then zero.
#ifndef ENVSCALE_LANES_PLANAR_H
#define ENVSCALE_LANES_PLANAR_H

#define SPACE 2
#define DIM 3
#define EDGES 3  // the two edges that lean out of the plane act as one upright edge

#include "lanes/algebra.h"

enum { ABOUT_Y, ALONG_X, ALONG_Z };  // a screw's components

typedef struct vec2 {
  vec x, z;
} vec2;

typedef struct frame {
  vec angle;
  cos_sin rotation;
  vec2 position;
  screw velocity;
  vec2 a_bias;  // of the joint itself, not of the point at the origin
  vec2 origin;
} frame;

typedef struct rigid {
  vec moment;
  vec2 first_moment;
  screw force;
} rigid;

typedef struct pyramid {
  vec3 point;
  vec friction;
} pyramid;

INLINE vec2 rotate2(const frame *self, vec3 own) {
  return (vec2){mul_add(self->rotation.cos, own.x, self->rotation.sin * own.z),
                mul_add(self->rotation.cos, own.z, -(self->rotation.sin * own.x))};
}

INLINE vec2 flat(vec3 a) { return (vec2){a.x, a.z}; }
INLINE vec2 add2(vec2 a, vec2 b) { return (vec2){a.x + b.x, a.z + b.z}; }
INLINE vec torque_of(vec2 point, vec2 force, vec sum) {
  return mul_add(point.z, force.x, mul_add(-point.x, force.z, sum));
}

// The a_bias of the point at `arm` from the link's joint.
INLINE vec2 bias_beside(const frame *self, vec2 arm) {
  vec square = self->velocity.at[ABOUT_Y] * self->velocity.at[ABOUT_Y];
  return (vec2){mul_add(-square, arm.x, self->a_bias.x), mul_add(-square, arm.z, self->a_bias.z)};
}

INLINE vec3 angular(const screw *s) { return (vec3){ZERO, s->at[ABOUT_Y], ZERO}; }
INLINE screw screw_of(vec3 a, vec3 l) { return (screw){{a.y, l.x, l.z}}; }
INLINE vec3 motion_at(const screw *s, vec3 point) {
  return (vec3){mul_add(s->at[ABOUT_Y], point.z, s->at[ALONG_X]), ZERO,
                mul_add(-s->at[ABOUT_Y], point.x, s->at[ALONG_Z])};
}

INLINE vec3 origin_of(const frame *base) { return (vec3){base->origin.x, ZERO, base->origin.z}; }
INLINE vec3 angular_bias(const frame *self) { return (void)self, ZERO3; }

INLINE vec3 direction_of(const frame *self, vec3 own) {
  vec2 seen = rotate2(self, own);
  return (vec3){seen.x, own.y, seen.z};
}

INLINE vec3 point_of(const frame *self, vec3 own) {
  vec2 seen = add2(self->position, rotate2(self, own));
  return (vec3){seen.x, own.y, seen.z};
}

INLINE vec3 bias_at(const frame *self, vec3 point) {
  vec2 seen = bias_beside(self, (vec2){point.x - self->position.x, point.z - self->position.z});
  return (vec3){seen.x, ZERO, seen.z};
}

INLINE quaternion joint_quat(const es_lanes_link *link, const link_params *own, const vec *qpos) {
  cos_sin half =
      cos_sin_of(0.5 * link->axis_sign * (qpos[link->joint == ES_LANES_FREE ? 2 : 0] - own->qpos0));
  return (quaternion){half.cos, {ZERO, half.sin, ZERO}};
}

INLINE screw from_free_dofs(const frame *self, const vec *dofs) {
  (void)self;
  return (screw){{dofs[2], dofs[0], dofs[1]}};
}

INLINE void to_free_dofs(const frame *self, const screw *s, vec *dofs) {
  (void)self;
  UNROLLED for (int i = 0; i < DIM; i++) dofs[free_dof(i)] = s->at[i];
}

INLINE void add_free_inertias(const frame *self, const vec inertias[DIM], articulated *body) {
  (void)self;
  UNROLLED for (int i = 0; i < DIM; i++) body->inertia[entry(i, i)] += inertias[i];
}

INLINE void world_kinematics(vec3 gravity, frame *world) {
  *world = (frame){.rotation = {splat(1), ZERO}, .a_bias = {-gravity.x, -gravity.z}};
}

INLINE void free_kinematics(const link_params *link, const frame *world, const vec *qpos,
                            const vec *qvel, frame *self) {
  self->origin = (vec2){qpos[0] + link->offset.x, qpos[1] + link->offset.z};
  self->position = (vec2){ZERO, ZERO};
  self->velocity = from_free_dofs(self, qvel);
  self->a_bias = world->a_bias;
}

INLINE void joint_rotation(const es_lanes_link *link, const link_params *own, const frame *parent,
                           const vec *qpos, frame *self) {
  self->angle = link->joint == ES_LANES_FREE
                    ? qpos[2] - own->qpos0
                    : mul_add(splat(link->axis_sign), *qpos - own->qpos0, parent->angle);
  self->rotation = cos_sin_of(self->angle);
}

INLINE screw joint_kinematics(const es_lanes_link *link, const link_params *own, bool is_base,
                              const frame *parent, vec displacement, vec speed, frame *self) {
  (void)is_base, (void)displacement;
  vec axis_sign = splat(link->axis_sign);
  vec2 arm = rotate2(parent, own->offset), position = add2(parent->position, arm);
  screw axis = {{axis_sign, -(axis_sign * position.z), axis_sign * position.x}};
  self->position = position;
  self->a_bias = bias_beside(parent, arm);
  self->velocity = screw_mul_add(&axis, speed, &parent->velocity);
  return axis;
}

INLINE void rigid_dynamics(const link_params *link, int excess_count, const frame *self,
                           rigid *body) {
  (void)excess_count;
  vec2 arm = rotate2(self, link->center), center = add2(self->position, arm);
  vec2 a_bias = bias_beside(self, arm);
  vec2 force = {a_bias.x * -link->mass, a_bias.z * -link->mass};
  vec2 h = {center.x * link->mass, center.z * link->mass};
  body->moment = mul_add(h.x, center.x, mul_add(h.z, center.z, link->moment));
  body->first_moment = h;
  body->force = (screw){{torque_of(center, force, ZERO), force.x, force.z}};
}

INLINE void add_inertia(const link_params *link, const rigid *body, articulated *sum) {
  sum->inertia[entry(ABOUT_Y, ABOUT_Y)] += body->moment;
  sum->inertia[entry(ABOUT_Y, ALONG_X)] += body->first_moment.z;
  sum->inertia[entry(ABOUT_Y, ALONG_Z)] -= body->first_moment.x;
  sum->inertia[entry(ALONG_X, ALONG_X)] += link->mass;
  sum->inertia[entry(ALONG_Z, ALONG_Z)] += link->mass;
}

INLINE vec height_over_joint(const frame *self, vec3 point) { return rotate2(self, point).z; }

INLINE pyramid floor_pyramid(const floor_point_params *floor_point, const frame *self, vec depth) {
  vec3 point = point_of(self, floor_point->center);
  point.z -= depth;
  return (pyramid){point, floor_point->contact.friction[0]};
}

INLINE void along_edges(const pyramid *contact, const screw *motion, vec edges[EDGES]) {
  vec3 a = motion_at(motion, contact->point);
  edges[0] = mul_add(contact->friction, a.x, a.z);
  edges[1] = mul_add(-contact->friction, a.x, a.z);
  edges[2] = a.z;
}

INLINE double edge_multiplicity(int edge) { return edge == 2 ? 2 : 1; }

INLINE vec3 sum_of_edges(const pyramid *contact, const vec amounts[EDGES]) {
  return (vec3){contact->friction * (amounts[0] - amounts[1]), ZERO,
                amounts[0] + amounts[1] + amounts[2]};
}

INLINE void add_edges(const pyramid *contact, const vec D[EDGES], const vec forces[EDGES],
                      articulated *body) {
  vec2 p = flat(contact->point), force = flat(sum_of_edges(contact, forces));
  body->force.at[ABOUT_Y] = torque_of(p, force, body->force.at[ABOUT_Y]);
  body->force.at[ALONG_X] += force.x;
  body->force.at[ALONG_Z] += force.z;

  vec2 z = flat(sum_of_edges(contact, D));
  vec2 x = {contact->friction * contact->friction * (D[0] + D[1]), z.x};
  vec2 coupling = {mul_add(p.z, x.x, -(p.x * x.z)), mul_add(p.z, z.x, -(p.x * z.z))};
  vec *inertia = body->inertia;
  inertia[entry(ABOUT_Y, ABOUT_Y)] = torque_of(p, coupling, inertia[entry(ABOUT_Y, ABOUT_Y)]);
  inertia[entry(ABOUT_Y, ALONG_X)] += coupling.x;
  inertia[entry(ABOUT_Y, ALONG_Z)] += coupling.z;
  inertia[entry(ALONG_X, ALONG_X)] += x.x;
  inertia[entry(ALONG_X, ALONG_Z)] += x.z;
  inertia[entry(ALONG_Z, ALONG_Z)] += z.z;
}

INLINE void integrate_free(const vec *from, const vec *velocity, vec time, vec *to, vec *rate) {
  (void)rate;
  UNROLLED for (int i = 0; i < DIM; i++) to[i] = mul_add(velocity[i], time, from[i]);
}

#endif
