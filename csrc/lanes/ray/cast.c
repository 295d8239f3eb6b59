// Planes, boxes and height fields have closed forms here. MuJoCo's own functions take the other
// shapes and the normals, a ray at a time, once the bounding boxes have ruled out all that they
// can.
#include "lanes/ray/ray.h"

#include <string.h>

#include "lanes/vec3.h"

#define MINVAL 1e-15  // MuJoCo's: less of a direction than this is none
#define FAR 1e300

enum { PLANE = 0, HFIELD = 1, BOX = 6, MESH = 7 };  // as mjtGeom

typedef struct ray {
  vec3 pnt, vec;
} ray;

typedef struct packet {
  ray world;
  vec3 inverse;  // of each part of the direction
  vec bodyexclude;
  vec dist, geom, node;  // of the nearest hit so far
} packet;

// Of distances along a ray. It is empty if `exit` comes before `entry`.
typedef struct interval {
  vec entry, exit;
} interval;

INLINE vec3 splat3(const double *from) {
  return (vec3){splat(from[0]), splat(from[1]), splat(from[2])};
}

INLINE vec inverse_of(vec x) {
  return 1 / choose(below(magnitude(x), splat(1 / FAR)), splat(1 / FAR), x);
}

INLINE mask are_equal(vec a, vec b) { return ~(below(a, b) | below(b, a)); }

INLINE interval overlap(interval a, interval b) {
  return (interval){greater(a.entry, b.entry), lesser(a.exit, b.exit)};
}

INLINE interval between(double low, double high, vec start, vec inverse) {
  vec to_low = (low - start) * inverse, to_high = (high - start) * inverse;
  return (interval){lesser(to_low, to_high), greater(to_low, to_high)};
}

// A ray that runs along a face is inside.
INLINE interval slab(double low, double high, vec start, vec direction) {
  mask crosses = below(splat(MINVAL), magnitude(direction));
  mask is_outside = below(start, splat(low)) | below(splat(high), start);
  interval crossing = between(low, high, start, 1 / direction);
  return (interval){choose(crosses, crossing.entry, splat(-FAR)),
                    choose(crosses, crossing.exit, choose(is_outside, splat(-FAR), splat(FAR)))};
}

INLINE mask may_hit(const packet *rays, const es_ray_bounds *box) {
  const vec3 *pnt = &rays->world.pnt;
  interval inside = {ZERO, rays->dist};
  inside = overlap(inside, between(box->low[0], box->high[0], pnt->x, rays->inverse.x));
  inside = overlap(inside, between(box->low[1], box->high[1], pnt->y, rays->inverse.y));
  inside = overlap(inside, between(box->low[2], box->high[2], pnt->z, rays->inverse.z));
  return ~below(inside.exit, inside.entry);
}

INLINE ray in_geom_frame(const ray *world, const es_ray_poses *poses, int geom) {
  const double *xmat = poses->geom_xmat + 9 * geom;
  basis transposed = {splat3(xmat), splat3(xmat + 3), splat3(xmat + 6)};
  vec3 offset = sub3(world->pnt, splat3(poses->geom_xpos + 3 * geom));
  return (ray){rotate(&transposed, offset), rotate(&transposed, world->vec)};
}

// Each of these gives the distance, which is negative for a miss.

// Only from its front, and within its size if it has one.
INLINE vec hit_plane(const ray *own, const double *size) {
  vec dist = -own->pnt.z / own->vec.z;
  vec3 point = mul_add3(own->vec, dist, own->pnt);
  mask hits = below(own->vec.z, splat(-MINVAL));
  if (size[0] > 0) hits &= ~below(splat(size[0]), magnitude(point.x));
  if (size[1] > 0) hits &= ~below(splat(size[1]), magnitude(point.y));
  return choose(hits, dist, splat(-1));
}

