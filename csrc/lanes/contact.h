// Takes the contacts that the collision phase finds into each lane's slots, and makes their rows.
#ifndef ENVSCALE_LANES_CONTACT_H
#define ENVSCALE_LANES_CONTACT_H

#include "lanes/cone.h"
#include "lanes/constraint.h"

INLINE void clear_contacts(workspace *work) {
  for (int i = 0; i < work->link_pair_count; i++) {
    work->constraints[work->link_pairs[i]->links[1]].with_world = NULL;
  }
  work->link_pair_count = work->contact_count = work->coupled_count = 0;
  work->contacts_in_lane = work->contact_rows_in_lane = ZERO;
}

// Whether some contact is more than a coupled row. The pairs that have such come first.
INLINE bool has_cones(const workspace *work) {
  return work->link_pair_count && !work->link_pairs[0]->has_rows;
}

INLINE int rank_of(int first, int second, bool has_rows) {
  return (has_rows * ES_LANES_MAX_LINKS + first) * ES_LANES_MAX_LINKS + second;
}

// They are kept sorted, so that a lane's sums have one order whatever its neighbours touch.
static link_pair *find_link_pair(workspace *work, int first, int second, bool has_rows) {
  int rank = rank_of(first, second, has_rows), place = work->link_pair_count;
  for (; place; place--) {
    link_pair *other = work->link_pairs[place - 1];
    int other_rank = rank_of(other->links[0], other->links[1], other->has_rows);
    if (other_rank == rank) return other;
    if (other_rank < rank) break;
  }
  for (int i = work->link_pair_count; i > place; i--) work->link_pairs[i] = work->link_pairs[i - 1];
  link_pair *self = work->link_pairs[place] = &work->link_pair_pool[work->link_pair_count++];
  self->links[0] = first;
  self->links[1] = second;
  self->has_rows = has_rows;
  self->has_changed = true;
  self->first = NULL;
  return self;
}

// For records of nothing but vecs. A new one gets zeros in its other lanes.
INLINE void copy_lanes(void *record, const void *source, size_t size, mask lanes, bool is_new) {
  vec *to = record;
  const vec *from = source;
  UNROLLED for (size_t i = 0; i < size / sizeof(vec); i++) {
    to[i] = is_new ? only(lanes, from[i]) : choose(lanes, from[i], to[i]);
  }
}

static void fill_slots(workspace *work, link_pair *pair, vec side, const contact_point *point,
                       const contact_params *own, mask lanes) {
  contact **place = &pair->first;
  for (contact *slot; (slot = *place); place = &slot->next) {
    mask taken = lanes & ~slot->exists;
    if (!any(taken)) continue;
    copy_lanes(&slot->point, point, sizeof *point, taken, false);
    copy_lanes(&slot->params, own, sizeof *own, taken, false);
    slot->side = choose(taken, side, slot->side);
    slot->exists |= taken;
    lanes &= ~taken;
    if (!any(lanes)) return;
  }
  contact *slot = *place = &work->contacts[work->contact_count++];
  copy_lanes(&slot->point, point, sizeof *point, lanes, true);
  copy_lanes(&slot->params, own, sizeof *own, lanes, true);
  slot->params.solver.power = choose(lanes, own->solver.power, splat(2));  // the quick one
  slot->side = only(lanes, side);
  slot->exists = lanes;
  slot->next = NULL;
  slot->pair = pair;
}

// The two geoms are on `link0` and `link1`, which differ. Lanes outside `touches` may hold
// anything. The order in which a lane gets its contacts must not depend on its neighbours.
static void add_contact(const es_lanes_model *model, workspace *work, int link0, int link1,
                        const contact_point *point, const contact_params *own, mask touches) {
  (void)model;
  work->contacts_in_lane += only(touches, splat(1));
  mask is_full = below(splat(MAX_CONTACTS_IN_A_LANE), work->contacts_in_lane);
  work->fallback |= touches & (is_full | is_positive(own->falls_back));
  touches &= ~work->fallback;
  int first = link0 < link1 ? link0 : link1, second = link0 + link1 - first;
  vec side = splat(first == link0 ? 1 : -1);
  mask is_row = touches & ~is_positive(own->friction[0]) &
                below(work->contact_rows_in_lane, splat(MAX_CONTACT_ROWS_IN_A_LANE));
  if (first && any(is_row)) {
    work->contact_rows_in_lane += only(is_row, splat(1));
    fill_slots(work, find_link_pair(work, first, second, true), side, point, own, is_row);
    touches &= ~is_row;
  }
  if (any(touches)) {
    fill_slots(work, find_link_pair(work, first, second, false), side, point, own, touches);
  }
}

