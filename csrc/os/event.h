// A counter that threads wait on: they spin briefly, then sleep in the kernel.
//
//   uint32_t seen = es_event_read(event);
//   if (!condition) es_event_wait(event, seen, ...);  // cannot miss a post after the read
#ifndef ENVSCALE_OS_EVENT_H
#define ENVSCALE_OS_EVENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// Two 64-byte lines, since processors fetch them in pairs.
#define ES_OWN_LINE _Alignas(128)

typedef struct es_event {
  ES_OWN_LINE _Atomic int32_t sleepers;
  ES_OWN_LINE _Atomic uint32_t posts;
} es_event;

static inline uint32_t es_event_read(es_event *event) { return atomic_load(&event->posts); }

// Releases the threads that spin, and returns how many sleep.
static inline int32_t es_event_post(es_event *event) {
  atomic_fetch_add(&event->posts, 1);
  return atomic_load(&event->sleepers);
}

// Returns how many threads it woke.
int32_t es_event_wake(es_event *event, int32_t count);

// May return early. `limit_ns` includes the spin; 0 means none. Returns whether the thread slept.
bool es_event_wait(es_event *event, uint32_t seen, int64_t spin_ns, int64_t limit_ns);

#endif