INLINE vec hit_box(const ray *own, const double *size) {
  interval inside = slab(-size[0], size[0], own->pnt.x, own->vec.x);
  inside = overlap(inside, slab(-size[1], size[1], own->pnt.y, own->vec.y));
  inside = overlap(inside, slab(-size[2], size[2], own->pnt.z, own->vec.z));
  vec dist = choose(is_negative(inside.entry), inside.exit, inside.entry);
  return choose(below(inside.exit, inside.entry), splat(-1), dist);
}

// A square of a height field: two triangles, which share the diagonal from its first corner.
typedef struct cell {
  vec column, row;
  vec height;                         // at that corner
  vec along_x, along_y, on_diagonal;  // how much higher the others are
} cell;

INLINE vec cell_index(vec coordinate, int count) {
  const double rounder = 0x1.8p52;  // adding it rounds to a whole number
  vec whole = ((coordinate - 0.5) + rounder) - rounder;
  return lesser(greater(whole, ZERO), splat(count - 2));
}

INLINE void load_cell(const es_ray_node *field, vec column, vec row, cell *self) {
  vec first = mul_add(row, splat(field->ncol), column);
  double heights[4][WIDTH];
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
    const float *height = field->heights + (int64_t)first[lane];
    heights[0][lane] = height[0];
    heights[1][lane] = height[1];
    heights[2][lane] = height[field->ncol];
    heights[3][lane] = height[field->ncol + 1];
  }
  vec corners[4];
  UNROLLED for (int i = 0; i < 4; i++) memcpy(&corners[i], heights[i], sizeof(vec));
  self->column = column;
  self->row = row;
  self->height = corners[0];
  self->along_x = corners[1] - corners[0];
  self->along_y = corners[2] - corners[0];
  self->on_diagonal = corners[3] - corners[0];
}

// How far above the cell's surface the ray is at that distance.
INLINE vec clearance(const cell *self, const ray *grid, vec dist) {
  vec3 point = mul_add3(grid->vec, dist, grid->pnt);
  vec u = point.x - self->column, v = point.y - self->row;
  vec slope = choose(below(v, u), self->along_x, self->along_y);
  return point.z -
         mul_add(magnitude(u - v), slope, mul_add(lesser(u, v), self->on_diagonal, self->height));
}

// In units of a cell's sides and of the greatest height, from the first corner.
INLINE ray in_grid(const ray *own, const es_ray_node *field) {
  const double *size = field->hfield_size;
  double x = (field->ncol - 1) / (2 * size[0]), y = (field->nrow - 1) / (2 * size[1]);
  double z = 1 / size[2];
  return (ray){{(own->pnt.x + size[0]) * x, (own->pnt.y + size[1]) * y, own->pnt.z * z},
               {own->vec.x * x, own->vec.y * y, own->vec.z * z}};
}

