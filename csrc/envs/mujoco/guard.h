// By default a MuJoCo error ends the process, and errors and warnings write MUJOCO_LOG.TXT.
#ifndef ENVSCALE_MUJOCO_GUARD_H
#define ENVSCALE_MUJOCO_GUARD_H

#include "envs/mujoco/engine.h"

// Runs work(context) with MuJoCo's warnings dropped on this thread. An error abandons the work:
// then the result is false, `message` says why, and the mjData needs mj_resetData.
bool es_mujoco_guard(const es_mujoco_library *library, void (*work)(void *context), void *context,
                     char message[ES_MUJOCO_MESSAGE_SIZE]);

// Abandons the guarded work of this thread, as an error in MuJoCo does.
_Noreturn void es_mujoco_abandon(const char *reason);

#endif
