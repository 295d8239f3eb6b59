// The narrow phase in all lanes at once: a table by the types of two geoms.
#ifndef ENVSCALE_LANES_COLLISION_PRIMITIVES_H
#define ENVSCALE_LANES_COLLISION_PRIMITIVES_H

#include "lanes/collision/narrow.h"
#include "lanes/contact.h"

typedef struct placed_shape {
  vec3 position;  // as `locate` gives it
  basis axes;
  const shape *own;
} placed_shape;

// Two geoms that may touch, in MuJoCo's order.
typedef struct candidate {
  const es_lanes_model *model;
  workspace *work;
  const es_lanes_pair *pair;
  const pair_params *params;
  placed_shape shapes[2];
} candidate;

INLINE void place_shape(const es_lanes_model *model, const workspace *work, int index,
                        placed_shape *to) {
  int carrier = model->geoms[index].carrier;
  const shape *own = &work->params.geoms[index].shape;
  to->own = own;
  to->position = locate(model, work, carrier, own->position);
  to->axes = carrier ? axes_of(&work->links[carrier].frame, &own->axes) : own->axes;
}

// Leaves its shapes to the caller.
INLINE void open_candidate(const es_lanes_model *model, int index, workspace *work,
                           candidate *self) {
  self->model = model;
  self->work = work;
  self->pair = &model->pairs[index];
  self->params = &work->params.pairs[index];
}

static void report(const candidate *self, mask lanes, vec dist, vec3 pos, vec3 normal,
                   vec3 tangent) {
  lanes &= is_within_margin(dist, &self->params->contact);
  if (!any(lanes)) return;
  const placed_shape *a = &self->shapes[0], *b = &self->shapes[1];
  contact_point point = {
      {a->own->id, b->own->id}, {a->own->body, b->own->body}, dist, pos, normal, tangent};
  add_contact(self->model, self->work, self->pair->links[0], self->pair->links[1], &point,
              &self->params->contact, lanes);
}

// Each of these reports the contacts in the `near` lanes. It returns those that it leaves to
// MuJoCo's own function.
typedef mask (*collider)(const candidate *self, mask near);

INLINE void plane_and_ball(const candidate *self, mask near, vec3 center, vec radius,
                           vec3 tangent) {
  const placed_shape *plane = &self->shapes[0];
  vec dist = dot(sub3(center, plane->position), plane->axes.z) - radius;
  vec3 pos = mul_add3(plane->axes.z, mul_add(dist, splat(-0.5), -radius), center);
  report(self, near, dist, pos, plane->axes.z, tangent);
}

static mask plane_sphere(const candidate *self, mask near) {
  plane_and_ball(self, near, self->shapes[1].position, self->shapes[1].own->size.x, ZERO3);
  return NO_LANES;
}

static mask plane_capsule(const candidate *self, mask near) {
  const placed_shape *capsule = &self->shapes[1];
  for (int end = 1; end >= -1; end -= 2) {
    vec3 center = mul_add3(capsule->axes.z, (double)end * capsule->own->size.y, capsule->position);
    plane_and_ball(self, near, center, capsule->own->size.x, capsule->axes.z);
  }
  return NO_LANES;
}

// However deep a box lies, only the corners below its middle touch.
static mask plane_box(const candidate *self, mask near) {
  const placed_shape *plane = &self->shapes[0], *box = &self->shapes[1];
  vec height = dot(sub3(box->position, plane->position), plane->axes.z);
  vec3 up = rotate_back(&box->axes, plane->axes.z);
  for (int i = 0; i < 8; i++) {
    vec3 corner = {i & 1 ? box->own->size.x : -box->own->size.x,
                   i & 2 ? box->own->size.y : -box->own->size.y,
                   i & 4 ? box->own->size.z : -box->own->size.z};
    vec rise = dot(corner, up);
    mask lanes = near & is_negative(rise) & below(height + rise, self->params->reach);
    if (!any(lanes)) continue;
    plane_and_ball(self, lanes, rotate_add(&box->axes, corner, box->position), ZERO, ZERO3);
  }
  return NO_LANES;
}

INLINE vec within(vec x, vec bound) { return lesser(greater(x, -bound), bound); }

static mask sphere_box(const candidate *self, mask near) {
  const placed_shape *sphere = &self->shapes[0], *box = &self->shapes[1];
  vec3 center = rotate_back(&box->axes, sub3(sphere->position, box->position));
  vec3 nearest = {within(center.x, box->own->size.x), within(center.y, box->own->size.y),
                  within(center.z, box->own->size.z)};
  vec3 across = sub3(nearest, center);
  vec square = dot(across, across), reach = sphere->own->size.x + self->params->reach;
  near &= below(square, reach * reach);
  if (!any(near)) return NO_LANES;
  mask is_inside = below(square, splat(1e-14));
  vec distance = square_root(square), dist = distance - sphere->own->size.x;
  vec3 normal = rotate(&box->axes, mul3(across, 1 / distance));
  vec3 pos = mul_add3(normal, mul_add(dist, splat(0.5), sphere->own->size.x), sphere->position);
  report(self, near & ~is_inside, dist, pos, normal, ZERO3);
  return near & is_inside;
}

INLINE vec3 magnitudes(vec3 a) { return (vec3){magnitude(a.x), magnitude(a.y), magnitude(a.z)}; }

INLINE vec3 center_of_box(const placed_shape *self) {
  return rotate_add(&self->axes, self->own->box_center, self->position);
}

