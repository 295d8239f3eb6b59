// One thread's own mjModel and mjData, which serve all the envs that the thread steps.
#ifndef ENVSCALE_MUJOCO_WORKSPACE_H
#define ENVSCALE_MUJOCO_WORKSPACE_H

#include "envs/mujoco/engine.h"

typedef struct es_mujoco_workspace {
  void *model, *data;
  es_mujoco_machine machine;
  double scratch[];
} es_mujoco_workspace;

// Makes it on first use, so its memory is near the caller. Call this under es_mujoco_guard.
es_mujoco_workspace *es_mujoco_workspace_of(const es_mujoco_engine *engine, int32_t thread);

static inline void *es_mujoco_field(const es_mujoco_workspace *workspace, es_mujoco_place place) {
  char *member = (char *)(place.in_model ? workspace->model : workspace->data) + place.offset;
  return place.is_pointer ? *(void **)member : member;
}

#endif
