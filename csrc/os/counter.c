#include "os/counter.h"

#include <sched.h>

#include "os/clock.h"
#include "os/futex.h"

enum { SLEEP_NS = 50000000, SLEEPS_AFTER_LOST_SPIN = 16 };

static bool reaches(uint32_t count, uint32_t target) { return (int32_t)(count - target) >= 0; }

void es_counter_wake(es_counter *counter) {
  if (counter->has_sleeper && reaches(counter->count, counter->target)) {
    es_futex_wake(&counter->count, 1, ES_AMONG_PROCESSES);
  }
}

// It yields, as the other side may need this CPU. Coming back late is a loss too, even to a count
// that is reached: a sleeper would have been given the CPU at once.
static bool spin(es_counter *counter, uint32_t target, int64_t spin_ns) {
  int64_t deadline = es_now_ns() + spin_ns;
  do {
    sched_yield();
    if (es_now_ns() > deadline) return false;
  } while (!reaches(counter->count, target));
  return true;
}

bool es_counter_wait(es_counter *counter, uint32_t target, int64_t spin_ns, int32_t *sleeps_due) {
  if (reaches(counter->count, target)) return true;
  if (*sleeps_due) {
    --*sleeps_due;
  } else if (spin_ns) {
    if (spin(counter, target, spin_ns)) return true;
    *sleeps_due = SLEEPS_AFTER_LOST_SPIN;
  }
  // Either the writer sees this sleeper, or the kernel sees the new count and does not sleep.
  counter->target = target;
  counter->has_sleeper = true;
  for (uint32_t seen; !reaches(seen = counter->count, target);) {
    if (!es_futex_wait(&counter->count, seen, SLEEP_NS, ES_AMONG_PROCESSES)) break;
  }
  counter->has_sleeper = false;
  return reaches(counter->count, target);
}
