// Sleeping in the kernel until a word of memory changes.
#ifndef ENVSCALE_OS_FUTEX_H
#define ENVSCALE_OS_FUTEX_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum es_futex_scope { ES_AMONG_THREADS, ES_AMONG_PROCESSES } es_futex_scope;

// Does not sleep unless `word` still holds `seen`. A `limit_ns` of 0 means none.
// Returns false if the limit or a signal ended the wait.
bool es_futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t limit_ns, es_futex_scope scope);

// Returns how many it woke.
int32_t es_futex_wake(_Atomic uint32_t *word, int32_t count, es_futex_scope scope);

#endif
