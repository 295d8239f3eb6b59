// What the MuJoCo engine's files share with each other, with lanes and with Batch.
#ifndef ENVSCALE_MUJOCO_ENGINE_H
#define ENVSCALE_MUJOCO_ENGINE_H

#include <string.h>

#include "program/rules.h"

#include "envs/mujoco/api.h"

enum { ES_MUJOCO_STATE_QPOS = 2 };  // as mjtState

// One thread's own mjModel and mjData, which serve all the envs that the thread steps.
typedef struct es_mujoco_workspace {
  void *model, *data;
  void *spare_data;               // use es_mujoco_spare_data
  _Alignas(64) double scratch[];  // zero at first
} es_mujoco_workspace;

// Gives a workspace one env's model, and calls `work` on it with MuJoCo's warnings dropped. An
// `env` below 0 leaves the model as it was. The workspace is made on first use, so its memory is
// near the caller. An error in MuJoCo abandons the work: the result is then false, and `message`
// says why.
bool es_mujoco_with_env(const es_mujoco_models *models, int32_t index, int32_t env,
                        void (*work)(es_mujoco_workspace *workspace, void *context), void *context,
                        char message[ES_MUJOCO_MESSAGE_SIZE]);

// A second mjData, for work that must leave a step's results alone. It is made on first use.
void *es_mujoco_spare_data(const es_mujoco_models *models, es_mujoco_workspace *workspace);

// Abandons this thread's work for a reason that is not MuJoCo's.
_Noreturn void es_mujoco_give_up(const char *reason);

// Abandons this thread's work, as an error in MuJoCo does.
_Noreturn void es_mujoco_abandon(const char *reason);

// Abandons the work if MuJoCo has warned. It meets a divergence by resetting the data and going on,
// so only its counters tell.
void es_mujoco_check_warnings(const es_mujoco_models *models, const es_mujoco_workspace *workspace);

static inline void *es_mujoco_field(const es_mujoco_workspace *workspace, es_mujoco_place place) {
  char *member = (char *)(place.in_model ? workspace->model : workspace->data) + place.offset;
  return place.is_pointer ? *(void **)member : member;
}

// Who has the values that an env's task has drawn.
typedef enum es_mujoco_uptake {
  ES_MUJOCO_IN_ROWS = 1,
  ES_MUJOCO_ON_LANES = 2,
  ES_MUJOCO_NOT_FOR_LANES = 4  // it has tried, and cannot follow them
} es_mujoco_uptake;

// By comparing, so it does not matter whether a program or a saved state changed the memory.
static inline int es_mujoco_uptake_of(const es_mujoco_models *models, int32_t env,
                                      const double *memory) {
  if (!models->drawn_count) return ES_MUJOCO_IN_ROWS | ES_MUJOCO_ON_LANES;
  const uint64_t *row = models->taken_up + (size_t)env * models->taken_up_size, *last = row + 1;
  uint64_t differences = 0;
  for (const es_mujoco_drawn *run = models->drawn; run < models->drawn + models->drawn_count;
       run++) {
    for (int32_t i = 0; i < run->count; i++) {
      uint64_t bits;
      memcpy(&bits, &memory[run->offset + i], sizeof bits);
      differences |= bits ^ *last++;
    }
  }
  return differences ? 0 : (int)*row;
}

void es_mujoco_note_uptake(const es_mujoco_models *models, int32_t env, const double *memory,
                           es_mujoco_uptake uptake);

// These two are work for es_mujoco_with_env, which several threads may do at once for different
// envs. A bad value abandons it. The first gives the workspace the user's and the drawn values,
// beside the constants of the file's. The second also derives those, and keeps all in the env's
// rows.
void es_mujoco_load_written(const es_mujoco_models *models, es_mujoco_workspace *workspace,
                            int32_t env, const double *memory);
void es_mujoco_take_up(const es_mujoco_models *models, es_mujoco_workspace *workspace, int32_t env,
                       const double *memory);

// Puts back into the memory what the user has given the env, or else the model has.
void es_mujoco_undraw(const es_mujoco_models *models, int32_t env, double *memory);

// What lanes leaves to MuJoCo, for one env of its call. Both return false after es_fail.
bool es_mujoco_start_env(const es_mujoco_engine *engine, const es_call *call, int32_t id);
// The physics of a step, or else of a reset, and no program. `action` is NULL for zeros. Each
// request whose size is above 0 is then copied to its output.
bool es_mujoco_simulate_env(const es_mujoco_engine *engine, const es_call *call, int32_t id,
                            bool steps, const double *action, double *const *outputs,
                            const size_t *sizes);

#endif
