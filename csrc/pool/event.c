#include "pool/event.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_SECOND = 1000000000, SPINS_PER_CLOCK_READ = 32 };

int64_t es_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static bool spin_for_post(es_event *event, uint32_t seen, int64_t spin_ns) {
  int64_t deadline = es_now_ns() + spin_ns;
  do {
    for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
      if (es_event_read(event) != seen) return true;
      relax();
    }
  } while (es_now_ns() < deadline);
  return false;
}

int32_t es_event_wake(es_event *event, int32_t count) {
  return (int32_t)syscall(SYS_futex, &event->posts, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

bool es_event_wait(es_event *event, uint32_t seen, int64_t spin_ns, int64_t limit_ns) {
  bool only_spins = limit_ns > 0 && limit_ns <= spin_ns;
  if (spin_for_post(event, seen, only_spins ? limit_ns : spin_ns) || only_spins) return false;
  int64_t sleep_ns = limit_ns > 0 ? limit_ns - spin_ns : 0;
  struct timespec limit = {sleep_ns / NS_PER_SECOND, sleep_ns % NS_PER_SECOND};
  // Either the poster sees this sleeper, or the kernel sees the post and does not sleep.
  atomic_fetch_add(&event->sleepers, 1);
  syscall(SYS_futex, &event->posts, FUTEX_WAIT_PRIVATE, seen, sleep_ns ? &limit : NULL, NULL, 0);
  atomic_fetch_sub(&event->sleepers, 1);
  return true;
}
