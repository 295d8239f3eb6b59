// Fits a scene's bounds to one env's poses, and reads its rangefinders.
#include <math.h>

#include "lanes/ray/ray.h"

enum { RANGEFINDERS_AT_ONCE = 64 };

static es_ray_poses poses_in(const es_ray_scene *scene, const es_mujoco_workspace *workspace,
                             const es_ray_bounds *bounds) {
  return (es_ray_poses){workspace->model,
                        workspace->data,
                        es_mujoco_field(workspace, scene->geom_xpos),
                        es_mujoco_field(workspace, scene->geom_xmat),
                        es_mujoco_field(workspace, scene->geom_size),
                        bounds};
}

static es_ray_poses poses_at_rest(const es_ray_scene *scene) {
  return poses_in(scene, &(es_mujoco_workspace){.model = scene->model, .data = scene->data},
                  scene->bounds);
}

// With a margin for rounding, and for meshes' vertices in single precision.
static es_ray_bounds bound_geom(const double *xpos, const double *xmat, const double *aabb) {
  es_ray_bounds box;
  for (int axis = 0; axis < 3; axis++, xmat += 3) {
    double center = xpos[axis], reach = 0;
    for (int k = 0; k < 3; k++) {
      center += xmat[k] * aabb[k];
      reach += fabs(xmat[k]) * aabb[3 + k];
    }
    reach += 1e-6 * (reach + fabs(center));
    box.low[axis] = center - reach;
    box.high[axis] = center + reach;
  }
  return box;
}

// A child that is NaN counts for nothing.
static es_ray_bounds bound_children(const es_ray_node *nodes, const es_ray_bounds *bounds,
                                    int32_t parent) {
  es_ray_bounds box = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
  for (int32_t child = parent + 1; child < nodes[parent].end; child = nodes[child].end) {
    for (int axis = 0; axis < 3; axis++) {
      double low = bounds[child].low[axis], high = bounds[child].high[axis];
      box.low[axis] = low < box.low[axis] ? low : box.low[axis];
      box.high[axis] = high > box.high[axis] ? high : box.high[axis];
    }
  }
  return box;
}

// Those of the nodes from `first` on.
static void fit_bounds(const es_ray_scene *scene, const es_mujoco_workspace *workspace,
                       int32_t first, es_ray_bounds *bounds) {
  es_ray_poses poses = poses_in(scene, workspace, bounds);
  const double *aabb = es_mujoco_field(workspace, scene->geom_aabb);
  for (int32_t index = scene->node_count - 1; index >= first; index--) {
    int32_t geom = scene->nodes[index].geom;
    bounds[index] = geom < 0 ? bound_children(scene->nodes, bounds, index)
                             : bound_geom(poses.geom_xpos + 3 * geom, poses.geom_xmat + 9 * geom,
                                          aabb + 6 * geom);
  }
}

void es_ray_fit_at_rest(es_ray_scene *scene) {
  fit_bounds(scene, &(es_mujoco_workspace){.model = scene->model, .data = scene->data}, 0,
             scene->bounds);
}

bool es_ray_is_shared(const es_ray_scene *scene, uint32_t groups) {
  return !scene->statics_differ && !(scene->moving_groups & groups);
}

es_ray_view es_ray_shared_view(const es_ray_scene *scene) {
  return (es_ray_view){scene, .statics = poses_at_rest(scene)};
}

es_ray_view es_ray_view_of(const es_ray_scene *scene, const es_mujoco_workspace *workspace,
                           es_ray_bounds *bounds) {
  fit_bounds(scene, workspace, scene->statics_differ ? 0 : scene->static_count, bounds);
  es_ray_poses own = poses_in(scene, workspace, bounds);
  return (es_ray_view){scene, scene->statics_differ ? own : poses_at_rest(scene), own};
}

void es_ray_cast_or_abandon(const es_ray_view *view, const es_rays *rays, size_t row) {
  if (!ES_SIMD_PICK(view->scene->simd, es_ray_cast)(view, rays, row)) {
    es_mujoco_abandon("a ray has no length, or is not finite");
  }
}

// Each looks along its site's z axis, and through its own body.
void es_ray_read_rangefinders(const es_ray_scene *scene, const es_mujoco_workspace *workspace,
                              es_ray_bounds *bounds, double *sensordata) {
  const double *xpos = es_mujoco_field(workspace, scene->site_xpos);
  const double *xmat = es_mujoco_field(workspace, scene->site_xmat);
  es_ray_view view = es_ray_view_of(scene, workspace, bounds);
  for (int32_t first = 0; first < scene->rangefinder_count; first += RANGEFINDERS_AT_ONCE) {
    const es_ray_rangefinder *sensors = scene->rangefinders + first;
    int32_t left = scene->rangefinder_count - first, geomid[RANGEFINDERS_AT_ONCE];
    double pnt[RANGEFINDERS_AT_ONCE][3], vec[RANGEFINDERS_AT_ONCE][3], dist[RANGEFINDERS_AT_ONCE];
    es_rays rays = {.ray_count = left < RANGEFINDERS_AT_ONCE ? left : RANGEFINDERS_AT_ONCE,
                    .pnt = {pnt, .stride = sizeof *pnt, sizeof(double)},
                    .vec = {vec, .stride = sizeof *vec, sizeof(double)},
                    .bodyexclude = {&sensors->body, .stride = sizeof *sensors},
                    .groups = UINT32_MAX,
                    .dist = dist,
                    .geomid = geomid};
    for (int32_t i = 0; i < rays.ray_count; i++) {
      for (int axis = 0; axis < 3; axis++) {
        pnt[i][axis] = xpos[3 * sensors[i].site + axis];
        vec[i][axis] = xmat[9 * sensors[i].site + 3 * axis + 2];
      }
    }
    es_ray_cast_or_abandon(&view, &rays, 0);
    for (int32_t i = 0; i < rays.ray_count; i++) {
      double capped = dist[i] < sensors[i].most ? dist[i] : sensors[i].most;
      sensordata[sensors[i].adr] = capped > sensors[i].least ? capped : sensors[i].least;
    }
  }
}