// Walks from cell to cell. The clearance is linear but at the cells' edges and diagonals, so the
// hit is its first zero. A ray that begins under the surface, or enters there, is `left` undone.
INLINE vec hit_hfield(const ray *own, const es_ray_node *field, mask lanes, mask *left) {
  const double *size = field->hfield_size, above_all = 1 + 1e-6;
  interval inside = {ZERO, splat(FAR)};
  inside = overlap(inside, slab(-size[0], size[0], own->pnt.x, own->vec.x));
  inside = overlap(inside, slab(-size[1], size[1], own->pnt.y, own->vec.y));
  inside = overlap(inside, slab(-size[3], above_all * size[2], own->pnt.z, own->vec.z));
  mask walks = lanes & ~below(inside.exit, inside.entry);

  ray grid = in_grid(own, field);
  vec start = inside.entry, dist = splat(-1);
  vec3 entry = mul_add3(grid.vec, start, grid.pnt);
  cell here;
  load_cell(field, cell_index(entry.x, field->ncol), cell_index(entry.y, field->nrow), &here);
  vec at_start = clearance(&here, &grid, start);
  *left = walks & ~is_positive(at_start);
  walks &= is_positive(at_start);

  mask x_rises = is_positive(grid.vec.x), y_rises = is_positive(grid.vec.y);
  vec inverse_x = inverse_of(grid.vec.x), inverse_y = inverse_of(grid.vec.y);
  vec inverse_across = inverse_of(grid.vec.x - grid.vec.y);
  mask x_stays = are_equal(grid.vec.x, ZERO), y_stays = are_equal(grid.vec.y, ZERO);
  for (;;) {
    vec to_x = here.column - grid.pnt.x, to_y = here.row - grid.pnt.y;
    vec edge_x = choose(x_stays, splat(FAR), (to_x + only(x_rises, splat(1))) * inverse_x);
    vec edge_y = choose(y_stays, splat(FAR), (to_y + only(y_rises, splat(1))) * inverse_y);
    vec end = greater(start, lesser(lesser(edge_x, edge_y), inside.exit));
    vec middle = lesser(greater((to_x - to_y) * inverse_across, start), end);
    vec at_middle = clearance(&here, &grid, middle), at_end = clearance(&here, &grid, end);

    mask is_late = is_positive(at_middle), stays_above = is_late & is_positive(at_end);
    vec from = choose(is_late, middle, start), at_from = choose(is_late, at_middle, at_start);
    vec to = choose(is_late, end, middle), at_to = choose(is_late, at_end, at_middle);
    vec zero = mul_add(to - from, at_from / (at_from - at_to), from);
    dist = choose(walks & ~stays_above, zero, dist);
    walks &= stays_above & below(end, inside.exit);
    if (!any(walks)) return dist;

    mask crosses_x = below(edge_x, edge_y);
    vec column = here.column + only(crosses_x, choose(x_rises, splat(1), splat(-1)));
    vec row = here.row + only(~crosses_x, choose(y_rises, splat(1), splat(-1)));
    walks &= below(splat(-1), column) & below(column, splat(field->ncol - 1));
    walks &= below(splat(-1), row) & below(row, splat(field->nrow - 1));
    load_cell(field, only(walks, column), only(walks, row), &here);
    start = end, at_start = at_end;
  }
}

INLINE const es_ray_poses *poses_of(const es_ray_view *view, int node) {
  return node < view->scene->static_count ? &view->statics : &view->others;
}

static double hit_in_mujoco(const es_ray_view *view, int node, const ray *world, int lane,
                            double *normal) {
  const es_ray_poses *poses = poses_of(view, node);
  int geom = view->scene->nodes[node].geom, type = view->scene->nodes[node].type;
  double pnt[] = {world->pnt.x[lane], world->pnt.y[lane], world->pnt.z[lane]};
  double direction[] = {world->vec.x[lane], world->vec.y[lane], world->vec.z[lane]};
  if (type == HFIELD || type == MESH) {
    return (type == MESH ? view->scene->mj_rayMesh : view->scene->mj_rayHfield)(
        poses->model, poses->data, geom, pnt, direction, normal);
  }
  return view->scene->mju_rayGeom(poses->geom_xpos + 3 * geom, poses->geom_xmat + 9 * geom,
                                  poses->geom_size + 3 * geom, pnt, direction, type, normal);
}

INLINE void hit_geom(const es_ray_view *view, int index, mask lanes, packet *rays) {
  const es_ray_node *node = &view->scene->nodes[index];
  const es_ray_poses *poses = poses_of(view, index);
  lanes &= ~are_equal(rays->bodyexclude, splat(node->body));
  ray own = in_geom_frame(&rays->world, poses, node->geom);
  vec dist = splat(-1);
  mask left = NO_LANES;
  if (node->type == PLANE) {
    dist = hit_plane(&own, poses->geom_size + 3 * node->geom);
  } else if (node->type == BOX) {
    dist = hit_box(&own, poses->geom_size + 3 * node->geom);
  } else if (node->type == HFIELD && node->nrow > 1 && node->ncol > 1) {
    dist = hit_hfield(&own, node, lanes, &left);
  } else {
    left = lanes;
  }
  if (any(left)) {
    for (int lane = 0; lane < WIDTH; lane++) {
      if (has_lane(left, lane)) dist[lane] = hit_in_mujoco(view, index, &rays->world, lane, NULL);
    }
  }
  // Of two geoms at one distance, MuJoCo names the first.
  vec geom = splat(node->geom);
  mask wins_ties = below(geom, rays->geom) & ~below(rays->dist, dist);
  mask is_hit = lanes & ~is_negative(dist) & below(dist, splat(FAR));
  mask is_nearest = is_hit & (below(dist, rays->dist) | wins_ties);
  rays->dist = choose(is_nearest, dist, rays->dist);
  rays->geom = choose(is_nearest, geom, rays->geom);
  rays->node = choose(is_nearest, splat(index), rays->node);
}

