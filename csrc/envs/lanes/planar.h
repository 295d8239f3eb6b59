// The geometry of a robot that stays in the x-z plane: a free link with hinges below it.
// It is spatial.h, whose comments apply, less the terms that are then zero.
#ifndef ENVSCALE_LANES_PLANAR_H
#define ENVSCALE_LANES_PLANAR_H

#define SPACE 2
#define DIM 3
#define EDGES 3  // the two edges that lean out of the plane act as one upright edge

#include "envs/lanes/algebra.h"
#include "envs/lanes/stepper.h"

enum { ABOUT_Y, ALONG_X, ALONG_Z };  // a screw's components

typedef struct vec2 {
  vec x, z;
} vec2;

typedef struct frame {
  vec angle;
  phase turn;
  vec2 position;
  screw velocity;
  vec2 drift;  // of the joint itself, not of the point at the origin
  struct {
    vec z;
  } origin;
} frame;

typedef struct rigid {
  vec moment;
  vec2 first_moment;
  screw force;
} rigid;

typedef struct touch {
  vec2 point;
  vec friction;
} touch;

INLINE vec2 rotate(const frame *self, const double point[3]) {
  return (vec2){mul_add(self->turn.cos, splat(point[0]), self->turn.sin * point[2]),
                mul_add(self->turn.cos, splat(point[2]), -(self->turn.sin * point[0]))};
}

INLINE vec2 add2(vec2 a, vec2 b) { return (vec2){a.x + b.x, a.z + b.z}; }
INLINE vec torque_of(vec2 point, vec2 force, vec sum) {
  return mul_add(point.z, force.x, mul_add(-point.x, force.z, sum));
}

// The drift of the point at `arm` from the link's joint.
INLINE vec2 drift_at(const frame *self, vec2 arm) {
  vec square = self->velocity.at[ABOUT_Y] * self->velocity.at[ABOUT_Y];
  return (vec2){mul_add(-square, arm.x, self->drift.x), mul_add(-square, arm.z, self->drift.z)};
}

INLINE screw from_free_dofs(const frame *self, const vec *dofs) {
  (void)self;
  return (screw){{dofs[2], dofs[0], dofs[1]}};
}

INLINE void to_free_dofs(const frame *self, const screw *s, vec *dofs) {
  (void)self;
  UNROLLED for (int i = 0; i < DIM; i++) dofs[free_dof(i)] = s->at[i];
}

INLINE void place_world(const es_lanes_model *model, frame *world) {
  *world = (frame){.drift = {splat(-model->gravity[0]), splat(-model->gravity[2])}};
}

INLINE void place_free(const es_lanes_link *link, const frame *world, const vec *qpos,
                       const vec *qvel, frame *self) {
  self->origin.z = qpos[1] + link->offset[2];
  self->position = (vec2){ZERO, ZERO};
  self->velocity = from_free_dofs(self, qvel);
  self->drift = world->drift;
}

INLINE void turn_joint(const es_lanes_link *link, const frame *parent, const vec *qpos,
                       frame *self) {
  self->angle = link->joint == ES_LANES_FREE
                    ? qpos[2] - link->reference
                    : mul_add(splat(link->turn), *qpos - link->reference, parent->angle);
  self->turn = phase_of(self->angle);
}

INLINE screw place_joint(const es_lanes_link *link, bool is_base, const frame *parent, vec travel,
                         vec speed, frame *self) {
  (void)is_base, (void)travel;
  vec sense = splat(link->turn);
  vec2 arm = rotate(parent, link->offset), position = add2(parent->position, arm);
  screw axis = {{sense, -(sense * position.z), sense * position.x}};
  self->position = position;
  self->drift = drift_at(parent, arm);
  self->velocity = screw_mul_add(&axis, speed, &parent->velocity);
  return axis;
}

INLINE void weigh(const es_lanes_link *link, const frame *self, rigid *body) {
  vec2 arm = rotate(self, link->center), center = add2(self->position, arm);
  vec2 drift = drift_at(self, arm);
  vec2 force = {drift.x * -link->mass, drift.z * -link->mass};
  vec2 h = {center.x * link->mass, center.z * link->mass};
  body->moment = mul_add(h.x, center.x, mul_add(h.z, center.z, splat(link->moment)));
  body->first_moment = h;
  body->force = (screw){{torque_of(center, force, ZERO), force.x, force.z}};
}

INLINE void add_inertia(const es_lanes_link *link, const rigid *body, articulated *sum) {
  sum->inertia[entry(ABOUT_Y, ABOUT_Y)] += body->moment;
  sum->inertia[entry(ABOUT_Y, ALONG_X)] += body->first_moment.z;
  sum->inertia[entry(ABOUT_Y, ALONG_Z)] -= body->first_moment.x;
  sum->inertia[entry(ALONG_X, ALONG_X)] += link->mass;
  sum->inertia[entry(ALONG_Z, ALONG_Z)] += link->mass;
}

INLINE vec rise(const frame *self, const double point[3]) { return rotate(self, point).z; }

INLINE touch touch_floor(const es_lanes_ball *ball, const frame *self, vec depth) {
  vec2 center = add2(self->position, rotate(self, ball->center));
  return (touch){{center.x, center.z - depth}, splat(ball->friction)};
}

INLINE void along_edges(const touch *contact, const screw *motion, vec edges[EDGES]) {
  vec x = mul_add(motion->at[ABOUT_Y], contact->point.z, motion->at[ALONG_X]);
  vec z = mul_add(-motion->at[ABOUT_Y], contact->point.x, motion->at[ALONG_Z]);
  edges[0] = mul_add(contact->friction, x, z);
  edges[1] = mul_add(-contact->friction, x, z);
  edges[2] = z;
}

INLINE double edge_multiplicity(int edge) { return edge == 2 ? 2 : 1; }

INLINE vec2 sum_of_edges(const touch *contact, const vec amounts[EDGES]) {
  return (vec2){contact->friction * (amounts[0] - amounts[1]),
                amounts[0] + amounts[1] + amounts[2]};
}

INLINE void load_edges(const touch *contact, const vec masses[EDGES], const vec forces[EDGES],
                       articulated *body) {
  vec2 p = contact->point, force = sum_of_edges(contact, forces);
  body->force.at[ABOUT_Y] = torque_of(p, force, body->force.at[ABOUT_Y]);
  body->force.at[ALONG_X] += force.x;
  body->force.at[ALONG_Z] += force.z;

  vec2 z = sum_of_edges(contact, masses);
  vec2 x = {contact->friction * contact->friction * (masses[0] + masses[1]), z.x};
  vec2 coupling = {mul_add(p.z, x.x, -(p.x * x.z)), mul_add(p.z, z.x, -(p.x * z.z))};
  vec *inertia = body->inertia;
  inertia[entry(ABOUT_Y, ABOUT_Y)] = torque_of(p, coupling, inertia[entry(ABOUT_Y, ABOUT_Y)]);
  inertia[entry(ABOUT_Y, ALONG_X)] += coupling.x;
  inertia[entry(ABOUT_Y, ALONG_Z)] += coupling.z;
  inertia[entry(ALONG_X, ALONG_X)] += x.x;
  inertia[entry(ALONG_X, ALONG_Z)] += x.z;
  inertia[entry(ALONG_Z, ALONG_Z)] += z.z;
}

INLINE void move_free(const vec *from, const vec *velocity, vec time, vec *to, vec *rate) {
  (void)rate;
  UNROLLED for (int i = 0; i < DIM; i++) to[i] = mul_add(velocity[i], time, from[i]);
}

#endif
