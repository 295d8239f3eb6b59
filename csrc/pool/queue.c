// send and recv. Ids go to their home shard through one ring, and come back through another.
//
// Results wait in the envs' own rows. recv picks finished envs and has a round publish them, so
// between calls no thread touches the caller's memory.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pool/pool.h"

enum { SPENT_NS_BITS = 39, PUBLISHED_BYTES_PER_NS = 8, PUBLISH_GUESS_NS = 5 };

static bool is_at_home(const es_shard *shard, int32_t id) {
  return (uint32_t)(id - shard->first_env) < (uint32_t)shard->env_count;
}

// Ids come back in the runs in which they were taken, and short runs never join again. So only a
// cost that lasts makes chunks smaller, and a stall of the process does not.
static int32_t queue_chunk_size(const es_pool *pool) {
  double least_ns = es_step_ns(pool);
  for (size_t i = 0; i < ES_KEPT_SAMPLES && pool->costs.queued_steps[i] > 0; i++) {
    least_ns = fmin(least_ns, pool->costs.queued_steps[i]);
  }
  int32_t size = es_chunk_size(least_ns, pool->family.lanes);
  // Nor does a guess, as long as each thread gets a few chunks of a batch.
  int64_t most = es_min(pool->layout.batch_size / (4 * pool->layout.num_threads), ES_MAX_CHUNK);
  while (pool->costs.step == 0 && 2 * size <= most) size *= 2;
  return size;
}

static double chunk_ns(const es_pool *pool) { return es_step_ns(pool) * queue_chunk_size(pool); }

// Gives each shard the helpers that its unfinished envs can keep busy. Those that it lacks, it
// borrows from the next shards.
static void plan_helpers(es_pool *pool, int32_t chunk_size) {
  int32_t shards = pool->layout.shard_count, lacking = 0;
  bool all_have_a_thread = true;
  for (int32_t i = 0; i < shards; i++) {
    es_shard *shard = &pool->shards[i];
    int64_t unfinished = (int64_t)(shard->queued - atomic_load(&shard->finished));
    int64_t wanted = es_min((unfinished + chunk_size - 1) / chunk_size,
                            es_threads_worth_using(pool, es_step_ns(pool) * (double)unfinished));
    shard->helpers = (int32_t)es_min(wanted + lacking, shard->worker_count);
    lacking += (int32_t)wanted - shard->helpers;
    all_have_a_thread &= unfinished == 0 || shard->helpers > 0 || i == 0;
  }
  for (int32_t i = 0; i < shards && lacking > 0; i++) {
    int32_t more = (int32_t)es_min(lacking, pool->shards[i].worker_count - pool->shards[i].helpers);
    pool->shards[i].helpers += more;
    lacking -= more;
  }
  es_set_steal_delay(pool, all_have_a_thread, chunk_ns(pool));
}

static void announce(es_pool *pool) {
  int32_t chunk_size = queue_chunk_size(pool);
  if (pool->layout.num_threads > 1) plan_helpers(pool, chunk_size);
  bool wakes = false;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    bool has_news = atomic_load_explicit(&shard->sent, memory_order_relaxed) != shard->queued;
    if (has_news) {
      atomic_store_explicit(&shard->queue_chunk, chunk_size, memory_order_relaxed);
      atomic_store_explicit(&shard->sent, shard->queued, memory_order_release);
    }
  }
  // Only now, since a borrowed helper looks at the other shards once.
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    if (shard->helpers > 0) wakes |= es_announce_work(pool, shard, shard->helpers);
  }
  if (wakes) es_wake_workers(pool);
}

void es_enqueue(es_pool *pool, const int32_t *ids, int32_t count, const void *actions,
                es_type type) {
  for (int32_t first = 0, end; first < count; first = end) {
    es_shard *shard = es_shard_of(pool, ids[first]);
    _Atomic int32_t *ring = shard->todo;
    uint64_t place = shard->queued, mask = shard->ring_mask;
    int32_t last = (int32_t)es_min(first + ES_MAX_CHUNK, count);
    for (end = first; end < last && is_at_home(shard, ids[end]); end++) {
      atomic_store_explicit(&ring[place++ & mask], ids[end], memory_order_relaxed);
    }
    shard->queued = place;
    es_chunk run = es_listed_chunk(pool->threads, shard, ids + first, end - first);
    if (actions) es_load_actions(&run, actions, type, first);
  }
  announce(pool);
}