// The last two find no contact. They only spare MuJoCo the geoms whose bounding boxes are apart.
static mask plane_convex(const candidate *self, mask near) {
  const placed_shape *plane = &self->shapes[0], *geom = &self->shapes[1];
  vec height = dot(sub3(center_of_box(geom), plane->position), plane->axes.z);
  vec extent = dot(magnitudes(rotate_back(&geom->axes, plane->axes.z)), geom->own->box_size);
  return near & below(height, extent + geom->own->box_radius + self->params->reach);
}

static mask convex_convex(const candidate *self, mask near) {
  const placed_shape *a = &self->shapes[0], *b = &self->shapes[1];
  vec reach = a->own->box_radius + b->own->box_radius + self->params->reach;
  vec apart[3], size_a[3], size_b[3], turn[3][3], slope[3][3];  // in a's frame; [b's axis][a's]
  store3(apart, rotate_back(&a->axes, sub3(center_of_box(b), center_of_box(a))));
  store3(size_a, a->own->box_size);
  store3(size_b, b->own->box_size);
  store3(turn[0], rotate_back(&a->axes, b->axes.x));
  store3(turn[1], rotate_back(&a->axes, b->axes.y));
  store3(turn[2], rotate_back(&a->axes, b->axes.z));
  UNROLLED for (int j = 0; j < 3; j++) store3(slope[j], magnitudes(load3(turn[j])));
  UNROLLED for (int i = 0; i < 3; i++) {
    vec extent_b = dot((vec3){slope[0][i], slope[1][i], slope[2][i]}, b->own->box_size);
    vec extent_a = dot(load3(slope[i]), a->own->box_size);
    near &= below(magnitude(apart[i]), size_a[i] + extent_b + reach);
    near &= below(magnitude(dot(load3(turn[i]), load3(apart))), size_b[i] + extent_a + reach);
  }
  if (!any(near)) return near;
  UNROLLED for (int i = 0; i < 3; i++) {  // across an edge of each
    int i1 = (i + 1) % 3, i2 = (i + 2) % 3;
    UNROLLED for (int j = 0; j < 3; j++) {
      int j1 = (j + 1) % 3, j2 = (j + 2) % 3;
      vec extent = mul_add(size_a[i1], slope[j][i2], mul_add(size_a[i2], slope[j][i1], reach));
      extent = mul_add(size_b[j1], slope[j2][i], mul_add(size_b[j2], slope[j1][i], extent));
      near &= below(magnitude(apart[i2] * turn[j][i1] - apart[i1] * turn[j][i2]), extent);
    }
  }
  return near;
}

static const collider CLOSED_FORMS[GEOM_TYPE_COUNT][GEOM_TYPE_COUNT] = {
    [mjGEOM_PLANE][mjGEOM_SPHERE] = plane_sphere,
    [mjGEOM_PLANE][mjGEOM_CAPSULE] = plane_capsule,
    [mjGEOM_PLANE][mjGEOM_BOX] = plane_box,
    [mjGEOM_SPHERE][mjGEOM_BOX] = sphere_box,
};

INLINE void place_lane(const placed_shape *self, int type, vec3 xpos, int lane,
                       es_lanes_placed_geom *to) {
  vec3 x = self->axes.x, y = self->axes.y, z = self->axes.z;
  *to = (es_lanes_placed_geom){
      (int32_t)self->own->id[lane],
      type,
      {xpos.x[lane], xpos.y[lane], xpos.z[lane]},
      {x.x[lane], y.x[lane], z.x[lane], x.y[lane], y.y[lane], z.y[lane], x.z[lane], y.z[lane],
       z.z[lane]},
      {self->own->size.x[lane], self->own->size.y[lane], self->own->size.z[lane]},
      self->own->rbound[lane]};
}

INLINE vec3 gather3(const double *const rows[WIDTH], size_t offset) {
  int index = (int)(offset / sizeof(double));
  return (vec3){gather(rows, index), gather(rows, index + 1), gather(rows, index + 2)};
}

static __attribute__((noinline)) void collide_each_lane(const candidate *self, mask lanes) {
  vec3 origin = origin_of(&self->work->links[1].frame);
  void *scratch = self->work->values + self->model->param_count;
  es_lanes_precontact found[WIDTH][mjMAXCONPAIR];
  vec counts = ZERO;
  for (int lane = 0; lane < WIDTH; lane++) {
    if (!has_lane(lanes, lane)) continue;
    es_lanes_placed_geom geoms[2];
    for (int i = 0; i < 2; i++) {
      const placed_shape *geom = &self->shapes[i];
      place_lane(geom, self->pair->types[i], add3(geom->position, origin), lane, &geoms[i]);
    }
    counts[lane] = es_lanes_collide(&self->model->narrow_phase, scratch, geoms,
                                    self->params->margin_and_gap[lane], found[lane]);
  }
  // Of more than it has room for, MuJoCo's own step makes another choice.
  self->work->fallback |= ~below(counts, splat(mjMAXCONPAIR));
  static const es_lanes_precontact none;
  for (int k = 0; any(lanes = below(splat(k), counts)); k++) {
    const double *rows[WIDTH];
    UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
      rows[lane] = (const double *)(k < counts[lane] ? &found[lane][k] : &none);
    }
    report(self, lanes, gather(rows, 0),
           sub3(gather3(rows, offsetof(es_lanes_precontact, pos)), origin),
           gather3(rows, offsetof(es_lanes_precontact, normal)),
           gather3(rows, offsetof(es_lanes_precontact, tangent)));
  }
}

INLINE void collide_shapes(const candidate *self, mask near) {
  const int32_t *types = self->pair->types;
  collider collide = CLOSED_FORMS[types[0]][types[1]];
  if (!collide) collide = types[0] == mjGEOM_PLANE ? plane_convex : convex_convex;
  near = collide(self, near);
  if (any(near)) collide_each_lane(self, near);
}

#endif
