// The monotonic clock, which is also that of Python's time.perf_counter.
#ifndef ENVSCALE_OS_CLOCK_H
#define ENVSCALE_OS_CLOCK_H

#include <stdint.h>
#include <time.h>

enum { ES_NS_PER_SECOND = 1000000000 };

static inline int64_t es_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * ES_NS_PER_SECOND + now.tv_nsec;
}

static inline double es_now_seconds(void) { return (double)es_now_ns() / ES_NS_PER_SECOND; }

#endif
