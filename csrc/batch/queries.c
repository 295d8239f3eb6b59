// Jacobians, rays and rangefinders, from MuJoCo's kinematics of each simulation's state.
#include "batch/sims.h"
#include "lanes/ray/ray.h"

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
  if (self->qpos) library->mj_setState(model, data, self->qpos, ES_MUJOCO_STATE_QPOS);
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

static void answer_rays(const call *self, es_mujoco_workspace *workspace) {
  es_ray_bounds *bounds = (es_ray_bounds *)workspace->scratch;
  es_ray_view view = es_ray_view_of(self->sims->ray_scene, workspace, bounds);
  es_ray_cast_or_abandon(&view, self->query, (size_t)self->row);
}

static void answer_shared_rays(void *context, int32_t thread, int32_t first, int32_t end) {
  (void)thread;
  const call *self = context;
  es_ray_view view = es_ray_shared_view(self->sims->ray_scene);
  for (int32_t row = first; row < end; row++) {
    if (!ES_SIMD_PICK(self->sims->simd, es_ray_cast)(&view, self->query, (size_t)row)) {
      self->choice->outcomes[row] = ES_LANES_FALLBACK;
    }
  }
}

es_status es_sims_ray(es_sims *sims, const es_sims_choice *choice, const es_rays *query) {
  bool is_shared = es_ray_is_shared(sims->ray_scene, query->groups);
  call self = {sims, choice, answer_rays, .query = query};
  double row_ns = sims->ray_ns * (query->ray_count + 1);
  es_status status = es_pool_run(sims->threads, is_shared ? answer_shared_rays : answer_rows, &self,
                                 choice->count, &row_ns);
  sims->ray_ns = row_ns / (query->ray_count + 1);
  return status;
}

static void answer_rangefinders(const call *self, es_mujoco_workspace *workspace) {
  const es_sims *sims = self->sims;
  double *sensordata = sims->sensordata.values + (size_t)self->id * sims->sensordata.row_size;
  es_ray_read_rangefinders(sims->ray_scene, workspace, (es_ray_bounds *)workspace->scratch,
                           sensordata);
}

bool es_sims_read_rangefinders(const es_sims *sims, int32_t thread, int32_t id,
                               const double *qpos) {
  return answers(&(call){sims, .answer = answer_rangefinders, .id = id, .qpos = qpos}, thread);
}
