#include "envs/mujoco/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "envs/mujoco/guard.h"

enum { CACHE_LINE = 64 };

typedef struct request {
  const es_mujoco_models *models;
  int32_t index, env;
  void (*work)(es_mujoco_workspace *workspace, void *context);
  void *context;
} request;

// Each part is kept as soon as it exists, since MuJoCo may abandon the next.
static es_mujoco_workspace *make_workspace(const es_mujoco_models *models, int32_t index) {
  size_t size = sizeof(es_mujoco_workspace) + models->scratch_size;
  size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
  es_mujoco_workspace *workspace = aligned_alloc(CACHE_LINE, size);
  if (!workspace) es_mujoco_abandon("out of memory");
  models->workspaces[index] = memset(workspace, 0, size);
  workspace->model = models->library->mj_copyModel(NULL, models->model);
  if (workspace->model) workspace->data = models->library->mj_makeData(workspace->model);
  if (!workspace->data) es_mujoco_abandon("out of memory");
  return workspace;
}

static void serve(void *context) {
  const request *own = context;
  const es_mujoco_models *models = own->models;
  es_mujoco_workspace *workspace = models->workspaces[own->index];
  if (!workspace) workspace = make_workspace(models, own->index);
  for (int32_t i = 0; own->env >= 0 && i < models->expansion_count; i++) {
    const es_mujoco_expansion *each = &models->expansions[i];
    const char *row = each->rows + (size_t)own->env * each->size;
    memcpy(es_mujoco_field(workspace, each->place), row, each->size);
  }
  if (own->work) own->work(workspace, own->context);
}

bool es_mujoco_with_env(const es_mujoco_models *models, int32_t index, int32_t env,
                        void (*work)(es_mujoco_workspace *workspace, void *context), void *context,
                        char message[ES_MUJOCO_MESSAGE_SIZE]) {
  request own = {models, index, env, work, context};
  if (es_mujoco_guard(models->library, serve, &own, message)) return true;
  es_mujoco_workspace *workspace = models->workspaces[index];
  if (workspace && workspace->data) {
    models->library->mj_resetData(workspace->model, workspace->data);
  } else {
    es_mujoco_free_workspace(models, index);
  }
  return false;
}

void es_mujoco_check_warnings(const es_mujoco_models *models,
                              const es_mujoco_workspace *workspace) {
  const int32_t *warning = es_mujoco_field(workspace, models->warning);  // lastinfo and number
  for (int kind = 0; kind < models->warning_kinds; kind++, warning += 2) {
    if (warning[1]) es_mujoco_abandon(models->library->mju_warningText(kind, (size_t)warning[0]));
  }
}

void es_mujoco_free_workspace(const es_mujoco_models *models, int32_t index) {
  es_mujoco_workspace *workspace = models->workspaces[index];
  if (!workspace) return;
  if (workspace->data) models->library->mj_deleteData(workspace->data);
  if (workspace->model) models->library->mj_deleteModel(workspace->model);
  free(workspace);
  models->workspaces[index] = NULL;
}
