// Finds the active rows. The cost is convex and piecewise quadratic, so a solve whose assumptions
// all come true is the exact minimum, and there is no tolerance to choose.
//
// The lanes iterate together. One that is done keeps its assumptions, and so repeats its result.
#ifndef ENVSCALE_LANES_SOLVER_H
#define ENVSCALE_LANES_SOLVER_H

#include "lanes/coupling.h"

// Full Newton steps are nearly always quickest, but they can cycle. After these a line search makes
// every step lower the cost.
#ifndef FULL_STEPS  // a test lowers it
#define FULL_STEPS 10
#endif
#define MAX_STEPS 100
#define BISECTIONS 40

typedef struct search_row search_row;

static flips newton_step(const es_lanes_model *model, link_set changed, workspace *work) {
  backward_pass(model, CONSTRAINED, changed, work);
  mask flipped = work->coupled_count ? couple(model, work) : NO_LANES;
  const vec *Dinv_u = work->coupled_count ? work->coupled_Dinv_u : work->Dinv_u;
  flips found = forward_pass(model, CONSTRAINED, work, Dinv_u, work->qacc);
  found.lanes |= flipped;
  return found;
}

INLINE vec force_of(const row *self) { return -(self->active_D * self->jar); }

INLINE vec friction_force(const friction *self) { return force_of(&self->row) + self->sliding; }

INLINE vec last_force(const search_row *self) {
  return self->friction ? friction_force(self->friction) : force_of(self->row);
}

INLINE search_row one_sided(row *self) {
  return (search_row){self, NULL, ZERO, splat(INFINITY), self->jar, force_of(self)};
}

// Takes the last solve as the best point so far. Returns the number of rows.
static int start_search(const es_lanes_model *model, workspace *work) {
  search_row *next = work->search;
  for (int index = 1; index < model->link_count; index++) {
    const link_constraints *found = &work->constraints[index];
    if (found->has_limit) *next++ = one_sided(&work->links[index].limit);
    for (int c = found->first_contact; c < found->contact_end; c++) {
      for (int e = 0; e < EDGES; e++)
        *next++ = one_sided(&work->contacts[work->touching[c]].edges[e]);
    }
    if (model->links[index].has_friction) {
      friction *self = &work->frictions[index];
      vec loss = work->params.dofs[model->links[index].dof].frictionloss;
      *next++ = (search_row){&self->row, self, -loss, loss, self->row.jar, friction_force(self)};
    }
  }
  for (int i = 0; i < work->coupled_count; i++) *next++ = one_sided(&work->coupled[i].row);
  return (int)(next - work->search);
}

INLINE vec between(vec from, vec to, vec fraction) { return mul_add(to - from, fraction, from); }

// The cost's slope on the way from the best point to the last solve. Both ends balance their
// row forces, and so does every point between, which lets the rows stand in for the mass matrix.
static vec slope_at(const search_row *rows, int count, vec fraction) {
  vec slope = ZERO;
  for (const search_row *best = rows; best < rows + count; best++) {
    const row *last = best->row;
    vec force = -last->D * between(best->jar, last->jar, fraction);
    force = lesser(greater(force, best->least), best->most);
    vec imbalance = between(best->force, last_force(best), fraction) - force;
    slope = mul_add(last->jar - best->jar, imbalance, slope);
  }
  return slope;
}

// Whether the last solve is the best point again: then only rounding flips a row that is at zero.
static mask has_stalled(const search_row *rows, int count) {
  vec change = ZERO, size = ZERO;
  for (const search_row *best = rows; best < rows + count; best++) {
    const row *last = best->row;
    vec step = last->jar - best->jar;
    change = mul_add(last->D * step, step, change);
    size = mul_add(last->D * last->aref, last->aref, size);
    size = mul_add(last->D * last->jar, last->jar, size);
  }
  return ~below(1e-22 * size, change);
}

// Moves the best point to the lowest cost on that way, and sets up the next solve from there.
static void search_line(search_row *rows, int count, mask searching) {
  vec low = ZERO, high = splat(1);
  for (int i = 0; i < BISECTIONS; i++) {
    vec middle = 0.5 * (low + high);
    mask is_falling = is_negative(slope_at(rows, count, middle));
    low = choose(is_falling, middle, low);
    high = choose(is_falling, high, middle);
  }
  for (search_row *best = rows; best < rows + count; best++) {
    row *last = best->row;
    best->force = between(best->force, last_force(best), high);
    best->jar = between(best->jar, last->jar, high);
    // A lane that is done gets a jar from which the same assumption follows again.
    vec as_before = best->friction ? -1e100 * best->friction->sliding : -last->active_D;
    last->jar = choose(searching, best->jar, as_before);
  }
}

static __attribute__((cold)) void solve_with_line_search(const es_lanes_model *model,
                                                         workspace *work, mask searching) {
  int count = start_search(model, work);
  work->searches = true;
  for (int step = FULL_STEPS; step < MAX_STEPS && any(searching); step++) {
    searching &= newton_step(model, ALL_LINKS, work).lanes;
    searching &= ~has_stalled(work->search, count);
    if (any(searching)) search_line(work->search, count, searching);
  }
  // That brings back the jar of the lanes that are done.
  if (any(searching)) newton_step(model, ALL_LINKS, work);
  work->searches = false;
  work->fallback |= searching;
}

INLINE void solve(const es_lanes_model *model, workspace *work) {
  flips flipped = {.links = ALL_LINKS};
  for (int step = 0; step < FULL_STEPS; step++) {
    flipped = newton_step(model, flipped.links, work);
    flipped.lanes &= ~work->fallback;
    if (!any(flipped.lanes)) return;
  }
  solve_with_line_search(model, work, flipped.lanes);
}

#endif
