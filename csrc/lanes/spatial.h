// The geometry of links and contacts in three dimensions. planar.h has the same names for two.
#ifndef ENVSCALE_LANES_SPATIAL_H
#define ENVSCALE_LANES_SPATIAL_H

#define SPACE 3
#define DIM 6
#define EDGES 4  // of a friction pyramid

#include "lanes/algebra.h"

typedef struct frame {
  cos_sin rotation;  // of its own hinge
  basis axes;
  vec3 position;  // from its base's origin
  screw velocity;
  screw a_bias;  // its acceleration if no joint accelerated, less gravity
  vec3 origin;   // in the world; only a base has one
} frame;

// A link's own inertia, about its base's origin, and the force of gravity and of its motion.
typedef struct rigid {
  vec moments[6];  // index it with `entry`
  vec3 first_moment;
  screw force;
} rigid;

// Where a floor point touches the floor. The pyramid's edges are z +- tangent and z +- (z cross
// tangent).
typedef struct pyramid {
  vec3 point;
  vec tangent_x, tangent_y;  // its length is the coefficient of friction
} pyramid;

INLINE vec3 angular(const screw *s) { return load3(s->at); }
INLINE vec3 linear(const screw *s) { return load3(s->at + 3); }
INLINE screw screw_of(vec3 a, vec3 l) { return (screw){{a.x, a.y, a.z, l.x, l.y, l.z}}; }
INLINE vec3 motion_at(const screw *s, vec3 point) {
  return cross_add(angular(s), point, linear(s));
}

INLINE vec3 origin_of(const frame *base) { return base->origin; }
INLINE vec3 angular_bias(const frame *self) { return angular(&self->a_bias); }
INLINE vec3 direction_of(const frame *self, vec3 own) { return rotate(&self->axes, own); }

// From its base's origin, as are the points that the other functions take.
INLINE vec3 point_of(const frame *self, vec3 own) {
  return rotate_add(&self->axes, own, self->position);
}

INLINE vec3 bias_at(const frame *self, vec3 point) {
  return cross_add(angular(&self->velocity), motion_at(&self->velocity, point),
                   motion_at(&self->a_bias, point));
}

// A link's orientation in its parent's frame.
INLINE quaternion joint_quat(const es_lanes_link *link, const link_params *own, const vec *qpos) {
  if (link->joint == ES_LANES_SLIDE) return own->orientation;
  if (link->joint == ES_LANES_HINGE) {
    cos_sin half = cos_sin_of(0.5 * (*qpos - own->qpos0));
    return compose(own->orientation, (quaternion){half.cos, {ZERO, ZERO, half.sin}});
  }
  if (link->joint == ES_LANES_FREE) return unit_quaternion(qpos + 3);
  return link->ball_axis ? own->orientation : compose(own->orientation, unit_quaternion(qpos));
}

// A free joint's velocity or force has its linear part in the world's axes, the rest in its own.
INLINE screw from_free_dofs(const frame *self, const vec *dofs) {
  return screw_of(rotate(&self->axes, load3(dofs + 3)), load3(dofs));
}

INLINE void to_free_dofs(const frame *self, const screw *s, vec *dofs) {
  store3(dofs, linear(s));
  store3(dofs + 3, rotate_back(&self->axes, angular(s)));
}

// One for each component. The first three are about the link's own axes, and nearly always equal.
INLINE void add_free_inertias(const frame *self, const vec inertias[DIM], articulated *body) {
  UNROLLED for (int i = 0; i < DIM; i++) body->inertia[entry(i, i)] += inertias[i < 3 ? 0 : i];
  vec about_y = inertias[1] - inertias[0], about_z = inertias[2] - inertias[0];
  if (!any(is_positive(magnitude(about_y) + magnitude(about_z)))) return;
  add_outer(body->inertia, mul3(self->axes.y, about_y), self->axes.y);
  add_outer(body->inertia, mul3(self->axes.z, about_z), self->axes.z);
}

