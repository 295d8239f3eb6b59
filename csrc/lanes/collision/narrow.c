// MuJoCo's collision functions read two geoms' sizes from an mjModel and their poses from an
// mjData, and take working memory from its arena. So a thread needs no real mjData: it has a
// shallow copy of the model and an empty mjData, which point to arrays in its scratch.
#include "lanes/collision/narrow.h"

#include <math.h>
#include <string.h>

typedef int (*mjfCollision)(const void *model, void *data, es_lanes_precontact *contacts, int geom1,
                            int geom2, double margin);

// At the start of the scratch. All NULL until the first call.
typedef struct stand_in {
  char *model, *data, *arena;
  double *geom_size, *geom_rbound, *geom_xpos, *geom_xmat;
} stand_in;

// Points `to` into `scratch`, which may be NULL for only counting its bytes.
static size_t lay_out_stand_in(const es_lanes_narrow_phase *self, char *scratch, stand_in *to) {
  size_t used = 64, column = (size_t)self->ngeom * sizeof(double);
#define NEXT(member, size)                                \
  to->member = scratch ? (void *)(scratch + used) : NULL; \
  used += ((size) + 63) / 64 * 64
  NEXT(model, self->model_size);
  NEXT(data, self->data_size);
  NEXT(geom_size, 3 * column);
  NEXT(geom_rbound, column);
  NEXT(geom_xpos, 3 * column);
  NEXT(geom_xmat, 9 * column);
  NEXT(arena, self->arena_size);
#undef NEXT
  return used;
}

size_t es_lanes_narrow_scratch_size(const es_lanes_narrow_phase *self) {
  return self->model ? lay_out_stand_in(self, NULL, &(stand_in){0}) : 0;
}

static void open_stand_in(const es_lanes_narrow_phase *self, stand_in *own) {
  lay_out_stand_in(self, (char *)own, own);
  memcpy(own->model, self->model, self->model_size);
  memcpy(own->model + self->geom_size, &own->geom_size, sizeof(void *));
  memcpy(own->model + self->geom_rbound, &own->geom_rbound, sizeof(void *));
  memcpy(own->data + self->geom_xpos, &own->geom_xpos, sizeof(void *));
  memcpy(own->data + self->geom_xmat, &own->geom_xmat, sizeof(void *));
  memcpy(own->data + self->arena, &own->arena, sizeof(void *));
  memcpy(own->data + self->narena, &self->arena_size, sizeof(size_t));
}

// False in an env that is diverging, whose geoms could lead a search anywhere.
static bool is_bounded(const es_lanes_placed_geom *geom) {
  return fabs(geom->xpos[0]) + fabs(geom->xpos[1]) + fabs(geom->xpos[2]) + fabs(geom->xmat[0]) <
         1e10;
}

int es_lanes_collide(const es_lanes_narrow_phase *self, void *scratch,
                     const es_lanes_placed_geom geoms[2], double margin,
                     es_lanes_precontact contacts[mjMAXCONPAIR]) {
  if (!is_bounded(&geoms[0]) || !is_bounded(&geoms[1])) return 0;
  if (geoms[0].type == mjGEOM_HFIELD && self->has_hfield_forms && margin == 0) {
    int count = es_lanes_collide_hfield(self, geoms, contacts);
    if (count >= 0) return count;
  }
  stand_in *own = scratch;
  if (!own->model) open_stand_in(self, own);
  for (const es_lanes_placed_geom *geom = geoms; geom < geoms + 2; geom++) {
    memcpy(own->geom_size + 3 * geom->id, geom->size, sizeof geom->size);
    memcpy(own->geom_xpos + 3 * geom->id, geom->xpos, sizeof geom->xpos);
    memcpy(own->geom_xmat + 9 * geom->id, geom->xmat, sizeof geom->xmat);
    own->geom_rbound[geom->id] = geom->rbound;
  }
  const mjfCollision *functions = self->functions;
  mjfCollision collide = functions[geoms[0].type * self->type_count + geoms[1].type];
  es_mujoco_handlers handlers = es_mujoco_silence(self->library);
  int count = collide(own->model, own->data, contacts, geoms[0].id, geoms[1].id, margin);
  es_mujoco_restore_handlers(self->library, handlers);
  return count;
}
