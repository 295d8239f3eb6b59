// The forces of the solved contacts, and the outputs that are made of them.
#ifndef ENVSCALE_LANES_CONTACT_FORCES_H
#define ENVSCALE_LANES_CONTACT_FORCES_H

#include "lanes/solver.h"

typedef struct solved_contact {
  int32_t geoms[2], bodies[2];
  mask exists;
  vec3 point, normal;  // which leads from the first geom to the second
  vec3 force;          // on the second
} solved_contact;

INLINE int ncon(const workspace *work) { return work->touching_count + work->collision_count; }

INLINE solved_contact get_floor_contact(const es_lanes_model *model, const workspace *work,
                                        int index) {
  const es_lanes_floor_point *floor_point = &model->floor_points[index];
  const contact *self = &work->contacts[index];
  vec forces[EDGES];
  UNROLLED for (int e = 0; e < EDGES; e++) forces[e] = force_of(&self->edges[e]);
  vec3 origin = base_origin(model, work, model->bodies[floor_point->body].link);
  return (solved_contact){{floor_point->contact.geoms[0], floor_point->contact.geoms[1]},
                          {0, floor_point->body},
                          is_positive(self->edges[0].D),
                          add3(self->pyramid.point, origin),
                          {ZERO, ZERO, splat(1)},
                          sum_of_edges(&self->pyramid, forces)};
}

static solved_contact get_contact(const es_lanes_model *model, const workspace *work, int number) {
  if (number < work->touching_count) return get_floor_contact(model, work, work->touching[number]);
  const collision *found = &work->collisions[number - work->touching_count];
  const es_lanes_geom *a = &model->geoms[model->pairs[found->pair].geoms[0]];
  const es_lanes_geom *b = &model->geoms[model->pairs[found->pair].geoms[1]];
  vec3 force = ZERO3;
  for (int i = found->first_row; i < found->row_end; i++) {
    force = mul_add3(work->coupled[i].direction, force_of(&work->coupled[i].row), force);
  }
  mask exists = is_positive(work->coupled[found->first_row].row.D);
  return (solved_contact){{a->id, b->id}, {a->body, b->body}, exists,
                          found->point,   found->normal,      force};
}

INLINE vec3 force_on(const solved_contact *self, int side) {
  return mul3(self->force, splat(side ? 1 : -1));
}

static vec count_contacts(const es_lanes_model *model, const workspace *work, int a, int b) {
  vec count = ZERO;
  for (int number = 0; number < ncon(work); number++) {
    solved_contact each = get_contact(model, work, number);
    if ((each.geoms[0] == a && each.geoms[1] == b) || (each.geoms[0] == b && each.geoms[1] == a)) {
      count += only(each.exists, splat(1));
    }
  }
  return count;
}

// Whether a ray meets a sphere or a box at the origin.
static mask ray_meets(vec3 start, vec3 way, vec3 size, bool is_box) {
  if (!is_box) {
    vec ahead = dot(start, way), outside = dot(start, start) - size.x * size.x;
    return ~is_positive(outside) | (is_negative(ahead) & below(outside, ahead * ahead));
  }
  vec starts[3], ways[3], sizes[3], enters = ZERO, leaves = splat(INFINITY);
  store3(starts, start), store3(ways, way), store3(sizes, size);
  for (int i = 0; i < 3; i++) {
    vec slope = choose(below(magnitude(ways[i]), splat(1e-15)), splat(1e-15), ways[i]);
    vec one = (sizes[i] - starts[i]) / slope, other = (-sizes[i] - starts[i]) / slope;
    enters = greater(enters, lesser(one, other));
    leaves = lesser(leaves, greater(one, other));
  }
  return ~below(leaves, enters);
}

// The normal forces of a body's contacts whose outward ray meets the zone.
static vec sense_touch(const es_lanes_model *model, const workspace *work, int body, vec3 center,
                       const basis *axes, vec3 size, bool is_box) {
  vec sum = ZERO;
  for (int number = 0; number < ncon(work); number++) {
    solved_contact each = get_contact(model, work, number);
    if (each.bodies[0] != body && each.bodies[1] != body) continue;
    vec3 outward = mul3(each.normal, splat(each.bodies[1] == body ? -1 : 1));
    mask is_in_zone = ray_meets(rotate_back(axes, sub3(each.point, center)),
                                rotate_back(axes, outward), size, is_box);
    sum += only(each.exists & is_in_zone, dot(each.force, each.normal));
  }
  return sum;
}

static void find_constraint_forces(const es_lanes_model *model, const workspace *work, vec *to) {
  screw wrenches[ES_LANES_MAX_LINKS];
  for (int index = 0; index < model->link_count; index++) wrenches[index] = (screw){0};
  for (int number = 0; number < ncon(work); number++) {
    solved_contact each = get_contact(model, work, number);
    for (int side = 0; side < 2; side++) {
      int link = model->bodies[each.bodies[side]].link;
      vec3 arm = sub3(each.point, base_origin(model, work, link)), force = force_on(&each, side);
      screw wrench = screw_of(cross(arm, force), force);
      add_screw(&wrenches[link], &wrench);
    }
  }
  for (int index = model->link_count - 1; index > 0; index--) {
    const es_lanes_link *link = &model->links[index];
    const link_state *state = &work->links[index];
    add_screw(&wrenches[link->parent], &wrenches[index]);
    if (link->joint == ES_LANES_FREE) {
      to_free_dofs(&state->frame, &wrenches[index], &to[link->dof]);
      continue;
    }
    vec own = link->has_friction ? friction_force(&work->frictions[index]) : ZERO;
    if (work->constraints[index].has_limit) own += force_of(&state->limit) * state->limit_side;
    to[link->dof] = screw_dot_add(&state->S, &wrenches[index], own);
  }
}

#endif
