// Adds the coupled rows to a Newton step, by Woodbury's identity.
//
// The backward pass has factored the Hessian of all other rows as L' D L. Carried up the same
// way, a row's Jacobian becomes J_reduced, which is nonzero only between its links and their roots.
// The rows' forces then solve one small dense system, and change Dinv_u before the forward pass.
// A lane that lacks a row adds exact zeros, and so keeps its bits.
#ifndef ENVSCALE_LANES_COUPLING_H
#define ENVSCALE_LANES_COUPLING_H

#include "lanes/tree.h"

#define FOR_EACH_DOF(dof, set)                                                         \
  for (uint64_t left = (set), dof; left && (dof = (uint64_t)__builtin_ctzll(left), 1); \
       left &= left - 1)

INLINE void add_reduced(coupled_row *self, int dof, vec force) {
  self->J_reduced[dof] = self->path >> dof & 1 ? self->J_reduced[dof] + force : force;
  self->path |= UINT64_C(1) << dof;
}

static void reduce(const es_lanes_model *model, const workspace *work, coupled_row *self) {
  self->path = 0;
  for (int side = 0; side < 2; side++) {
    screw wrench = self->wrenches[side];
    for (int index = self->links[side]; index; index = model->links[index].parent) {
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
}

INLINE vec along_row(const coupled_row *self, const vec *Dinv_u) {
  vec sum = ZERO;
  FOR_EACH_DOF(dof, self->path) sum = mul_add(self->J_reduced[dof], Dinv_u[dof], sum);
  return sum;
}

// A + R: how each active row accelerates under each one's force, with 1 / D on the diagonal.
static void find_AR(workspace *work, vec *rhs) {
  for (int i = 0; i < work->coupled_count; i++) {
    coupled_row *self = &work->coupled[i];
    mask is_active = is_positive(activate(&self->row));
    for (int j = 0; j <= i; j++) {
      const coupled_row *other = &work->coupled[j];
      vec sum = ZERO;
      FOR_EACH_DOF(dof, self->path & other->path) {
        sum = mul_add(self->J_reduced[dof] * work->Dinv[dof], other->J_reduced[dof], sum);
      }
      work->AR[entry(i, j)] = only(is_active & is_positive(other->row.active_D), sum);
    }
    work->AR[entry(i, i)] += 1 / choose(is_active, self->row.active_D, splat(1));
    rhs[i] = only(is_active, self->row.aref - along_row(self, work->Dinv_u));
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

// Writes coupled_Dinv_u. Returns the lanes in which a coupled row has left or entered the active
// set.
static __attribute__((noinline)) mask couple(const es_lanes_model *model, workspace *work) {
  vec forces[MAX_COUPLED], *Dinv_u = work->coupled_Dinv_u;
  for (int i = 0; i < work->coupled_count; i++) reduce(model, work, &work->coupled[i]);
  find_AR(work, forces);
  solve_dense(work->AR, forces, work->coupled_count);
  for (int dof = 0; dof < model->nv; dof++) Dinv_u[dof] = work->Dinv_u[dof];
  for (int i = 0; i < work->coupled_count; i++) {
    const coupled_row *self = &work->coupled[i];
    FOR_EACH_DOF(dof, self->path) {
      Dinv_u[dof] = mul_add(self->J_reduced[dof] * work->Dinv[dof], forces[i], Dinv_u[dof]);
    }
  }
  mask flipped = NO_LANES;
  for (int i = 0; i < work->coupled_count; i++) {
    flipped |= update_row(&work->coupled[i].row, along_row(&work->coupled[i], Dinv_u));
  }
  return flipped;
}

#endif
