#include "os/futex.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/clock.h"

bool es_futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t limit_ns, es_futex_scope scope) {
  int operation = scope == ES_AMONG_THREADS ? FUTEX_WAIT_PRIVATE : FUTEX_WAIT;
  struct timespec limit = {limit_ns / ES_NS_PER_SECOND, limit_ns % ES_NS_PER_SECOND};
  long failed = syscall(SYS_futex, word, operation, seen, limit_ns ? &limit : NULL, NULL, 0);
  return !failed || errno == EAGAIN;
}

int32_t es_futex_wake(_Atomic uint32_t *word, int32_t count, es_futex_scope scope) {
  int operation = scope == ES_AMONG_THREADS ? FUTEX_WAKE_PRIVATE : FUTEX_WAKE;
  return (int32_t)syscall(SYS_futex, word, operation, count, NULL, NULL, 0);
}
