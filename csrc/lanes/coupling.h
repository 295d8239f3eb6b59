// Adds the coupled rows to a Newton step, by Woodbury's identity.
//
// The sweep up the tree has factored the Hessian of all other rows as L' D L. Carried up the same
// way, a row's Jacobian becomes `reduced`, which is nonzero only between its links and their roots.
// The rows' forces then solve one small dense system, and change `unheld` before the sweep down.
// A lane that lacks a row adds exact zeros, and so keeps its bits.
#ifndef ENVSCALE_LANES_COUPLING_H
#define ENVSCALE_LANES_COUPLING_H

#include "lanes/tree.h"

#define FOR_EACH_DOF(dof, set)                                                         \
  for (uint64_t left = (set), dof; left && (dof = (uint64_t)__builtin_ctzll(left), 1); \
       left &= left - 1)

INLINE void add_reduced(coupled_row *self, int dof, vec force) {
  self->reduced[dof] = self->path >> dof & 1 ? self->reduced[dof] + force : force;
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
        vec force = screw_dot_add(&work->links[index].axis, &wrench, ZERO);
        add_reduced(self, dof, force);
        wrench = screw_mul_add(&work->links[index].response, -force, &wrench);
      }
    }
  }
}

INLINE vec along_row(const coupled_row *self, const vec *unheld) {
  vec sum = ZERO;
  FOR_EACH_DOF(dof, self->path) sum = mul_add(self->reduced[dof], unheld[dof], sum);
  return sum;
}

// How each pushing row accelerates under each one's force, with its own give on the diagonal.
static void find_compliance(workspace *work, vec *shortfalls) {
  for (int i = 0; i < work->coupled_count; i++) {
    coupled_row *self = &work->coupled[i];
    mask pushes = is_positive(assume(&self->row));
    for (int j = 0; j <= i; j++) {
      const coupled_row *other = &work->coupled[j];
      vec sum = ZERO;
      FOR_EACH_DOF(dof, self->path & other->path) {
        sum = mul_add(self->reduced[dof] * work->ease[dof], other->reduced[dof], sum);
      }
      work->compliance[entry(i, j)] = only(pushes & is_positive(other->row.pushing), sum);
    }
    work->compliance[entry(i, i)] += 1 / choose(pushes, self->row.pushing, splat(1));
    shortfalls[i] = only(pushes, self->row.target - along_row(self, work->unheld));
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

// Writes coupled_unheld. Returns the lanes in which a coupled row did not act as assumed.
static __attribute__((noinline)) mask couple(const es_lanes_model *model, workspace *work) {
  vec forces[MAX_COUPLED], *unheld = work->coupled_unheld;
  for (int i = 0; i < work->coupled_count; i++) reduce(model, work, &work->coupled[i]);
  find_compliance(work, forces);
  solve_dense(work->compliance, forces, work->coupled_count);
  for (int dof = 0; dof < model->dof_count; dof++) unheld[dof] = work->unheld[dof];
  for (int i = 0; i < work->coupled_count; i++) {
    const coupled_row *self = &work->coupled[i];
    FOR_EACH_DOF(dof, self->path) {
      unheld[dof] = mul_add(self->reduced[dof] * work->ease[dof], forces[i], unheld[dof]);
    }
  }
  mask wrong = NO_LANES;
  for (int i = 0; i < work->coupled_count; i++) {
    wrong |= review(&work->coupled[i].row, along_row(&work->coupled[i], unheld));
  }
  return wrong;
}

#endif
