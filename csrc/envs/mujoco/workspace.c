#include "envs/mujoco/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "envs/mujoco/guard.h"

enum { CACHE_LINE = 64 };

static es_mujoco_workspace *allocate(const es_mujoco_rules *rules) {
  size_t size = sizeof(es_mujoco_workspace) + (size_t)rules->scratch_count * sizeof(double);
  size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
  void *workspace = aligned_alloc(CACHE_LINE, size);
  if (!workspace) es_mujoco_abandon("out of memory");
  return memset(workspace, 0, size);
}

es_mujoco_workspace *es_mujoco_workspace_of(const es_mujoco_engine *engine, int32_t thread) {
  es_mujoco_workspace *workspace = engine->workspaces[thread];
  if (workspace && workspace->data) return workspace;

  // Each part is kept as soon as it exists, since MuJoCo may abandon the next.
  if (!workspace) workspace = engine->workspaces[thread] = allocate(&engine->rules);
  if (!workspace->model) workspace->model = engine->library->mj_copyModel(NULL, engine->model);
  if (workspace->model) workspace->data = engine->library->mj_makeData(workspace->model);
  if (!workspace->data) es_mujoco_abandon("out of memory");

  es_mujoco_machine *machine = &workspace->machine;
  machine->rules = &engine->rules;
  machine->arrays[ES_MUJOCO_SCRATCH] = workspace->scratch;
  for (int32_t i = 0; i < engine->rules.request_count; i++) {
    machine->arrays[ES_MUJOCO_REQUESTED + i] = es_mujoco_field(workspace, engine->requests[i]);
  }
  return workspace;
}

void es_mujoco_free_workspace(const es_mujoco_engine *engine, int32_t thread) {
  es_mujoco_workspace *workspace = engine->workspaces[thread];
  if (!workspace) return;
  if (workspace->data) engine->library->mj_deleteData(workspace->data);
  if (workspace->model) engine->library->mj_deleteModel(workspace->model);
  free(workspace);
  engine->workspaces[thread] = NULL;
}
