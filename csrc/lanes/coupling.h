// Adds the coupled rows to a Newton step, by Woodbury's identity.
//
// The backward pass has factored the Hessian of all other rows as L' D L. Carried up the same
// way, a row's Jacobian becomes J_reduced, which is nonzero only between its links and their roots.
// The rows' forces then solve one small dense system, and change Dinv_u before the forward pass.
// A lane that lacks a row adds exact zeros, and so keeps its bits.
#ifndef ENVSCALE_LANES_COUPLING_H
#define ENVSCALE_LANES_COUPLING_H

#include <string.h>

#include "lanes/link_pairs.h"

INLINE void add_reduced(coupled_row *self, int dof, vec force) {
  self->J_reduced[dof] = self->path >> dof & 1 ? self->J_reduced[dof] + force : force;
  self->path |= UINT64_C(1) << dof;
}

INLINE void carry_up(const es_lanes_model *model, const workspace *work, int index, screw wrench,
                     coupled_row *self) {
  for (; index; index = model->links[index].parent) {
    int dof = model->links[index].dof;
    if (model->links[index].joint == ES_LANES_FREE) {
      eliminate_again(&work->roots[dof / DIM], &wrench);
      UNROLLED for (int i = 0; i < DIM; i++) add_reduced(self, dof + i, wrench.at[i]);
    } else {
      vec force = screw_dot_add(&work->links[index].S, &wrench, ZERO);
      add_reduced(self, dof, force);
      wrench = screw_mul_add(&work->links[index].UDinv, -force, &wrench);
    }
  }
}

static void reduce(const es_lanes_model *model, const workspace *work, coupled_row *self) {
  self->path = 0;
  for (int side = 0; side < 2; side++) {
    carry_up(model, work, self->links[side], self->wrenches[side], self);
  }
  FOR_EACH_BIT(bit, self->joints) {
    const es_lanes_link *link = &model->links[bit + 1];
    add_reduced(self, link->dof, self->J[bit]);
    carry_up(model, work, link->parent, screw_times(&work->links[bit + 1].UDinv, -self->J[bit]),
             self);
  }
}

// Goes on through the factors of the link pairs.
static void reduce_further(const es_lanes_model *model, pair_hessian *pairs, coupled_row *self) {
  FOR_EACH_BIT(k, pairs->dofs) {
    if (!(self->path >> k & 1)) continue;
    const vec *column = column_of(model, pairs, k);
    vec *J = self->J_reduced, force = -J[k];
    FOR_EACH_BIT(i, pairs->later[k] & ~self->path) J[i] = ZERO;
    FOR_EACH_BIT(i, pairs->later[k]) J[i] = mul_add(column[i], force, J[i]);
    self->path |= pairs->later[k];
  }
}

INLINE vec along_row(const coupled_row *self, const vec *Dinv_u) {
  vec sum = ZERO;
  FOR_EACH_BIT(dof, self->path) sum = mul_add(self->J_reduced[dof], Dinv_u[dof], sum);
  return sum;
}

// A + R: how each active row accelerates under each one's force, with 1 / D on the diagonal.
static void find_AR(workspace *work, const vec *Dinv) {
  for (int i = 0; i < work->coupled_count; i++) {
    coupled_row *self = &work->coupled[i];
    mask is_active = is_positive(self->row.active_D);
    for (int j = 0; j <= i; j++) {
      const coupled_row *other = &work->coupled[j];
      vec sum = ZERO;
      mask both = is_active & is_positive(other->row.active_D);
      FOR_EACH_BIT(dof, any(both) ? self->path & other->path : 0) {
        sum = mul_add(self->J_reduced[dof] * Dinv[dof], other->J_reduced[dof], sum);
      }
      work->AR[entry(i, j)] = only(both, sum);
    }
    work->AR[entry(i, i)] += 1 / choose(is_active, self->row.active_D, splat(1));
  }
}

// Gaussian elimination, which leaves the solution in `values`.
static void solve_dense(vec *matrix, vec *values, int count) {
  for (int k = count - 1; k >= 0; k--) {
    vec inverse = 1 / matrix[entry(k, k)];
    for (int i = k - 1; i >= 0; i--) {
      vec ratio = matrix[entry(i, k)] * inverse;
      for (int j = 0; j <= i; j++) {
        matrix[entry(i, j)] = mul_add(-ratio, matrix[entry(j, k)], matrix[entry(i, j)]);
      }
      values[i] = mul_add(-ratio, values[k], values[i]);
      matrix[entry(i, k)] = ratio;
    }
    values[k] *= inverse;
  }
  for (int k = 1; k < count; k++) {
    for (int i = 0; i < k; i++) values[k] = mul_add(-matrix[entry(i, k)], values[i], values[k]);
  }
}

// Adds to `changes` of Dinv_u. Returns the lanes in which a row has left or entered the active set.
static mask couple_rows(const es_lanes_model *model, workspace *work, const vec *Dinv,
                        vec *changes) {
  vec before[MAX_COUPLED], forces[MAX_COUPLED];
  for (int i = 0; i < work->coupled_count; i++) {
    coupled_row *self = &work->coupled[i];
    reduce(model, work, self);
    before[i] = along_row(self, work->Dinv_u);
    vec acceleration = before[i];
    if (work->pair_hessian.dofs) {
      reduce_further(model, &work->pair_hessian, self);
      acceleration += along_row(self, changes);
    }
    self->row.active_D = self->is_equality ? self->row.D : activate(&self->row);
    forces[i] = only(is_positive(self->row.active_D), self->row.aref - acceleration);
  }
  find_AR(work, Dinv);
  solve_dense(work->AR, forces, work->coupled_count);
  for (int i = 0; i < work->coupled_count; i++) {
    const coupled_row *self = &work->coupled[i];
    FOR_EACH_BIT(dof, self->path) {
      changes[dof] = mul_add(self->J_reduced[dof] * Dinv[dof], forces[i], changes[dof]);
    }
  }
  mask flipped = NO_LANES;
  for (int i = 0; i < work->coupled_count; i++) {
    coupled_row *self = &work->coupled[i];
    // An active row's jar is a small difference if D is large, and is better known from its force.
    mask is_active = is_positive(self->row.active_D);
    vec jar = (before[i] + along_row(self, changes)) - self->row.aref;
    self->row.jar = choose(is_active, -forces[i] / self->row.D, jar);
    if (!self->is_equality) flipped |= has_flipped(&self->row);
  }
  return flipped;
}

// Writes coupled_Dinv_u, and returns those lanes.
static __attribute__((noinline)) mask couple(const es_lanes_model *model, workspace *work) {
  vec *changes = work->coupled_Dinv_u, pivots[ES_LANES_MAX_DOFS], *Dinv = work->Dinv;
  for (int dof = 0; dof < model->nv; dof++) changes[dof] = ZERO;
  if (work->pair_hessian.dofs) {
    Dinv = memcpy(pivots, Dinv, sizeof(vec) * (size_t)model->nv);
    couple_link_pairs(model, work, Dinv, changes);
  }
  mask flipped = work->coupled_count ? couple_rows(model, work, Dinv, changes) : NO_LANES;
  substitute_pairs(model, &work->pair_hessian, changes);
  for (int dof = 0; dof < model->nv; dof++) changes[dof] += work->Dinv_u[dof];
  return flipped;
}

#endif
