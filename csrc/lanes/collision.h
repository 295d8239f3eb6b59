// Finds the contacts between spheres and capsules.
#ifndef ENVSCALE_LANES_COLLISION_H
#define ENVSCALE_LANES_COLLISION_H

#include "lanes/contact.h"

typedef struct world_capsule world_capsule;

// False where the line through the two centers separates them. It takes no root and no division.
INLINE mask may_touch(const world_capsule *a, const world_capsule *b, vec rbound) {
  vec3 apart = sub3(b->center, a->center);
  vec square = dot(apart, apart);
  vec room = square - (magnitude(dot(apart, a->half)) + magnitude(dot(apart, b->half)));
  return ~below(rbound * rbound * square, room * magnitude(room));
}

INLINE vec within_unit(vec x) { return lesser(greater(x, splat(-1)), splat(1)); }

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
  s = within_unit(s / greater(squared_sine, splat(1e-15)));
  vec t = within_unit(mul_add(mixed, s, -along_b) * inverse_b);
  s = within_unit(mul_add(mixed, t, along_a) * inverse_a);
  vec3 from = mul_add3(a->half, s, a->center);
  return (closest_points){from, sub3(mul_add3(b->half, t, b->center), from), is_parallel};
}

static __attribute__((noinline)) void collide(const es_lanes_model *model, int index, mask near,
                                              workspace *work) {
  const es_lanes_pair *pair = &model->pairs[index];
  const pair_params *both = &work->params.pairs[index];
  const geom_params *a = &work->params.geoms[pair->geoms[0]];
  const geom_params *b = &work->params.geoms[pair->geoms[1]];
  closest_points closest = nearest(&work->geoms[pair->geoms[0]], &work->geoms[pair->geoms[1]],
                                   a->inverse_square, b->inverse_square);
  vec square = dot(closest.across, closest.across);
  near &= below(square, both->rbound * both->rbound);
  if (!any(near)) return;
  work->fallback |= near & is_positive(both->contact.falls_back);

  vec distance = square_root(square), dist = distance - a->radius - b->radius;
  // Where the axes cross, the normal is whatever MuJoCo's rounding makes it.
  work->fallback |= near & (closest.is_parallel | below(distance, splat(1e-7)));
  mask touches = near & below(dist, both->contact.solver.margin) & ~work->fallback;
  if (!any(touches)) return;

  const es_lanes_geom *first = &model->geoms[pair->geoms[0]],
                      *second = &model->geoms[pair->geoms[1]];
  vec3 normal = mul3(closest.across, 1 / distance);
  contact_point point = {
      .geoms = {splat(first->id), splat(second->id)},
      .bodies = {splat(first->body), splat(second->body)},
      .dist = dist,
      .pos = mul_add3(normal, mul_add(dist, splat(0.5), a->radius), closest.from),
      .normal = normal};
  add_contact(model, work, first->link, second->link, &point, &both->contact, touches);
}

static void find_collisions(const es_lanes_model *model, workspace *work) {
  for (int index = 0; index < model->geom_count; index++) {
    const geom_params *geom = &work->params.geoms[index];
    int link = model->bodies[model->geoms[index].body].carrier;
    work->geoms[index] = (world_capsule){locate(model, work, link, geom->center),
                                         direction_of(&work->links[link].frame, geom->half)};
  }
  for (int index = 0; index < model->pair_count; index++) {
    const int32_t *geoms = model->pairs[index].geoms;
    mask near =
        may_touch(&work->geoms[geoms[0]], &work->geoms[geoms[1]], work->params.pairs[index].rbound);
    if (any(near)) collide(model, index, near, work);
  }
}

#endif
