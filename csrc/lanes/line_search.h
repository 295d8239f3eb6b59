// The search for the lowest cost on the way from the best point so far to the last solve.
//
// Both ends balance their rows' forces, and so does every point on their line. That lets the rows
// stand in for the mass matrix.
#ifndef ENVSCALE_LANES_LINE_SEARCH_H
#define ENVSCALE_LANES_LINE_SEARCH_H

#include "lanes/cone.h"

#define MAX_TRIALS 30
#define FLAT_ENOUGH 0.02  // of the slope at the start
#define FARTHEST 4        // in whole steps

typedef struct line_search {
  search_row *rows;
  search_row *cone_rows, *end;  // those of the elliptic cones come last, in their slots' order
  int cone_count;
  contact *cones[MAX_CONTACTS];
} line_search;

INLINE vec last_force(const search_row *self) {
  if (self->cone_force) return *self->cone_force;
  return self->friction ? friction_force(self->friction) : force_of(self->row);
}

INLINE search_row one_sided(row *self) {
  return (search_row){
      .row = self, .most = splat(INFINITY), .jar = self->jar, .force = force_of(self)};
}

static search_row *list_tree_rows(const es_lanes_model *model, workspace *work, search_row *next) {
  for (int index = 1; index < model->link_count; index++) {
    const link_constraints *found = &work->constraints[index];
    if (found->has_limit) *next++ = one_sided(&work->links[index].limit);
    for (int c = found->first_contact; c < found->contact_end; c++) {
      row *edges = work->floor_contacts[work->touching[c]].edges;
      for (int e = 0; e < EDGES; e++) *next++ = one_sided(&edges[e]);
    }
    if (model->links[index].has_friction) {
      friction_loss *self = &work->frictions[index];
      vec loss = work->params.dofs[model->links[index].dof].frictionloss;
      *next++ = (search_row){.row = &self->row,
                             .friction = self,
                             .least = -loss,
                             .most = loss,
                             .jar = self->row.jar,
                             .force = friction_force(self)};
    }
  }
  return next;
}

// Takes the last solve as the best point so far.
static void start_search(const es_lanes_model *model, workspace *work, line_search *self) {
  search_row *next = list_tree_rows(model, work, self->rows = work->search);
  for (int i = 0; i < work->coupled_count; i++, next++) {
    *next = one_sided(&work->coupled[i].row);
    if (work->coupled[i].is_equality) next->least = splat(-INFINITY);
  }
  self->cone_rows = next;
  self->cone_count = 0;
  for (int i = 0; i < work->link_pair_count && !work->link_pairs[i]->has_rows; i++) {
    for (contact *slot = work->link_pairs[i]->first; slot; slot = slot->next) {
      if (!model->is_elliptic) {
        for (int e = 0; e < edge_count(slot); e++) *next++ = one_sided(&slot->rows[e]);
        self->cone_rows = next;
        continue;
      }
      self->cones[self->cone_count++] = slot;
      for (int k = 0; k < slot->dim; k++, next++) {
        *next = one_sided(&slot->rows[k]);
        next->cone_force = &slot->cone.forces[k];
        next->force = slot->cone.forces[k];
      }
    }
  }
  self->end = next;
}

// Sets each row's steps. Returns the lanes in which the last solve is the best point again: there
// only rounding flips a row that is at zero.
static mask find_steps(const line_search *self) {
  vec change = ZERO, size = ZERO;
  for (search_row *best = self->rows; best < self->end; best++) {
    const row *last = best->row;
    best->jar_step = last->jar - best->jar;
    best->force_step = last_force(best) - best->force;
    change = mul_add(last->D * best->jar_step, best->jar_step, change);
    size = mul_add(last->D * last->aref, last->aref, size);
    size = mul_add(last->D * last->jar, last->jar, size);
  }
  return ~below(1e-22 * size, change);
}

typedef struct derivatives {
  vec slope, curvature;
} derivatives;

// `force` is what the row's jar calls for, and `stiffness` how fast that falls along the line.
INLINE void add_derivatives(const search_row *self, vec fraction, vec force, vec stiffness,
                            derivatives *sum) {
  vec imbalance = mul_add(self->force_step, fraction, self->force) - force;
  sum->slope = mul_add(self->jar_step, imbalance, sum->slope);
  sum->curvature = mul_add(self->jar_step, self->force_step + stiffness, sum->curvature);
}

static derivatives derivatives_at(const line_search *self, vec fraction) {
  derivatives sum = {ZERO, ZERO};
  const search_row *best = self->rows;
  for (; best < self->cone_rows; best++) {
    vec D = best->row->D, unclamped = -D * mul_add(best->jar_step, fraction, best->jar);
    mask is_free = below(best->least, unclamped) & below(unclamped, best->most);
    vec force = lesser(greater(unclamped, best->least), best->most);
    add_derivatives(best, fraction, force, only(is_free, D * best->jar_step), &sum);
  }
  for (int i = 0; i < self->cone_count; i++) {
    const contact *slot = self->cones[i];
    vec jar[MAX_CONDIM], step[MAX_CONDIM], stiffness[MAX_CONDIM];
    int k = 0;
    do {
      step[k] = best[k].jar_step;
      jar[k] = mul_add(step[k], fraction, best[k].jar);
    } while (++k < slot->dim);
    cone_hessian H = cone_hessian_at(slot, jar);
    cone_times(slot, &H, jar, step, stiffness);
    vec normal = H.normal * mul_add(H.lean, tangential_dot(slot, jar, jar), -jar[0]);
    for (k = 0; k < slot->dim; k++, best++) {
      add_derivatives(best, fraction, k ? -H.tangential * jar[k] : normal, stiffness[k], &sum);
    }
  }
  return sum;
}

// Newton's method on the slope, with bisection where that leaves the bracket.
static vec find_lowest(const line_search *self, mask searching) {
  vec flat = FLAT_ENOUGH * magnitude(derivatives_at(self, ZERO).slope);
  vec low = ZERO, high = splat(FARTHEST), fraction = splat(1);
  for (int trial = 0; trial < MAX_TRIALS; trial++) {
    derivatives here = derivatives_at(self, fraction);
    searching &= below(flat, magnitude(here.slope));
    if (!any(searching)) break;
    low = choose(is_negative(here.slope), fraction, low);
    high = choose(is_negative(here.slope), high, fraction);
    vec next = fraction - here.slope / here.curvature;
    next = choose(below(low, next) & below(next, high), next, 0.5 * (low + high));
    fraction = choose(searching, next, fraction);
  }
  return fraction;
}

// Moves the best point there, and sets up the next solve from it.
static void search_line(const line_search *self, mask searching) {
  vec fraction = find_lowest(self, searching);
  for (search_row *best = self->rows; best < self->end; best++) {
    best->force = mul_add(best->force_step, fraction, best->force);
    best->jar = mul_add(best->jar_step, fraction, best->jar);
    // A lane that is done gets a jar from which the same assumption follows again.
    vec as_before = best->friction ? -1e100 * best->friction->sliding : -best->row->active_D;
    best->row->jar = choose(searching, best->jar, as_before);
  }
  for (int i = 0; i < self->cone_count; i++) {
    contact *slot = self->cones[i];
    for (int k = 0; k < slot->dim; k++) {
      slot->cone.assumed[k] = choose(searching, slot->rows[k].jar, slot->cone.assumed[k]);
    }
  }
}

#endif
