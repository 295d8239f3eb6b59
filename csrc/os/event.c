#include "os/event.h"

#include "os/clock.h"
#include "os/futex.h"

enum { SPINS_PER_CLOCK_READ = 32 };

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
  return es_futex_wake(&event->posts, count, ES_AMONG_THREADS);
}

bool es_event_wait(es_event *event, uint32_t seen, int64_t spin_ns, int64_t limit_ns) {
  bool only_spins = limit_ns > 0 && limit_ns <= spin_ns;
  if (spin_for_post(event, seen, only_spins ? limit_ns : spin_ns) || only_spins) return false;
  int64_t sleep_ns = limit_ns > 0 ? limit_ns - spin_ns : 0;
  // Either the poster sees this sleeper, or the kernel sees the post and does not sleep.
  atomic_fetch_add(&event->sleepers, 1);
  es_futex_wait(&event->posts, seen, sleep_ns, ES_AMONG_THREADS);
  atomic_fetch_sub(&event->sleepers, 1);
  return true;
}
