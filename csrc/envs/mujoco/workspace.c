// Work on a thread's mjModel and mjData. By default, an error there would end the process, and
// errors and warnings would write MUJOCO_LOG.TXT.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "envs/mujoco/engine.h"

enum { CACHE_LINE = 64 };

// MuJoCo's handlers take no context.
static _Thread_local jmp_buf *current_escape;
static _Thread_local char *current_message;
static _Thread_local const es_mujoco_library *current_library;

_Noreturn void es_mujoco_give_up(const char *reason) {
  snprintf(current_message, ES_MUJOCO_MESSAGE_SIZE, "%s", reason);
  longjmp(*current_escape, 1);
}

_Noreturn void es_mujoco_abandon(const char *reason) {
  snprintf(current_message, ES_MUJOCO_MESSAGE_SIZE, "MuJoCo: %.500s", reason);
  longjmp(*current_escape, 1);
}

static void drop_warning(const char *text) { (void)text; }

static void handle_log(const char *message) {
  const es_mujoco_library *library = current_library;
  if (*(const int *)(message + library->level_offset) < library->error_level) return;
  if (current_escape) es_mujoco_abandon(message + library->subject_offset);
  void *own = library->swap_log_handler(NULL);  // outside any work, an error takes its usual way
  library->log(message);
  library->swap_log_handler(own);
}

es_mujoco_handlers es_mujoco_silence(const es_mujoco_library *library) {
  current_library = library;
  if (library->swap_log_handler) {
    return (es_mujoco_handlers){.log = library->swap_log_handler((void *)handle_log)};
  }
  es_mujoco_handlers last = {.error = library->get_error_handler(),
                             .warning = library->get_warning_handler()};
  library->set_warning_handler((void *)drop_warning);
  if (current_escape) library->set_error_handler((void *)es_mujoco_abandon);
  return last;
}

void es_mujoco_restore_handlers(const es_mujoco_library *library, es_mujoco_handlers handlers) {
  if (library->swap_log_handler) {
    library->swap_log_handler(handlers.log);
  } else {
    library->set_error_handler(handlers.error);
    library->set_warning_handler(handlers.warning);
  }
}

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

void *es_mujoco_spare_data(const es_mujoco_models *models, es_mujoco_workspace *workspace) {
  if (!workspace->spare_data)
    workspace->spare_data = models->library->mj_makeData(workspace->model);
  if (!workspace->spare_data) es_mujoco_abandon("out of memory");
  return workspace->spare_data;
}

static es_mujoco_workspace *workspace_with(const es_mujoco_models *models, int32_t index,
                                           int32_t env) {
  es_mujoco_workspace *workspace = models->workspaces[index];
  if (!workspace) workspace = make_workspace(models, index);
  for (int32_t i = 0; env >= 0 && i < models->expansion_count; i++) {
    const es_mujoco_expansion *each = &models->expansions[i];
    memcpy(es_mujoco_field(workspace, each->place), each->rows + (size_t)env * each->size,
           each->size);
  }
  for (int32_t i = 0; models->expansion_count && i < models->nmocap; i++) {
    double (*body_pos)[3] = es_mujoco_field(workspace, models->body_pos);
    double (*mocap_pos)[3] = es_mujoco_field(workspace, models->mocap_pos);
    memcpy(mocap_pos[i], body_pos[models->mocap_bodies[i]], sizeof *mocap_pos);
  }
  return workspace;
}

bool es_mujoco_with_env(const es_mujoco_models *models, int32_t index, int32_t env,
                        void (*work)(es_mujoco_workspace *workspace, void *context), void *context,
                        char message[ES_MUJOCO_MESSAGE_SIZE]) {
  jmp_buf escape;
  current_escape = &escape;
  current_message = message;
  es_mujoco_handlers users = es_mujoco_silence(models->library);
  volatile bool is_done = false;
  if (setjmp(escape) == 0) {
    es_mujoco_workspace *workspace = workspace_with(models, index, env);
    if (work) work(workspace, context);
    is_done = true;
  }
  es_mujoco_restore_handlers(models->library, users);
  current_escape = NULL;
  if (is_done) return true;
  es_mujoco_workspace *workspace = models->workspaces[index];
  if (workspace && workspace->data) {
    models->library->mj_resetData(workspace->model, workspace->data);
    if (workspace->spare_data)
      models->library->mj_resetData(workspace->model, workspace->spare_data);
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
  if (workspace->spare_data) models->library->mj_deleteData(workspace->spare_data);
  if (workspace->model) models->library->mj_deleteModel(workspace->model);
  free(workspace);
  models->workspaces[index] = NULL;
}
