// From the envs' rows to the caller's arrays, one per field.
#include <string.h>

#include "pool/pool.h"

enum { RESTARTED = ES_STEPPED | ES_RESET };

static char *row_of(void *array, int64_t row, size_t size) {
  return (char *)array + (size_t)row * size;
}

static size_t size_of(const es_field *field) {
  return (size_t)field->count * es_type_size(field->type);
}

static void *array_of(void *const *arrays, int32_t index) { return arrays ? arrays[index] : NULL; }

// In C, a cast of NaN or of a huge value is undefined.
static int64_t whole(double value) {
  return value > -0x1p63 && value < 0x1p63 ? (int64_t)value : 0;
}

#define CONVERT(type, expression)                                    \
  do {                                                               \
    type *restrict out = to;                                         \
    for (int32_t i = 0; width == 1 && i < count; i++) {              \
      double value = from[(size_t)ids[i] * stride];                  \
      out[i] = (type)(expression);                                   \
    }                                                                \
    for (int32_t i = 0; width > 1 && i < count; i++, out += width) { \
      for (int32_t k = 0; k < width; k++) {                          \
        double value = from[(size_t)ids[i] * stride + (size_t)k];    \
        out[k] = (type)(expression);                                 \
      }                                                              \
    }                                                                \
  } while (0)

// Copies `width` doubles from each env's row of `stride`, as values of `type`.
static void convert(const int32_t *ids, int32_t count, const double *from, size_t stride,
                    int32_t width, es_type type, void *to) {
  size_t size = es_type_size(type);
  if (type == ES_FLOAT64) {
    CONVERT(double, value);
  } else if (type == ES_FLOAT32) {
    CONVERT(float, value);
  } else if (type == ES_BOOL) {
    CONVERT(uint8_t, value != 0);
  } else if (size == 8) {
    CONVERT(uint64_t, whole(value));
  } else if (size == 4) {
    CONVERT(uint32_t, whole(value));
  } else if (size == 2) {
    CONVERT(uint16_t, whole(value));
  } else {
    CONVERT(uint8_t, whole(value));
  }
}

static void gather_bytes(const es_chunk *chunk, const uint8_t *from, uint8_t *restrict to) {
  const int32_t *ids = chunk->ids;
  if (chunk->is_contiguous) {
    memcpy(to, from + ids[0], (size_t)chunk->count);
  } else {
    for (int32_t i = 0, count = chunk->count; i < count; i++) to[i] = from[ids[i]];
  }
}

static void split_observation(const es_layout *layout, const char *from, void *const *arrays,
                              int64_t row) {
  for (int32_t k = 0; k < layout->observation_count; k++) {
    const es_field *field = &layout->observations[k];
    size_t size = size_of(field);
    if (arrays[k]) memcpy(row_of(arrays[k], row, size), from + field->offset, size);
  }
}

static void publish_observations(const es_chunk *chunk, const es_batch *batch, int64_t row) {
  const es_pool *pool = chunk->thread->pool;
  size_t size = pool->family.observation_size;
  if (!batch->observations || size == 0) return;
  if (pool->buffered_rows == 0) {
    if (batch->observations[0]) es_observe(chunk, row_of(batch->observations[0], row, size));
    return;
  }
  char *buffer = chunk->thread->observation_rows;
  for (es_chunk part = *chunk; part.ids < chunk->ids + chunk->count; part.ids += part.count) {
    part.count = (int32_t)es_min(pool->buffered_rows, chunk->ids + chunk->count - part.ids);
    es_observe(&part, buffer);
    for (int32_t i = 0; i < part.count; i++) {
      split_observation(&pool->layout, row_of(buffer, i, size), batch->observations, row++);
    }
  }
}

void es_keep_observations(const es_chunk *chunk) {
  size_t size = chunk->thread->pool->family.observation_size;
  char *kept = chunk->rows->observations;
  if (chunk->is_contiguous) {
    es_observe(chunk, row_of(kept, chunk->ids[0], size));
    return;
  }
  _Alignas(ES_CACHE_LINE) char buffer[ES_MAX_CHUNK * ES_CACHE_LINE];
  es_observe(chunk, buffer);
  for (int32_t i = 0; i < chunk->count; i++) {
    memcpy(row_of(kept, chunk->ids[i], size), row_of(buffer, i, size), size);
  }
}

static void publish_kept_observations(const es_chunk *chunk, const es_batch *batch, int64_t row) {
  const es_pool *pool = chunk->thread->pool;
  size_t size = pool->family.observation_size;
  char *kept = chunk->rows->observations;
  if (chunk->is_contiguous && pool->buffered_rows == 0 && array_of(batch->observations, 0)) {
    memcpy(row_of(batch->observations[0], row, size), row_of(kept, chunk->ids[0], size),
           (size_t)chunk->count * size);
    return;
  }
  for (int32_t i = 0; batch->observations && i < chunk->count; i++) {
    split_observation(&pool->layout, row_of(kept, chunk->ids[i], size), batch->observations,
                      row + i);
  }
}