static int32_t take_ids(es_shard *shard, int32_t *ids) {
  const _Atomic int32_t *ring = shard->todo;
  uint64_t first = atomic_load(&shard->taken), mask = shard->ring_mask;
  for (;;) {
    int64_t waiting = (int64_t)(atomic_load(&shard->sent) - first);
    if (waiting == 0) return 0;
    int32_t count = (int32_t)es_min(waiting, atomic_load(&shard->queue_chunk));
    // Read before claiming: once claimed, these places may be reused.
    for (int32_t i = 0; i < count; i++) {
      ids[i] = atomic_load_explicit(&ring[(first + (uint64_t)i) & mask], memory_order_relaxed);
    }
    if (atomic_compare_exchange_weak(&shard->taken, &first, first + (uint64_t)count)) return count;
  }
}

// How many of `count` places from `place` lie before the ring wraps.
static size_t before_wrap(const es_shard *shard, uint64_t place, int32_t count) {
  return (size_t)es_min(count, (int64_t)(shard->ring_mask + 1 - (place & shard->ring_mask)));
}

// Places are taken only after the step, so a slow env holds up no batch.
static void finish(const es_chunk *chunk, es_shard *shard) {
  pthread_mutex_lock(&shard->done_lock);
  uint64_t before = atomic_load(&shard->finished), after = before + (uint64_t)chunk->count;
  size_t head = before_wrap(shard, before, chunk->count);
  memcpy(shard->done + (before & shard->ring_mask), chunk->ids, head * sizeof(int32_t));
  memcpy(shard->done, chunk->ids + head, ((size_t)chunk->count - head) * sizeof(int32_t));
  atomic_store(&shard->finished, after);
  pthread_mutex_unlock(&shard->done_lock);
  uint64_t awaited = atomic_load(&shard->awaited);
  if (before < awaited && awaited <= after) es_announce_progress(chunk->thread->pool);
}

bool es_help_queue(es_thread *thread, es_shard *shard) {
  int32_t ids[ES_MAX_CHUNK];
  es_chunk chunk = es_listed_chunk(thread, shard, ids, take_ids(shard, ids));
  if (chunk.count == 0) return false;
  int64_t start_ns = es_now_ns();
  bool only_stepped = es_advance(&chunk, false) == chunk.count;
  if (thread->pool->keeps_observations) es_keep_observations(&chunk);
  if (only_stepped) {
    uint64_t spent = (uint64_t)chunk.count << SPENT_NS_BITS | (uint64_t)(es_now_ns() - start_ns);
    atomic_fetch_add_explicit(&shard->spent, spent, memory_order_relaxed);
  }
  finish(&chunk, shard);
  return true;
}

static int32_t count_ready(es_pool *pool) {
  int32_t total = 0;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    total += shard->ready = (int32_t)(atomic_load(&shard->finished) - shard->received);
  }
  return total;
}

static int64_t unfinished(const es_shard *shard) {
  return (int64_t)(shard->queued - shard->received) - shard->ready;
}

// If `missing` more envs finish, some shard finishes its even part of them. So each speaks up only
// then. Returns false if one has got there already.
static bool ask_for_notice(es_pool *pool, int32_t missing) {
  int32_t busy = 0;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) busy += unfinished(&pool->shards[i]) > 0;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    int64_t part = es_min((missing + busy - 1) / busy, unfinished(shard));
    if (part == 0) continue;
    uint64_t awaited = shard->received + (uint64_t)(shard->ready + part);
    atomic_store(&shard->awaited, awaited);
    if (atomic_load(&shard->finished) >= awaited) return false;
  }
  return true;
}

// Where some shard has no helper, the caller must not keep to its own, or that one's envs starve.
static bool help_in_turn(es_pool *pool) {
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    pool->last_helped = (pool->last_helped + 1) % pool->layout.shard_count;
    if (es_help_queue(pool->threads, &pool->shards[pool->last_helped])) return true;
  }
  return false;
}

