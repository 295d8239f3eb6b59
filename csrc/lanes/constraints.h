// Finds the joint limits, friction and floor contacts in force, and their weights and targets
// (the "Computation" chapter of MuJoCo's manual, and "Solver parameters" under "Modeling").
#ifndef ENVSCALE_LANES_CONSTRAINTS_H
#define ENVSCALE_LANES_CONSTRAINTS_H

#include "lanes/workspace.h"

INLINE vec raise_to(vec x, double power) {
  if (__builtin_expect(power == 2, 1)) return x * x;
  for (int lane = 0; lane < WIDTH; lane++) x[lane] = pow(x[lane], power);
  return x;
}

typedef struct yielding {
  vec weight;
  vec target_at_rest;
  vec give;  // 1 - impedance
} yielding;

// `overlap` is how far inside its margin the constraint is: positive in the lanes that have it.
INLINE yielding soften(const softness *self, vec overlap) {
  vec x = lesser(magnitude(overlap) * self->inverse_width, splat(1));
  mask is_upper = below(self->midpoint, x);
  vec curve = raise_to(choose(is_upper, 1 - x, x), self->power[0]);
  curve = choose(is_upper, mul_add(curve, -self->upper_scale, splat(1)), curve * self->lower_scale);
  vec impedance = mul_add(curve, self->impedance_span, self->least_impedance);
  vec give = 1 - impedance;
  return (yielding){only(is_positive(overlap), self->mass * impedance / give),
                    self->stiffness * impedance * overlap, give};
}

// What the solver first assumes. It decides how many steps that takes, and not their result.
typedef struct guess {
  vec share;         // of a change in an old row's target, that its acceleration does not follow
  vec acceleration;  // along a new row
} guess;

INLINE void set_row(row *self, bool was_seen, vec weight, vec target, guess first) {
  mask is_old = was_seen ? is_positive(self->weight) : NO_LANES;
  self->surplus = choose(is_old, mul_add(first.share, self->target - target, self->surplus),
                         first.acceleration - target);
  self->weight = weight;
  self->target = target;
}

INLINE void find_limit(const es_lanes_link *link, int index, workspace *work) {
  const link_numbers *own = &work->numbers.links[index];
  link_constraints *found = &work->constraints[index];
  vec above = work->qpos[link->qpos] - own->range[0];
  vec under = own->range[1] - work->qpos[link->qpos];
  vec overlap = own->limit.margin - lesser(above, under);
  found->has_limit = link->is_limited && any(is_positive(overlap));
  if (!found->has_limit) return;

  link_state *state = &work->links[index];
  vec side = choose(below(above, under), splat(1), splat(-1));
  yielding soft = soften(&own->limit, overlap);
  vec target = mul_add(side * work->qvel[link->dof], -own->limit.damping, soft.target_at_rest);
  // The guess is that of the joint alone: a pushing limit follows all but `give` of its target.
  vec share = choose(is_negative(state->limit.surplus), soft.give, splat(1));
  vec acceleration = side * work->joint_force[link->dof] / own->limit.mass;
  set_row(&state->limit, found->limit_seen + 1 == work->evaluation, soft.weight, target,
          (guess){share, acceleration});
  state->limit_side = side;
  found->limit_seen = work->evaluation;
}

// The first guess is that the joint accelerates as it last did.
INLINE void set_friction(int dof, const workspace *work, friction *self) {
  const dof_numbers *own = &work->numbers.dofs[dof];
  vec target = -own->friction_damping * work->qvel[dof];
  *self = (friction){{own->friction_weight, target, work->qacc[dof] - target, ZERO}, ZERO};
}

INLINE void set_contact(const ball_numbers *ball, const frame *self, vec gap, mask touches,
                        bool was_seen, contact *result) {
  result->touch = touch_floor(ball, self, mul_add(gap, splat(0.5), ball->radius));
  yielding soft = soften(&ball->softness, only(touches, ball->softness.margin - gap));
  guess first = {soft.give / EDGES, ZERO};  // the edges share the load
  vec speeds[EDGES];
  along_edges(&result->touch, &self->velocity, speeds);
  UNROLLED for (int e = 0; e < EDGES; e++) {
    vec target = mul_add(speeds[e], -ball->softness.damping, soft.target_at_rest);
    set_row(&result->edges[e], was_seen, soft.weight * edge_multiplicity(e), target, first);
  }
}

// Appends to work->touching, which holds `count` balls. Returns the new count.
INLINE int find_contacts(const es_lanes_model *model, int index, int count, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  const frame *self = &work->links[index].frame;
  vec height = (work->links[link->base].frame.origin.z - model->floor_height) + self->position.z;
  work->constraints[index].first_contact = count;
  if (any(below(height, work->numbers.links[index].reach))) {
    for (int b = link->first_ball; b < link->first_ball + link->ball_count; b++) {
      const ball_numbers *ball = &work->numbers.balls[b];
      vec lift = rise(self, ball->center), gap = height + lift - ball->radius;
      mask touches = below(gap, ball->softness.margin);
      if (!any(touches)) continue;
      if (model->balls[b].kind == ES_LANES_WATCHED) {
        work->deferred |= touches;
        continue;
      }
      // However deep a box lies, only the corners below its middle touch.
      if (model->balls[b].kind == ES_LANES_CORNER) touches &= below(lift, rise(self, ball->middle));
      set_contact(ball, self, gap, touches, work->contact_seen[b] + 1 == work->evaluation,
                  &work->contacts[b]);
      work->contact_seen[b] = work->evaluation;
      work->touching[count++] = b;
    }
  }
  return work->constraints[index].contact_end = count;
}

#endif
