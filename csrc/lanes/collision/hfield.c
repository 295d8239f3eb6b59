// A sphere on a height field, in closed form.
//
// MuJoCo 4.2 splits each cell into two prisms, and finds the deepest point of a geom in each by
// iteration. Where that is on a wall or a seam that the neighbouring prism covers, it moves the
// contact to the prism's top, or drops it. It then merges those that coincide. This file gives the
// same contacts, and leaves the field's border and geoms deep inside it to MuJoCo.
#include <math.h>
#include <stdlib.h>

#include "lanes/collision/narrow.h"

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

// A box with rounded edges, in the field's frame.
typedef struct solid {
  point center, axes[3];
  double size[3], radius;
} solid;

static point support(const solid *self, point way) {
  point result = moved(self->center, way, self->radius);
  for (int i = 0; i < 3 && !self->radius; i++) {
    result = moved(result, self->axes[i], copysign(self->size[i], dot(way, self->axes[i])));
  }
  return result;
}

typedef struct grid {
  const float *heights;
  int ncol;
  double dx, dy, size[3];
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
static verdict judge(const prism *self, int edge, bool is_corner, point normal, double least_cos) {
  double cosine = dot(normal, self->top);
  if (cosine <= least_cos) return MOVE;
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

typedef enum outcome { APART, TOUCHES, DROPPED, UNKNOWN } outcome;

static outcome hit_sphere(const prism *self, const solid *sphere, double least_cos, hit *found) {
  double height = height_over(self, sphere->center), least = INFINITY;
  point across = {0};
  int feature = -1;
  bool is_corner = false;
  for (int i = 0; i < 3; i++) {
    point arm = sub(sphere->center, self->corners[i]), edge = self->edges[i];
    double beside = arm.x * edge.y - arm.y * edge.x;
    double most = sphere->radius * sphere->radius * (edge.x * edge.x + edge.y * edge.y);
    if (beside > 0 && beside * beside >= most) return APART;
    if (dot(arm, self->outward[i]) <= 0) continue;
    double share = dot(arm, edge) / dot(edge, edge);
    point from_edge = moved(arm, edge, share < 0 ? 0 : share > 1 ? -1 : -share);
    if (dot(from_edge, from_edge) >= least) continue;
    across = from_edge;
    least = dot(across, across);
    is_corner = share <= 0 || share >= 1;
    feature = share >= 1 ? (i + 1) % 3 : i;
  }
  if (feature < 0) across = scale(self->top, height);
  if (across.z < SLACK) return UNKNOWN;  // the center is beside a wall, or inside
  if (dot(across, across) >= sphere->radius * sphere->radius) return APART;
  double distance = sqrt(dot(across, across));
  point normal = scale(across, 1 / distance);
  *found = (hit){sphere->radius - distance, normal, moved(sphere->center, normal, -sphere->radius)};
  verdict rule = feature < 0 ? KEEP : judge(self, feature, is_corner, normal, least_cos);
  return rule == KEEP || move_to_top(self, sphere, rule, found) ? TOUCHES : DROPPED;
}

// Fills in the prism. False if the geom is above it.
static bool shape_prism(prism *self, const solid *geom, double bottom) {
  for (int i = 0; i < 3; i++) self->corners[i] = vertex(self, CORNERS[self->half][i]);
  const point *corners = self->corners;
  if (corners[0].z < bottom && corners[1].z < bottom && corners[2].z < bottom) return false;
  for (int i = 0; i < 3; i++) self->edges[i] = sub(corners[(i + 1) % 3], corners[i]);
  self->top = unit(cross(self->edges[0], self->edges[1]));
  if (height_over(self, support(geom, scale(self->top, -1))) >= 0) return false;
  for (int i = 0; i < 3; i++) self->outward[i] = cross(self->edges[i], self->top);
  return true;
}

typedef struct hit_list {
  int count;
  double least_square;  // of the distance between two
  struct {
    hit hit;
    point middle;
    int row, column;
  } at[mjMAXCONPAIR];
} hit_list;

// Of two that coincide, the deeper stays.
static void add_hit(hit_list *self, const prism *from, hit found) {
  point middle = moved(found.deepest, found.normal, found.depth / 2);
  int i = 0;
  for (; i < self->count; i++) {
    point apart = sub(self->at[i].middle, middle);
    if (dot(apart, apart) > self->least_square) continue;
    bool is_next =
        abs(self->at[i].row - from->row) < 2 && abs(self->at[i].column - from->column) < 2;
    if (dot(self->at[i].hit.normal, found.normal) <= (is_next ? 0.99 : 0.9999)) continue;
    if (found.depth <= self->at[i].hit.depth) return;
    break;
  }
  if (i == self->count) {
    self->at[i].row = from->row;
    self->at[i].column = from->column;
    self->count++;
  }
  self->at[i].hit = found;
  self->at[i].middle = middle;
}

static point column_of(const double matrix[9], int i) {
  return (point){matrix[i], matrix[3 + i], matrix[6 + i]};
}

static point into_frame(const double xmat[9], point a) {
  return (point){dot(column_of(xmat, 0), a), dot(column_of(xmat, 1), a),
                 dot(column_of(xmat, 2), a)};
}

static point load(const double *from) { return (point){from[0], from[1], from[2]}; }

static solid solid_on(const es_lanes_placed_geom *field, const es_lanes_placed_geom *geom) {
  solid self = {.center = into_frame(field->xmat, sub(load(geom->xpos), load(field->xpos))),
                .radius = geom->size[0]};
  return self;
}

static es_lanes_precontact in_world(const es_lanes_placed_geom *field, hit found, point middle) {
  es_lanes_precontact result = {.dist = -found.depth};
  for (int i = 0; i < 3; i++) {
    result.pos[i] = dot(load(field->xmat + 3 * i), middle) + field->xpos[i];
    result.normal[i] = dot(load(field->xmat + 3 * i), found.normal);
  }
  return result;
}

int es_lanes_collide_hfield(const es_lanes_narrow_phase *self, const es_lanes_placed_geom geoms[2],
                            es_lanes_precontact contacts[mjMAXCONPAIR]) {
  if (geoms[1].type != mjGEOM_SPHERE) return -1;
  int id = self->geom_dataid[geoms[0].id], nrow = self->hfield_nrow[id],
      ncol = self->hfield_ncol[id];
  const double *size = self->hfield_size + 4 * id;
  grid field = {self->hfield_data + self->hfield_adr[id],
                ncol,
                2 * size[0] / (ncol - 1),
                2 * size[1] / (nrow - 1),
                {size[0], size[1], size[2]}};
  solid geom = solid_on(&geoms[0], &geoms[1]);
  point extent = {geom.radius, geom.radius, geom.radius};
  point low = sub(geom.center, extent), high = add(geom.center, extent);
  double first_column = (low.x + size[0]) / field.dx, last_column = (high.x + size[0]) / field.dx;
  double first_row = (low.y + size[1]) / field.dy, last_row = (high.y + size[1]) / field.dy;
  bool is_inland =
      first_column > 1 && first_row > 1 && last_column < ncol - 2 && last_row < nrow - 2;
  if (!is_inland || geom.center.z <= 0) return -1;

  hit_list hits;
  double least = 1e-3 * (geoms[0].rbound < geoms[1].rbound ? geoms[0].rbound : geoms[1].rbound);
  hits.count = 0;
  hits.least_square = least * least;
  bool has_dropped = false;
  prism each;
  each.grid = &field;
  for (each.row = (int)first_row; each.row < last_row; each.row++) {
    for (each.column = (int)first_column; each.column < last_column; each.column++) {
      for (each.half = 0; each.half < 2; each.half++) {
        if (!shape_prism(&each, &geom, low.z)) continue;
        hit found;
        outcome result = hit_sphere(&each, &geom, self->least_cosine, &found);
        if (result == UNKNOWN || hits.count == mjMAXCONPAIR) return -1;
        if (result == TOUCHES) add_hit(&hits, &each, found);
        has_dropped |= result == DROPPED;
      }
    }
  }
  for (int i = 0; i < hits.count; i++) {
    contacts[i] = in_world(&geoms[0], hits.at[i].hit, hits.at[i].middle);
  }
  return has_dropped && !hits.count ? -1 : hits.count;
}
