// Finds the contacts between spheres and capsules, and makes their coupled rows.
#ifndef ENVSCALE_LANES_COLLISION_H
#define ENVSCALE_LANES_COLLISION_H

#include "lanes/constraint.h"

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

// MuJoCo's choice of the first tangent, which turns the friction pyramid.
INLINE vec3 tangent_to(vec3 normal) {
  mask takes_y = below(magnitude(normal.y), splat(0.5));
  vec3 start = {ZERO, only(takes_y, splat(1)), only(~takes_y, splat(1))};
  vec3 tangent = mul_add3(normal, -dot(normal, start), start);
  return mul3(tangent, 1 / square_root(dot(tangent, tangent)));
}

static void add_coupled_row(const es_lanes_model *model, const collision *found, vec3 direction,
                            row_terms soft, workspace *work) {
  coupled_row *self = &work->coupled[work->coupled_count++];
  self->direction = direction;
  vec speed = ZERO;
  for (int side = 0; side < 2; side++) {
    int link = self->links[side] = model->geoms[model->pairs[found->pair].geoms[side]].link;
    vec3 force = mul3(direction, splat(side ? 1 : -1));
    vec3 point = sub3(found->point, base_origin(model, work, link));
    self->wrenches[side] = screw_of(cross(point, force), force);
    speed = screw_dot_add(&self->wrenches[side], &work->links[link].frame.velocity, speed);
  }
  vec damping = work->params.pairs[found->pair].contact.solver.B;
  set_row(&self->row, false, soft.D, mul_add(speed, -damping, soft.aref_at_rest), (guess){0});
}

// `rows` counts each lane's.
static __attribute__((noinline)) void collide(const es_lanes_model *model, int index, mask near,
                                              vec *rows, workspace *work) {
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
  int count = model->pair_contacts[index].has_friction ? 4 : 1;
  mask touches = near & below(dist, both->contact.solver.margin);
  *rows += only(touches, splat(count));
  // Where the axes cross, the normal is whatever MuJoCo's rounding makes it.
  mask is_degenerate = closest.is_parallel | below(distance, splat(1e-7));
  work->fallback |= near & (is_degenerate | below(splat(MAX_COUPLED_IN_A_LANE), *rows));
  touches &= ~work->fallback;
  if (!any(touches)) return;

  vec3 normal = mul3(closest.across, 1 / choose(touches, distance, splat(INFINITY)));
  collision *found = &work->collisions[work->collision_count++];
  *found =
      (collision){index, work->coupled_count, work->coupled_count + count,
                  mul_add3(normal, mul_add(dist, splat(0.5), a->radius), closest.from), normal};
  row_terms soft =
      get_row_terms(&both->contact.solver, only(touches, both->contact.solver.margin - dist));
  if (count == 1) {
    add_coupled_row(model, found, normal, soft, work);
    return;
  }
  vec3 tangent = tangent_to(normal), tangents[2] = {tangent, cross(normal, tangent)};
  for (int edge = 0; edge < count; edge++) {
    vec lean = edge % 2 ? -both->contact.friction : both->contact.friction;
    add_coupled_row(model, found, mul_add3(tangents[edge / 2], lean, normal), soft, work);
  }
}

static void find_collisions(const es_lanes_model *model, workspace *work) {
  for (int index = 0; index < model->geom_count; index++) {
    const geom_params *geom = &work->params.geoms[index];
    int link = model->geoms[index].link;
    work->geoms[index] = (world_capsule){locate(model, work, link, geom->center),
                                         direction_of(&work->links[link].frame, geom->half)};
  }
  vec rows = ZERO;
  for (int index = 0; index < model->pair_count; index++) {
    const int32_t *geoms = model->pairs[index].geoms;
    mask near =
        may_touch(&work->geoms[geoms[0]], &work->geoms[geoms[1]], work->params.pairs[index].rbound);
    if (any(near)) collide(model, index, near, &rows, work);
  }
}

#endif
