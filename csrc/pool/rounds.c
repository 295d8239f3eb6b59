// A round: one job, shared among the threads, for which the caller waits.
//
// Each thread starts on its own share of its shard's items, then takes from its neighbours'. The
// caller waits for finished items, never for a worker to show up.
#include "pool/pool.h"

enum { LARGEST_PACKED_CHUNK = 64 };

// A ticket holds all that a thread needs to claim a chunk, so one load gives a consistent view.
typedef struct ticket {
  uint64_t number : 29, count : 25, chunk_size : 9, is_in_lanes : 1;
} ticket;

typedef union ticket_word {
  ticket fields;
  uint64_t word;
} ticket_word;

// Envs that reset leave gaps in their SIMD groups, which the others of a chunk close. So such
// chunks are larger while much is left, and the last ones still let the threads end together.
static int32_t next_chunk_size(int32_t usual, bool is_in_lanes, int32_t left) {
  int32_t larger = (int32_t)es_min(left / 4, LARGEST_PACKED_CHUNK) / usual * usual;
  return is_in_lanes && larger > usual ? larger : usual;
}

// A share's counter is never reset: a value from another round means that none is taken. So a
// round starts at no cost per thread, and a thread that is a round late claims nothing.
static bool claim(es_shard *shard, es_thread *owner, ticket_word round, int32_t share_first,
                  int32_t share_end, int32_t *first, int32_t *end) {
  uint64_t number = round.fields.number, claimed = atomic_load(&owner->claimed);
  do {
    bool is_begun = claimed >> 32 == number;
    *first = is_begun ? (int32_t)(claimed & UINT32_MAX) : share_first;
    if (*first >= share_end) return false;
    if (!is_begun && atomic_load(&shard->ticket) != round.word) return false;
    int32_t size =
        next_chunk_size(round.fields.chunk_size, round.fields.is_in_lanes, share_end - *first);
    *end = (int32_t)es_min(*first + size, share_end);
  } while (!atomic_compare_exchange_weak(&owner->claimed, &claimed, number << 32 | (uint64_t)*end));
  return true;
}

// Whoever does a shard's last item speaks for the shard.
static void report(es_thread *thread, es_shard *shard, int32_t items) {
  es_pool *pool = thread->pool;
  uint32_t due = atomic_load(&shard->items_due);
  if (atomic_fetch_add(&shard->items_done, (uint32_t)items) + (uint32_t)items != due) return;
  const es_job *job = shard->job;
  uint32_t summary = job->finish ? job->finish(job, thread, shard) : 0;
  summary |= atomic_exchange(&shard->open_summary, 0);
  atomic_store_explicit(&shard->summary, summary, memory_order_relaxed);
  if (atomic_fetch_sub(&pool->shards_left, 1) == 1 && thread != pool->threads) {
    es_announce_progress(pool);
  }
}

static bool drain_share(es_thread *thread, es_shard *shard, int32_t share, ticket_word round) {
  int32_t count = (int32_t)round.fields.count, first, end, items = 0;
  int32_t multiple = round.fields.is_in_lanes ? thread->pool->family.lanes : 1;
  int32_t share_first = es_share_edge(count, share, shard->thread_count, multiple);
  int32_t share_end = es_share_edge(count, share + 1, shard->thread_count, multiple);
  int64_t start_ns = 0;
  uint32_t summary = 0;
  while (claim(shard, &shard->threads[share], round, share_first, share_end, &first, &end)) {
    if (items == 0) start_ns = es_now_ns();
    const es_job *job = shard->job;
    summary |= job->run(job, thread, shard, shard->first_item + first, shard->first_item + end);
    items += end - first;
  }
  if (items == 0) return false;
  atomic_fetch_add_explicit(&shard->round_ns, es_now_ns() - start_ns, memory_order_relaxed);
  atomic_fetch_or_explicit(&shard->open_summary, summary, memory_order_relaxed);
  report(thread, shard, items);
  return true;
}

bool es_help_round(es_thread *thread, es_shard *shard) {
  ticket_word round = {.word = atomic_load(&shard->ticket)};
  int32_t own = (int32_t)(thread - thread->shard->threads);
  bool helped = false;
  for (int32_t i = 0; i < shard->thread_count; i++) {
    if (atomic_load(&shard->items_done) == atomic_load(&shard->items_due)) break;
    helped |= drain_share(thread, shard, (own + i) % shard->thread_count, round);
  }
  return helped;
}

static uint32_t run_alone(es_pool *pool, const es_job *job, int32_t chunk_size) {
  uint32_t summary = 0;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    int32_t end = shard->first_item + shard->item_count;
    int32_t size = next_chunk_size(chunk_size, job->multiple > 1, INT32_MAX);
    for (int32_t first = shard->first_item; first < end; first += size) {
      summary |= job->run(job, pool->threads, shard, first, (int32_t)es_min(first + size, end));
    }
    if (job->finish && shard->item_count > 0) summary |= job->finish(job, pool->threads, shard);
  }
  return summary;
}

