// send and recv: envs are stepped in the order sent, and received in the order finished.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "pool/pool.h"

int es_pool_open_queue(es_pool *pool, const es_batch *staging, const es_batch *batches,
                       int32_t batch_size) {
  es_queue *queue = &pool->queue;
  if (batch_size < 1 || batch_size > pool->num_envs || queue->ring) return EINVAL;
  queue->staging = *staging;
  queue->batches = batches;
  queue->batch_size = batch_size;
  // No more than num_envs results are ever out, so a batch is received before its turn comes again.
  queue->batch_count = (pool->num_envs - 1) / batch_size + 1;
  size_t capacity = 1;
  while (capacity < (size_t)pool->num_envs) capacity *= 2;
  queue->ring_mask = capacity - 1;
  queue->ring = calloc(capacity, sizeof *queue->ring);
  size_t fills_size = (size_t)queue->batch_count * sizeof(es_fill);
  queue->fills = aligned_alloc(_Alignof(es_fill), fills_size);
  if (!queue->ring || !queue->fills) return ENOMEM;
  memset(queue->fills, 0, fills_size);
  return 0;
}

static void put_id(es_queue *queue, uint64_t place, int32_t id) {
  atomic_store_explicit(&queue->ring[place & queue->ring_mask], id, memory_order_relaxed);
}

static void publish_ids(es_pool *pool, uint64_t end) {
  es_queue *queue = &pool->queue;
  queue->pending += (int32_t)(end - atomic_exchange(&queue->sent, end));
  // Each pending env is waiting, or keeps a worker busy, or is done.
  int64_t unfinished = (int64_t)(end - atomic_load_explicit(&queue->taken, memory_order_relaxed)) +
                       (int64_t)es_min(queue->pending, pool->num_threads) * pool->chunk_size;
  unfinished = es_min(unfinished, queue->pending);
  es_announce_work(pool, es_min((unfinished - 1) / pool->chunk_size + 1,
                                unfinished * pool->family.step_ns / ES_WAKE_NS));
}

void es_pool_send(es_pool *pool, const int32_t *ids, int32_t count) {
  uint64_t end = atomic_load_explicit(&pool->queue.sent, memory_order_relaxed);
  for (int32_t i = 0; i < count; i++) put_id(&pool->queue, end++, ids[i]);
  publish_ids(pool, end);
}

void es_pool_send_reset(es_pool *pool, const es_reset_request *request) {
  es_request_resets(pool, request);
  uint64_t end = atomic_load_explicit(&pool->queue.sent, memory_order_relaxed);
  for (int32_t id = 0; id < pool->num_envs; id++) {
    if (request->mask[id]) put_id(&pool->queue, end++, id);
  }
  publish_ids(pool, end);
}

int32_t es_pool_pending(const es_pool *pool) { return pool->queue.pending; }

static int32_t take_ids(es_pool *pool, int32_t *ids) {
  es_queue *queue = &pool->queue;
  uint64_t first = atomic_load(&queue->taken);
  for (;;) {
    int32_t count = es_min((int64_t)(atomic_load(&queue->sent) - first), pool->chunk_size);
    if (count == 0) return 0;
    // Read before claiming: once claimed, these places may be reused.
    for (int32_t i = 0; i < count; i++) {
      uint64_t place = (first + (uint64_t)i) & queue->ring_mask;
      ids[i] = atomic_load_explicit(&queue->ring[place], memory_order_relaxed);
    }
    if (atomic_compare_exchange_weak(&queue->taken, &first, first + (uint64_t)count)) return count;
  }
}

static void copy_row(void *to, int32_t to_row, const void *from, int32_t from_row, size_t size) {
  memcpy((char *)to + (size_t)to_row * size, (const char *)from + (size_t)from_row * size, size);
}

static void write_rows(es_thread *thread, const int32_t *ids, int32_t count, const es_batch *batch,
                       int32_t first_row) {
  const es_batch from = thread->pool->queue.staging, to = *batch;
  size_t observation_size = thread->pool->family.observation_size;
  size_t info_size = (size_t)thread->pool->family.info_count * sizeof(double);
  for (int32_t i = 0; i < count; i++) {
    int32_t id = ids[i], row = first_row + i;
    uint8_t events = from.events[id];
    to.env_ids[row] = id;
    to.events[row] = events;
    to.rewards[row] = from.rewards[id];
    to.terminated[row] = from.terminated[id];
    to.truncated[row] = from.truncated[id];
    if (info_size) copy_row(to.infos, row, from.infos, id, info_size);
    if ((events & (ES_STEPPED | ES_RESET)) == (ES_STEPPED | ES_RESET)) {
      copy_row(to.final_observations, row, from.final_observations, id, observation_size);
      if (info_size) copy_row(to.final_infos, row, from.final_infos, id, info_size);
    }
  }
  es_observe(thread, ids, count, (char *)to.observations + (size_t)first_row * observation_size);
}

// Rows are claimed only after the step, so a slow env holds up no batch.
static void deliver(es_thread *thread, const int32_t *ids, int32_t count) {
  es_queue *queue = &thread->pool->queue;
  uint64_t row = atomic_fetch_add(&queue->next_row, (uint64_t)count);
  while (count > 0) {
    uint64_t batch = row / (uint64_t)queue->batch_size % (uint64_t)queue->batch_count;
    int32_t first_row = (int32_t)(row % (uint64_t)queue->batch_size);
    int32_t rows = es_min(count, queue->batch_size - first_row);
    write_rows(thread, ids, rows, &queue->batches[batch], first_row);
    int32_t filled = atomic_fetch_add(&queue->fills[batch].rows, rows) + rows;
    if (thread->index != 0 && filled == atomic_load(&queue->awaited_rows)) {
      es_announce_progress(thread->pool);
    }
    ids += rows;
    count -= rows;
    row += (uint64_t)rows;
  }
}

bool es_help_queue(es_thread *thread) {
  int32_t ids[ES_MAX_CHUNK];
  int32_t count = take_ids(thread->pool, ids);
  if (count == 0) return false;
  es_advance(thread, ids, count, &thread->pool->queue.staging, false);
  deliver(thread, ids, count);
  return true;
}

static int32_t take_batch(es_queue *queue, int32_t count) {
  int32_t batch = queue->next_batch;
  atomic_store(&queue->fills[batch].rows, 0);
  // A short batch means that nothing is in flight, so its empty rows can be skipped.
  if (count < queue->batch_size) {
    atomic_fetch_add(&queue->next_row, (uint64_t)(queue->batch_size - count));
  }
  queue->next_batch = (batch + 1) % queue->batch_count;
  queue->pending -= count;
  return batch;
}

int32_t es_pool_recv(es_pool *pool, int32_t count, int64_t timeout_ns) {
  es_queue *queue = &pool->queue;
  int64_t deadline = es_now_ns() + timeout_ns;
  atomic_store(&queue->awaited_rows, count);
  for (;;) {
    uint32_t seen = es_event_read(&pool->progress);
    if (atomic_load(&queue->fills[queue->next_batch].rows) == count) {
      return take_batch(queue, count);
    }
    int64_t left_ns = deadline - es_now_ns();
    if (left_ns <= 0) return -1;
    if (!es_help_queue(&pool->threads[0])) {
      es_event_wait(&pool->progress, seen, pool->spin_ns, left_ns);
    }
  }
}
