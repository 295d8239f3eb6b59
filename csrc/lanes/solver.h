// Finds the constraints' forces by Newton's method. With friction pyramids the cost is convex and
// piecewise quadratic, so a solve whose assumptions all come true is the exact minimum, and there
// is no tolerance to choose. Only a sliding elliptic cone has one, in cone.h.
//
// The lanes iterate together. One that is done keeps its assumptions, and so repeats its result.
#ifndef ENVSCALE_LANES_SOLVER_H
#define ENVSCALE_LANES_SOLVER_H

#include "lanes/coupling.h"
#include "lanes/line_search.h"
#include "lanes/tree.h"

// Full Newton steps are nearly always quickest, but they can cycle. After these a line search makes
// every step lower the cost.
#ifndef FULL_STEPS  // a test lowers it
#define FULL_STEPS 10
#endif
#define FULL_ELLIPTIC_STEPS 1
#define MAX_STEPS 100

INLINE flips step_on_tree(const es_lanes_model *model, problem kind, link_set changed,
                          workspace *work) {
  backward_pass(model, kind, changed, work);
  bool is_coupled = work->coupled_count || (kind == IN_SLOTS && work->pair_hessian.dofs);
  mask flipped = is_coupled ? couple(model, work) : NO_LANES;
  const vec *Dinv_u = is_coupled ? work->coupled_Dinv_u : work->Dinv_u;
  flips found = forward_pass(model, kind, work, Dinv_u, work->qacc);
  found.lanes |= flipped;
  return found;
}

static __attribute__((noinline)) flips step_with_cones(const es_lanes_model *model,
                                                       link_set changed, workspace *work) {
  sum_contacts(model, work);
  flips found = step_on_tree(model, IN_SLOTS, changed, work), more = update_contacts(model, work);
  return (flips){found.lanes | more.lanes, found.links | more.links};
}

static flips newton_step(const es_lanes_model *model, link_set changed, workspace *work) {
  if (has_cones(work)) return step_with_cones(model, changed, work);
  return step_on_tree(model, CONSTRAINED, changed, work);
}

static __attribute__((noinline)) void solve_with_line_search(const es_lanes_model *model,
                                                             workspace *work, mask searching) {
  line_search search;
  start_search(model, work, &search);
  work->searches = true;
  for (int step = 0; step < MAX_STEPS && any(searching); step++) {
    searching &= newton_step(model, ALL_LINKS, work).lanes;
    if (any(searching)) searching &= ~find_steps(&search);
    if (any(searching)) search_line(&search, searching);
  }
  // That brings back the jar of the lanes that are done.
  if (any(searching)) newton_step(model, ALL_LINKS, work);
  work->searches = false;
  // MuJoCo takes a step that has not converged, unless the step itself will show it to diverge.
  vec largest = ZERO;
  for (int i = 0; i < model->nv; i++) largest = greater(largest, magnitude(work->qacc[i]));
  work->fallback |= searching & below(largest, splat(1e30));
}

INLINE void solve(const es_lanes_model *model, workspace *work) {
  work->pair_hessian.dofs = 0;
  if (work->link_pair_count) make_contacts(model, work);
  if (has_cones(work)) find_pattern(model, work);
  flips flipped = {.links = ALL_LINKS};
  int full_steps = model->is_elliptic ? FULL_ELLIPTIC_STEPS : FULL_STEPS;
  for (int step = 0; step < full_steps; step++) {
    flipped = newton_step(model, flipped.links, work);
    flipped.lanes &= ~work->fallback;
    if (!any(flipped.lanes)) return;
  }
  solve_with_line_search(model, work, flipped.lanes);
}

#endif
