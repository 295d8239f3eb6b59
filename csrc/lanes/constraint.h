// Finds the joint limits, friction and floor contacts in force, and their D and aref
// (the "Computation" chapter of MuJoCo's manual, and "Solver parameters" under "Modeling").
#ifndef ENVSCALE_LANES_CONSTRAINT_H
#define ENVSCALE_LANES_CONSTRAINT_H

#include "lanes/workspace.h"

INLINE vec raise_to(vec x, vec power) {
  vec result = x * x;
  if (RARELY(any(is_positive(magnitude(power - 2))))) {
    for (int lane = 0; lane < WIDTH; lane++) {
      if (power[lane] != 2) result[lane] = pow(x[lane], power[lane]);
    }
  }
  return result;
}

INLINE vec impedance_at(const solver_params *self, vec distance) {
  vec x = lesser(magnitude(distance) * self->inverse_width, splat(1));
  mask is_upper = below(self->midpoint, x);
  vec curve = raise_to(choose(is_upper, 1 - x, x), self->power);
  curve = choose(is_upper, mul_add(curve, -self->upper_scale, splat(1)), curve * self->lower_scale);
  return mul_add(curve, self->dspan, self->dmin);
}

typedef struct row_terms {
  vec D;
  vec aref_at_rest;
  vec one_minus_d;  // d is the impedance
} row_terms;

// `penetration` is how far inside its margin the constraint is: positive in the lanes that have it.
INLINE row_terms get_row_terms(const solver_params *self, vec penetration) {
  vec impedance = impedance_at(self, penetration);
  vec one_minus_d = 1 - impedance;
  return (row_terms){only(is_positive(penetration), self->inverse_A * impedance / one_minus_d),
                     self->K * impedance * penetration, one_minus_d};
}

// What the solver first assumes. It decides how many steps that takes, and not their result.
typedef struct guess {
  vec share;         // of a change in an old row's aref, that its acceleration does not follow
  vec acceleration;  // along a new row
} guess;

INLINE void set_row(row *self, bool was_seen, vec D, vec aref, guess first) {
  mask is_old = was_seen ? is_positive(self->D) : NO_LANES;
  self->jar =
      choose(is_old, mul_add(first.share, self->aref - aref, self->jar), first.acceleration - aref);
  self->D = D;
  self->aref = aref;
}

INLINE void find_limit(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  const link_params *own = &work->params.links[index];
  link_constraints *found = &work->constraints[index];
  vec above = work->qpos[link->qpos] - own->range[0];
  vec under = own->range[1] - work->qpos[link->qpos];
  vec penetration = own->limit.margin - lesser(above, under);
  found->has_limit = link->is_limited && any(is_positive(penetration));
  if (!found->has_limit) return;

  link_state *state = &work->links[index];
  vec side = choose(below(above, under), splat(1), splat(-1));
  row_terms soft = get_row_terms(&own->limit, penetration);
  vec aref = mul_add(side * work->qvel[link->dof], -own->limit.B, soft.aref_at_rest);
  // The guess is that of the joint alone: an active limit follows the share d of its aref.
  vec share = choose(is_negative(state->limit.jar), soft.one_minus_d, splat(1));
  vec acceleration = side * work->tau[link->dof] / own->limit.inverse_A;
  set_row(&state->limit, found->limit_seen + 1 == work->evaluation, soft.D, aref,
          (guess){share, acceleration});
  // With an elliptic cone the guess shows in the last bits, and so is made of the state alone.
  if (RARELY(model->is_elliptic)) state->limit.jar = mul_add(side, work->qacc[link->dof], -aref);
  state->limit_side = side;
  found->limit_seen = work->evaluation;
}

// The first guess is that the joint accelerates as it last did.
INLINE void set_friction(int dof, const workspace *work, friction_loss *self) {
  const dof_params *own = &work->params.dofs[dof];
  vec aref = -own->friction_B * work->qvel[dof];
  *self = (friction_loss){{own->friction_D, aref, work->qacc[dof] - aref, ZERO}, ZERO};
}

INLINE coupled_row *new_coupled_row(workspace *work, bool is_equality) {
  coupled_row *self = &work->coupled[work->coupled_count++];
  self->is_equality = is_equality;
  self->links[0] = self->links[1] = 0;
  self->joints = 0;
  return self;
}

// Once it has its wrenches, or its joints.
static void finish_coupled_row(const es_lanes_model *model, const workspace *work,
                               coupled_row *self, row_terms soft, vec B) {
  vec speed = ZERO;
  for (int side = 0; side < 2; side++) {
    if (!self->links[side]) continue;
    speed =
        screw_dot_add(&self->wrenches[side], &work->links[self->links[side]].frame.velocity, speed);
  }
  FOR_EACH_BIT(bit, self->joints) {
    speed = mul_add(self->J[bit], work->qvel[model->links[bit + 1].dof], speed);
  }
  vec aref = mul_add(speed, -B, soft.aref_at_rest);
  self->row = (row){.D = soft.D, .aref = aref, .jar = -aref};
}

INLINE void set_contact(const floor_point_params *floor_point, const frame *self, vec dist,
                        mask touches, bool was_seen, floor_contact *result) {
  result->pyramid =
      floor_pyramid(floor_point, self, mul_add(dist, splat(0.5), floor_point->radius));
  row_terms soft = get_row_terms(&floor_point->contact.solver,
                                 only(touches, floor_point->contact.solver.margin - dist));
  guess first = {soft.one_minus_d / EDGES, ZERO};  // the edges share the load
  vec speeds[EDGES];
  along_edges(&result->pyramid, &self->velocity, speeds);
  UNROLLED for (int e = 0; e < EDGES; e++) {
    vec aref = mul_add(speeds[e], -floor_point->contact.solver.B, soft.aref_at_rest);
    set_row(&result->edges[e], was_seen, soft.D * edge_multiplicity(e), aref, first);
  }
}

// A geom that is put exactly on another has no contact in MuJoCo. Rounding must not give it one.
INLINE mask is_within_margin(vec dist, const contact_params *own) {
  return below(dist, own->solver.margin - 1e-14);
}

// Appends to work->touching, which holds `count` points. Returns the new count.
INLINE int find_contacts(const es_lanes_model *model, int index, int count, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  const frame *self = &work->links[index].frame;
  vec height = (work->links[link->base].frame.origin.z - work->params.world->floor_height) +
               self->position.z;
  work->constraints[index].first_contact = count;
  if (any(below(height, work->params.links[index].rbound))) {
    for (int b = link->first_floor_point; b < link->first_floor_point + link->floor_point_count;
         b++) {
      const floor_point_params *floor_point = &work->params.floor_points[b];
      vec over_joint = height_over_joint(self, floor_point->center),
          dist = height + over_joint - floor_point->radius;
      mask touches = is_within_margin(dist, &floor_point->contact);
      if (!any(touches)) continue;
      mask falls_back = is_positive(floor_point->contact.falls_back);
      work->fallback |= touches & falls_back;
      touches &= ~falls_back;
      if (!any(touches)) continue;
      // However deep a box lies, only the corners below its middle touch.
      if (model->floor_points[b].is_corner)
        touches &= below(over_joint, height_over_joint(self, floor_point->middle));
      set_contact(floor_point, self, dist, touches, work->contact_seen[b] + 1 == work->evaluation,
                  &work->floor_contacts[b]);
      work->contact_seen[b] = work->evaluation;
      work->touching[count++] = b;
    }
  }
  return work->constraints[index].contact_end = count;
}

#endif
