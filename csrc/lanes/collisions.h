// Finds the contacts between spheres and capsules, and makes their coupled rows.
#ifndef ENVSCALE_LANES_COLLISIONS_H
#define ENVSCALE_LANES_COLLISIONS_H

#include "lanes/constraints.h"

typedef struct placed_shape placed_shape;

// False where the line through the two centers separates them. It takes no root and no division.
INLINE mask may_touch(const placed_shape *a, const placed_shape *b, vec reach) {
  vec3 apart = sub3(b->center, a->center);
  vec square = dot(apart, apart);
  vec room = square - (magnitude(dot(apart, a->half)) + magnitude(dot(apart, b->half)));
  return ~below(reach * reach * square, room * magnitude(room));
}

INLINE vec within_unit(vec x) { return lesser(greater(x, splat(-1)), splat(1)); }

typedef struct approach {
  vec3 from, across;  // the first shape's axis at its nearest, and from there to the second's
  mask is_parallel;   // MuJoCo then makes two contacts
} approach;

INLINE approach nearest(const placed_shape *a, const placed_shape *b, vec inverse_a,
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
  return (approach){from, sub3(mul_add3(b->half, t, b->center), from), is_parallel};
}

// MuJoCo's choice of the first tangent, which turns the friction pyramid.
INLINE vec3 tangent_to(vec3 normal) {
  mask takes_y = below(magnitude(normal.y), splat(0.5));
  vec3 start = {ZERO, only(takes_y, splat(1)), only(~takes_y, splat(1))};
  vec3 tangent = mul_add3(normal, -dot(normal, start), start);
  return mul3(tangent, 1 / square_root(dot(tangent, tangent)));
}

static void add_coupled_row(const es_lanes_model *model, const collision *found, vec3 direction,
                            yielding soft, workspace *work) {
  coupled_row *self = &work->coupled[work->coupled_count++];
  self->direction = direction;
  vec speed = ZERO;
  for (int side = 0; side < 2; side++) {
    int link = self->links[side] = model->shapes[model->pairs[found->pair].shapes[side]].link;
    vec3 force = mul3(direction, splat(side ? 1 : -1));
    vec3 point = sub3(found->point, base_origin(model, work, link));
    self->wrenches[side] = screw_of(cross(point, force), force);
    speed = screw_dot_add(&self->wrenches[side], &work->links[link].frame.velocity, speed);
  }
  vec damping = work->numbers.pairs[found->pair].softness.damping;
  set_row(&self->row, false, soft.weight, mul_add(speed, -damping, soft.target_at_rest),
          (guess){0});
}

// `rows` counts each lane's.
static __attribute__((noinline)) void collide(const es_lanes_model *model, int index, mask near,
                                              vec *rows, workspace *work) {
  const es_lanes_pair *pair = &model->pairs[index];
  const pair_numbers *both = &work->numbers.pairs[index];
  const shape_numbers *a = &work->numbers.shapes[pair->shapes[0]];
  const shape_numbers *b = &work->numbers.shapes[pair->shapes[1]];
  approach way = nearest(&work->shapes[pair->shapes[0]], &work->shapes[pair->shapes[1]],
                         a->inverse_square, b->inverse_square);
  vec square = dot(way.across, way.across);
  near &= below(square, both->reach * both->reach);
  if (!any(near)) return;
  if (pair->kind == ES_LANES_WATCHED) {
    work->deferred |= near;
    return;
  }

  vec distance = square_root(square), gap = distance - a->radius - b->radius;
  int count = pair->kind == ES_LANES_SLIPPERY ? 1 : 4;
  mask touches = near & below(gap, both->softness.margin);
  *rows += only(touches, splat(count));
  // Where the axes cross, the normal is whatever MuJoCo's rounding makes it.
  mask is_odd = way.is_parallel | below(distance, splat(1e-7));
  work->deferred |= near & (is_odd | below(splat(MAX_COUPLED_IN_A_LANE), *rows));
  touches &= ~work->deferred;
  if (!any(touches)) return;

  vec3 normal = mul3(way.across, 1 / choose(touches, distance, splat(INFINITY)));
  collision *found = &work->collisions[work->collision_count++];
  *found = (collision){index, work->coupled_count, work->coupled_count + count,
                       mul_add3(normal, mul_add(gap, splat(0.5), a->radius), way.from), normal};
  yielding soft = soften(&both->softness, only(touches, both->softness.margin - gap));
  if (count == 1) {
    add_coupled_row(model, found, normal, soft, work);
    return;
  }
  vec3 tangent = tangent_to(normal), tangents[2] = {tangent, cross(normal, tangent)};
  for (int edge = 0; edge < count; edge++) {
    vec lean = edge % 2 ? -both->friction : both->friction;
    add_coupled_row(model, found, mul_add3(tangents[edge / 2], lean, normal), soft, work);
  }
}

static void find_collisions(const es_lanes_model *model, workspace *work) {
  for (int index = 0; index < model->shape_count; index++) {
    const shape_numbers *shape = &work->numbers.shapes[index];
    int link = model->shapes[index].link;
    work->shapes[index] = (placed_shape){locate(model, work, link, shape->center),
                                         direction_of(&work->links[link].frame, shape->half)};
  }
  vec rows = ZERO;
  for (int index = 0; index < model->pair_count; index++) {
    const int32_t *shapes = model->pairs[index].shapes;
    mask near = may_touch(&work->shapes[shapes[0]], &work->shapes[shapes[1]],
                          work->numbers.pairs[index].reach);
    if (any(near)) collide(model, index, near, &rows, work);
  }
}

#endif
