// The rows of equalities, and of the limits of tendons and ball joints. A model that has any is not
// taken as planar.
#ifndef ENVSCALE_LANES_EQUALITY_H
#define ENVSCALE_LANES_EQUALITY_H

#include "lanes/constraint.h"
#include "lanes/forces.h"
#include "lanes/kinematics.h"

INLINE bool has_anchors(const es_lanes_constraint *self) { return self->type <= ES_LANES_WELD; }

#if SPACE == 3

INLINE void add_joint_term(const es_lanes_model *model, coupled_row *self, int dof, vec force) {
  int link = dof + 1 < model->link_count ? dof + 1 : model->link_count - 1;
  while (model->links[link].dof > dof) link--;
  self->J[link - 1] = self->joints & link_bit(link) ? self->J[link - 1] + force : force;
  self->joints |= link_bit(link);
}

static void add_wrap_terms(const es_lanes_model *model, const workspace *work, coupled_row *self,
                           const int32_t wraps[2], vec force) {
  for (int t = wraps[0]; t < wraps[1]; t++) {
    add_joint_term(model, self, model->wraps[t].dof, work->params.wrap_prm[t] * force);
  }
}

static void find_tendon_limit(const es_lanes_model *model, const es_lanes_constraint *self,
                              const constraint_params *own, workspace *work) {
  vec length = tendon_length(model, work, self->wraps[0][0], self->wraps[0][1]);
  vec above = length - own->range[0], under = own->range[1] - length;
  vec penetration = own->solver.margin - lesser(above, under);
  if (!any(is_positive(penetration))) return;
  coupled_row *limit = new_coupled_row(work, false);
  vec side = choose(below(above, under), splat(1), splat(-1));
  add_wrap_terms(model, work, limit, self->wraps[0], side);
  finish_coupled_row(model, work, limit, get_row_terms(&own->solver, penetration), own->solver.B);
}

static void find_ball_limit(const es_lanes_model *model, const es_lanes_constraint *self,
                            const constraint_params *own, workspace *work) {
  const es_lanes_link *link = &model->links[self->links[0]];
  vec3 rotation = rotation_vector(unit_quaternion(&work->qpos[link->qpos]));
  vec angle = square_root(dot(rotation, rotation));
  vec penetration = own->solver.margin - (own->range[1] - angle);
  if (!any(is_positive(penetration))) return;
  vec axis[3];
  store3(axis, choose3(below(angle, splat(1e-15)), (vec3){splat(1), ZERO, ZERO},
                       mul3(rotation, 1 / angle)));
  coupled_row *limit = new_coupled_row(work, false);
  for (int i = 0; i < 3; i++) add_joint_term(model, limit, link->dof + i, -axis[i]);
  finish_coupled_row(model, work, limit, get_row_terms(&own->solver, penetration), own->solver.B);
}

// `bias` is the row's acceleration if no joint accelerates.
INLINE row_terms equality_terms(const solver_params *solver, mask is_on, vec impedance,
                                vec inverse_A, vec error, vec bias) {
  return (row_terms){.D = only(is_on, inverse_A * impedance / (1 - impedance)),
                     .aref_at_rest = -mul_add(solver->K * impedance, error, bias)};
}

// The length of one joint or tendon is a quartic of another's.
static void find_length_equality(const es_lanes_model *model, const es_lanes_constraint *self,
                                 const constraint_params *own, mask is_on, workspace *work) {
  vec lengths[2], value = own->polycoef[4], slope = ZERO;
  for (int side = 0; side < 2; side++) {
    const int32_t *wraps = self->wraps[side];
    lengths[side] = tendon_length(model, work, wraps[0], wraps[1]) - own->length0[side];
  }
  for (int power = 3; power >= 0; power--) {
    slope = mul_add(slope, lengths[1], value);
    value = mul_add(value, lengths[1], own->polycoef[power]);
  }
  coupled_row *equality = new_coupled_row(work, true);
  add_wrap_terms(model, work, equality, self->wraps[0], splat(1));
  add_wrap_terms(model, work, equality, self->wraps[1], -slope);
  vec error = lengths[0] - value, impedance = impedance_at(&own->solver, error);
  row_terms soft =
      equality_terms(&own->solver, is_on, impedance, own->solver.inverse_A, error, ZERO);
  finish_coupled_row(model, work, equality, soft, own->solver.B);
}

// A connect's three rows, and a weld's three more.
typedef struct anchor_rows {
  vec errors[6], biases[6];
  vec3 torques[3];
} anchor_rows;

