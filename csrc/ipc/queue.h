// Messages of any size from one process to another.
//
// A queue has two segments, each a stretch of the shared file that is mapped as far as it is
// needed. The writer appends to one, and starts the other afresh once the reader has left it.
#ifndef ENVSCALE_IPC_QUEUE_H
#define ENVSCALE_IPC_QUEUE_H

#include "os/counter.h"
// Like every api.h, this one includes nothing itself.
#include "ipc/api.h"

typedef struct es_shared_queue {
  es_counter written;
  _Atomic uint32_t first_in_segment[2];  // the number of the message at each segment's start
  _Alignas(128) _Atomic uint32_t taken;
} es_shared_queue;

typedef struct es_segment {
  char *memory;
  int64_t mapped;
  int64_t used;  // the most that was written since its pages were last given back
} es_segment;

// The writer's end or the reader's.
typedef struct es_queue_end {
  es_shared_queue *shared;
  int fd;
  int64_t offset, span;  // of the first segment in the file, and of each
  es_segment segments[2];
  int segment;
  int64_t cursor;
} es_queue_end;

bool es_queue_reserve(es_queue_end *end, int64_t size);
// Needs the room reserved. It counts in `written`, but wakes nobody.
void es_queue_write(es_queue_end *end, int32_t kind, const char *body, int64_t size);
es_message es_queue_peek(es_queue_end *end);
void es_queue_take(es_queue_end *end);
void es_queue_unmap(es_queue_end *end);

static inline bool es_queue_is_empty(const es_queue_end *end) {
  return end->shared->written.count == end->shared->taken;
}

#endif
