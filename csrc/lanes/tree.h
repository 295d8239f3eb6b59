// Accelerations in time linear in the number of links, by the articulated-body algorithm.
//
// Once it is known which rows push, a floor contact is only more inertia and force on its link, and
// a limit or friction is more of both on its joint. So one sweep up the tree and one down make a
// whole Newton step of MuJoCo's constraint problem, with no mass matrix, Jacobian or Hessian.
#ifndef ENVSCALE_LANES_TREE_H
#define ENVSCALE_LANES_TREE_H

#include "lanes/workspace.h"

typedef enum problem {
  CONSTRAINED,  // qacc under the joint forces and the rows assumed to push
  DAMPED,       // qacc under (mass matrix + timestep * damping) and joint_force, all else left out
} problem;

typedef uint64_t link_set;  // as in es_lanes_limb
#define ALL_LINKS UINT64_MAX

// Where some row did not act as assumed.
typedef struct mistakes {
  mask lanes;
  link_set links;
} mistakes;

INLINE vec assume(row *self) {
  return self->pushing = only(is_negative(self->surplus), self->weight);
}

// Returns the lanes in which the assumption about this row was wrong.
INLINE mask review(row *self, vec acceleration) {
  self->surplus = acceleration - self->target;
  return (is_negative(self->surplus) & is_positive(self->weight)) ^ is_positive(self->pushing);
}

// A joint that is told to slide the other way is assumed to stick first, or Newton's steps would
// often swing between the two. That is spared where the turned force could not stop it: at MuJoCo's
// usual impedance, turning it takes back 18 times the loss from what is wanted.
INLINE void assume_friction(friction *self, vec loss, bool searches) {
  vec wanted = -self->row.weight * self->row.surplus;
  mask sticks = below(magnitude(wanted), loss);
  if (!searches)
    sticks |= is_negative(wanted * self->sliding) & below(magnitude(wanted), 20 * loss);
  self->row.pushing = only(sticks, self->row.weight);
  self->sliding = only(~sticks, choose(is_negative(wanted), -loss, loss));
}

INLINE mask review_friction(friction *self, vec loss, vec acceleration) {
  self->row.surplus = acceleration - self->row.target;
  vec wanted = -self->row.weight * self->row.surplus;
  mask sticks = below(magnitude(wanted), loss);
  return (sticks ^ is_positive(self->row.pushing)) | is_negative(wanted * self->sliding);
}

INLINE vec joint_inertia(const workspace *work, int dof, problem kind) {
  vec armature = work->numbers.dofs[dof].armature;
  return kind == DAMPED ? armature + work->resistance[dof] : armature;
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
  vec inertias[DIM];
  UNROLLED for (int i = 0; i < DIM; i++) inertias[i] = joint_inertia(work, dof + free_dof(i), kind);
  add_free_inertias(&state->frame, inertias, body);
  add_screw(&body->force, &force);
  eliminate(body, &work->unheld[dof], &work->ease[dof]);
  work->roots[dof / DIM] = *body;
}

// Leaves in `body` what the parent feels through the joint.
INLINE void release_joint(const es_lanes_model *model, int index, problem kind, workspace *work,
                          articulated *body) {
  int dof = model->links[index].dof;
  link_state *state = &work->links[index];
  vec inertia = joint_inertia(work, dof, kind), force = work->joint_force[dof];
  if (kind == CONSTRAINED && work->constraints[index].has_limit) {
    vec mass = assume(&state->limit);
    inertia += mass;
    force = mul_add(mass * state->limit_side, state->limit.target, force);
  }
  if (kind == CONSTRAINED && RARELY(model->links[index].has_friction)) {
    friction *self = &work->frictions[index];
    assume_friction(self, work->numbers.dofs[dof].friction_loss, work->searches);
    inertia += self->row.pushing;
    force += mul_add(self->row.pushing, self->row.target, self->sliding);
  }
  screw momentum = inertia_times(body, &state->axis);
  vec inverse = 1 / screw_dot_add(&state->axis, &momentum, inertia);
  vec unheld = screw_dot_add(&state->axis, &body->force, force) * inverse;
  work->unheld[dof] = unheld, work->ease[dof] = inverse;
  body->force = screw_mul_add(&momentum, -unheld, &body->force);
  UNROLLED for (int i = 0; i < DIM; i++) {
    vec response = state->response.at[i] = momentum.at[i] * inverse;
    UNROLLED for (int j = 0; j <= i; j++) {
      body->inertia[entry(i, j)] = mul_add(-response, momentum.at[j], body->inertia[entry(i, j)]);
    }
  }
}

INLINE void sweep_limb(const es_lanes_model *model, int limb, problem kind, workspace *work) {
  const es_lanes_limb *limbs = model->limbs;
  articulated body = {0};
  for (int child = limbs[limb].first_child; child >= 0; child = limbs[child].next_sibling) {
    add_articulated(&body, &work->limbs[child]);
  }
  for (int index = limbs[limb].last_link; index >= limbs[limb].first_link; index--) {
    add_inertia(&work->numbers.links[index], &work->links[index].body, &body);
    if (kind == CONSTRAINED) {
      add_screw(&body.force, &work->links[index].body.force);
      load_contacts(index, work, &body);
    }
    if (model->links[index].joint == ES_LANES_FREE) {
      solve_free_joint(model, index, kind, work, &body);
      return;
    }
    release_joint(model, index, kind, work, &body);
  }
  work->limbs[limb] = body;
}

// A limb with no changed link in or below it would come out as it did last time.
INLINE void sweep_up(const es_lanes_model *model, problem kind, link_set changed, workspace *work) {
  for (int limb = model->limb_count - 1; limb >= 0; limb--) {
    if (model->limbs[limb].subtree & changed) sweep_limb(model, limb, kind, work);
  }
}

// Writes `qacc`.
INLINE mistakes sweep_down(const es_lanes_model *model, problem kind, workspace *work,
                           const vec *unheld, vec *qacc) {
  mistakes found = {NO_LANES, 0};
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    link_state *state = &work->links[index];
    mask wrong = NO_LANES;
    if (link->joint == ES_LANES_FREE) {
      state->acceleration = substitute(&work->roots[link->dof / DIM], &unheld[link->dof]);
      to_free_dofs(&state->frame, &state->acceleration, &qacc[link->dof]);
    } else {
      const screw *above = &work->links[link->parent].acceleration;
      vec own = qacc[link->dof] = -screw_dot_add(&state->response, above, -unheld[link->dof]);
      state->acceleration = screw_mul_add(&state->axis, own, above);
      if (kind == CONSTRAINED && work->constraints[index].has_limit) {
        wrong = review(&state->limit, own * state->limit_side);
      }
      if (kind == CONSTRAINED && RARELY(link->has_friction)) {
        vec loss = work->numbers.dofs[link->dof].friction_loss;
        wrong |= review_friction(&work->frictions[index], loss, own);
      }
    }
    if (kind == CONSTRAINED) wrong |= review_contacts(index, work, &state->acceleration);
    found.lanes |= wrong;
    found.links |= (link_set)any(wrong) << (index - 1);
  }
  return found;
}

#endif
