// A box against a height field's prism: the axis of least penetration, and then, as MuJoCo's
// multiccd does, the corners of the overlap where a face lies nearly flat on a face or an edge.
#ifndef ENVSCALE_LANES_COLLISION_PRISM_BOX_H
#define ENVSCALE_LANES_COLLISION_PRISM_BOX_H

#include "lanes/collision/prism.h"

static const double FLAT_FACE = 0.996, FLAT_EDGE = 0.0888;  // a cosine and a sine, of 5 degrees
static const double TIE = 1e-9;                             // of two depths

// What meets along an axis: the prism's part first.
typedef enum meeting { TOP_CORNER, WALL_CORNER, CORNER_FACE, EDGE_EDGE, UPRIGHT_EDGE } meeting;

typedef struct axis {
  double depth;
  point normal;
  meeting kind;
  int of_prism, of_box;  // an edge of the top; one of the box's axes
} axis;

// It works in the box's frame.
typedef struct search {
  const solid *box;
  point corners[3], up;
  axis best;
  double next_depth;
} search;

static int farthest_corner(const prism *self, point way) {
  double along[3] = {dot(self->corners[0], way), dot(self->corners[1], way),
                     dot(self->corners[2], way)};
  int corner = along[1] > along[0];
  return along[2] > along[corner] ? 2 : corner;
}

// False if it separates the two. `way` does not point down, and may have any length.
static inline bool try_axis(search *self, point way, meeting kind, int of_prism, int of_box) {
  double depth = dot(self->corners[0], way), square = dot(way, way);
  for (int i = 1; i < 3; i++) {
    double along = dot(self->corners[i], way);
    depth = along > depth ? along : depth;
  }
  depth += extent_of_box(self->box, way);
  if (square < 1e-20) return true;
  if (depth <= 0) return false;
  if (depth * depth >= self->next_depth * self->next_depth * square) return true;
  double inverse = 1 / sqrt(square);
  if (depth * inverse < self->best.depth) {
    self->next_depth = self->best.depth;
    self->best = (axis){depth * inverse, scale(way, inverse), kind, of_prism, of_box};
  } else {
    self->next_depth = depth * inverse;
  }
  return true;
}

static point upward(const search *self, point way) {
  return scale(way, copysign(1, dot(way, self->up)));
}

