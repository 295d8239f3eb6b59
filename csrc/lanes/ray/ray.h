// mj_ray, with a ray in each lane. It is compiled once per vector path.
#ifndef ENVSCALE_LANES_RAY_RAY_H
#define ENVSCALE_LANES_RAY_RAY_H

#include "lanes/stepper.h"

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
typedef bool es_ray_caster(const es_ray_view *view, const es_rays *rays, size_t row);

ES_SIMD_DECLARE(es_ray_caster, es_ray_cast);

// Enough for rays that can hit only what all envs share, and so need no kinematics.
bool es_ray_is_shared(const es_ray_scene *scene, uint32_t groups);
es_ray_view es_ray_shared_view(const es_ray_scene *scene);

// The rest is work for es_mujoco_with_env, after mj_kinematics. `bounds` has room for each node's.
es_ray_view es_ray_view_of(const es_ray_scene *scene, const es_mujoco_workspace *workspace,
                           es_ray_bounds *bounds);
void es_ray_cast_or_abandon(const es_ray_view *view, const es_rays *rays, size_t row);
void es_ray_read_rangefinders(const es_ray_scene *scene, const es_mujoco_workspace *workspace,
                              es_ray_bounds *bounds, double *sensordata);

#endif
