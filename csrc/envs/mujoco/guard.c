#include "envs/mujoco/guard.h"

#include <setjmp.h>
#include <stdio.h>

typedef struct escape {
  jmp_buf target;
  char *message;
} escape;

// MuJoCo's handlers take no context.
static _Thread_local escape *current_escape;

_Noreturn void es_mujoco_abandon(const char *reason) {
  snprintf(current_escape->message, ES_MUJOCO_MESSAGE_SIZE, "MuJoCo: %.500s", reason);
  longjmp(current_escape->target, 1);
}

static void drop_warning(const char *text) { (void)text; }

// The beginning of mjLogMessage, and mjLOG_ERROR.
typedef struct log_message {
  int level, topic;
  char subject[];
} log_message;
enum { LOG_ERROR = 3 };

static void handle_log(const log_message *message) {
  if (message->level >= LOG_ERROR) es_mujoco_abandon(message->subject);
}

typedef struct handlers {
  void *log, *error, *warning;
} handlers;

static handlers swap_handlers(const es_mujoco_library *library, handlers next) {
  if (library->swap_log_handler) return (handlers){.log = library->swap_log_handler(next.log)};
  handlers last = {.error = library->get_error_handler(),
                   .warning = library->get_warning_handler()};
  library->set_error_handler(next.error);
  library->set_warning_handler(next.warning);
  return last;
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
  handlers users = swap_handlers(
      library, (handlers){(void *)handle_log, (void *)es_mujoco_abandon, (void *)drop_warning});
  bool completed = completes(&way_out, work, context);
  swap_handlers(library, users);
  current_escape = NULL;
  return completed;
}
