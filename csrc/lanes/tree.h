// Accelerations in time linear in the number of links, by the articulated-body algorithm.
//
// Once the active rows are known, a contact with the world is only more inertia and force on its
// link, and a limit or friction is more of both on its joint. So one backward and one forward pass
// make a whole Newton step of MuJoCo's constraint problem, with no mass matrix, Jacobian or
// Hessian.
#ifndef ENVSCALE_LANES_TREE_H
#define ENVSCALE_LANES_TREE_H

#include "lanes/workspace.h"

typedef enum problem {
  CONSTRAINED,  // qacc under the joint forces and the rows taken as active
  IN_SLOTS,     // the same, where some lane has contacts in slots
  DAMPED,       // qacc under (mass matrix + timestep * damping) and tau, all else left out
} problem;

// A joint that is told to slide the other way is assumed to stick first, or Newton's steps would
// often swing between the two. That is spared where the reversed force could not stop it: at
// MuJoCo's usual impedance, reversing it takes 18 times the loss off the unclamped force.
INLINE void activate_friction(friction_loss *self, vec loss, bool searches) {
  vec unclamped = -self->row.D * self->row.jar;
  mask sticks = below(magnitude(unclamped), loss);
  if (!searches)
    sticks |= is_negative(unclamped * self->sliding) & below(magnitude(unclamped), 20 * loss);
  self->row.active_D = only(sticks, self->row.D);
  self->sliding = only(~sticks, choose(is_negative(unclamped), -loss, loss));
}

INLINE mask update_friction(friction_loss *self, vec loss, vec acceleration) {
  self->row.jar = acceleration - self->row.aref;
  vec unclamped = -self->row.D * self->row.jar;
  mask sticks = below(magnitude(unclamped), loss);
  return (sticks ^ is_positive(self->row.active_D)) | is_negative(unclamped * self->sliding);
}

INLINE vec joint_inertia(const workspace *work, int dof, problem kind) {
  vec armature = work->params.dofs[dof].armature;
  return kind == DAMPED ? armature + work->implicit_damping[dof] : armature;
}

INLINE void add_floor_contacts(int index, workspace *work, articulated *body) {
  const link_constraints *found = &work->constraints[index];
  for (int c = found->first_contact; c < found->contact_end; c++) {
    floor_contact *self = &work->floor_contacts[work->touching[c]];
    vec D[EDGES], forces[EDGES];
    UNROLLED for (int e = 0; e < EDGES; e++) {
      D[e] = activate(&self->edges[e]);
      forces[e] = D[e] * self->edges[e].aref;
    }
    add_edges(&self->pyramid, D, forces, body);
  }
}

INLINE mask update_floor_contacts(int index, workspace *work, const screw *acceleration) {
  const link_constraints *found = &work->constraints[index];
  mask flipped = NO_LANES;
  for (int c = found->first_contact; c < found->contact_end; c++) {
    floor_contact *self = &work->floor_contacts[work->touching[c]];
    vec edges[EDGES];
    along_edges(&self->pyramid, acceleration, edges);
    UNROLLED for (int e = 0; e < EDGES; e++) flipped |= update_row(&self->edges[e], edges[e]);
  }
  return flipped;
}

INLINE void solve_free_joint(const es_lanes_model *model, int index, problem kind, workspace *work,
                             articulated *body) {
  int dof = model->links[index].dof;
  link_state *state = &work->links[index];
  screw force = from_free_dofs(&state->frame, &work->tau[dof]);
  vec inertias[DIM];
  UNROLLED for (int i = 0; i < DIM; i++) inertias[i] = joint_inertia(work, dof + free_dof(i), kind);
  add_free_inertias(&state->frame, inertias, body);
  add_screw(&body->force, &force);
  eliminate(body, &work->Dinv_u[dof], &work->Dinv[dof]);
  work->roots[dof / DIM] = *body;
}

