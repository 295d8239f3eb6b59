#include "envs/mujoco/guard.h"

#include <setjmp.h>
#include <stdio.h>

typedef struct escape {
  jmp_buf target;
  char *message;
} escape;

// MuJoCo's handlers take no context.
static _Thread_local escape *current_escape;
static _Thread_local const es_mujoco_library *current_library;

_Noreturn void es_mujoco_abandon(const char *reason) {
  snprintf(current_escape->message, ES_MUJOCO_MESSAGE_SIZE, "MuJoCo: %.500s", reason);
  longjmp(current_escape->target, 1);
}

static void drop_warning(const char *text) { (void)text; }

static void handle_log(const char *message) {
  const es_mujoco_library *library = current_library;
  if (*(const int *)(message + library->level_offset) < library->error_level) return;
  if (current_escape) es_mujoco_abandon(message + library->subject_offset);
  void *own = library->swap_log_handler(NULL);  // outside a guard, an error takes its usual way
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

static bool completes(escape *way_out, void (*work)(void *context), void *context) {
  if (setjmp(way_out->target)) return false;
  work(context);
  return true;
}

bool es_mujoco_guard(const es_mujoco_library *library, void (*work)(void *context), void *context,
                     char message[ES_MUJOCO_MESSAGE_SIZE]) {
  escape way_out;
  way_out.message = message;
  current_escape = &way_out;
  es_mujoco_handlers users = es_mujoco_silence(library);
  bool completed = completes(&way_out, work, context);
  es_mujoco_restore_handlers(library, users);
  current_escape = NULL;
  return completed;
}
