// One thread's own mjModel and mjData, which serve all the envs that the thread steps.
#ifndef ENVSCALE_MUJOCO_WORKSPACE_H
#define ENVSCALE_MUJOCO_WORKSPACE_H

#include "envs/mujoco/engine.h"

typedef struct es_mujoco_workspace {
  void *model, *data;
  double scratch[];  // zero at first
} es_mujoco_workspace;

// Gives a workspace one env's model, and calls `work` on it under es_mujoco_guard. An `env` below 0
// leaves the model as it was. The workspace is made on first use, so its memory is near the caller.
// False if the work was abandoned: `message` then says why.
bool es_mujoco_with_env(const es_mujoco_models *models, int32_t index, int32_t env,
                        void (*work)(es_mujoco_workspace *workspace, void *context), void *context,
                        char message[ES_MUJOCO_MESSAGE_SIZE]);

// Abandons the work if MuJoCo has warned. It meets a divergence by resetting the data and going on,
// so only its counters tell.
void es_mujoco_check_warnings(const es_mujoco_models *models, const es_mujoco_workspace *workspace);

static inline void *es_mujoco_field(const es_mujoco_workspace *workspace, es_mujoco_place place) {
  char *member = (char *)(place.in_model ? workspace->model : workspace->data) + place.offset;
  return place.is_pointer ? *(void **)member : member;
}

#endif
