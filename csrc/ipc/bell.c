#include "ipc/bell.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SLEEP_NS = 50000000, SLEEPS_AFTER_LOST_SPIN = 16 };

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static bool reaches(uint32_t rings, uint32_t target) { return (int32_t)(rings - target) >= 0; }

void es_bell_wake(es_bell *bell) {
  if (bell->has_sleeper && reaches(bell->rings, bell->target)) {
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE, 1, NULL, NULL, 0);
  }
}

// It yields, as the other side may need this CPU. Coming back late is a loss too, even to a bell
// that has rung: a sleeper would have been given the CPU at once.
static bool spin(es_bell *bell, uint32_t target, int64_t spin_ns) {
  int64_t deadline = now_ns() + spin_ns;
  do {
    sched_yield();
    if (now_ns() > deadline) return false;
  } while (!reaches(bell->rings, target));
  return true;
}

bool es_bell_wait(es_bell *bell, uint32_t target, int64_t spin_ns, int32_t *sleeps_due) {
  if (reaches(bell->rings, target)) return true;
  if (*sleeps_due) {
    --*sleeps_due;
  } else if (spin_ns) {
    if (spin(bell, target, spin_ns)) return true;
    *sleeps_due = SLEEPS_AFTER_LOST_SPIN;
  }
  // Either the ringer sees this sleeper, or the kernel sees the ring and does not sleep.
  bell->target = target;
  bell->has_sleeper = true;
  const struct timespec limit = {.tv_nsec = SLEEP_NS};
  for (uint32_t seen; !reaches(seen = bell->rings, target);) {
    if (syscall(SYS_futex, &bell->rings, FUTEX_WAIT, seen, &limit, NULL, 0) && errno != EAGAIN)
      break;
  }
  bell->has_sleeper = false;
  return reaches(bell->rings, target);
}
