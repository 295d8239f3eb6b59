// Adds the contacts between moving links to a Newton step.
//
// The backward pass has factored the Hessian of all else as L' D L. In the coordinates L * qacc,
// which it calls Dinv_u, that Hessian is diagonal, and a pair of links adds a block over the
// degrees of freedom above them. So the cost grows with the number of pairs, and not with their
// contacts. Only what they add is eliminated, so a lane that lacks a pair keeps its bits.
#ifndef ENVSCALE_LANES_LINK_PAIRS_H
#define ENVSCALE_LANES_LINK_PAIRS_H

#include "lanes/contact.h"

INLINE dof_set dofs_after(uint64_t dof) { return ~UINT64_C(1) << dof; }

INLINE dof_set dofs_of(const es_lanes_link *link) {
  return (link->joint == ES_LANES_FREE ? (UINT64_C(1) << DIM) - 1 : 1) << link->dof;
}

INLINE bool is_between_links(const link_pair *pair) { return pair->links[0] && !pair->has_rows; }

// Which entries of the Hessian these pairs add to, or their elimination fills.
static void find_pattern(const es_lanes_model *model, workspace *work) {
  pair_hessian *self = &work->pair_hessian;
  for (int i = 0; i < work->link_pair_count; i++) {
    const link_pair *pair = work->link_pairs[i];
    if (!is_between_links(pair)) continue;
    dof_set dofs = 0;
    for (int side = 0; side < 2; side++) {
      for (int link = pair->links[side]; link; link = model->links[link].parent) {
        dofs |= dofs_of(&model->links[link]);
      }
    }
    FOR_EACH_BIT(dof, dofs & ~self->dofs) self->later[dof] = 0;
    FOR_EACH_BIT(dof, dofs) self->later[dof] |= dofs & dofs_after(dof);
    self->dofs |= dofs;
  }
  FOR_EACH_BIT(dof, self->dofs) {
    dof_set later = self->later[dof];
    if (later) self->later[__builtin_ctzll(later)] |= later & (later - 1);
  }
}

INLINE vec *column_of(const es_lanes_model *model, pair_hessian *self, uint64_t dof) {
  return &self->entries[dof * (uint64_t)model->nv];
}

// How the forward pass would accelerate a link, for a unit of each Dinv_u in the returned set.
static dof_set find_motions(const es_lanes_model *model, const workspace *work, int index,
                            screw *motions) {
  const es_lanes_link *link = &model->links[index];
  if (link->joint == ES_LANES_FREE) {
    const articulated *root = &work->roots[link->dof / DIM];
    UNROLLED for (int k = 0; k < DIM; k++) {
      vec *motion = motions[link->dof + k].at;
      UNROLLED for (int i = 0; i < DIM; i++) {
        vec sum = splat(i == k);
        UNROLLED for (int j = k; j < i; j++) sum =
            mul_add(-root->inertia[entry(j, i)], motion[j], sum);
        motion[i] = sum;
      }
    }
    return dofs_of(link);
  }
  const link_state *state = &work->links[index];
  dof_set above = link->parent ? find_motions(model, work, link->parent, motions) : 0;
  FOR_EACH_BIT(dof, above) {
    vec own = -screw_dot_add(&state->UDinv, &motions[dof], ZERO);
    motions[dof] = screw_mul_add(&state->S, own, &motions[dof]);
  }
  motions[link->dof] = state->S;
  return above | dofs_of(link);
}

INLINE bool is_pressed(const link_pair *pair) {
  vec trace = ZERO;
  UNROLLED for (int i = 0; i < DIM; i++) trace += pair->sum.inertia[entry(i, i)];
  return any(is_positive(trace));
}

static void add_link_pair(const es_lanes_model *model, const link_pair *pair, workspace *work,
                          vec *forces) {
  screw J[ES_LANES_MAX_DOFS], others[ES_LANES_MAX_DOFS];
  dof_set dofs = find_motions(model, work, pair->links[1], J);
  FOR_EACH_BIT(dof, find_motions(model, work, pair->links[0], others)) {
    screw other = seen_by_second(model, work, pair, &others[dof]);
    J[dof] = dofs >> dof & 1 ? screw_mul_add(&other, splat(-1), &J[dof])
                             : screw_times(&other, splat(-1));
    dofs |= UINT64_C(1) << dof;
  }
  screw motion = {0};
  FOR_EACH_BIT(dof, dofs) motion = screw_mul_add(&J[dof], -work->Dinv_u[dof], &motion);
  screw force = inertia_times(&pair->sum, &motion);
  add_screw(&force, &pair->sum.force);
  FOR_EACH_BIT(dof, dofs) {
    forces[dof] = screw_dot_add(&J[dof], &force, forces[dof]);
    screw response = inertia_times(&pair->sum, &J[dof]);
    vec *column = column_of(model, &work->pair_hessian, dof);
    FOR_EACH_BIT(i, dofs >> dof << dof) column[i] = screw_dot_add(&response, &J[i], column[i]);
  }
}

// Leaves the factors in the entries, and the inverses of the pivots in `Dinv`.
static void eliminate_pairs(const es_lanes_model *model, pair_hessian *self, vec *Dinv,
                            vec *forces) {
  FOR_EACH_BIT(k, self->dofs) {
    vec *column = column_of(model, self, k);
    vec inverse = Dinv[k] /= mul_add(Dinv[k], column[k], splat(1));
    // Two columns at a time, which halves the loops.
    for (dof_set left = self->later[k]; left;) {
      uint64_t i = (uint64_t)__builtin_ctzll(left);
      vec ratio = column[i] * inverse, *first = column_of(model, self, i);
      first[i] = mul_add(-ratio, column[i], first[i]);
      forces[i] = mul_add(-ratio, forces[k], forces[i]);
      column[i] = ratio;
      if (!(left &= left - 1)) break;
      uint64_t next = (uint64_t)__builtin_ctzll(left);
      vec next_ratio = column[next] * inverse, *second = column_of(model, self, next);
      FOR_EACH_BIT(j, left) {
        vec element = column[j];
        first[j] = mul_add(-ratio, element, first[j]);
        second[j] = mul_add(-next_ratio, element, second[j]);
      }
      forces[next] = mul_add(-next_ratio, forces[k], forces[next]);
      column[next] = next_ratio;
      left &= left - 1;
    }
    forces[k] *= inverse;
  }
}

// The second half of that solve. Each sum takes last the value that is found last.
static void substitute_pairs(const es_lanes_model *model, pair_hessian *self, vec *values) {
  FOR_EACH_BIT_DOWN(k, self->dofs) {
    const vec *column = column_of(model, self, k);
    vec sum = values[k];
    FOR_EACH_BIT_DOWN(i, self->later[k]) sum = mul_add(-column[i], values[i], sum);
    values[k] = sum;
  }
}

// Leaves `changes` of Dinv_u for substitute_pairs.
static void couple_link_pairs(const es_lanes_model *model, workspace *work, vec *Dinv,
                              vec *changes) {
  pair_hessian *self = &work->pair_hessian;
  FOR_EACH_BIT(dof, self->dofs) {
    vec *column = column_of(model, self, dof);
    column[dof] = ZERO;
    FOR_EACH_BIT(i, self->later[dof]) column[i] = ZERO;
  }
  for (int i = 0; i < work->link_pair_count; i++) {
    const link_pair *pair = work->link_pairs[i];
    if (is_between_links(pair) && is_pressed(pair)) add_link_pair(model, pair, work, changes);
  }
  eliminate_pairs(model, self, Dinv, changes);
}

#endif