INLINE void world_kinematics(vec3 gravity, frame *world) {
  vec one = splat(1);
  *world = (frame){
      .axes = {{one, ZERO, ZERO}, {ZERO, one, ZERO}, {ZERO, ZERO, one}},
      .a_bias = screw_of(ZERO3, sub3(ZERO3, gravity)),
  };
}

INLINE void free_kinematics(const link_params *link, const frame *world, const vec *qpos,
                            const vec *qvel, frame *self) {
  (void)link;
  self->axes = basis_of(qpos + 3);
  self->origin = load3(qpos);
  self->position = ZERO3;
  self->velocity = from_free_dofs(self, qvel);
  self->a_bias = screw_of(
      ZERO3, cross_add(linear(&self->velocity), angular(&self->velocity), linear(&world->a_bias)));
}

// The first part of a link's kinematics, on its own so that the CPU can overlap the links' sines.
INLINE void joint_rotation(const es_lanes_link *link, const link_params *own, const frame *parent,
                           const vec *qpos, frame *self) {
  (void)parent;
  self->rotation =
      link->joint == ES_LANES_HINGE ? cos_sin_of(*qpos - own->qpos0) : (cos_sin){splat(1), ZERO};
}

INLINE void place_joint(bool is_base, const frame *parent, vec3 position, frame *self) {
  // What lies above a base does not turn, so the change of origin alters no motion.
  if (is_base) self->origin = add3(parent->origin, position);
  self->position = is_base ? ZERO3 : position;
}

INLINE void add_joint_motion(const frame *parent, const screw *axis, vec speed, frame *self) {
  vec3 omega = angular(&parent->velocity), linvel = linear(&parent->velocity);
  screw axis_rate = screw_of(cross(omega, angular(axis)),
                             cross_add(omega, linear(axis), cross(linvel, angular(axis))));
  self->a_bias = screw_mul_add(&axis_rate, speed, &parent->a_bias);
  self->velocity = screw_mul_add(axis, speed, &parent->velocity);
}

// Places a link below its parent. Returns S, its motion per unit of the joint's.
INLINE screw joint_kinematics(const es_lanes_link *link, const link_params *own, bool is_base,
                              const frame *parent, vec displacement, vec speed, frame *self) {
  bool is_hinge = link->joint == ES_LANES_HINGE;
  cos_sin rotation = self->rotation;
  vec3 x = rotate(&parent->axes, own->x_axis);
  vec3 z = rotate(&parent->axes, own->z_axis);
  vec3 y = cross(z, x);
  vec3 position = rotate_add(&parent->axes, own->offset, parent->position);
  if (!is_hinge) position = mul_add3(z, displacement, position);
  place_joint(is_base, parent, position, self);
  self->axes = (basis){mul_add3(x, rotation.cos, mul3(y, rotation.sin)),
                       mul_add3(x, -rotation.sin, mul3(y, rotation.cos)), z};

  screw axis = is_hinge ? screw_of(z, cross(self->position, z)) : screw_of(ZERO3, z);
  add_joint_motion(parent, &axis, speed, self);
  return axis;
}

INLINE void ball_kinematics(const link_params *own, bool is_base, const frame *parent,
                            const vec *qpos, const vec *qvel, frame *self) {
  vec3 x = rotate(&parent->axes, own->x_axis);
  vec3 z = rotate(&parent->axes, own->z_axis);
  basis at_rest = {x, cross(z, x), z}, turn = basis_of(qpos);
  place_joint(is_base, parent, point_of(parent, own->offset), self);
  self->axes =
      (basis){rotate(&at_rest, turn.x), rotate(&at_rest, turn.y), rotate(&at_rest, turn.z)};
  vec3 omega = rotate(&self->axes, load3(qvel));
  screw motion = screw_of(omega, cross(self->position, omega));
  add_joint_motion(parent, &motion, splat(1), self);
}

