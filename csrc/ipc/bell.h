// A count in shared memory, for which one process waits to reach a target.
#ifndef ENVSCALE_MAIL_BELL_H
#define ENVSCALE_MAIL_BELL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct es_bell {
  _Alignas(128) _Atomic uint32_t rings;
  _Atomic uint32_t target;
  _Atomic bool has_sleeper;
} es_bell;

// Enough for a waiter that is awake. es_bell_wake must follow.
static inline void es_bell_ring(es_bell *bell) { atomic_fetch_add(&bell->rings, 1); }

void es_bell_wake(es_bell *bell);

// Stays awake for up to `spin_ns`, then sleeps for a while. Returns whether the target is reached.
// `sleeps_due` is the waiter's own, and remembers that staying awake has not paid.
bool es_bell_wait(es_bell *bell, uint32_t target, int64_t spin_ns, int32_t *sleeps_due);

#endif
