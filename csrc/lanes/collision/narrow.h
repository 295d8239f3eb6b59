// The narrow phase for one env at a time: MuJoCo's own, or a closed form on a height field.
#ifndef ENVSCALE_LANES_COLLISION_NARROW_H
#define ENVSCALE_LANES_COLLISION_NARROW_H

#include "lanes/stepper.h"

// MuJoCo's constants, under its names.
enum { mjMAXCONPAIR = 50 };
enum {
  mjGEOM_PLANE,
  mjGEOM_HFIELD,
  mjGEOM_SPHERE,
  mjGEOM_CAPSULE,
  mjGEOM_ELLIPSOID,
  mjGEOM_CYLINDER,
  mjGEOM_BOX,
  mjGEOM_MESH,
  GEOM_TYPE_COUNT
};

// A geom in the world, with the values that mjModel and mjData have for it.
typedef struct es_lanes_placed_geom {
  int32_t id, type;
  double xpos[3], xmat[9], size[3], rbound;
} es_lanes_placed_geom;

// Of a thread's scratch, which is zero at first.
size_t es_lanes_narrow_scratch_size(const es_lanes_narrow_phase *self);

// The first geom's type is not above the second's. Returns how many contacts it wrote.
int es_lanes_collide(const es_lanes_narrow_phase *self, void *scratch,
                     const es_lanes_placed_geom geoms[2], double margin,
                     es_lanes_precontact contacts[mjMAXCONPAIR]);

// The same without a margin, for a height field. Returns -1 where it has no closed form.
int es_lanes_collide_hfield(const es_lanes_narrow_phase *self, const es_lanes_placed_geom geoms[2],
                            es_lanes_precontact contacts[mjMAXCONPAIR]);

#endif