// Adds the inertial torque of one excess moment. `weighted` is its axis times its size.
INLINE vec3 add_excess_torque(const frame *self, vec3 axis, vec3 weighted, vec3 torque) {
  vec3 omega = angular(&self->velocity);
  torque = mul_add3(weighted, -dot(axis, angular(&self->a_bias)), torque);
  return mul_add3(cross(weighted, omega), dot(axis, omega), torque);
}

INLINE void rigid_dynamics(const link_params *link, int excess_count, const frame *self,
                           rigid *body) {
  vec3 center = point_of(self, link->center);
  vec3 force = mul3(bias_at(self, center), -link->mass);
  store3(body->force.at + 3, force);
  store3(body->force.at, cross_add(center, force, mul3(angular(&self->a_bias), -link->moment)));

  vec3 h = body->first_moment = mul3(center, link->mass);
  vec diagonal =
      mul_add(h.x, center.x, mul_add(h.y, center.y, mul_add(h.z, center.z, link->moment)));
  vec moments[6] = {diagonal, ZERO, diagonal, ZERO, ZERO, diagonal};
  add_outer(moments, (vec3){-h.x, -h.y, -h.z}, center);
  UNROLLED for (int i = 0; i < 6; i++) body->moments[i] = moments[i];
  for (int i = 0; i < excess_count; i++) {
    vec3 axis = rotate(&self->axes, link->excess_axes[i]);
    vec3 weighted = mul3(axis, link->excess[i]);
    add_outer(body->moments, weighted, axis);
    store3(body->force.at, add_excess_torque(self, axis, weighted, angular(&body->force)));
  }
}

INLINE void add_inertia(const link_params *link, const rigid *body, articulated *sum) {
  vec *inertia = sum->inertia;
  vec3 h = body->first_moment;
  UNROLLED for (int i = 0; i < 6; i++) inertia[i] += body->moments[i];
  UNROLLED for (int i = 3; i < 6; i++) inertia[entry(i, i)] += link->mass;
  inertia[entry(2, 4)] += h.x, inertia[entry(1, 5)] -= h.x;
  inertia[entry(0, 5)] += h.y, inertia[entry(2, 3)] -= h.y;
  inertia[entry(1, 3)] += h.z, inertia[entry(0, 4)] -= h.z;
}

// How far a point of the link is above the link's joint.
INLINE vec height_over_joint(const frame *self, vec3 point) {
  return dot((vec3){self->axes.x.z, self->axes.y.z, self->axes.z.z}, point);
}

// The contact lies `depth` below the floor point's center.
INLINE pyramid floor_pyramid(const floor_point_params *floor_point, const frame *self, vec depth) {
  vec3 point = point_of(self, floor_point->center);
  point.z -= depth;
  vec3 axis = rotate(&self->axes, floor_point->axis);
  vec square = mul_add(axis.x, axis.x, axis.y * axis.y);
  mask is_upright = below(square, splat(1e-30));
  vec scale = floor_point->contact.friction[0] / square_root(choose(is_upright, splat(1), square));
  return (pyramid){point, choose(is_upright, splat(1), axis.x) * scale, axis.y * scale};
}

// The motion of the contact point along each edge.
INLINE void along_edges(const pyramid *contact, const screw *motion, vec edges[EDGES]) {
  vec3 a = motion_at(motion, contact->point);
  vec along = mul_add(contact->tangent_x, a.x, contact->tangent_y * a.y);
  vec across = mul_add(contact->tangent_x, a.y, -(contact->tangent_y * a.x));
  edges[0] = a.z + along, edges[1] = a.z - along;
  edges[2] = a.z + across, edges[3] = a.z - across;
}

INLINE double edge_multiplicity(int edge) { return (void)edge, 1; }