// Leaves in `body` the articulated inertia and force that reach the parent.
INLINE void articulate_joint(const es_lanes_model *model, int index, problem kind, workspace *work,
                             articulated *body) {
  int dof = model->links[index].dof;
  link_state *state = &work->links[index];
  vec inertia = joint_inertia(work, dof, kind), force = work->tau[dof];
  if (kind != DAMPED && work->constraints[index].has_limit) {
    vec mass = activate(&state->limit);
    inertia += mass;
    force = mul_add(mass * state->limit_side, state->limit.aref, force);
  }
  if (kind != DAMPED && RARELY(model->links[index].has_friction)) {
    friction_loss *self = &work->frictions[index];
    activate_friction(self, work->params.dofs[dof].frictionloss, work->searches);
    inertia += self->row.active_D;
    force += mul_add(self->row.active_D, self->row.aref, self->sliding);
  }
  screw U = inertia_times(body, &state->S);
  vec inverse = 1 / screw_dot_add(&state->S, &U, inertia);
  vec Dinv_u = screw_dot_add(&state->S, &body->force, force) * inverse;
  work->Dinv_u[dof] = Dinv_u, work->Dinv[dof] = inverse;
  body->force = screw_mul_add(&U, -Dinv_u, &body->force);
  UNROLLED for (int i = 0; i < DIM; i++) {
    vec UDinv = state->UDinv.at[i] = U.at[i] * inverse;
    UNROLLED for (int j = 0; j <= i; j++) {
      body->inertia[entry(i, j)] = mul_add(-UDinv, U.at[j], body->inertia[entry(i, j)]);
    }
  }
}

INLINE void backward_branch(const es_lanes_model *model, int branch, problem kind,
                            workspace *work) {
  const es_lanes_branch *branches = model->branches;
  articulated body = {0};
  for (int child = branches[branch].first_child; child >= 0; child = branches[child].next_sibling) {
    add_articulated(&body, &work->branches[child]);
  }
  for (int index = branches[branch].last_link; index >= branches[branch].first_link; index--) {
    add_inertia(&work->params.links[index], &work->links[index].body, &body);
    if (kind != DAMPED) {
      add_screw(&body.force, &work->links[index].body.force);
      add_floor_contacts(index, work, &body);
      const articulated *with_world = work->constraints[index].with_world;
      if (kind == IN_SLOTS && with_world) add_articulated(&body, with_world);
    }
    if (model->links[index].joint == ES_LANES_FREE) {
      solve_free_joint(model, index, kind, work, &body);
      return;
    }
    articulate_joint(model, index, kind, work, &body);
  }
  work->branches[branch] = body;
}

// A branch with no changed link in or below it would come out as it did last time.
INLINE void backward_pass(const es_lanes_model *model, problem kind, link_set changed,
                          workspace *work) {
  for (int branch = model->branch_count - 1; branch >= 0; branch--) {
    if (model->branches[branch].subtree & changed) backward_branch(model, branch, kind, work);
  }
}

// Writes `qacc`.
INLINE flips forward_pass(const es_lanes_model *model, problem kind, workspace *work,
                          const vec *Dinv_u, vec *qacc) {
  flips found = {NO_LANES, 0};
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    link_state *state = &work->links[index];
    mask flipped = NO_LANES;
    if (link->joint == ES_LANES_FREE) {
      state->acceleration = substitute(&work->roots[link->dof / DIM], &Dinv_u[link->dof]);
      to_free_dofs(&state->frame, &state->acceleration, &qacc[link->dof]);
    } else {
      const screw *above = &work->links[link->parent].acceleration;
      vec own = qacc[link->dof] = -screw_dot_add(&state->UDinv, above, -Dinv_u[link->dof]);
      state->acceleration = screw_mul_add(&state->S, own, above);
      if (kind != DAMPED && work->constraints[index].has_limit) {
        flipped = update_row(&state->limit, own * state->limit_side);
      }
      if (kind != DAMPED && RARELY(link->has_friction)) {
        vec loss = work->params.dofs[link->dof].frictionloss;
        flipped |= update_friction(&work->frictions[index], loss, own);
      }
    }
    if (kind != DAMPED) flipped |= update_floor_contacts(index, work, &state->acceleration);
    found.lanes |= flipped;
    found.links |= (link_set)any(flipped) << (index - 1);
  }
  return found;
}

#endif
