#include "ipc/queue.h"

#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_MAPPING = 1 << 16, KEPT_BYTES = 1 << 22, LINE = 64 };

typedef struct header {
  int64_t kind, size;
} header;

static int64_t room_for(int64_t size) {
  return ((int64_t)sizeof(header) + size + LINE - 1) / LINE * LINE;
}

static bool map(es_queue_end *end, int index, int64_t needed) {
  es_segment *segment = &end->segments[index];
  if (needed <= segment->mapped) return true;
  if (needed > end->span) return false;
  int64_t size = SMALLEST_MAPPING;
  while (size < needed) size *= 2;
  void *memory = segment->memory ? mremap(segment->memory, segment->mapped, size, MREMAP_MAYMOVE)
                                 : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, end->fd,
                                        end->offset + index * end->span);
  if (memory == MAP_FAILED) return false;
  segment->memory = memory;
  segment->mapped = size;
  return true;
}

bool es_queue_reserve(es_queue_end *end, int64_t size) {
  return map(end, end->segment, end->cursor + room_for(size)) &&
         map(end, !end->segment, room_for(size));
}

static void change_segment(es_queue_end *end, int64_t next_size) {
  end->segment = !end->segment;
  end->cursor = 0;
  end->shared->first_in_segment[end->segment] = end->shared->written.count;
  es_segment *segment = &end->segments[end->segment];
  if (segment->used > KEPT_BYTES && next_size < KEPT_BYTES) {  // a saved state may have been huge
    madvise(segment->memory + KEPT_BYTES, segment->mapped - KEPT_BYTES, MADV_REMOVE);
    segment->used = KEPT_BYTES;
  }
}

void es_queue_write(es_queue_end *end, int32_t kind, const char *body, int64_t size) {
  es_shared_queue *shared = end->shared;
  if (end->cursor && (int32_t)(shared->taken - shared->first_in_segment[end->segment]) >= 0) {
    change_segment(end, size);
  }
  es_segment *segment = &end->segments[end->segment];
  header *place = (header *)(segment->memory + end->cursor);
  *place = (header){kind, size};
  if (size) memcpy(place + 1, body, size);
  end->cursor += room_for(size);
  if (end->cursor > segment->used) segment->used = end->cursor;
  es_counter_increment(&shared->written);
}

es_message es_queue_peek(es_queue_end *end) {
  if (es_queue_is_empty(end)) return (es_message){.kind = ES_NO_MESSAGE};
  if (end->cursor && end->shared->first_in_segment[!end->segment] == end->shared->taken) {
    end->segment = !end->segment;
    end->cursor = 0;
  }
  const es_segment *segment = &end->segments[end->segment];
  if (!map(end, end->segment, end->cursor + room_for(0))) return (es_message){.kind = ES_NO_ROOM};
  header found = *(const header *)(segment->memory + end->cursor);
  if (!map(end, end->segment, end->cursor + room_for(found.size))) {
    return (es_message){.kind = ES_NO_ROOM};
  }
  return (es_message){(int32_t)found.kind, found.size,
                      segment->memory + end->cursor + sizeof found};
}

void es_queue_take(es_queue_end *end) {
  es_message message = es_queue_peek(end);
  if (message.kind < 0) return;
  end->cursor += room_for(message.size);
  atomic_fetch_add(&end->shared->taken, 1);
}

void es_queue_unmap(es_queue_end *end) {
  for (es_segment *segment = end->segments; segment < end->segments + 2; segment++) {
    if (segment->memory) munmap(segment->memory, segment->mapped);
  }
}