INLINE vec3 unit_axis(int i) { return (vec3){splat(i == 0), splat(i == 1), splat(i == 2)}; }
INLINE quaternion pure(vec3 v) { return (quaternion){ZERO, v}; }

// The error is the vector part of the rotation from the second anchor to the first.
static void find_weld_rotation(const es_lanes_model *model, const es_lanes_constraint *self,
                               const constraint_params *own, const workspace *work,
                               anchor_rows *to) {
  quaternion turns[2];
  vec3 omegas[2], biases[2];
  for (int side = 0; side < 2; side++) {
    int carrier = model->bodies[self->bodies[side]].carrier;
    turns[side] = orient(model, work, carrier, own->orientations[side]);
    omegas[side] = angular(&work->links[carrier].frame.velocity);
    biases[side] = angular_bias(&work->links[carrier].frame);
  }
  quaternion back = conjugate(turns[1]);
  store3(to->errors + 3, mul3(compose(back, turns[0]).v, own->torquescale));

  vec3 slip = sub3(omegas[0], omegas[1]);
  quaternion bias = {0.5 * -dot(slip, slip),
                     cross_add(omegas[0], omegas[1], sub3(biases[0], biases[1]))};
  vec half = 0.5 * own->torquescale;
  store3(to->biases + 3, mul3(compose(compose(back, bias), turns[0]).v, half));
  for (int i = 0; i < 3; i++) {
    to->torques[i] =
        mul3(compose(compose(turns[1], pure(unit_axis(i))), conjugate(turns[0])).v, half);
  }
}

static void find_anchor_equality(const es_lanes_model *model, const es_lanes_constraint *self,
                                 const constraint_params *own, mask is_on, workspace *work) {
  vec3 points[2], biases[2];
  for (int side = 0; side < 2; side++) {
    int carrier = model->bodies[self->bodies[side]].carrier;
    const frame *own_frame = &work->links[carrier].frame;
    points[side] = locate(model, work, carrier, own->anchors[side]);
    biases[side] = bias_at(own_frame, point_of(own_frame, own->anchors[side]));
  }
  anchor_rows rows;
  store3(rows.errors, sub3(points[0], points[1]));
  store3(rows.biases, sub3(biases[0], biases[1]));
  if (self->type == ES_LANES_WELD) find_weld_rotation(model, self, own, work, &rows);

  int count = self->type == ES_LANES_WELD ? 6 : 3;
  vec square = ZERO;
  for (int i = 0; i < count; i++) square = mul_add(rows.errors[i], rows.errors[i], square);
  vec impedance = impedance_at(&own->solver, square_root(square));
  for (int i = 0; i < count; i++) {
    coupled_row *equality = new_coupled_row(work, true);
    for (int side = 0; side < 2; side++) {
      int link = equality->links[side] = self->links[side];
      vec3 way = mul3(i < 3 ? unit_axis(i) : rows.torques[i - 3], splat(side ? -1 : 1));
      vec3 arm = sub3(points[side], base_origin(model, work, link));
      equality->wrenches[side] = i < 3 ? screw_of(cross(arm, way), way) : screw_of(way, ZERO3);
    }
    vec inverse_A = i < 3 ? own->solver.inverse_A : own->rotation_inverse_A;
    row_terms soft =
        equality_terms(&own->solver, is_on, impedance, inverse_A, rows.errors[i], rows.biases[i]);
    finish_coupled_row(model, work, equality, soft, own->solver.B);
  }
}

// Their rows are the first coupled ones.
static __attribute__((noinline)) void find_joint_rows(const es_lanes_model *model,
                                                      workspace *work) {
  for (int index = 0; index < model->constraint_count; index++) {
    const es_lanes_constraint *self = &model->constraints[index];
    const constraint_params *own = &work->params.constraints[index];
    mask is_on = work->eq_active[index];
    if (self->type == ES_LANES_TENDON_LIMIT) {
      find_tendon_limit(model, self, own, work);
    } else if (self->type == ES_LANES_BALL_LIMIT) {
      find_ball_limit(model, self, own, work);
    } else if (any(is_on) && has_anchors(self)) {
      find_anchor_equality(model, self, own, is_on, work);
    } else if (any(is_on)) {
      find_length_equality(model, self, own, is_on, work);
    }
    work->first_rows[index + 1] = work->coupled_count;
  }
}

#endif
#endif
