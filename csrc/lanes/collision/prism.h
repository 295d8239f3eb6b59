// Half a cell of a height field, and what MuJoCo 4.2 does about a geom that penetrates it: where
// the hit is on a wall or a seam that the next prism covers, it moves to the top, or is dropped.
#ifndef ENVSCALE_LANES_COLLISION_PRISM_H
#define ENVSCALE_LANES_COLLISION_PRISM_H

#include <math.h>
#include <stdbool.h>

static const double SLACK = 1e-5;        // of a length or a slope
static const double PARALLEL = 0.99999;  // a cosine
static const double MOST_DEEPENING = 7;  // of a contact that is moved to the top

typedef struct point {
  double x, y, z;
} point;

static point add(point a, point b) { return (point){a.x + b.x, a.y + b.y, a.z + b.z}; }
static point sub(point a, point b) { return (point){a.x - b.x, a.y - b.y, a.z - b.z}; }
static point scale(point a, double by) { return (point){a.x * by, a.y * by, a.z * by}; }
static point moved(point a, point way, double by) { return add(a, scale(way, by)); }
static double dot(point a, point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static point unit(point a) { return scale(a, 1 / sqrt(dot(a, a))); }

static point cross(point a, point b) {
  return (point){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// A sphere or a box, in the field's frame.
typedef struct solid {
  point center, axes[3];
  double size[3];
  bool is_sphere;
} solid;

static inline point support(const solid *self, point way) {
  if (self->is_sphere) return moved(self->center, way, self->size[0]);
  point result = self->center;
  for (int i = 0; i < 3; i++) {
    result = moved(result, self->axes[i], copysign(self->size[i], dot(way, self->axes[i])));
  }
  return result;
}

static inline point in_axes_of(const solid *box, point a) {
  return (point){dot(box->axes[0], a), dot(box->axes[1], a), dot(box->axes[2], a)};
}

// For a direction in its own axes.
static inline double extent_of_box(const solid *box, point way) {
  return box->size[0] * fabs(way.x) + box->size[1] * fabs(way.y) + box->size[2] * fabs(way.z);
}

static inline double extent_along(const solid *self, point way) {
  return self->is_sphere ? self->size[0] : extent_of_box(self, in_axes_of(self, way));
}

typedef struct grid {
  const float *heights;
  int ncol;
  double dx, dy, size[4];
  double least_cosine;  // with the top, of a normal that may be kept
  bool has_multiccd;
} grid;

// For each half of a cell, as (row, column): its corners counterclockwise, and for the edge from
// each, the far corner of the triangle beyond it.
static const int CORNERS[2][3][2] = {{{0, 0}, {1, 1}, {1, 0}}, {{0, 0}, {0, 1}, {1, 1}}};
static const int BEYOND[2][3][2] = {{{0, 1}, {2, 1}, {0, -1}}, {{-1, 0}, {1, 2}, {1, 0}}};

typedef struct prism {
  const grid *grid;
  int row, column, half;
  point corners[3], top;       // the normal
  point edges[3], outward[3];  // from each corner; and across that, in the top's plane and as long
} prism;

static point vertex(const prism *self, const int offset[2]) {
  const grid *field = self->grid;
  int row = self->row + offset[0], column = self->column + offset[1];
  return (point){field->dx * column - field->size[0], field->dy * row - field->size[1],
                 field->heights[row * field->ncol + column] * field->size[2]};
}

static double height_over(const prism *self, point p) {
  return dot(sub(p, self->corners[0]), self->top);
}

static bool is_over_top(const prism *self, point p) {
  for (int i = 0; i < 3; i++) {
    double outside = dot(sub(p, self->corners[i]), self->outward[i]);
    if (outside > 0 && outside * outside > SLACK * SLACK * dot(self->edges[i], self->edges[i])) {
      return false;
    }
  }
  return true;
}

typedef struct hit {
  double depth;
  point normal, deepest;  // the geom's point
} hit;

// What becomes of a hit, from the mildest.
typedef enum verdict { NO_LEAN, KEEP, MOVE, MOVE_IF_OVER_TOP } verdict;

// For a normal that may lean over one of the top's edges.
static verdict judge_lean(const prism *self, int edge, point normal) {
  point outward = unit(self->outward[edge]);
  if (dot(normal, outward) <= SLACK) return NO_LEAN;
  point far = sub(vertex(self, BEYOND[self->half][edge]), self->corners[edge]);
  point next_top = unit(cross(far, self->edges[edge]));
  if (dot(next_top, outward) <= SLACK) {  // a valley, or flat
    return dot(next_top, self->top) > PARALLEL ? MOVE_IF_OVER_TOP : MOVE;
  }
  return dot(normal, unit(cross(self->edges[edge], next_top))) > SLACK ? MOVE : KEEP;
}

// For a hit on an edge of the top, or with `is_corner` on the corner where that begins.
static verdict judge(const prism *self, int edge, bool is_corner, point normal) {
  double cosine = dot(normal, self->top);
  if (cosine <= self->grid->least_cosine) return MOVE;
  if (cosine >= PARALLEL) return KEEP;
  verdict own = judge_lean(self, edge, normal);
  verdict other = is_corner ? judge_lean(self, (edge + 2) % 3, normal) : NO_LEAN;
  if (other > own) own = other;
  return own == NO_LEAN ? MOVE : own;
}

// Under the top's centroid, for a geom whose lowest point and hit are both beside the top.
static bool find_under_centroid(const prism *self, const solid *geom, point lowest, point *found) {
  point centroid = scale(add(add(self->corners[0], self->corners[1]), self->corners[2]), 1. / 3);
  point way = moved(sub(centroid, lowest), self->top, height_over(self, lowest));
  double length = sqrt(dot(way, way));
  way = scale(way, 1 / length);
  point along = sub(support(geom, unit(sub(scale(way, 0.25), self->top))), lowest);
  double reach = dot(along, way);
  if (!(reach > 1e-15) || length > reach + SLACK) return false;
  *found =
      moved(centroid, self->top, height_over(self, moved(lowest, along, fmin(1, length / reach))));
  return true;
}

// False if the hit is dropped.
static bool move_to_top(const prism *self, const solid *geom, verdict rule, hit *found) {
  point lowest = support(geom, scale(self->top, -1)), deepest = lowest;
  double most = MOST_DEEPENING * found->depth + SLACK;
  bool is_in_prism = dot(sub(lowest, found->deepest), found->normal) <= found->depth + SLACK;
  if (height_over(self, support(geom, self->top)) < -SLACK) return false;
  if (!is_in_prism || !is_over_top(self, lowest)) {
    if (rule == MOVE_IF_OVER_TOP || -height_over(self, lowest) > most) return false;
    deepest = found->deepest;
    if (!is_over_top(self, deepest) && !find_under_centroid(self, geom, lowest, &deepest)) {
      return false;
    }
    if (dot(sub(deepest, geom->center), self->top) > SLACK) return false;
  }
  *found = (hit){-height_over(self, deepest), self->top, deepest};
  return found->depth > 0;
}

// The hits that a prism gives number from 0 to 4, or else one of these.
enum { DROPPED = -1, NO_CLOSED_FORM = -2 };

#endif
