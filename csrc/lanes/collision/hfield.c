// A sphere or a box on a height field, in closed form.
//
// MuJoCo splits each cell into two prisms, finds a geom's contacts with each by iteration, and
// merges those that coincide. This file gives the same contacts. It leaves to MuJoCo the field's
// border, geoms deep inside it, and ties.
#include <stdlib.h>

#include "lanes/collision/narrow.h"
#include "lanes/collision/prism_box.h"

static int hit_sphere(const prism *self, const solid *sphere, hit *found) {
  double height = height_over(self, sphere->center), least = INFINITY;
  double radius = sphere->size[0];
  point across = {0};
  int feature = -1;
  bool is_corner = false;
  for (int i = 0; i < 3; i++) {
    point arm = sub(sphere->center, self->corners[i]), edge = self->edges[i];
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
  if (across.z < SLACK) return NO_CLOSED_FORM;  // the center is beside a wall, or inside
  if (dot(across, across) >= radius * radius) return 0;
  double distance = sqrt(dot(across, across));
  point normal = scale(across, 1 / distance);
  *found = (hit){radius - distance, normal, moved(sphere->center, normal, -radius)};
  verdict rule = feature < 0 ? KEEP : judge(self, feature, is_corner, normal);
  return rule == KEEP || move_to_top(self, sphere, rule, found) ? 1 : DROPPED;
}

// Only the wall across the cell is in question, since the sphere's bounds overlap the cell.
static bool is_beside(const prism *self, const solid *sphere) {
  point arm = sub(sphere->center, self->corners[0]), edge = self->edges[2 * self->half];
  double beside = arm.x * edge.y - arm.y * edge.x;
  return beside * fabs(beside) >=
         sphere->size[0] * sphere->size[0] * (edge.x * edge.x + edge.y * edge.y);
}

// Fills in the prism. False if the geom is plainly clear of it.
static bool shape_prism(prism *self, const solid *geom, double bottom) {
  for (int i = 0; i < 3; i++) self->corners[i] = vertex(self, CORNERS[self->half][i]);
  const point *corners = self->corners;
  if (corners[0].z < bottom && corners[1].z < bottom && corners[2].z < bottom) return false;
  for (int i = 0; i < 3; i++) self->edges[i] = sub(corners[(i + 1) % 3], corners[i]);
  if (geom->is_sphere && is_beside(self, geom)) return false;
  self->top = unit(cross(self->edges[0], self->edges[1]));
  if (height_over(self, geom->center) >= extent_along(geom, self->top)) return false;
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
                .size = {geom->size[0], geom->size[1], geom->size[2]},
                .is_sphere = geom->type == mjGEOM_SPHERE};
  for (int i = 0; i < 3 && !self.is_sphere; i++) {
    self.axes[i] = into_frame(field->xmat, column_of(geom->xmat, i));
  }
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
  if (geoms[1].type != mjGEOM_SPHERE && geoms[1].type != mjGEOM_BOX) return -1;
  int id = self->geom_dataid[geoms[0].id], nrow = self->hfield_nrow[id],
      ncol = self->hfield_ncol[id];
  const double *size = self->hfield_size + 4 * id;
  grid field = {self->hfield_data + self->hfield_adr[id],
                ncol,
                2 * size[0] / (ncol - 1),
                2 * size[1] / (nrow - 1),
                {size[0], size[1], size[2], size[3]},
                self->least_cosine,
                self->has_multiccd};
  solid geom = solid_on(&geoms[0], &geoms[1]);
  point extent = {extent_along(&geom, (point){1, 0, 0}), extent_along(&geom, (point){0, 1, 0}),
                  extent_along(&geom, (point){0, 0, 1})};
  point low = sub(geom.center, extent), high = add(geom.center, extent);
  double first_column = (low.x + size[0]) / field.dx, last_column = (high.x + size[0]) / field.dx;
  double first_row = (low.y + size[1]) / field.dy, last_row = (high.y + size[1]) / field.dy;
  bool is_inland =
      first_column > 1 && first_row > 1 && last_column < ncol - 2 && last_row < nrow - 2;
  if (!is_inland || geom.center.z <= 0 || low.z <= -size[3]) return -1;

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
        hit found[4];
        int count = geom.is_sphere ? hit_sphere(&each, &geom, found)
                                   : hit_box(&each, &geom, low.z + size[3], found);
        if (count == NO_CLOSED_FORM || hits.count + count >= mjMAXCONPAIR) return -1;
        for (int i = 0; i < count; i++) add_hit(&hits, &each, found[i]);
        has_dropped |= count == DROPPED;
      }
    }
  }
  for (int i = 0; i < hits.count; i++) {
    contacts[i] = in_world(&geoms[0], hits.at[i].hit, hits.at[i].middle);
  }
  return has_dropped && !hits.count ? -1 : hits.count;
}
