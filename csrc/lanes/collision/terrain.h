// Finds the terrain's geoms that are near a moving one: other ones in each lane.
#ifndef ENVSCALE_LANES_COLLISION_TERRAIN_H
#define ENVSCALE_LANES_COLLISION_TERRAIN_H

#include "lanes/collision/primitives.h"

#define MAX_NEAR_TERRAIN 128  // an env with more around one geom falls back

INLINE int cell_along(const es_lanes_terrain *terrain, int axis, double place) {
  double cell = (place - terrain->origin[axis]) * terrain->inverse_cell;
  return cell >= terrain->cells[axis] ? terrain->cells[axis] - 1 : cell > 0 ? (int)cell : 0;
}

INLINE bool overlaps(const es_lanes_terrain_geom *geom, const double *low, const double *high) {
  bool result = true;
  UNROLLED for (int i = 0; i < 3; i++) result &=
      (low[i] < geom->high[i]) & (geom->low[i] < high[i]);
  return result;
}

// Those of a kind whose bounds overlap a box. Returns -1 if they are too many.
static int search_terrain(const es_lanes_terrain *terrain, int kind, const double *low,
                          const double *high, const es_lanes_terrain_geom **found) {
  int first_x = cell_along(terrain, 0, low[0]), last_x = cell_along(terrain, 0, high[0]);
  int first_y = cell_along(terrain, 1, low[1]), last_y = cell_along(terrain, 1, high[1]);
  int count = 0;
  for (int y = first_y; y <= last_y; y++) {
    for (int x = first_x; x <= last_x; x++) {
      const int32_t *starts = terrain->cell_starts + y * terrain->cells[0] + x;
      for (int i = starts[0]; i < starts[1]; i++) {
        const es_lanes_terrain_geom *geom = &terrain->geoms[terrain->cell_geoms[i]];
        if (!overlaps(geom, low, high) || geom->kind != kind) continue;
        // One that lies in several of these cells counts in the first.
        if (x > first_x && cell_along(terrain, 0, geom->low[0]) < x) continue;
        if (y > first_y && cell_along(terrain, 1, geom->low[1]) < y) continue;
        if (count == MAX_NEAR_TERRAIN) return -1;
        found[count++] = geom;
      }
    }
  }
  return count;
}

INLINE void gather_shape(const es_lanes_terrain_geom *const geoms[WIDTH], shape *to) {
  const double *rows[WIDTH];
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) rows[lane] = geoms[lane]->shape;
  UNROLLED for (int i = 0; i < ES_LANES_SHAPE_SIZE; i++)((vec *)to)[i] = gather(rows, i);
}

// `self` has the moving geom's shape. The other side takes each of the terrain's in turn.
static void collide_with_terrain(candidate *self, int side) {
  const es_lanes_terrain *terrain = &self->model->terrain;
  const placed_shape *moving = &self->shapes[!side];
  vec3 origin = origin_of(&self->work->links[1].frame);
  basis slopes = {magnitudes(moving->axes.x), magnitudes(moving->axes.y),
                  magnitudes(moving->axes.z)};
  vec reach = moving->own->box_radius + self->params->reach, counts = ZERO;
  vec3 extent = rotate_add(&slopes, moving->own->box_size, (vec3){reach, reach, reach});
  vec3 center = add3(center_of_box(moving), origin);
  vec3 low = sub3(center, extent), high = add3(center, extent);
  const es_lanes_terrain_geom *found[WIDTH][MAX_NEAR_TERRAIN], *geoms[WIDTH];
  for (int lane = 0; lane < WIDTH; lane++) {
    counts[lane] = search_terrain(
        terrain, self->pair->contact.geoms[side], (double[]){low.x[lane], low.y[lane], low.z[lane]},
        (double[]){high.x[lane], high.y[lane], high.z[lane]}, found[lane]);
  }
  self->work->fallback |= is_negative(counts);
  mask near;
  for (int k = 0; any(near = below(splat(k), counts) & ~self->work->fallback); k++) {
    UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
      geoms[lane] = k < counts[lane] ? found[lane][k] : terrain->geoms;
    }
    shape own;
    gather_shape(geoms, &own);
    self->shapes[side] = (placed_shape){sub3(own.position, origin), own.axes, &own};
    collide_shapes(self, near);
  }
}

#endif
