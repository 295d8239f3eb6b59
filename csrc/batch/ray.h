// mj_ray, with a ray in each lane. It is compiled once per vector path.
#ifndef ENVSCALE_BATCH_RAY_H
#define ENVSCALE_BATCH_RAY_H

#include "batch/sims.h"

// Where the geoms are: in an mjModel and an mjData after mj_kinematics.
typedef struct es_ray_poses {
  const void *model, *data;
  const double *geom_xpos, *geom_xmat, *geom_size;
  const es_ray_bounds *bounds;  // for each node
} es_ray_poses;

typedef struct es_ray_view {
  const es_ray_scene *scene;
  es_ray_poses statics, others;  // of the scene's static nodes, and of the rest
} es_ray_view;

// One row of the rays. False if one of them has no length or is not finite.
typedef bool es_ray_caster(const es_ray_view *view, const es_sims_rays *rays, size_t row);

ES_SIMD_DECLARE(es_ray_caster, es_ray_cast);

#endif