bool es_await(es_pool *pool, int32_t count, int64_t timeout_ns) {
  int64_t start_ns = 0, idle_since = 0;
  for (bool is_idle = false;;) {
    uint32_t seen = es_event_read(&pool->progress);
    int32_t missing = count - count_ready(pool);
    if (missing <= 0) return true;
    int64_t now = es_now_ns();
    if (start_ns == 0) start_ns = now;
    int64_t limit_ns = timeout_ns < 0 ? 0 : timeout_ns - (now - start_ns);
    if (timeout_ns >= 0 && limit_ns <= 0) return false;
    if (pool->costs.steal_delay ? es_help_queue(pool->threads, pool->shards) : help_in_turn(pool))
      continue;
    if (!is_idle) idle_since = now;
    is_idle = true;
    int64_t steal_delay_ns = pool->costs.steal_delay - (now - idle_since);
    if (steal_delay_ns <= 0 && es_help_others(pool->threads, es_help_queue)) continue;
    if (steal_delay_ns > 0) limit_ns = limit_ns ? es_min(limit_ns, steal_delay_ns) : steal_delay_ns;
    if (ask_for_notice(pool, missing)) {
      es_event_wait(&pool->progress, seen, es_caller_spin_ns(pool, chunk_ns(pool)), limit_ns);
    }
  }
}

static void learn_step_cost(es_pool *pool) {
  int64_t envs = 0, spent_ns = 0;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    uint64_t spent = atomic_load(&shard->spent) - shard->spent_before;
    shard->spent_before += spent;
    envs += (int64_t)(spent >> SPENT_NS_BITS);
    spent_ns += (int64_t)(spent & (((uint64_t)1 << SPENT_NS_BITS) - 1));
  }
  if (envs == 0) return;
  es_learn(&pool->costs.step, spent_ns, envs);
  double *samples = pool->costs.queued_steps;
  memmove(samples + 1, samples, (ES_KEPT_SAMPLES - 1) * sizeof *samples);
  samples[0] = (double)spent_ns / (double)envs;
}

// From each shard in proportion to what it has ready, so that none falls behind.
static void pick(es_pool *pool, int32_t count) {
  int32_t shards = pool->layout.shard_count;
  int64_t ready = 0, left = count;
  for (int32_t i = 0; i < shards; i++) ready += pool->shards[i].ready;
  pool->next_shard = (pool->next_shard + 1) % shards;
  for (int32_t i = 0; i < shards; i++) {
    es_shard *shard = &pool->shards[(pool->next_shard + i) % shards];
    shard->peeked = ready ? (int32_t)((left * shard->ready + ready - 1) / ready) : 0;
    left -= shard->peeked;
    ready -= shard->ready;
  }
  pool->peeked = count;
}

static int by_value(const void *a, const void *b) {
  return *(const int32_t *)a - *(const int32_t *)b;
}

uint32_t es_peek(es_pool *pool, int32_t count, const es_batch *batch) {
  learn_step_cost(pool);
  pick(pool, count);
  double guess_ns =
      PUBLISH_GUESS_NS + (double)pool->family.observation_size / PUBLISHED_BYTES_PER_NS;
  es_delivery delivery = {{es_deliver, es_deliver_edges, &pool->costs.publish, guess_ns, 1, 1},
                          .batch = batch,
                          .observations_are_kept = pool->keeps_observations};
  if (count == pool->layout.num_envs) return es_run_on_envs(pool, &delivery.job);

  delivery.ids = pool->chosen_ids;
  for (int32_t i = 0, row = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    int32_t *ids = pool->chosen_ids + row;
    size_t taken = (size_t)shard->peeked, head = before_wrap(shard, shard->received, shard->peeked);
    memcpy(ids, shard->done + (shard->received & shard->ring_mask), head * sizeof *ids);
    memcpy(ids + head, shard->done, (taken - head) * sizeof *ids);
    if (pool->layout.batch_size == pool->layout.num_envs) qsort(ids, taken, sizeof *ids, by_value);
    shard->first_item = row;
    row += shard->item_count = shard->peeked;
  }
  return es_run_as_divided(pool, &delivery.job);
}

void es_accept(es_pool *pool) {
  uint8_t *stages = pool->stages;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    const int32_t *ring = shard->done;
    uint64_t place = shard->received, end = place + (uint64_t)shard->peeked;
    for (uint64_t mask = shard->ring_mask; place < end; place++)
      stages[ring[place & mask]] = ES_READY;
    shard->received = end;
  }
  pool->pending -= pool->peeked;
  pool->peeked = 0;
}

void es_drop_pending(es_pool *pool) {
  es_await(pool, pool->pending, -1);
  pick(pool, pool->pending);
  es_accept(pool);
}
