// What a contact adds to a Newton step, for both of MuJoCo's friction cones: an inertia and a force
// on the relative motion of its two links.
//
// A lane whose contact has a lower condim than its slot's adds exact zeros, and so keeps its bits.
#ifndef ENVSCALE_LANES_CONE_H
#define ENVSCALE_LANES_CONE_H

#include "lanes/workspace.h"

// An elliptic cone's force has converged when its linear model is off by less than this share.
#define CONE_TOLERANCE 1e-12

INLINE screw screw_times(const screw *a, vec factor) {
  screw product;
  UNROLLED for (int i = 0; i < DIM; i++) product.at[i] = a->at[i] * factor;
  return product;
}

// The lower half of outer(a, b).
INLINE void add_outer_screws(vec *inertia, const screw *a, const screw *b) {
  UNROLLED for (int i = 0; i < DIM; i++) {
    UNROLLED for (int j = 0; j <= i; j++) {
      inertia[entry(i, j)] = mul_add(a->at[i], b->at[j], inertia[entry(i, j)]);
    }
  }
}

INLINE int edge_count(const contact *self) { return 2 * (self->dim - 1); }

INLINE void add_pyramid(contact *self, articulated *sum) {
  const screw *normal = &self->J[0];
  screw leaning = {0};
  vec normal_D = ZERO, normal_force = ZERO;
  for (int k = 1; k < self->dim; k++) {
    row *plus = &self->rows[2 * k - 2], *minus = plus + 1;
    vec plus_D = activate(plus), minus_D = activate(minus);
    vec both = plus_D + minus_D, excess = plus_D - minus_D;
    if (!any(is_positive(both))) continue;
    vec plus_force = plus_D * plus->aref, minus_force = minus_D * minus->aref;
    normal_D += both;
    normal_force += plus_force + minus_force;
    sum->force = screw_mul_add(&self->J[k], plus_force - minus_force, &sum->force);
    leaning = screw_mul_add(&self->J[k], excess, &leaning);
    screw weighted = screw_times(&self->J[k], both);
    weighted = screw_mul_add(normal, excess, &weighted);
    add_outer_screws(sum->inertia, &weighted, &self->J[k]);
  }
  sum->force = screw_mul_add(normal, normal_force, &sum->force);
  leaning = screw_mul_add(normal, normal_D, &leaning);
  add_outer_screws(sum->inertia, &leaning, normal);
}

// Returns the lanes in which an edge has left or entered the active set.
INLINE mask update_pyramid(contact *self, const screw *acceleration) {
  vec normal = screw_dot_add(&self->J[0], acceleration, ZERO);
  mask flipped = NO_LANES;
  for (int k = 1; k < self->dim; k++) {
    vec tangent = screw_dot_add(&self->J[k], acceleration, ZERO);
    flipped |= update_row(&self->rows[2 * k - 2], normal + tangent);
    flipped |= update_row(&self->rows[2 * k - 1], normal - tangent);
  }
  return flipped;
}

INLINE vec tangential_dot(const contact *self, const vec *a, const vec *b) {
  vec sum = ZERO;
  for (int k = 1; k < self->dim; k++) sum = mul_add(a[k], b[k], sum);
  return sum;
}

// The cost has three zones: the contact opens, sticks or slides. In each it is homogeneous of
// degree two, so that its Hessian also gives its force.
INLINE cone_hessian cone_hessian_at(const contact *self, const vec *jar) {
  vec mu = self->cone.mu, D = self->rows[0].D;
  vec slip = square_root(tangential_dot(self, jar, jar)), gap = mul_add(-mu, slip, jar[0]);
  mask slides = is_negative(gap) & is_positive(mul_add(mu, jar[0], slip));
  vec sticking_D = only(is_negative(gap), D), inverse = only(slides, 1 / slip);
  vec lean = mu * inverse, tangential = -self->cone.sliding_D * gap * lean;
  return (cone_hessian){.normal = choose(slides, self->cone.sliding_D, sticking_D),
                        .lean = lean,
                        .tangential = choose(slides, tangential, sticking_D),
                        .radial = only(slides, -tangential * inverse * inverse)};
}

// H * x, where H is the Hessian at `jar`.
INLINE void cone_times(const contact *self, const cone_hessian *H, const vec *jar, const vec *x,
                       vec *product) {
  vec along = tangential_dot(self, jar, x);
  product[0] = H->normal * mul_add(-H->lean, along, x[0]);
  vec radial = mul_add(-H->lean, product[0], H->radial * along);
  for (int k = 1; k < self->dim; k++) product[k] = mul_add(radial, jar[k], H->tangential * x[k]);
}

INLINE void add_cone(contact *self, articulated *sum) {
  elliptic_cone *cone = &self->cone;
  const cone_hessian *H = &cone->H;
  cone->H = cone_hessian_at(self, cone->assumed);
  if (!any(is_positive(H->normal))) return;
  vec aref[MAX_CONDIM] = {self->rows[0].aref}, forces[MAX_CONDIM];
  screw slip = {0};
  for (int k = 1; k < self->dim; k++) {
    aref[k] = self->rows[k].aref;
    slip = screw_mul_add(&self->J[k], cone->assumed[k], &slip);
  }
  cone_times(self, H, cone->assumed, aref, forces);
  for (int k = 0; k < self->dim; k++) {
    sum->force = screw_mul_add(&self->J[k], forces[k], &sum->force);
  }
  screw normal = screw_mul_add(&slip, -H->lean, &self->J[0]);
  screw weighted = screw_times(&normal, H->normal), radial = screw_times(&slip, H->radial);
  UNROLLED for (int i = 0; i < DIM * (DIM + 1) / 2; i++) {
    sum->inertia[i] = mul_add(H->tangential, cone->tangents[i], sum->inertia[i]);
  }
  add_outer_screws(sum->inertia, &weighted, &normal);
  add_outer_screws(sum->inertia, &radial, &slip);
}

// Returns the lanes in which the force is not what the solve assumed. Unless the line search
// `searches` for the next assumption, it is the new jar there.
INLINE mask update_cone(contact *self, const screw *acceleration, bool searches) {
  elliptic_cone *cone = &self->cone;
  vec jar[MAX_CONDIM] = {0}, assumed[MAX_CONDIM], actual[MAX_CONDIM], size = ZERO, error = ZERO;
  for (int k = 0; k < self->dim; k++) {
    jar[k] = self->rows[k].jar = screw_dot_add(&self->J[k], acceleration, -self->rows[k].aref);
  }
  cone_hessian H = cone_hessian_at(self, jar);
  cone_times(self, &H, jar, jar, actual);
  cone_times(self, &cone->H, cone->assumed, jar, assumed);
  for (int k = 0; k < self->dim; k++) {
    cone->forces[k] = -assumed[k];
    error += magnitude(actual[k] - assumed[k]);
    size += mul_add(magnitude(self->rows[k].aref), splat(0.01), magnitude(jar[k]));
  }
  mask has_moved = below(CONE_TOLERANCE * self->rows[0].D * size, error);
  for (int k = 0; k < self->dim && !searches; k++) {
    cone->assumed[k] = choose(has_moved, jar[k], cone->assumed[k]);
  }
  return has_moved;
}

#endif
