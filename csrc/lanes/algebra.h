// Spatial vectors and inertias, after Featherstone's "Rigid Body Dynamics Algorithms".
//
// The includer defines SPACE, the number of dimensions, and DIM, a free body's degrees of freedom.
#ifndef ENVSCALE_LANES_ALGEBRA_H
#define ENVSCALE_LANES_ALGEBRA_H

#include "lanes/vec3.h"

// A motion or a force: the angular part, then the linear. Its axes are the world's, and its origin
// is that of the link's base, so no precision is lost however far the robot has walked.
typedef struct screw {
  vec at[DIM];
} screw;

// A body, alone or with all that hangs from it: inertia * acceleration = force + its joint's force.
typedef struct articulated {
  vec inertia[DIM * (DIM + 1) / 2];  // symmetric: index it with `entry`
  screw force;
} articulated;

INLINE int entry(int i, int j) { return i < j ? j * (j + 1) / 2 + i : i * (i + 1) / 2 + j; }

INLINE void add_outer(vec moments[6], vec3 a, vec3 b) {
  moments[entry(0, 0)] = mul_add(a.x, b.x, moments[entry(0, 0)]);
  moments[entry(0, 1)] = mul_add(a.x, b.y, moments[entry(0, 1)]);
  moments[entry(0, 2)] = mul_add(a.x, b.z, moments[entry(0, 2)]);
  moments[entry(1, 1)] = mul_add(a.y, b.y, moments[entry(1, 1)]);
  moments[entry(1, 2)] = mul_add(a.y, b.z, moments[entry(1, 2)]);
  moments[entry(2, 2)] = mul_add(a.z, b.z, moments[entry(2, 2)]);
}

// Which of a free joint's degrees of freedom goes with a screw's component.
INLINE int free_dof(int component) { return (component + SPACE) % DIM; }

// In two halves, which the CPU works on at once.
INLINE vec screw_dot_add(const screw *a, const screw *b, vec sum) {
  vec rest = a->at[DIM / 2] * b->at[DIM / 2];
  UNROLLED for (int i = 0; i < DIM / 2; i++) sum = mul_add(a->at[i], b->at[i], sum);
  UNROLLED for (int i = DIM / 2 + 1; i < DIM; i++) rest = mul_add(a->at[i], b->at[i], rest);
  return sum + rest;
}

INLINE screw screw_mul_add(const screw *a, vec factor, const screw *b) {
  screw sum;
  UNROLLED for (int i = 0; i < DIM; i++) sum.at[i] = mul_add(a->at[i], factor, b->at[i]);
  return sum;
}

INLINE void add_screw(screw *sum, const screw *part) {
  UNROLLED for (int i = 0; i < DIM; i++) sum->at[i] += part->at[i];
}

INLINE void add_articulated(articulated *sum, const articulated *part) {
  UNROLLED for (int i = 0; i < DIM * (DIM + 1) / 2; i++) sum->inertia[i] += part->inertia[i];
  add_screw(&sum->force, &part->force);
}

INLINE screw inertia_times(const articulated *body, const screw *motion) {
  screw product;
  UNROLLED for (int i = 0; i < DIM; i++) {
    product.at[i] = body->inertia[entry(i, 0)] * motion->at[0];
    UNROLLED for (int j = 1; j < DIM; j++) {
      product.at[i] = mul_add(body->inertia[entry(i, j)], motion->at[j], product.at[i]);
    }
  }
  return product;
}

// Gaussian elimination of a body that no joint holds. It leaves the factors in the body's inertia.
INLINE void eliminate(articulated *body, vec Dinv_u[DIM], vec Dinv[DIM]) {
  UNROLLED for (int k = DIM - 1; k >= 0; k--) {
    vec inverse = Dinv[k] = 1 / body->inertia[entry(k, k)];
    Dinv_u[k] = body->force.at[k] * inverse;
    UNROLLED for (int i = k - 1; i >= 0; i--) {
      vec coupling = body->inertia[entry(i, k)], ratio = coupling * inverse;
      // The next pivot waits for this, so it takes the shortest way from `inverse`.
      body->inertia[entry(i, i)] =
          mul_add(-coupling * coupling, inverse, body->inertia[entry(i, i)]);
      UNROLLED for (int j = 0; j < i; j++) {
        vec *element = &body->inertia[entry(i, j)];
        *element = mul_add(-ratio, body->inertia[entry(j, k)], *element);
      }
      body->force.at[i] = mul_add(-ratio, body->force.at[k], body->force.at[i]);
      body->inertia[entry(i, k)] = ratio;
    }
  }
}

// What that does to another force.
INLINE void eliminate_again(const articulated *body, screw *force) {
  UNROLLED for (int k = DIM - 1; k > 0; k--) {
    UNROLLED for (int i = 0; i < k; i++) {
      force->at[i] = mul_add(-body->inertia[entry(i, k)], force->at[k], force->at[i]);
    }
  }
}

// The eliminated body's acceleration.
INLINE screw substitute(const articulated *body, const vec Dinv_u[DIM]) {
  screw result;
  UNROLLED for (int k = 0; k < DIM; k++) {
    result.at[k] = Dinv_u[k];
    UNROLLED for (int i = 0; i < k; i++) {
      result.at[k] = mul_add(-body->inertia[entry(i, k)], result.at[i], result.at[k]);
    }
  }
  return result;
}

#endif
