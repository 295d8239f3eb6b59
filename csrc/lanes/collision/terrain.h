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

INLINE int kind_in(const es_lanes_pair *pair) { return pair->contact.geoms[pair->terrain_side]; }

// Among the pairs inside `outer`, which are sorted by kind. NULL if that kind touches no such geom.
INLINE const es_lanes_pair *pair_with_kind(const es_lanes_pair *outer, int kind) {
  const es_lanes_pair *first = outer + 1;
  for (int count = outer->inner_count; count > 1; count -= count / 2) {
    if (kind_in(first + count / 2) <= kind) first += count / 2;
  }
  return kind_in(first) == kind ? first : NULL;
}

// One lane's, sorted by pair. It has dealt with those before `next`.
typedef struct near_terrain {
  int count, next;
  struct near_geom {
    const es_lanes_pair *pair;
    const es_lanes_terrain_geom *geom;
  } at[MAX_NEAR_TERRAIN];
} near_terrain;

INLINE void insert_near(near_terrain *self, struct near_geom found) {
  int place = self->count++;
  for (; place && self->at[place - 1].pair > found.pair; place--) {
    self->at[place] = self->at[place - 1];
  }
  self->at[place] = found;
}

// Finds those whose bounds overlap a box. False if they are too many.
static bool search_terrain(const es_lanes_terrain *terrain, const es_lanes_pair *outer,
                           const double *low, const double *high, near_terrain *found) {
  int first_x = cell_along(terrain, 0, low[0]), last_x = cell_along(terrain, 0, high[0]);
  int first_y = cell_along(terrain, 1, low[1]), last_y = cell_along(terrain, 1, high[1]);
  found->count = found->next = 0;
  for (int y = first_y; y <= last_y; y++) {
    for (int x = first_x; x <= last_x; x++) {
      const int32_t *starts = terrain->cell_starts + y * terrain->cells[0] + x;
      for (int i = starts[0]; i < starts[1]; i++) {
        const es_lanes_terrain_geom *geom = &terrain->geoms[terrain->cell_geoms[i]];
        if (!overlaps(geom, low, high)) continue;
        // One that lies in several of these cells counts in the first.
        if (x > first_x && cell_along(terrain, 0, geom->low[0]) < x) continue;
        if (y > first_y && cell_along(terrain, 1, geom->low[1]) < y) continue;
        const es_lanes_pair *pair = pair_with_kind(outer, geom->kind);
        if (!pair) continue;
        if (found->count == MAX_NEAR_TERRAIN) {
          found->count = 0;
          return false;
        }
        insert_near(found, (struct near_geom){pair, geom});
      }
    }
  }
  return true;
}

// The first that some lane has left, or NULL.
INLINE const es_lanes_pair *next_pair(const near_terrain found[WIDTH]) {
  const es_lanes_pair *first = NULL;
  for (const near_terrain *own = found; own < found + WIDTH; own++) {
    if (own->next == own->count) continue;
    if (!first || own->at[own->next].pair < first) first = own->at[own->next].pair;
  }
  return first;
}

INLINE void gather_shape(const es_lanes_terrain_geom *const geoms[WIDTH], shape *to) {
  const double *rows[WIDTH];
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) rows[lane] = geoms[lane]->shape;
  UNROLLED for (int i = 0; i < ES_LANES_SHAPE_SIZE; i++)((vec *)to)[i] = gather(rows, i);
}

// Pair `index` is the outer one of a moving geom and all the terrain.
static __attribute__((noinline)) void collide_with_terrain(const es_lanes_model *model, int index,
                                                           workspace *work) {
  const es_lanes_pair *outer = &model->pairs[index];
  placed_shape moving;
  place_shape(model, work, outer->geoms[0], &moving);
  vec3 origin = origin_of(&work->links[1].frame);
  basis slopes = {magnitudes(moving.axes.x), magnitudes(moving.axes.y), magnitudes(moving.axes.z)};
  vec reach = moving.own->box_radius + work->params.pairs[index].reach, is_crowded = ZERO;
  vec3 extent = rotate_add(&slopes, moving.own->box_size, (vec3){reach, reach, reach});
  vec3 center = add3(center_of_box(&moving), origin);
  vec3 low = sub3(center, extent), high = add3(center, extent);
  near_terrain found[WIDTH];
  for (int lane = 0; lane < WIDTH; lane++) {
    is_crowded[lane] =
        !search_terrain(&model->terrain, outer, (double[]){low.x[lane], low.y[lane], low.z[lane]},
                        (double[]){high.x[lane], high.y[lane], high.z[lane]}, &found[lane]);
  }
  work->fallback |= is_positive(is_crowded);

  for (const es_lanes_pair *pair; (pair = next_pair(found));) {
    const es_lanes_terrain_geom *geoms[WIDTH];
    vec is_near = ZERO;
    UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
      near_terrain *own = &found[lane];
      bool takes = own->next < own->count && own->at[own->next].pair == pair;
      geoms[lane] = takes ? own->at[own->next++].geom : model->terrain.geoms;
      is_near[lane] = takes;
    }
    shape own;
    gather_shape(geoms, &own);
    candidate self;
    open_candidate(model, (int)(pair - model->pairs), work, &self);
    self.shapes[!pair->terrain_side] = moving;
    self.shapes[pair->terrain_side] = (placed_shape){sub3(own.position, origin), own.axes, &own};
    collide_shapes(&self, is_positive(is_near) & ~work->fallback);
  }
}

#endif