// As mju_makeFrame: the normal, and two tangents.
INLINE basis contact_frame(const contact_point *point) {
  vec3 normal = point->normal;
  mask takes_y = below(magnitude(normal.y), splat(0.5));
  vec3 usual = {ZERO, only(takes_y, splat(1)), only(~takes_y, splat(1))};
  vec3 start =
      choose3(below(dot(point->tangent, point->tangent), splat(0.25)), usual, point->tangent);
  vec3 tangent = mul_add3(normal, -dot(normal, start), start);
  vec square = dot(tangent, tangent);
  tangent = choose3(below(square, splat(1e-30)), (vec3){splat(1), ZERO, ZERO},
                    mul3(tangent, 1 / square_root(square)));
  return (basis){normal, tangent, cross(normal, tangent)};
}

// What J[k + 1] is scaled by, for each friction[k].
INLINE vec friction_scale(const es_lanes_model *model, const contact *self) {
  vec friction = self->params.friction[0];
  return model->is_elliptic ? only(is_positive(friction), sqrt(model->impratio) / friction)
                            : splat(1);
}

// From the origin of the first link's base to that of the second's.
INLINE vec3 offset_of(const es_lanes_model *model, const workspace *work, const link_pair *pair) {
  return sub3(base_origin(model, work, pair->links[1]), base_origin(model, work, pair->links[0]));
}

// A motion, about another origin.
INLINE screw moved_by(const screw *motion, vec3 offset) {
  return screw_of(angular(motion), motion_at(motion, offset));
}

INLINE screw relative_motion(const es_lanes_model *model, const workspace *work,
                             const link_pair *pair, const screw *first, const screw *second) {
  if (!pair->links[0]) return *second;
  screw other = moved_by(first, offset_of(model, work, pair));
  return screw_mul_add(&other, splat(-1), second);
}

INLINE screw relative_acceleration(const es_lanes_model *model, const workspace *work,
                                   const link_pair *pair) {
  return relative_motion(model, work, pair, &work->links[pair->links[0]].acceleration,
                         &work->links[pair->links[1]].acceleration);
}

INLINE screw wrench_at(vec3 point, vec3 force) { return screw_of(cross(point, force), force); }

INLINE void find_contact_jacobian(const es_lanes_model *model, vec3 origin, contact *self) {
  const vec *friction = self->params.friction;
  self->dim = 2;
  while (self->dim < MAX_CONDIM && any(is_positive(friction[self->dim - 1]))) self->dim++;
  basis axes = contact_frame(&self->point);
  vec3 arm = sub3(self->point.pos, origin);
  vec scale = self->side * friction_scale(model, self);
  self->J[0] = wrench_at(arm, mul3(axes.x, self->side));
  self->J[1] = wrench_at(arm, mul3(axes.y, scale * friction[0]));
  self->J[2] = wrench_at(arm, mul3(axes.z, scale * friction[1]));
  if (self->dim <= 3) return;
  self->J[3] = screw_of(mul3(axes.x, scale * friction[2]), ZERO3);
  self->J[4] = screw_of(mul3(axes.y, scale * friction[3]), ZERO3);
  self->J[5] = screw_of(mul3(axes.z, scale * friction[4]), ZERO3);
}

// The first guess is that all edges are active, which takes fewer steps than the last
// accelerations.
INLINE void make_pyramid(contact *self, row_terms soft, const screw *velocity) {
  vec damping = -self->params.solver.B;
  vec normal = mul_add(screw_dot_add(&self->J[0], velocity, ZERO), damping, soft.aref_at_rest);
  for (int k = 1; k < self->dim; k++) {
    vec tangent = screw_dot_add(&self->J[k], velocity, ZERO) * damping;
    vec D = only(is_positive(self->params.friction[k - 1]), soft.D);
    // Without friction, the first edge is the normal.
    self->rows[2 * k - 2] =
        (row){.D = k == 1 ? soft.D : D, .aref = normal + tangent, .jar = splat(-1)};
    self->rows[2 * k - 1] = (row){.D = D, .aref = normal - tangent, .jar = splat(-1)};
  }
}