// The prism is taken to have no bottom. False if the two are apart.
static bool find_least_axis(const prism *from, search *self) {
  static const point axes[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  const solid *box = self->box;
  point edges[3];
  self->up = (point){box->axes[0].z, box->axes[1].z, box->axes[2].z};
  for (int i = 0; i < 3; i++)
    self->corners[i] = in_axes_of(box, sub(from->corners[i], box->center));
  for (int j = 2; j >= 0; j--) {
    if (!try_axis(self, upward(self, axes[j]), CORNER_FACE, 0, j)) return false;
  }
  for (int i = 0; i < 3; i++) edges[i] = sub(self->corners[(i + 1) % 3], self->corners[i]);
  for (int j = 0; j < 3; j++) {
    for (int i = 0; i < 3; i++) {
      if (!try_axis(self, upward(self, cross(edges[i], axes[j])), EDGE_EDGE, i, j)) return false;
    }
  }
  for (int i = 0; i < 3; i++) {
    point way = cross(axes[i], self->up);
    if (!try_axis(self, cross(edges[i], self->up), WALL_CORNER, i, 0)) return false;
    if (!try_axis(self, way, UPRIGHT_EDGE, 0, i)) return false;
    if (!try_axis(self, scale(way, -1), UPRIGHT_EDGE, 0, i)) return false;
  }
  if (!try_axis(self, in_axes_of(box, from->top), TOP_CORNER, 0, 0)) return false;
  point own = self->best.normal;
  self->best.normal =
      moved(moved(scale(box->axes[0], own.x), box->axes[1], own.y), box->axes[2], own.z);
  return true;
}

static hit hit_along(const prism *self, const solid *box, const axis *best, int corner) {
  point deepest = support(box, scale(best->normal, -1));
  if (best->kind == CORNER_FACE) {
    deepest = moved(self->corners[corner], best->normal, -best->depth);
  } else if (best->kind == EDGE_EDGE || best->kind == UPRIGHT_EDGE) {
    point edge = best->kind == EDGE_EDGE ? self->edges[best->of_prism] : (point){0, 0, 1};
    point across = cross(edge, best->normal), own = box->axes[best->of_box];
    deepest =
        moved(deepest, own, dot(sub(self->corners[corner], deepest), across) / dot(own, across));
  }
  return (hit){best->depth, best->normal, deepest};
}

typedef struct polygon {
  int count;
  point at[8];
} polygon;

// Leaves the part behind a plane. With two points, it is a segment.
static void clip(polygon *self, point on_plane, point outward) {
  polygon whole = *self;
  bool is_segment = whole.count == 2;
  self->count = 0;
  for (int i = 0; i < whole.count; i++) {
    point from = whole.at[i], to = whole.at[(i + 1) % whole.count];
    double before = dot(sub(from, on_plane), outward), after = dot(sub(to, on_plane), outward);
    if (before <= 0) self->at[self->count++] = from;
    if ((before <= 0) != (after <= 0) && !(is_segment && i)) {
      self->at[self->count++] = moved(from, sub(to, from), before / (before - after));
    }
  }
}

// The face along axis `j` that looks against `normal`, as its own normal.
static point face_against(const solid *box, int j, point normal) {
  return scale(box->axes[j], dot(box->axes[j], normal) > 0 ? -1 : 1);
}

// These return how many hits they wrote. With none, the single one stands.
static int clip_to_top(const prism *self, polygon *part, point normal, hit found[4]) {
  for (int i = 0; i < 3; i++) clip(part, self->corners[i], self->outward[i]);
  int count = 0;
  for (int i = 0; i < part->count; i++) {
    double under = -height_over(self, part->at[i]), depth = under * dot(self->top, normal);
    if (under < 0) continue;
    if (count == 4) return NO_CLOSED_FORM;
    found[count++] =
        (hit){depth, normal, moved(moved(part->at[i], self->top, under), normal, -depth)};
  }
  return count;
}

static int face_on_top(const prism *self, const solid *box, int j, hit found[4]) {
  point face = face_against(box, j, self->top), middle = moved(box->center, face, box->size[j]);
  point u = scale(box->axes[(j + 1) % 3], box->size[(j + 1) % 3]);
  point v = scale(box->axes[(j + 2) % 3], box->size[(j + 2) % 3]);
  polygon part = {4,
                  {add(middle, add(u, v)), add(middle, sub(u, v)), sub(middle, add(u, v)),
                   sub(middle, sub(u, v))}};
  return clip_to_top(self, &part, scale(face, -1), found);
}

static int edge_on_top(const prism *self, const solid *box, int j, point normal, hit found[4]) {
  point lowest = support(box, scale(normal, -1));
  double side = dot(sub(lowest, box->center), box->axes[j]) / box->size[j];
  polygon part = {2, {lowest, moved(lowest, scale(box->axes[j], side), -2 * box->size[j])}};
  return clip_to_top(self, &part, self->top, found);
}

static int face_on_edge(const prism *self, int edge, const solid *box, int j, point normal,
                        hit found[4]) {
  polygon part = {2, {self->corners[edge], self->corners[(edge + 1) % 3]}};
  for (int side = 0; side < 4; side++) {
    int k = (j + 1 + side / 2) % 3;
    point outward = scale(box->axes[k], side % 2 ? -1 : 1);
    clip(&part, moved(box->center, outward, box->size[k]), outward);
  }
  point face = face_against(box, j, normal);
  int count = 0;
  for (int i = 0; i < part.count; i++) {
    double depth = box->size[j] - dot(sub(part.at[i], box->center), face);
    if (depth >= 0) found[count++] = (hit){depth, scale(face, -1), moved(part.at[i], face, depth)};
  }
  return count;
}

static bool is_flat_on(point edge, point normal) {
  return dot(edge, normal) * dot(edge, normal) < FLAT_EDGE * FLAT_EDGE * dot(edge, edge);
}

static int spread_on_top(const prism *self, const solid *box, hit found[4]) {
  for (int j = 0; j < 3; j++) {
    if (fabs(dot(box->axes[j], self->top)) > FLAT_FACE) return face_on_top(self, box, j, found);
  }
  for (int j = 0; j < 3; j++) {
    if (is_flat_on(box->axes[j], self->top)) return edge_on_top(self, box, j, self->top, found);
  }
  return 0;
}

// For a hit that is kept on a ridge or a peak.
static int spread_on_seam(const prism *self, const solid *box, const axis *best, int corner,
                          hit found[4]) {
  bool is_peak = best->kind == CORNER_FACE;
  for (int j = 0; j < 3; j++) {
    if ((j == best->of_box) != is_peak) continue;
    point face = face_against(box, j, best->normal);
    if (dot(face, self->top) < -FLAT_FACE) return face_on_top(self, box, j, found);
  }
  for (int j = 0; j < 3; j++) {
    if (fabs(dot(box->axes[j], best->normal)) <= FLAT_FACE) continue;
    int edges[2] = {is_peak ? corner : best->of_prism, (corner + 2) % 3};
    bool is_flat[2] = {is_flat_on(self->edges[edges[0]], box->axes[j]),
                       is_peak && is_flat_on(self->edges[edges[1]], box->axes[j])};
    if (is_flat[0] && is_flat[1]) return NO_CLOSED_FORM;
    if (is_flat[0] || is_flat[1]) {
      return face_on_edge(self, edges[is_flat[1]], box, j, best->normal, found);
    }
  }
  bool lies_on_top = !is_peak && dot(best->normal, self->top) > FLAT_FACE &&
                     is_flat_on(box->axes[best->of_box], self->top);
  return lies_on_top ? edge_on_top(self, box, best->of_box, best->normal, found) : 0;
}

// `clearance` is the box's height over the prism's bottom.
static int hit_box(const prism *self, const solid *box, double clearance, hit found[4]) {
  search axes = {.box = box, .best.depth = INFINITY, .next_depth = INFINITY};
  if (!find_least_axis(self, &axes)) return 0;
  const axis *best = &axes.best;
  if (best->depth >= clearance || axes.next_depth - best->depth < TIE) return NO_CLOSED_FORM;
  int corner = farthest_corner(self, best->normal);
  *found = hit_along(self, box, best, corner);
  verdict rule = best->kind == TOP_CORNER ? KEEP : MOVE;
  if (best->kind == CORNER_FACE) rule = judge(self, corner, true, best->normal);
  if (best->kind == EDGE_EDGE) rule = judge(self, best->of_prism, false, best->normal);
  if (rule != KEEP && !move_to_top(self, box, rule, found)) {
    bool is_sunk = height_over(self, box->center) <= SLACK && is_over_top(self, box->center);
    return is_sunk ? NO_CLOSED_FORM : DROPPED;
  }
  if (!self->grid->has_multiccd) return 1;
  int count = rule != KEEP || best->kind == TOP_CORNER
                  ? spread_on_top(self, box, found)
                  : spread_on_seam(self, box, best, corner, found);
  return count ? count : 1;
}

#endif
