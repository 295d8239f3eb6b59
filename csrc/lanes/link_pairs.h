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
  vec3 offset = offset_of(model, work, pair);
  FOR_EACH_BIT(dof, find_motions(model, work, pair->links[0], others)) {
    screw other = moved_by(&others[dof], offset);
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

#define WIDEST_PANEL 6

// Eliminates `width` dofs from `k` on, whose columns have the same entries below them. Each entry
// gets the same terms in the same order, whatever the width.
INLINE void eliminate_panel(const es_lanes_model *model, pair_hessian *self, int k, int width,
                            vec *Dinv, vec *forces) {
  vec *columns[WIDEST_PANEL];
  UNROLLED for (int p = 0; p < width; p++) columns[p] = column_of(model, self, (uint64_t)(k + p));
  UNROLLED for (int p = 0; p < width; p++) {
    Dinv[k + p] /= mul_add(Dinv[k + p], columns[p][k + p], splat(1));
    UNROLLED for (int q = p + 1; q < width; q++) {
      vec ratio = columns[p][k + q] * Dinv[k + p];
      UNROLLED for (int r = q; r < width; r++) {
        columns[q][k + r] = mul_add(-ratio, columns[p][k + r], columns[q][k + r]);
      }
      forces[k + q] = mul_add(-ratio, forces[k + p], forces[k + q]);
      columns[p][k + q] = ratio;
    }
  }
  // From the last row up, so that the rows below each one are ready for it.
  vec rows[ES_LANES_MAX_DOFS][WIDEST_PANEL];
  dof_set below_panel = self->later[k + width - 1];
  FOR_EACH_BIT_DOWN(i, below_panel) {
    vec ratios[WIDEST_PANEL], force = forces[i];
    UNROLLED for (int q = 0; q < width; q++) {
      vec element = columns[q][i];
      UNROLLED for (int p = 0; p < q; p++) element =
          mul_add(-columns[p][k + q], rows[i][p], element);
      rows[i][q] = element;
      columns[q][i] = ratios[q] = element * Dinv[k + q];
      force = mul_add(-ratios[q], forces[k + q], force);
    }
    forces[i] = force;
    vec *other = column_of(model, self, i);
    FOR_EACH_BIT(j, below_panel >> i << i) {
      vec sum = other[j];
      UNROLLED for (int p = 0; p < width; p++) sum = mul_add(-ratios[p], rows[j][p], sum);
      other[j] = sum;
    }
  }
  UNROLLED for (int p = 0; p < width; p++) forces[k + p] *= Dinv[k + p];
}

INLINE int panel_width(const pair_hessian *self, int k) {
  int width = 1;
  for (; width < WIDEST_PANEL && k + width < ES_LANES_MAX_DOFS; width++) {
    dof_set next = UINT64_C(1) << (k + width);
    if (self->later[k + width - 1] != (self->later[k + width] | next)) break;
  }
  return width == WIDEST_PANEL ? width : width >= 3 ? 3 : 1;
}

// Leaves the factors in the entries, and the inverses of the pivots in `Dinv`.
static __attribute__((noinline)) void eliminate_pairs(const es_lanes_model *model,
                                                      pair_hessian *self, vec *Dinv, vec *forces) {
  for (dof_set left = self->dofs; left;) {
    int k = __builtin_ctzll(left), width = panel_width(self, k);
    if (width == WIDEST_PANEL) eliminate_panel(model, self, k, WIDEST_PANEL, Dinv, forces);
    if (width == 3) eliminate_panel(model, self, k, 3, Dinv, forces);
    if (width == 1) eliminate_panel(model, self, k, 1, Dinv, forces);
    left &= dofs_after((uint64_t)(k + width - 1));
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
