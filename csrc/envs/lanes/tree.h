// Accelerations in time linear in the number of links, by the articulated-body algorithm.
//
// Once it is known which rows push, a floor contact is only more inertia and force on its link, and
// a limit is more of both on its joint. So one sweep up the tree and one down make a whole Newton
// step of MuJoCo's constraint problem, with no mass matrix, Jacobian or Hessian.
#ifndef ENVSCALE_LANES_TREE_H
#define ENVSCALE_LANES_TREE_H

#include "envs/lanes/workspace.h"

typedef enum problem {
  CONSTRAINED,  // qacc under the joint forces and the rows assumed to push
  DAMPED,       // qacc under (mass matrix + timestep * damping) and joint_force, all else left out
} problem;

INLINE vec assume(row *self) {
  return self->pushing = only(is_negative(self->surplus), self->weight);
}

// Returns the lanes in which the assumption about this row was wrong.
INLINE mask review(row *self, vec acceleration) {
  self->surplus = acceleration - self->target;
  return (is_negative(self->surplus) & is_positive(self->weight)) ^ is_positive(self->pushing);
}

INLINE double joint_inertia(const es_lanes_model *model, int dof, problem kind) {
  const es_lanes_dof *self = &model->dofs[dof];
  return kind == DAMPED ? self->armature + model->timestep * self->damping : self->armature;
}

INLINE void load_contacts(int index, workspace *work, articulated *body) {
  const link_constraints *found = &work->constraints[index];
  for (int c = found->first_contact; c < found->contact_end; c++) {
    contact *self = &work->contacts[work->touching[c]];
    vec masses[EDGES], forces[EDGES];
    UNROLLED for (int e = 0; e < EDGES; e++) {
      masses[e] = assume(&self->edges[e]);
      forces[e] = masses[e] * self->edges[e].target;
    }
    load_edges(&self->touch, masses, forces, body);
  }
}

INLINE mask review_contacts(int index, workspace *work, const screw *acceleration) {
  const link_constraints *found = &work->constraints[index];
  mask wrong = NO_LANES;
  for (int c = found->first_contact; c < found->contact_end; c++) {
    contact *self = &work->contacts[work->touching[c]];
    vec edges[EDGES];
    along_edges(&self->touch, acceleration, edges);
    UNROLLED for (int e = 0; e < EDGES; e++) wrong |= review(&self->edges[e], edges[e]);
  }
  return wrong;
}

INLINE void solve_free_joint(const es_lanes_model *model, int index, problem kind, workspace *work,
                             articulated *body) {
  int dof = model->links[index].dof;
  link_state *state = &work->links[index];
  screw force = from_free_dofs(&state->frame, &work->joint_force[dof]);
  UNROLLED for (int i = 0; i < DIM; i++) {
    body->inertia[entry(i, i)] += joint_inertia(model, dof + free_dof(i), kind);
    body->force.at[i] += force.at[i];
  }
  state->acceleration = accelerate_freely(body);
}

// Leaves in `body` what the parent feels through the joint.
INLINE void release_joint(const es_lanes_model *model, int index, problem kind, workspace *work,
                          articulated *body) {
  int dof = model->links[index].dof;
  link_state *state = &work->links[index];
  vec inertia = splat(joint_inertia(model, dof, kind)), force = work->joint_force[dof];
  if (kind == CONSTRAINED && work->constraints[index].has_limit) {
    vec mass = assume(&state->limit);
    inertia += mass;
    force = mul_add(mass * state->limit_side, state->limit.target, force);
  }
  screw momentum = inertia_times(body, &state->axis);
  vec inverse = 1 / screw_dot_add(&state->axis, &momentum, inertia);
  vec unheld = screw_dot_add(&state->axis, &body->force, force) * inverse;
  state->unheld = unheld;
  body->force = screw_mul_add(&momentum, -unheld, &body->force);
  UNROLLED for (int i = 0; i < DIM; i++) {
    vec response = state->response.at[i] = momentum.at[i] * inverse;
    UNROLLED for (int j = 0; j <= i; j++) {
      body->inertia[entry(i, j)] = mul_add(-response, momentum.at[j], body->inertia[entry(i, j)]);
    }
  }
}

INLINE void sweep_up(const es_lanes_model *model, problem kind, workspace *work) {
  bool has_children[ES_LANES_MAX_LINKS] = {0};
  for (int index = model->link_count - 1; index > 0; index--) {
    const es_lanes_link *link = &model->links[index];
    articulated body = articulate(link, &work->links[index].body);
    if (kind == DAMPED) body.force = (screw){0};
    if (has_children[index]) add_articulated(&body, &work->links[index].children);
    if (kind == CONSTRAINED) load_contacts(index, work, &body);
    if (link->joint == ES_LANES_FREE) {
      solve_free_joint(model, index, kind, work, &body);
      continue;
    }
    release_joint(model, index, kind, work, &body);
    articulated *siblings = &work->links[link->parent].children;
    if (has_children[link->parent]) add_articulated(&body, siblings);
    *siblings = body;
    has_children[link->parent] = true;
  }
}

// Writes `qacc`, and returns the lanes in which some row did not act as assumed.
INLINE mask sweep_down(const es_lanes_model *model, problem kind, workspace *work, vec *qacc) {
  mask wrong = NO_LANES;
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    link_state *state = &work->links[index];
    if (link->joint == ES_LANES_FREE) {
      to_free_dofs(&state->frame, &state->acceleration, &qacc[link->dof]);
    } else {
      const screw *above = &work->links[link->parent].acceleration;
      vec own = qacc[link->dof] = -screw_dot_add(&state->response, above, -state->unheld);
      state->acceleration = screw_mul_add(&state->axis, own, above);
      if (kind == CONSTRAINED && work->constraints[index].has_limit) {
        wrong |= review(&state->limit, own * state->limit_side);
      }
    }
    if (kind == CONSTRAINED) wrong |= review_contacts(index, work, &state->acceleration);
  }
  return wrong;
}

#endif