INLINE vec3 sum_of_edges(const pyramid *contact, const vec amounts[EDGES]) {
  vec along = amounts[0] - amounts[1], across = amounts[2] - amounts[3];
  return (vec3){mul_add(contact->tangent_x, along, -(contact->tangent_y * across)),
                mul_add(contact->tangent_y, along, contact->tangent_x * across),
                (amounts[0] + amounts[1]) + (amounts[2] + amounts[3])};
}

// Adds a mass and a force at the contact point, along each edge.
INLINE void add_edges(const pyramid *contact, const vec D[EDGES], const vec forces[EDGES],
                      articulated *body) {
  vec3 p = contact->point, force = sum_of_edges(contact, forces);
  body->force =
      screw_of(cross_add(p, force, angular(&body->force)), add3(force, linear(&body->force)));

  // The sum of mass * outer(edge), by rows.
  vec tx = contact->tangent_x, ty = contact->tangent_y;
  vec along = D[0] + D[1], across = D[2] + D[3];
  vec3 z = sum_of_edges(contact, D);
  vec xy = (along - across) * (tx * ty);
  vec3 rows[3] = {{mul_add(along, tx * tx, across * (ty * ty)), xy, z.x},
                  {xy, mul_add(along, ty * ty, across * (tx * tx)), z.y},
                  z};

  vec *inertia = body->inertia;
  vec coupling[3][3];
  UNROLLED for (int j = 0; j < 3; j++) {
    vec row[3];
    store3(row, rows[j]);
    store3(coupling[j], cross(p, rows[j]));
    UNROLLED for (int i = 0; i <= j; i++) inertia[entry(3 + i, 3 + j)] += row[i];
    UNROLLED for (int i = 0; i < 3; i++) inertia[entry(i, 3 + j)] += coupling[j][i];
  }
  UNROLLED for (int j = 0; j < 3; j++) {
    vec3 old = {inertia[entry(0, j)], inertia[entry(1, j)], inertia[entry(2, j)]};
    vec row[3];
    store3(row, cross_add(p, (vec3){coupling[0][j], coupling[1][j], coupling[2][j]}, old));
    UNROLLED for (int i = 0; i <= j; i++) inertia[entry(i, j)] = row[i];
  }
}

// Turns a quaternion by `time * velocity`. If `rate` is given, changes that velocity, taken at the
// new place, into the rate of change of the displacement, as Munthe-Kaas's method needs.
INLINE void integrate_quat(const vec *from, const vec *velocity, vec time, vec *to, vec *rate) {
  vec squared_length;
  quaternion q = load_quaternion(from, &squared_length);
  vec3 rotation = mul3(load3(velocity), time);
  vec square = greater(dot(rotation, rotation), splat(1e-40));
  vec angle = square_root(square);
  cos_sin half = cos_sin_of(0.5 * angle);
  vec scale = 1 / square_root(squared_length);
  quaternion step = {half.cos * scale, mul3(rotation, half.sin / angle * scale)};

  q = compose(q, step);
  to[0] = q.w;
  store3(to + 1, q.v);
  if (rate) {
    if (RARELY(any(below(splat(M_PI), angle)))) {  // MuJoCo takes the shorter way round
      const double rounder = 0x1.8p52;             // adding it rounds to a whole number
      vec turns = (angle / (2 * M_PI) + rounder) - rounder;
      vec share = 1 - turns * (2 * M_PI) / angle;
      rotation = mul3(rotation, share);
      angle *= share;
      square *= share * share;
    }
    vec3 omega = load3(rate), once = cross(rotation, omega);
    vec coefficient = mul_add(-0.5 * angle, half.cos, half.sin) / (square * half.sin);
    store3(rate, mul_add3(cross(rotation, once), coefficient, mul_add3(once, splat(0.5), omega)));
  }
}

INLINE void integrate_free(const vec *from, const vec *velocity, vec time, vec *to, vec *rate) {
  store3(to, mul_add3(load3(velocity), time, load3(from)));
  integrate_quat(from + 3, velocity + 3, time, to + 3, rate ? rate + 3 : NULL);
}

#endif