// Clears the mask where the field's flag is not set. Returns ES_SOME_FLAGGED if any is left.
static uint32_t apply_flag(const es_chunk *chunk, const es_field *field, const double *infos,
                           uint8_t *mask) {
  if (!(field->when & ES_IF_FLAGGED)) return 0;
  size_t stride = (size_t)chunk->thread->pool->family.info_count;
  uint8_t any = 0;
  for (int32_t i = 0; i < chunk->count; i++) {
    any |= mask[i] &= infos[(size_t)chunk->ids[i] * stride + (size_t)field->flag_column] != 0;
  }
  return any ? ES_SOME_FLAGGED : 0;
}

// An env's info is of its reset if it had one, and else of its step.
static uint32_t publish_infos(const es_chunk *chunk, const uint8_t *restrict events,
                              const es_batch *batch, int64_t row) {
  const es_pool *pool = chunk->thread->pool;
  const double *infos = chunk->rows->infos;
  uint32_t summary = 0;
  for (int32_t k = 0, count = chunk->count; k < pool->layout.info_count; k++) {
    const es_field *field = &pool->layout.infos[k];
    void *values = array_of(batch->infos, k);
    if (values) {
      convert(chunk->ids, count, infos + field->offset, (size_t)pool->family.info_count,
              field->count, field->type, row_of(values, row, size_of(field)));
    }
    if (!array_of(batch->info_masks, k)) continue;
    uint8_t *mask = (uint8_t *)batch->info_masks[k] + row;
    uint8_t on_step = field->when & ES_ON_STEP, on_reset = (field->when & ES_ON_RESET) != 0;
    for (int32_t i = 0; i < count; i++) {
      mask[i] = events[i] & ES_RESET ? on_reset : events[i] & ES_STEPPED & on_step;
    }
    summary |= apply_flag(chunk, field, infos, mask);
  }
  return summary;
}

static uint32_t publish_finals(const es_chunk *chunk, const uint8_t *restrict events,
                               const es_batch *batch, int64_t row) {
  const es_pool *pool = chunk->thread->pool;
  const es_rows *rows = chunk->rows;
  int32_t count = chunk->count, places[ES_MAX_CHUNK], found = 0;
  uint8_t restarted[ES_MAX_CHUNK] = {0};
  for (int32_t i = 0; i < count; i++) restarted[i] = (events[i] & RESTARTED) == RESTARTED;
  for (uint8_t *next = restarted; (next = memchr(next, 1, (size_t)(restarted + count - next)));) {
    places[found++] = (int32_t)(next++ - restarted);
  }
  if (batch->restarted) memcpy(batch->restarted + row, restarted, (size_t)count);
  for (int32_t i = 0; batch->final_observations && i < found; i++) {
    const char *from =
        row_of(rows->final_observations, chunk->ids[places[i]], pool->family.observation_size);
    split_observation(&pool->layout, from, batch->final_observations, row + places[i]);
  }
  uint32_t summary = 0;
  for (int32_t k = 0; k < pool->layout.info_count; k++) {
    const es_field *field = &pool->layout.infos[k];
    void *values = array_of(batch->final_infos, k);
    size_t size = size_of(field);
    if (values) memset(row_of(values, row, size), 0, (size_t)count * size);
    for (int32_t i = 0; values && i < found; i++) {
      convert(&chunk->ids[places[i]], 1, rows->final_infos + field->offset,
              (size_t)pool->family.info_count, field->count, field->type,
              row_of(values, row + places[i], size));
    }
    if (!array_of(batch->final_info_masks, k)) continue;
    uint8_t *mask = (uint8_t *)batch->final_info_masks[k] + row;
    for (int32_t i = 0; i < count; i++) mask[i] = restarted[i] & field->when & ES_ON_STEP;
    if (found) summary |= apply_flag(chunk, field, rows->final_infos, mask);
  }
  return summary;
}

