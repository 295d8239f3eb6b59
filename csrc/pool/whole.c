// A round: a step or reset of all envs, with results written in place.
//
// Each thread starts on its own share of the chunks, which its caches and NUMA node hold, and then
// takes from the others'. The caller waits for finished chunks, never for a worker to show up.
#include "pool/pool.h"

static bool do_chunk(es_thread *thread, int32_t chunk, const es_batch *results, bool reset_only) {
  const es_pool *pool = thread->pool;
  int32_t first = chunk * pool->chunk_size;
  int32_t count = es_min(pool->chunk_size, pool->num_envs - first);
  const int32_t *ids = pool->all_ids + first;
  bool failed = es_advance(thread, ids, count, results, reset_only);
  es_observe(thread, ids, count,
             (char *)results->observations + (size_t)first * pool->family.observation_size);
  return failed;
}

// A share's counter is never reset: round n owns its values from (n - 1) * chunk_count up. So
// starting a round costs nothing per thread, and a thread that is a round late claims nothing.
static int32_t claim_chunk(es_thread *owner, uint64_t round) {
  uint64_t end = round * (uint64_t)owner->chunk_count;
  uint64_t next = atomic_load_explicit(&owner->claimed, memory_order_relaxed);
  do {
    if (next >= end) return -1;
  } while (!atomic_compare_exchange_weak(&owner->claimed, &next, next + 1));
  return owner->first_chunk + owner->chunk_count - (int32_t)(end - next);
}

void es_help_round(es_thread *thread) {
  es_pool *pool = thread->pool;
  es_round *round = &pool->round;
  uint64_t number = atomic_load(&round->number);
  for (int32_t i = 0; i < pool->num_threads; i++) {
    if (atomic_load_explicit(&round->chunks_left, memory_order_relaxed) == 0) return;
    es_thread *owner = &pool->threads[(thread->index + i) % pool->num_threads];
    int32_t done = 0;
    for (int32_t chunk; (chunk = claim_chunk(owner, number)) >= 0; done++) {
      if (do_chunk(thread, chunk, &round->results, round->reset_only)) {
        atomic_store(&round->failed, true);
      }
    }
    if (done > 0 && atomic_fetch_sub(&round->chunks_left, done) == done && thread->index != 0) {
      es_announce_progress(pool);
    }
  }
}

static bool run_round(es_pool *pool, const es_batch *results, bool reset_only) {
  es_thread *caller = &pool->threads[0];
  if (pool->chunk_count == 1) return do_chunk(caller, 0, results, reset_only);

  es_round *round = &pool->round;
  round->results = *results;
  round->reset_only = reset_only;
  atomic_store_explicit(&round->failed, false, memory_order_relaxed);
  atomic_store_explicit(&round->chunks_left, pool->chunk_count, memory_order_relaxed);
  atomic_fetch_add(&round->number, 1);
  int64_t work_ns = (int64_t)pool->num_envs * pool->family.step_ns;
  es_announce_work(pool, es_min(pool->chunk_count - 1, work_ns / ES_WAKE_NS));

  es_help_round(caller);
  for (;;) {
    uint32_t seen = es_event_read(&pool->progress);
    if (atomic_load(&round->chunks_left) == 0) return atomic_load(&round->failed);
    es_event_wait(&pool->progress, seen, pool->spin_ns, 0);
  }
}

bool es_pool_reset(es_pool *pool, const es_reset_request *request, const es_batch *results) {
  es_request_resets(pool, request);
  return run_round(pool, results, true);
}

bool es_pool_step(es_pool *pool, const es_batch *results) {
  return run_round(pool, results, false);
}