INLINE void make_cone(const es_lanes_model *model, contact *self, row_terms soft,
                      const screw *velocity, const screw *last) {
  elliptic_cone *cone = &self->cone;
  cone->mu = self->params.friction[0] * (1 / sqrt(model->impratio));
  cone->sliding_D = soft.D / mul_add(cone->mu, cone->mu, splat(1));
  UNROLLED for (int i = 0; i < DIM * (DIM + 1) / 2; i++) cone->tangents[i] = ZERO;
  for (int k = 0; k < self->dim; k++) {
    vec speed = screw_dot_add(&self->J[k], velocity, ZERO);
    vec aref = mul_add(speed, -self->params.solver.B, k ? ZERO : soft.aref_at_rest);
    self->rows[k] = (row){.D = soft.D, .aref = aref};
    cone->assumed[k] = screw_dot_add(&self->J[k], last, -aref);
    if (k) add_outer_screws(cone->tangents, &self->J[k], &self->J[k]);
  }
  cone->assumed[0] -= 2 * soft.aref_at_rest;  // it is quicker to start from too firm a contact
}

static void make_contact_row(const es_lanes_model *model, const link_pair *pair, contact *self,
                             row_terms soft, workspace *work) {
  coupled_row *coupled = self->coupled = new_coupled_row(work, false);
  for (int i = 0; i < 2; i++) {
    vec3 arm = sub3(self->point.pos, base_origin(model, work, pair->links[i]));
    coupled->links[i] = pair->links[i];
    coupled->wrenches[i] = wrench_at(arm, mul3(self->point.normal, i ? self->side : -self->side));
  }
  finish_coupled_row(model, work, coupled, soft, self->params.solver.B);
}

// An elliptic cone's first guess is that the joints accelerate as they last did. That is part of an
// env's state, so no result depends on how its steps are split into calls.
static void guess_accelerations(const es_lanes_model *model, workspace *work) {
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    link_state *state = &work->links[index];
    const vec *qacc = &work->qacc[link->dof];
    state->acceleration =
        link->joint == ES_LANES_FREE
            ? from_free_dofs(&state->frame, qacc)
            : screw_mul_add(&state->S, *qacc, &work->links[link->parent].acceleration);
  }
}

INLINE row_terms terms_of(const contact *self) {
  return get_row_terms(&self->params.solver, self->params.solver.margin - self->point.dist);
}

static void make_cones(const es_lanes_model *model, link_pair *pair, workspace *work) {
  const link_state *first = &work->links[pair->links[0]], *second = &work->links[pair->links[1]];
  screw velocity =
      relative_motion(model, work, pair, &first->frame.velocity, &second->frame.velocity);
  vec3 origin = base_origin(model, work, pair->links[1]);
  for (contact *self = pair->first; self; self = self->next) {
    self->coupled = NULL;
    find_contact_jacobian(model, origin, self);
    if (model->is_elliptic) {
      screw last = relative_acceleration(model, work, pair);
      make_cone(model, self, terms_of(self), &velocity, &last);
    } else {
      make_pyramid(self, terms_of(self), &velocity);
    }
  }
  if (!pair->links[0]) work->constraints[pair->links[1]].with_world = &pair->sum;
}

static __attribute__((noinline)) void make_contacts(const es_lanes_model *model, workspace *work) {
  if (model->is_elliptic) guess_accelerations(model, work);
  for (int i = 0; i < work->link_pair_count; i++) {
    link_pair *pair = work->link_pairs[i];
    if (!pair->has_rows) {
      make_cones(model, pair, work);
      continue;
    }
    for (contact *self = pair->first; self; self = self->next) {
      make_contact_row(model, pair, self, terms_of(self), work);
    }
  }
}

// Before a solve: brings each pair's `sum` up to date.
static __attribute__((noinline)) void sum_contacts(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < work->link_pair_count && !work->link_pairs[i]->has_rows; i++) {
    link_pair *pair = work->link_pairs[i];
    if (!pair->has_changed && !work->searches) continue;
    pair->sum = (articulated){0};
    for (contact *self = pair->first; self; self = self->next) {
      if (model->is_elliptic) {
        add_cone(self, &pair->sum);
      } else {
        add_pyramid(self, &pair->sum);
      }
    }
  }
}

// After it.
static __attribute__((noinline)) flips update_contacts(const es_lanes_model *model,
                                                       workspace *work) {
  flips found = {NO_LANES, 0};
  for (int i = 0; i < work->link_pair_count && !work->link_pairs[i]->has_rows; i++) {
    link_pair *pair = work->link_pairs[i];
    screw acceleration = relative_acceleration(model, work, pair);
    mask flipped = NO_LANES;
    for (contact *self = pair->first; self; self = self->next) {
      flipped |= model->is_elliptic ? update_cone(self, &acceleration, work->searches)
                                    : update_pyramid(self, &acceleration);
    }
    pair->has_changed = any(flipped);
    found.lanes |= flipped;
    if (pair->has_changed && !pair->links[0]) found.links |= link_bit(pair->links[1]);
  }
  return found;
}

#endif