static uint32_t summarise(const es_chunk *chunk, const uint8_t *events) {
  uint8_t any = 0, only_stepped = 0, restarted = 0, in_float64 = 0;
  for (int32_t i = 0, count = chunk->count; i < count; i++) {
    any |= events[i];
    only_stepped |= (events[i] & RESTARTED) == ES_STEPPED;
    restarted |= (events[i] & RESTARTED) == RESTARTED;
    in_float64 |= (events[i] & (ES_STEPPED | ES_FLOAT32_ACTION)) == ES_STEPPED;
  }
  for (int32_t i = 0; any & ES_FAILED && i < chunk->count; i++) {
    if (events[i] & ES_FAILED) atomic_store(&chunk->thread->pool->failed_env, chunk->ids[i]);
  }
  return (any & ES_RESET ? ES_SOME_RESET : 0) | (any & ES_FAILED ? ES_SOME_FAILED : 0) |
         (any & ES_ENDED ? ES_SOME_ENDED : 0) | (only_stepped ? ES_SOME_ONLY_STEPPED : 0) |
         (restarted ? ES_SOME_RESTARTED : 0) | (in_float64 ? ES_SOME_IN_FLOAT64 : 0);
}

// All but the observations.
static uint32_t publish_outcomes(const es_chunk *chunk, const es_batch *batch, int64_t row) {
  const es_pool *pool = chunk->thread->pool;
  const es_rows *rows = chunk->rows;
  size_t count = (size_t)chunk->count;
  es_type type = pool->layout.reward_type;
  uint8_t events[ES_MAX_CHUNK];
  gather_bytes(chunk, rows->events, events);
  if (batch->events) memcpy(batch->events + row, events, count);
  if (batch->terminated) gather_bytes(chunk, rows->terminated, batch->terminated + row);
  if (batch->truncated) gather_bytes(chunk, rows->truncated, batch->truncated + row);
  if (batch->env_ids) memcpy(batch->env_ids + row, chunk->ids, count * sizeof(int32_t));
  if (batch->rewards && chunk->is_contiguous && type == ES_FLOAT64) {
    memcpy((double *)batch->rewards + row, rows->rewards + chunk->ids[0], count * sizeof(double));
  } else if (batch->rewards) {
    convert(chunk->ids, chunk->count, rows->rewards, 1, 1, type,
            row_of(batch->rewards, row, es_type_size(type)));
  }
  for (int32_t i = 0; batch->elapsed_steps && i < chunk->count; i++) {
    batch->elapsed_steps[row + i] = es_episode_of(pool, rows, chunk->ids[i])->elapsed_steps;
  }
  uint32_t summary = summarise(chunk, events) | publish_infos(chunk, events, batch, row);
  if (pool->layout.autoreset != ES_AUTORESET_SAME_STEP) return summary;
  return summary | publish_finals(chunk, events, batch, row);
}

uint32_t es_publish(const es_chunk *chunk, const es_batch *batch, int64_t first_row) {
  publish_observations(chunk, batch, first_row);
  return publish_outcomes(chunk, batch, first_row);
}

es_chunk es_chunk_of(const es_delivery *delivery, es_thread *thread, es_shard *home, int32_t first,
                     int32_t end) {
  if (delivery->ids) return es_listed_chunk(thread, home, delivery->ids + first, end - first);
  return (es_chunk){thread, &home->rows, home->rows.ids + first, end - first, true};
}

// A shard's first and last rows share cache lines with its neighbours'. One thread writes them all
// at the end, so those lines move between shards once in a round and not once per env.
static void inner_rows(const es_pool *pool, const es_shard *shard, int32_t *first, int32_t *end) {
  int32_t margin = pool->layout.shard_count > 1 ? ES_CACHE_LINE : 0;
  int32_t last = shard->first_item + shard->item_count;
  *first = (int32_t)es_min(shard->first_item + margin, last);
  *end = (int32_t)es_max(last - margin, *first);
}

static uint32_t deliver_outcomes(const es_delivery *delivery, es_thread *thread, es_shard *home,
                                 int32_t first, int32_t end) {
  if (first >= end) return 0;
  es_chunk chunk = es_chunk_of(delivery, thread, home, first, end);
  return publish_outcomes(&chunk, delivery->batch, first);
}

uint32_t es_deliver(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                    int32_t end) {
  const es_delivery *delivery = (const es_delivery *)job;
  es_chunk chunk = es_chunk_of(delivery, thread, home, first, end);
  (delivery->observations_are_kept ? publish_kept_observations : publish_observations)(
      &chunk, delivery->batch, first);
  int32_t inner_first, inner_end;
  inner_rows(thread->pool, home, &inner_first, &inner_end);
  return deliver_outcomes(delivery, thread, home, (int32_t)es_max(first, inner_first),
                          (int32_t)es_min(end, inner_end));
}

uint32_t es_deliver_edges(const es_job *job, es_thread *thread, es_shard *home) {
  const es_delivery *delivery = (const es_delivery *)job;
  int32_t inner_first, inner_end;
  inner_rows(thread->pool, home, &inner_first, &inner_end);
  return deliver_outcomes(delivery, thread, home, home->first_item, inner_first) |
         deliver_outcomes(delivery, thread, home, inner_end, home->first_item + home->item_count);
}
