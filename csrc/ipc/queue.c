#include "ipc/queue.h"

#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_MAPPING = 1 << 16, KEPT_BYTES = 1 << 22, LINE = 64 };

typedef struct envelope {
  int64_t kind, size;
} envelope;

static int64_t room_for(int64_t size) {
  return ((int64_t)sizeof(envelope) + size + LINE - 1) / LINE * LINE;
}

static bool map(es_queue_end *end, int index, int64_t needed) {
  es_tray *tray = &end->trays[index];
  if (needed <= tray->mapped) return true;
  if (needed > end->span) return false;
  int64_t size = SMALLEST_MAPPING;
  while (size < needed) size *= 2;
  void *memory = tray->memory ? mremap(tray->memory, tray->mapped, size, MREMAP_MAYMOVE)
                              : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, end->fd,
                                     end->offset + index * end->span);
  if (memory == MAP_FAILED) return false;
  tray->memory = memory;
  tray->mapped = size;
  return true;
}

bool es_queue_reserve(es_queue_end *end, int64_t size) {
  return map(end, end->tray, end->cursor + room_for(size)) && map(end, !end->tray, room_for(size));
}

static void change_tray(es_queue_end *end, int64_t next_size) {
  end->tray = !end->tray;
  end->cursor = 0;
  end->shared->first_in_tray[end->tray] = end->shared->written.rings;
  es_tray *tray = &end->trays[end->tray];
  if (tray->used > KEPT_BYTES && next_size < KEPT_BYTES) {  // a saved state may have been huge
    madvise(tray->memory + KEPT_BYTES, tray->mapped - KEPT_BYTES, MADV_REMOVE);
    tray->used = KEPT_BYTES;
  }
}

void es_queue_write(es_queue_end *end, int32_t kind, const char *body, int64_t size) {
  es_shared_queue *shared = end->shared;
  if (end->cursor && (int32_t)(shared->taken - shared->first_in_tray[end->tray]) >= 0) {
    change_tray(end, size);
  }
  es_tray *tray = &end->trays[end->tray];
  envelope *place = (envelope *)(tray->memory + end->cursor);
  *place = (envelope){kind, size};
  if (size) memcpy(place + 1, body, size);
  end->cursor += room_for(size);
  if (end->cursor > tray->used) tray->used = end->cursor;
  es_bell_ring(&shared->written);
}

es_letter es_queue_peek(es_queue_end *end) {
  if (es_queue_is_empty(end)) return (es_letter){.kind = ES_NO_LETTER};
  if (end->cursor && end->shared->first_in_tray[!end->tray] == end->shared->taken) {
    end->tray = !end->tray;
    end->cursor = 0;
  }
  const es_tray *tray = &end->trays[end->tray];
  if (!map(end, end->tray, end->cursor + room_for(0))) return (es_letter){.kind = ES_NO_ROOM};
  envelope found = *(const envelope *)(tray->memory + end->cursor);
  if (!map(end, end->tray, end->cursor + room_for(found.size))) {
    return (es_letter){.kind = ES_NO_ROOM};
  }
  return (es_letter){(int32_t)found.kind, found.size, tray->memory + end->cursor + sizeof found};
}

void es_queue_take(es_queue_end *end) {
  es_letter letter = es_queue_peek(end);
  if (letter.kind < 0) return;
  end->cursor += room_for(letter.size);
  atomic_fetch_add(&end->shared->taken, 1);
}

void es_queue_unmap(es_queue_end *end) {
  for (es_tray *tray = end->trays; tray < end->trays + 2; tray++) {
    if (tray->memory) munmap(tray->memory, tray->mapped);
  }
}
