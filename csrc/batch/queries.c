// Jacobians, rays and rangefinders, from MuJoCo's kinematics of each simulation's state.
#include <math.h>

#include "batch/ray.h"

enum { STATE_QPOS = 2, RANGEFINDERS_AT_ONCE = 64 };  // the first as mjtState

typedef struct call {
  const es_sims *sims;
  const es_sims_choice *choice;
  void (*answer)(const struct call *call, es_mujoco_workspace *workspace);
  const void *query;
  int32_t row, id;     // in a thread's own copy
  const double *qpos;  // in place of the state's, or NULL
} call;

static void place_and_answer(es_mujoco_workspace *workspace, void *context) {
  const call *self = context;
  const es_sims *sims = self->sims;
  const es_mujoco_library *library = sims->models->library;
  void *model = workspace->model, *data = workspace->data;
  library->mj_setState(model, data, es_sims_state(sims, self->id), sims->state_parts);
  if (self->qpos) library->mj_setState(model, data, self->qpos, STATE_QPOS);
  library->mj_kinematics(model, data);
  self->answer(self, workspace);
}

static bool answers(call *self, int32_t thread) {
  char message[ES_MUJOCO_MESSAGE_SIZE];
  return es_mujoco_with_env(self->sims->models, thread, self->id, place_and_answer, self, message);
}

static void answer_rows(void *context, int32_t thread, int32_t first, int32_t end) {
  call self = *(const call *)context;
  for (self.row = first; self.row < end; self.row++) {
    self.id = self.choice->ids[self.row];
    if (!answers(&self, thread)) self.choice->outcomes[self.row] = ES_LANES_FALLBACK;
  }
}

static void answer_jac(const call *self, es_mujoco_workspace *workspace) {
  const es_mujoco_library *library = self->sims->models->library;
  const es_sims_jacobians *query = self->query;
  size_t row = (size_t)self->row, start = row * 3 * (size_t)self->sims->lanes->nv;
  library->mj_comPos(workspace->model, workspace->data);
  library->mj_jac(workspace->model, workspace->data, query->jacp + start, query->jacr + start,
                  query->point + 3 * row, query->body[row]);
}

es_status es_sims_jac(es_sims *sims, const es_sims_choice *choice, const es_sims_jacobians *query) {
  call self = {sims, choice, answer_jac, .query = query};
  return es_pool_run(sims->threads, answer_rows, &self, choice->count, &sims->jac_ns);
}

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
  return poses_in(scene, &(es_mujoco_workspace){scene->model, scene->data}, scene->bounds);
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
  fit_bounds(scene, &(es_mujoco_workspace){scene->model, scene->data}, 0, scene->bounds);
}

static es_ray_view view_of(const es_ray_scene *scene, es_mujoco_workspace *workspace) {
  es_ray_bounds *bounds = (es_ray_bounds *)workspace->scratch;
  fit_bounds(scene, workspace, scene->statics_differ ? 0 : scene->static_count, bounds);
  es_ray_poses own = poses_in(scene, workspace, bounds);
  return (es_ray_view){scene, scene->statics_differ ? own : poses_at_rest(scene), own};
}

static void cast(const es_sims *sims, const es_ray_view *view, const es_sims_rays *rays,
                 int32_t row) {
  if (!ES_SIMD_PICK(sims->simd, es_ray_cast)(view, rays, (size_t)row)) {
    es_mujoco_abandon("a ray has no length, or is not finite");
  }
}

static void answer_rays(const call *self, es_mujoco_workspace *workspace) {
  es_ray_view view = view_of(self->sims->ray_scene, workspace);
  cast(self->sims, &view, self->query, self->row);
}

// Rays that can hit only what all simulations share need no kinematics.
static void answer_shared_rays(void *context, int32_t thread, int32_t first, int32_t end) {
  (void)thread;
  const call *self = context;
  es_ray_view view = {self->sims->ray_scene, .statics = poses_at_rest(self->sims->ray_scene)};
  for (int32_t row = first; row < end; row++) {
    if (!ES_SIMD_PICK(self->sims->simd, es_ray_cast)(&view, self->query, (size_t)row)) {
      self->choice->outcomes[row] = ES_LANES_FALLBACK;
    }
  }
}

es_status es_sims_ray(es_sims *sims, const es_sims_choice *choice, const es_sims_rays *query) {
  const es_ray_scene *scene = sims->ray_scene;
  bool is_shared = !scene->statics_differ && !(scene->moving_groups & query->groups);
  call self = {sims, choice, answer_rays, .query = query};
  double row_ns = sims->ray_ns * (query->ray_count + 1);
  es_status status = es_pool_run(sims->threads, is_shared ? answer_shared_rays : answer_rows, &self,
                                 choice->count, &row_ns);
  sims->ray_ns = row_ns / (query->ray_count + 1);
  return status;
}

// Each looks along its site's z axis, and through its own body.
static void answer_rangefinders(const call *self, es_mujoco_workspace *workspace) {
  const es_sims *sims = self->sims;
  const es_ray_scene *scene = sims->ray_scene;
  const double *xpos = es_mujoco_field(workspace, scene->site_xpos);
  const double *xmat = es_mujoco_field(workspace, scene->site_xmat);
  double *sensordata = sims->sensordata.values + (size_t)self->id * sims->sensordata.row_size;
  es_ray_view view = view_of(scene, workspace);
  for (int32_t first = 0; first < sims->rangefinder_count; first += RANGEFINDERS_AT_ONCE) {
    const es_ray_rangefinder *sensors = sims->rangefinders + first;
    int32_t left = sims->rangefinder_count - first, geomid[RANGEFINDERS_AT_ONCE];
    double pnt[RANGEFINDERS_AT_ONCE][3], vec[RANGEFINDERS_AT_ONCE][3], dist[RANGEFINDERS_AT_ONCE];
    es_sims_rays rays = {.ray_count = left < RANGEFINDERS_AT_ONCE ? left : RANGEFINDERS_AT_ONCE,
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
    cast(sims, &view, &rays, 0);
    for (int32_t i = 0; i < rays.ray_count; i++) {
      double capped = dist[i] < sensors[i].most ? dist[i] : sensors[i].most;
      sensordata[sensors[i].adr] = capped > sensors[i].least ? capped : sensors[i].least;
    }
  }
}

bool es_sims_read_rangefinders(const es_sims *sims, int32_t thread, int32_t id,
                               const double *qpos) {
  return answers(&(call){sims, .answer = answer_rangefinders, .id = id, .qpos = qpos}, thread);
}
