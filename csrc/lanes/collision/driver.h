// Finds all contacts but those of the floor points.
//
// The broad phase bounds each geom by a capsule, and the geoms of a link by a sphere. The pairs are
// a tree in depth-first order: where two bounds are apart in all lanes, it skips the pairs inside.
#ifndef ENVSCALE_LANES_COLLISION_DRIVER_H
#define ENVSCALE_LANES_COLLISION_DRIVER_H

#include "lanes/collision/terrain.h"

typedef struct world_capsule world_capsule;

INLINE mask spheres_overlap(const world_capsule *a, const world_capsule *b) {
  vec3 apart = sub3(b->center, a->center);
  vec extent = a->extent + b->extent;
  return below(dot(apart, apart), extent * extent);
}

// False where the line through the two centers separates them. It takes no root and no division.
INLINE mask may_touch(const world_capsule *a, const world_capsule *b) {
  vec3 apart = sub3(b->center, a->center);
  vec square = dot(apart, apart), reach = a->reach + b->reach;
  vec room = square - (magnitude(dot(apart, a->half)) + magnitude(dot(apart, b->half)));
  return ~below(reach * reach * square, room * magnitude(room));
}

INLINE mask may_touch_plane(const world_capsule *plane, const world_capsule *b) {
  vec height = dot(sub3(b->center, plane->center), plane->half);
  return below(height - magnitude(dot(b->half, plane->half)), plane->reach + b->reach);
}

// By boxes along the world's axes, which fit tables, walls and stairs.
INLINE mask may_touch_static(const world_capsule *a, const world_capsule *b) {
  vec3 apart = magnitudes(sub3(b->center, a->center));
  vec3 gaps = sub3(apart, add3(magnitudes(a->half), magnitudes(b->half)));
  return below(greater(greater(gaps.x, gaps.y), gaps.z), a->reach + b->reach);
}

typedef struct closest_points {
  vec3 from, across;  // the first capsule's axis at its nearest, and from there to the second's
  mask is_parallel;   // MuJoCo then makes two contacts
} closest_points;

INLINE closest_points nearest(const world_capsule *a, const world_capsule *b, vec inverse_a,
                              vec inverse_b) {
  vec3 apart = sub3(b->center, a->center);
  vec mixed = dot(a->half, b->half), along_a = dot(a->half, apart), along_b = dot(b->half, apart);
  vec squared_sine = 1 - mixed * mixed * inverse_a * inverse_b;
  mask is_parallel = below(squared_sine, splat(1e-7));
  vec s = (along_a - mixed * along_b * inverse_b) * inverse_a;
  s = within(s / greater(squared_sine, splat(1e-15)), splat(1));
  vec t = within(mul_add(mixed, s, -along_b) * inverse_b, splat(1));
  s = within(mul_add(mixed, t, along_a) * inverse_a, splat(1));
  vec3 from = mul_add3(a->half, s, a->center);
  return (closest_points){from, sub3(mul_add3(b->half, t, b->center), from), is_parallel};
}

static __attribute__((noinline)) void collide_pair(const es_lanes_model *model, int index,
                                                   mask near, workspace *work) {
  const es_lanes_pair *pair = &model->pairs[index];
  candidate self;
  open_candidate(model, index, work, &self);
  place_shape(model, work, pair->geoms[0], &self.shapes[0]);
  place_shape(model, work, pair->geoms[1], &self.shapes[1]);
  collide_shapes(&self, near & ~work->fallback);
}

// Spheres and capsules are their own bounds. Their pairs come first, outside the tree.
INLINE void collide_capsules(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_pair *pair = &model->pairs[index];
  const pair_params *both = &work->params.pairs[index];
  const geom_params *a = &work->params.geoms[pair->geoms[0]];
  const geom_params *b = &work->params.geoms[pair->geoms[1]];
  closest_points closest = nearest(&work->geoms[pair->geoms[0]], &work->geoms[pair->geoms[1]],
                                   a->inverse_square, b->inverse_square);
  vec square = dot(closest.across, closest.across), reach = a->radius + b->radius + both->reach;
  mask near = below(square, reach * reach);
  if (!any(near)) return;
  vec distance = square_root(square), dist = distance - a->radius - b->radius;
  // Where the axes cross, the normal is whatever MuJoCo's rounding makes it.
  work->fallback |= near & below(distance, splat(1e-7));
  if (RARELY(any(near & closest.is_parallel))) {
    collide_pair(model, index, near & closest.is_parallel, work);
  }
  mask touches = near & ~closest.is_parallel & is_within_margin(dist, &both->contact);
  if (!any(touches)) return;
  vec3 normal = mul3(closest.across, 1 / distance);
  contact_point point = {
      .geoms = {a->shape.id, b->shape.id},
      .bodies = {a->shape.body, b->shape.body},
      .dist = dist,
      .pos = mul_add3(normal, mul_add(dist, splat(0.5), a->radius), closest.from),
      .normal = normal};
  add_contact(model, work, pair->links[0], pair->links[1], &point, &both->contact, touches);
}

// It first marks those that are near, since a branch on each would often be mispredicted.
static void find_capsule_collisions(const es_lanes_model *model, workspace *work) {
  for (int first = 0; first < model->capsule_pair_count; first += 64) {
    int count = model->capsule_pair_count - first;
    const es_lanes_pair *pairs = model->pairs + first;
    uint64_t around = 0, near = 0;
    for (int i = (count < 64 ? count : 64) - 1; i >= 0; i--) {
      const int32_t *geoms = pairs[i].geoms;
      around = 2 * around + any(spheres_overlap(&work->geoms[geoms[0]], &work->geoms[geoms[1]]));
    }
    for (; around; around &= around - 1) {
      int i = __builtin_ctzll(around);
      const int32_t *geoms = pairs[i].geoms;
      near |= (uint64_t)any(may_touch(&work->geoms[geoms[0]], &work->geoms[geoms[1]])) << i;
    }
    for (; near; near &= near - 1) collide_capsules(model, first + __builtin_ctzll(near), work);
  }
}

static __attribute__((noinline)) void find_collisions(const es_lanes_model *model,
                                                      workspace *work) {
  for (int index = 0; index < model->geom_count; index++) {
    const geom_params *geom = &work->params.geoms[index];
    int carrier = model->geoms[index].carrier;
    work->geoms[index] = (world_capsule){locate(model, work, carrier, geom->center),
                                         direction_of(&work->links[carrier].frame, geom->half),
                                         geom->reach, geom->extent};
  }
  find_capsule_collisions(model, work);
  for (int index = model->capsule_pair_count; index < model->pair_count; index++) {
    const es_lanes_pair *pair = &model->pairs[index];
    if (pair->method == ES_LANES_WITH_TERRAIN) {
      collide_with_terrain(model, index, work);
      index += pair->inner_count;
      continue;
    }
    const world_capsule *a = &work->geoms[pair->geoms[0]], *b = &work->geoms[pair->geoms[1]];
    mask near = pair->method == ES_LANES_BY_TYPES      ? may_touch(a, b)
                : pair->method == ES_LANES_WITH_STATIC ? may_touch_static(a, b)
                                                       : may_touch_plane(a, b);
    if (!any(near)) {
      index += pair->inner_count;
    } else if (!pair->inner_count) {
      collide_pair(model, index, near, work);
    }
  }
}

#endif
