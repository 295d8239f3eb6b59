// Jacobians and rays, which MuJoCo computes from each simulation's state.
#include "batch/sims.h"

typedef struct call {
  const es_sims *sims;
  const es_sims_choice *choice;
  void (*answer)(const struct call *call, const es_mujoco_workspace *workspace, size_t row);
  const void *query;
  int32_t row;  // in a thread's own copy
} call;

static void answer_jac(const call *self, const es_mujoco_workspace *workspace, size_t row) {
  const es_mujoco_library *library = self->sims->models->library;
  const es_sims_jacobians *query = self->query;
  size_t start = row * 3 * (size_t)self->sims->lanes->nv;
  library->mj_comPos(workspace->model, workspace->data);
  library->mj_jac(workspace->model, workspace->data, query->jacp + start, query->jacr + start,
                  query->point + 3 * row, query->body[row]);
}

static void answer_rays(const call *self, const es_mujoco_workspace *workspace, size_t row) {
  const es_sims_rays *rays = self->query;
  size_t count = (size_t)rays->ray_count;
  for (size_t i = row * count; i < (row + 1) * count; i++) {
    rays->dist[i] = self->sims->models->library->mj_ray(
        workspace->model, workspace->data, rays->pnt + 3 * i, rays->vec + 3 * i, rays->geomgroup,
        rays->flg_static, rays->bodyexclude[i], rays->geomid + i,
        rays->normal ? rays->normal + 3 * i : NULL);
  }
}

static void place_and_answer(es_mujoco_workspace *workspace, void *context) {
  const call *self = context;
  const es_sims *sims = self->sims;
  const double *state = es_sims_state(sims, self->choice->ids[self->row]);
  sims->models->library->mj_setState(workspace->model, workspace->data, state, sims->state_parts);
  sims->models->library->mj_kinematics(workspace->model, workspace->data);
  self->answer(self, workspace, (size_t)self->row);
}

static void answer_rows(void *context, int32_t thread, int32_t first, int32_t end) {
  call self = *(const call *)context;
  char message[ES_MUJOCO_MESSAGE_SIZE];
  for (self.row = first; self.row < end; self.row++) {
    int32_t id = self.choice->ids[self.row];
    if (!es_mujoco_with_env(self.sims->models, thread, id, place_and_answer, &self, message)) {
      self.choice->outcomes[self.row] = ES_LANES_FALLBACK;
    }
  }
}

es_status es_sims_jac(es_sims *sims, const es_sims_choice *choice, const es_sims_jacobians *query) {
  call self = {sims, choice, answer_jac, .query = query};
  return es_pool_run(sims->threads, answer_rows, &self, choice->count, &sims->jac_ns);
}

es_status es_sims_ray(es_sims *sims, const es_sims_choice *choice, const es_sims_rays *query) {
  call self = {sims, choice, answer_rays, .query = query};
  return es_pool_run(sims->threads, answer_rows, &self, choice->count, &sims->ray_ns);
}