static void announce(es_pool *pool, const es_job *job, int32_t chunk_size, int32_t helpers) {
  int32_t shards = pool->layout.shard_count, workers = pool->layout.num_threads - 1, busy = 0;
  for (int32_t i = 0; i < shards; i++) busy += pool->shards[i].item_count > 0;
  atomic_store_explicit(&pool->shards_left, busy, memory_order_relaxed);
  ticket_word round = {.fields = {.number = ++pool->round_number,
                                  .chunk_size = (uint32_t)chunk_size,
                                  .is_in_lanes = job->multiple > 1}};
  bool wakes = false, uses_every_shard = pool->costs.steal_delay > 0;
  for (int32_t i = 0, left = helpers; i < shards; i++) {
    es_shard *shard = &pool->shards[i];
    if (shard->item_count == 0) continue;
    shard->job = job;
    uint32_t due = atomic_load(&shard->items_due) + (uint32_t)shard->item_count;
    atomic_store_explicit(&shard->items_due, due, memory_order_relaxed);
    round.fields.count = (uint32_t)shard->item_count;
    atomic_store_explicit(&shard->ticket, round.word, memory_order_release);
    int32_t in_proportion = (helpers * shard->worker_count + workers - 1) / workers;
    wakes |= es_announce_work(pool, shard, uses_every_shard ? in_proportion : left);
    left -= shard->worker_count;
  }
  if (wakes) es_wake_workers(pool);
}

// Returns whether the round is over. A `limit_ns` of 0 means none.
static bool wait_for_shards(es_pool *pool, int64_t spin_ns, int64_t limit_ns) {
  do {
    uint32_t seen = es_event_read(&pool->progress);
    if (atomic_load(&pool->shards_left) == 0) return true;
    es_event_wait(&pool->progress, seen, spin_ns, limit_ns);
  } while (limit_ns == 0);
  return false;
}

uint32_t es_run_as_divided(es_pool *pool, const es_job *job) {
  int64_t items = 0, spent_ns = 0;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) items += pool->shards[i].item_count;
  if (items == 0) return 0;
  if (items == 1) return run_alone(pool, job, 1);  // nothing to decide, so nothing to measure
  double item_ns = *job->item_ns > 0 ? *job->item_ns : job->guess_ns;
  int32_t chunk_size = es_chunk_size(item_ns, job->multiple);
  int64_t threads = es_threads_worth_using(pool, item_ns * job->repeats * (double)items);
  threads = es_min(es_min(threads, pool->layout.num_threads), (items - 1) / job->multiple + 1);

  uint32_t summary = 0;
  if (threads <= 1) {
    int64_t start_ns = es_now_ns();
    summary = run_alone(pool, job, chunk_size);
    spent_ns = es_now_ns() - start_ns;
  } else {
    double chunk_ns = item_ns * job->repeats * chunk_size;
    es_set_steal_delay(pool, threads >= pool->layout.shard_count, chunk_ns);
    announce(pool, job, chunk_size, (int32_t)threads - 1);
    es_help_round(pool->threads, pool->shards);
    int64_t spin_ns = es_caller_spin_ns(pool, chunk_ns), steal_delay_ns = pool->costs.steal_delay;
    if (steal_delay_ns == 0 || !wait_for_shards(pool, spin_ns, steal_delay_ns)) {
      while (es_help_others(pool->threads, es_help_round)) continue;
      wait_for_shards(pool, spin_ns, 0);
    }
    for (int32_t i = 0; i < pool->layout.shard_count; i++) {
      es_shard *shard = &pool->shards[i];
      if (shard->item_count == 0) continue;
      summary |= atomic_load(&shard->summary);
      spent_ns -= shard->round_ns_before;
      spent_ns += shard->round_ns_before = atomic_load(&shard->round_ns);
    }
  }
  es_learn(job->item_ns, spent_ns, items * job->repeats);
  return summary;
}

uint32_t es_run_on_envs(es_pool *pool, const es_job *job) {
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    pool->shards[i].first_item = pool->shards[i].first_env;
    pool->shards[i].item_count = pool->shards[i].env_count;
  }
  return es_run_as_divided(pool, job);
}

uint32_t es_run_on_items(es_pool *pool, const es_job *job, int32_t count) {
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    int32_t first = (int32_t)(shard->threads - pool->threads), threads = pool->layout.num_threads;
    shard->first_item = es_share_edge(count, first, threads, 1);
    shard->item_count =
        es_share_edge(count, first + shard->thread_count, threads, 1) - shard->first_item;
  }
  return es_run_as_divided(pool, job);
}