INLINE void traverse(const es_ray_view *view, uint32_t groups, packet *rays) {
  const es_ray_scene *scene = view->scene;
  for (int index = 0; index < scene->node_count;) {
    const es_ray_node *node = &scene->nodes[index];
    mask lanes = node->groups & groups ? ~NO_LANES : NO_LANES;
    if (node->groups & groups && index >= scene->unbounded_count) {
      lanes = may_hit(rays, &poses_of(view, index)->bounds[index]);
    }
    if (any(lanes) && node->geom >= 0) hit_geom(view, index, lanes, rays);
    index = any(lanes) ? index + 1 : node->end;
  }
}

INLINE const char *element(const es_ray_strided *array, size_t row, int index) {
  return (const char *)array->values + (ptrdiff_t)row * array->row_stride + index * array->stride;
}

// Spare lanes repeat the last ray.
INLINE vec3 load_points(const es_ray_strided *array, size_t row, int first, int last) {
  const double *points[WIDTH];
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
    points[lane] = (const double *)element(array, row, first + lane < last ? first + lane : last);
  }
  ptrdiff_t stride = array->axis_stride / (ptrdiff_t)sizeof(double);
  return (vec3){gather(points, 0), gather(points, stride), gather(points, 2 * stride)};
}

INLINE void load_packet(const es_rays *rays, size_t row, int first, int last, packet *self) {
  vec3 direction = load_points(&rays->vec, row, first, last);
  self->world.vec = direction;
  self->world.pnt = load_points(&rays->pnt, row, first, last);
  self->inverse = (vec3){inverse_of(direction.x), inverse_of(direction.y), inverse_of(direction.z)};
  vec bodies = ZERO;
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
    int index = first + lane < last ? first + lane : last;
    bodies[lane] = *(const int32_t *)element(&rays->bodyexclude, row, index);
  }
  self->bodyexclude = bodies;
  self->dist = splat(FAR);
  self->geom = self->node = splat(-1);
}

INLINE mask is_sound(const ray *self) {
  vec square = dot(self->vec, self->vec);
  return below(splat(1e-20), square) & below(square + dot(self->pnt, self->pnt), splat(1e100));
}

bool ES_SIMD_NAME(es_ray_cast)(const es_ray_view *view, const es_rays *rays, size_t row) {
  for (int first = 0; first < rays->ray_count; first += WIDTH) {
    int count = rays->ray_count - first < WIDTH ? rays->ray_count - first : WIDTH;
    packet self;
    load_packet(rays, row, first, first + count - 1, &self);
    if (any(~is_sound(&self.world))) return false;
    traverse(view, rays->groups, &self);
    vec dist = choose(is_negative(self.geom), splat(-1), self.dist);
    for (int lane = 0; lane < count; lane++) {
      size_t at = row * (size_t)rays->ray_count + (size_t)(first + lane);
      rays->dist[at] = dist[lane];
      rays->geomid[at] = (int32_t)self.geom[lane];
      if (rays->normal && self.geom[lane] >= 0) {
        hit_in_mujoco(view, (int)self.node[lane], &self.world, lane, rays->normal + 3 * at);
      }
    }
  }
  return true;
}
