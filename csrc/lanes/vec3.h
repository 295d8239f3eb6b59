// Points, directions and rotations in three dimensions, one per lane.
#ifndef ENVSCALE_LANES_VEC3_H
#define ENVSCALE_LANES_VEC3_H

#include "lanes/vector.h"
// It needs `vec`.
#include "lanes/params.h"

#define ZERO3 ((vec3){ZERO, ZERO, ZERO})

INLINE vec3 load3(const vec *from) { return (vec3){from[0], from[1], from[2]}; }
INLINE void store3(vec *to, vec3 a) { to[0] = a.x, to[1] = a.y, to[2] = a.z; }

INLINE vec3 add3(vec3 a, vec3 b) { return (vec3){a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE vec3 sub3(vec3 a, vec3 b) { return (vec3){a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE vec3 mul3(vec3 a, vec factor) { return (vec3){a.x * factor, a.y * factor, a.z * factor}; }
INLINE vec dot(vec3 a, vec3 b) { return mul_add(a.x, b.x, mul_add(a.y, b.y, a.z * b.z)); }

INLINE vec3 choose3(mask which, vec3 yes, vec3 no) {
  return (vec3){choose(which, yes.x, no.x), choose(which, yes.y, no.y), choose(which, yes.z, no.z)};
}

INLINE vec3 mul_add3(vec3 a, vec factor, vec3 b) {
  return (vec3){mul_add(a.x, factor, b.x), mul_add(a.y, factor, b.y), mul_add(a.z, factor, b.z)};
}

INLINE vec3 cross(vec3 a, vec3 b) {
  return (vec3){mul_add(a.y, b.z, -(a.z * b.y)), mul_add(a.z, b.x, -(a.x * b.z)),
                mul_add(a.x, b.y, -(a.y * b.x))};
}

INLINE vec3 cross_add(vec3 a, vec3 b, vec3 c) {
  return (vec3){mul_add(a.y, b.z, mul_add(-a.z, b.y, c.x)),
                mul_add(a.z, b.x, mul_add(-a.x, b.z, c.y)),
                mul_add(a.x, b.y, mul_add(-a.y, b.x, c.z))};
}

INLINE vec3 rotate(const basis *axes, vec3 a) {
  return mul_add3(axes->x, a.x, mul_add3(axes->y, a.y, mul3(axes->z, a.z)));
}

INLINE vec3 rotate_add(const basis *axes, vec3 a, vec3 b) {
  return mul_add3(axes->x, a.x, mul_add3(axes->y, a.y, mul_add3(axes->z, a.z, b)));
}

INLINE vec3 rotate_back(const basis *axes, vec3 a) {
  return (vec3){dot(axes->x, a), dot(axes->y, a), dot(axes->z, a)};
}

INLINE quaternion conjugate(quaternion q) { return (quaternion){q.w, {-q.v.x, -q.v.y, -q.v.z}}; }

INLINE quaternion compose(quaternion a, quaternion b) {
  return (quaternion){mul_add(a.w, b.w, -dot(a.v, b.v)),
                      cross_add(a.v, b.v, mul_add3(a.v, b.w, mul3(b.v, a.w)))};
}

// As in MuJoCo, a quaternion need not have unit length, and one too short to tell is no rotation.
INLINE quaternion load_quaternion(const vec *from, vec *squared_length) {
  vec3 v = load3(from + 1);
  vec square = mul_add(from[0], from[0], dot(v, v));
  mask is_null = below(square, splat(1e-30));
  *squared_length = choose(is_null, splat(1), square);
  return (quaternion){choose(is_null, splat(1), from[0]), v};
}

INLINE quaternion unit_quaternion(const vec *wxyz) {
  vec squared_length;
  quaternion q = load_quaternion(wxyz, &squared_length);
  vec scale = 1 / square_root(squared_length);
  return (quaternion){q.w * scale, mul3(q.v, scale)};
}

// Its axis times its angle, which is at most half a turn.
static inline vec3 rotation_vector(quaternion q) {
  vec sine = square_root(dot(q.v, q.v)), angle = ZERO;
  for (int lane = 0; lane < WIDTH; lane++) angle[lane] = 2 * atan2(sine[lane], q.w[lane]);
  angle -= only(below(splat(M_PI), angle), splat(2 * M_PI));
  return mul3(q.v, angle / greater(sine, splat(1e-300)));
}

INLINE basis basis_of(const vec *wxyz) {
  vec squared_length;
  quaternion q = load_quaternion(wxyz, &squared_length);
  vec3 v = q.v, twice = mul3(v, 2 / squared_length), w = mul3(twice, q.w);
  vec diagonal = 1 - dot(twice, v);
  return (basis){
      {mul_add(twice.x, v.x, diagonal), mul_add(twice.x, v.y, w.z), mul_add(twice.x, v.z, -w.y)},
      {mul_add(twice.y, v.x, -w.z), mul_add(twice.y, v.y, diagonal), mul_add(twice.y, v.z, w.x)},
      {mul_add(twice.z, v.x, w.y), mul_add(twice.z, v.y, -w.x), mul_add(twice.z, v.z, diagonal)},
  };
}

#endif
