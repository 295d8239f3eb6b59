// What the MuJoCo engine's files share with each other, with lanes and with Batch.
#ifndef ENVSCALE_MUJOCO_ENGINE_H
#define ENVSCALE_MUJOCO_ENGINE_H

#include "program/rules.h"

#include "envs/mujoco/api.h"

// One thread's own mjModel and mjData, which serve all the envs that the thread steps.
typedef struct es_mujoco_workspace {
  void *model, *data;
  double scratch[];  // zero at first
} es_mujoco_workspace;

// Gives a workspace one env's model, and calls `work` on it with MuJoCo's warnings dropped. An
// `env` below 0 leaves the model as it was. The workspace is made on first use, so its memory is
// near the caller. An error in MuJoCo abandons the work: the result is then false, and `message`
// says why.
bool es_mujoco_with_env(const es_mujoco_models *models, int32_t index, int32_t env,
                        void (*work)(es_mujoco_workspace *workspace, void *context), void *context,
                        char message[ES_MUJOCO_MESSAGE_SIZE]);

// Abandons this thread's work, as an error in MuJoCo does.
_Noreturn void es_mujoco_abandon(const char *reason);

// Abandons the work if MuJoCo has warned. It meets a divergence by resetting the data and going on,
// so only its counters tell.
void es_mujoco_check_warnings(const es_mujoco_models *models, const es_mujoco_workspace *workspace);

static inline void *es_mujoco_field(const es_mujoco_workspace *workspace, es_mujoco_place place) {
  char *member = (char *)(place.in_model ? workspace->model : workspace->data) + place.offset;
  return place.is_pointer ? *(void **)member : member;
}

// A reset is a start and then an observation.
enum { ES_MUJOCO_START = 1, ES_MUJOCO_OBSERVE = 2, ES_MUJOCO_STEP = 4 };

// Those parts for one env of a call, which may be of another family. A step whose `reward` is NULL
// reports nothing. Returns false after es_fail.
bool es_mujoco_run_env(const es_mujoco_engine *engine, const es_call *call, int32_t id, int parts,
                       const double *controls, double *reward);

#endif
