// Finds which rows push. The cost is convex and piecewise quadratic, so a solve whose assumptions
// all come true is the exact minimum, and there is no tolerance to choose.
//
// The lanes iterate together. One that is done keeps its assumptions, and so repeats its result.
#ifndef ENVSCALE_LANES_SOLVER_H
#define ENVSCALE_LANES_SOLVER_H

#include "envs/lanes/tree.h"

// Full Newton steps are nearly always quickest, but they can cycle. After these a line search makes
// every step lower the cost.
#ifndef FULL_STEPS  // a test lowers it
#define FULL_STEPS 6
#endif
#define MAX_STEPS 100
#define BISECTIONS 40

typedef struct search_row search_row;

static mistakes newton_step(const es_lanes_model *model, link_set changed, workspace *work) {
  sweep_up(model, CONSTRAINED, changed, work);
  return sweep_down(model, CONSTRAINED, work, work->qacc);
}

INLINE vec force_of(const row *self) { return -(self->pushing * self->surplus); }

// Takes the last solve as the best point so far. Returns the number of rows.
static int start_search(const es_lanes_model *model, workspace *work) {
  int count = 0;
  for (int index = 1; index < model->link_count; index++) {
    const link_constraints *found = &work->constraints[index];
    if (found->has_limit) work->search[count++].row = &work->links[index].limit;
    for (int c = found->first_contact; c < found->contact_end; c++) {
      row *edges = work->contacts[work->touching[c]].edges;
      for (int e = 0; e < EDGES; e++) work->search[count++].row = &edges[e];
    }
  }
  for (search_row *best = work->search; best < work->search + count; best++) {
    best->surplus = best->row->surplus;
    best->force = force_of(best->row);
  }
  return count;
}

INLINE vec between(vec from, vec to, vec fraction) { return mul_add(to - from, fraction, from); }

// The cost's slope on the way from the best point to the last solve. Both ends balance their
// row forces, and so does every point between, which lets the rows stand in for the mass matrix.
static vec slope_at(const search_row *rows, int count, vec fraction) {
  vec slope = ZERO;
  for (const search_row *best = rows; best < rows + count; best++) {
    const row *last = best->row;
    vec shortfall = lesser(between(best->surplus, last->surplus, fraction), ZERO);
    vec imbalance =
        mul_add(last->weight, shortfall, between(best->force, force_of(last), fraction));
    slope = mul_add(last->surplus - best->surplus, imbalance, slope);
  }
  return slope;
}

// Whether the last solve is the best point again: then only rounding flips a row that is at zero.
static mask has_stalled(const search_row *rows, int count) {
  vec change = ZERO, size = ZERO;
  for (const search_row *best = rows; best < rows + count; best++) {
    const row *last = best->row;
    vec step = last->surplus - best->surplus;
    change = mul_add(last->weight * step, step, change);
    size = mul_add(last->weight * last->target, last->target, size);
    size = mul_add(last->weight * last->surplus, last->surplus, size);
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
    best->force = between(best->force, force_of(last), high);
    best->surplus = between(best->surplus, last->surplus, high);
    last->surplus = choose(searching, best->surplus, -last->pushing);
  }
}

static __attribute__((cold)) void solve_with_care(const es_lanes_model *model, workspace *work,
                                                  mask searching) {
  int count = start_search(model, work);
  for (int step = FULL_STEPS; step < MAX_STEPS; step++) {
    searching &= newton_step(model, ALL_LINKS, work).lanes;
    searching &= ~has_stalled(work->search, count);
    if (!any(searching)) return;
    search_line(work->search, count, searching);
  }
  newton_step(model, ALL_LINKS, work);  // brings back the surpluses of the lanes that are done
  work->unsolved |= searching;
}

INLINE void solve(const es_lanes_model *model, workspace *work) {
  mistakes wrong = {.links = ALL_LINKS};
  for (int step = 0; step < FULL_STEPS; step++) {
    wrong = newton_step(model, wrong.links, work);
    if (!wrong.links) return;
  }
  solve_with_care(model, work, wrong.lanes);
}

#endif
