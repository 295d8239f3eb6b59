// A count in shared memory, for which one process waits to reach a target.
#ifndef ENVSCALE_OS_COUNTER_H
#define ENVSCALE_OS_COUNTER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct es_counter {
  _Alignas(128) _Atomic uint32_t count;
  _Atomic uint32_t target;
  _Atomic bool has_sleeper;
} es_counter;

// Enough for a waiter that is awake. es_counter_wake must follow.
static inline void es_counter_increment(es_counter *counter) {
  atomic_fetch_add(&counter->count, 1);
}

void es_counter_wake(es_counter *counter);

// Stays awake for up to `spin_ns`, then sleeps for a while. Returns whether the target is reached.
// `sleeps_due` is the waiter's own, and remembers that staying awake has not paid.
bool es_counter_wait(es_counter *counter, uint32_t target, int64_t spin_ns, int32_t *sleeps_due);

#endif
