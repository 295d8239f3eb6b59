// The forces of the solved contacts, and the outputs that are made of them.
#ifndef ENVSCALE_LANES_CONTACT_FORCES_H
#define ENVSCALE_LANES_CONTACT_FORCES_H

#include "lanes/equality.h"
#include "lanes/solver.h"

typedef struct solved_contact {
  int32_t links[2];  // in rising order
  mask exists;
  vec side;  // 1 where the second geom is on the second link, else -1
  vec geoms[2], bodies[2];
  vec3 point, normal;   // which leads from the first geom to the second
  vec3 force, torque;   // on the second
  const contact *slot;  // NULL for a floor point's
} solved_contact;

// Readies get_contact, after a solve.
static void list_contacts(workspace *work) {
  const contact **next = work->solved;
  for (int i = 0; i < work->link_pair_count; i++) {
    for (const contact *slot = work->link_pairs[i]->first; slot; slot = slot->next) *next++ = slot;
  }
}

INLINE int ncon(const workspace *work) { return work->touching_count + work->contact_count; }

INLINE mask is_between(vec id, int first, int end) {
  return below(splat(first - 1), id) & below(id, splat(end));
}

INLINE solved_contact get_floor_contact(const es_lanes_model *model, const workspace *work,
                                        int index) {
  const es_lanes_floor_point *floor_point = &model->floor_points[index];
  const floor_contact *self = &work->floor_contacts[index];
  const int32_t *geoms = floor_point->contact.geoms;
  int link = model->bodies[floor_point->body].link;
  vec forces[EDGES];
  UNROLLED for (int e = 0; e < EDGES; e++) forces[e] = force_of(&self->edges[e]);
  return (solved_contact){.links = {0, link},
                          .exists = is_positive(self->edges[0].D),
                          .side = splat(1),
                          .geoms = {splat(geoms[0]), splat(geoms[1])},
                          .bodies = {ZERO, splat(floor_point->body)},
                          .point = add3(self->pyramid.point, base_origin(model, work, link)),
                          .normal = {ZERO, ZERO, splat(1)},
                          .force = sum_of_edges(&self->pyramid, forces),
                          .torque = ZERO3,
                          .slot = NULL};
}

// As mj_contactForce: in the contact's frame.
static void find_contact_force(const es_lanes_model *model, const contact *self,
                               vec to[MAX_CONDIM]) {
  for (int k = 0; k < MAX_CONDIM; k++) to[k] = ZERO;
  if (self->coupled) {
    to[0] = force_of(&self->coupled->row);
    return;
  }
  if (model->is_elliptic) to[0] = self->cone.forces[0];
  vec scale = friction_scale(model, self);
  for (int k = 1; k < self->dim; k++) {
    if (model->is_elliptic) {
      to[k] = self->cone.forces[k];
    } else {
      vec plus = force_of(&self->rows[2 * k - 2]), minus = force_of(&self->rows[2 * k - 1]);
      to[0] += plus + minus;
      to[k] = plus - minus;
    }
    to[k] *= scale * self->params.friction[k - 1];
  }
}

static solved_contact get_slot_contact(const es_lanes_model *model, const contact *slot) {
  const contact_point *point = &slot->point;
  basis axes = contact_frame(point);
  vec forces[MAX_CONDIM];
  find_contact_force(model, slot, forces);
  return (solved_contact){.links = {slot->pair->links[0], slot->pair->links[1]},
                          .exists = slot->exists,
                          .side = slot->side,
                          .geoms = {point->geoms[0], point->geoms[1]},
                          .bodies = {point->bodies[0], point->bodies[1]},
                          .point = point->pos,
                          .normal = point->normal,
                          .force = rotate(&axes, load3(forces)),
                          .torque = rotate(&axes, load3(forces + 3)),
                          .slot = slot};
}

INLINE solved_contact get_contact(const es_lanes_model *model, const workspace *work, int number) {
  if (number < work->touching_count) return get_floor_contact(model, work, work->touching[number]);
  return get_slot_contact(model, work->solved[number - work->touching_count]);
}

// Whether that link is one of a contact's two. It spares finding the forces of the others.
INLINE bool is_on_link(const es_lanes_model *model, const workspace *work, int number, int link) {
  if (number < work->touching_count) {
    return !link || model->bodies[model->floor_points[work->touching[number]].body].link == link;
  }
  const int32_t *links = work->solved[number - work->touching_count]->pair->links;
  return links[0] == link || links[1] == link;
}

// 1 where only its second geom is on one of these bodies, -1 where only its first is, else 0.
INLINE vec sign_for_bodies(const solved_contact *self, int first, int end) {
  return only(is_between(self->bodies[1], first, end), splat(1)) -
         only(is_between(self->bodies[0], first, end), splat(1));
}

// On its second geom.
INLINE vec3 torque_about(const solved_contact *self, vec3 point) {
  return cross_add(sub3(self->point, point), self->force, self->torque);
}

// What a connect or a weld exerts on one of its bodies.
static applied_wrench anchor_wrench(const es_lanes_model *model, const workspace *work, int index,
                                    int side, vec3 about) {
  screw sum = {0};
  for (int i = work->first_rows[index]; i < work->first_rows[index + 1]; i++) {
    sum = screw_mul_add(&work->coupled[i].wrenches[side], force_of(&work->coupled[i].row), &sum);
  }
  vec3 origin = base_origin(model, work, model->constraints[index].links[side]);
  vec3 force = motion_at(&sum, ZERO3);
  return (applied_wrench){.force = force,
                          .torque = cross_add(sub3(origin, about), force, angular(&sum))};
}

static void find_constraint_forces(const es_lanes_model *model, const workspace *work, vec *to) {
  screw wrenches[ES_LANES_MAX_LINKS];
  for (int index = 0; index < model->link_count; index++) wrenches[index] = (screw){0};
  for (int number = 0; number < ncon(work); number++) {
    solved_contact each = get_contact(model, work, number);
    for (int side = 0; side < 2; side++) {
      int link = each.links[side];
      vec sign = side ? each.side : -each.side;
      vec3 torque = torque_about(&each, base_origin(model, work, link));
      screw wrench = screw_of(mul3(torque, sign), mul3(each.force, sign));
      add_screw(&wrenches[link], &wrench);
    }
  }
  const coupled_row *rows_end = work->coupled + work->first_rows[model->constraint_count];
  for (const coupled_row *each = work->coupled; each < rows_end; each++) {
    for (int side = 0; side < 2; side++) {
      if (!each->links[side]) continue;
      screw *sum = &wrenches[each->links[side]];
      *sum = screw_mul_add(&each->wrenches[side], force_of(&each->row), sum);
    }
  }
  project_on_dofs(model, work, wrenches, to);
  for (int index = 1; index < model->link_count; index++) {
    const link_state *state = &work->links[index];
    vec *own = &to[model->links[index].dof];
    if (model->links[index].has_friction) *own += friction_force(&work->frictions[index]);
    if (work->constraints[index].has_limit) *own += force_of(&state->limit) * state->limit_side;
  }
  for (const coupled_row *each = work->coupled; each < rows_end; each++) {
    FOR_EACH_BIT(bit, each->joints)
    to[model->links[bit + 1].dof] += each->J[bit] * force_of(&each->row);
  }
}

#endif
