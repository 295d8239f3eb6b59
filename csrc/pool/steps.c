// The rounds that step or reset all envs.
#include "pool/pool.h"

enum { SEED_GUESS_NS = 100 };

typedef struct reset_job {
  es_delivery delivery;
  const es_reset *reset;
} reset_job;

typedef struct step_job {
  es_delivery delivery;
  const void *actions;
  es_type type;
} step_job;

static uint32_t request_resets(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                               int32_t end) {
  const reset_job *own = (const reset_job *)job;
  es_chunk chunk = es_chunk_of(&own->delivery, thread, home, first, end);
  es_request_resets(&chunk, own->reset);
  return 0;
}

static uint32_t reset_chunk(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                            int32_t end) {
  const reset_job *own = (const reset_job *)job;
  es_chunk chunk = es_chunk_of(&own->delivery, thread, home, first, end);
  es_request_resets(&chunk, own->reset);
  es_advance(&chunk, true);
  return es_deliver(job, thread, home, first, end);
}

void es_prepare_resets(es_pool *pool, const es_reset *reset) {
  es_job job = {request_resets, NULL, &pool->costs.seed, SEED_GUESS_NS, 1, pool->family.lanes};
  es_run_on_envs(pool, &(reset_job){{.job = job}, reset}.delivery.job);
}

uint32_t es_reset_all(es_pool *pool, const es_reset *reset, const es_batch *batch) {
  double *cost = reset->mask ? &pool->costs.masked_reset : &pool->costs.reset;
  es_job job = {reset_chunk, es_deliver_edges, cost, es_step_ns(pool), 1, pool->family.lanes};
  return es_run_on_envs(pool, &(reset_job){{.job = job, .batch = batch}, reset}.delivery.job);
}

static uint32_t step_chunk(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                           int32_t end) {
  const step_job *own = (const step_job *)job;
  es_chunk chunk = es_chunk_of(&own->delivery, thread, home, first, end);
  es_load_actions(&chunk, own->actions, own->type, first);
  es_advance(&chunk, false);
  return es_deliver(job, thread, home, first, end);
}

// A chunk takes all its steps at once, while its envs are in the cache.
static uint32_t roll_chunk_out(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                               int32_t end) {
  const step_job *own = (const step_job *)job;
  es_chunk chunk = es_chunk_of(&own->delivery, thread, home, first, end);
  uint32_t summary = 0;
  for (int64_t step = 0; step < job->repeats; step++) {
    int64_t row = step * thread->pool->layout.num_envs + first;
    es_load_actions(&chunk, own->actions, own->type, row);
    es_advance(&chunk, false);
    summary |= es_publish(&chunk, own->delivery.batch, row);
  }
  return summary;
}

uint32_t es_step_all(es_pool *pool, const void *actions, es_type type, int32_t steps,
                     const es_batch *batch) {
  es_job job = {.run = steps == 1 ? step_chunk : roll_chunk_out,
                .finish = steps == 1 ? es_deliver_edges : NULL,
                .item_ns = &pool->costs.step,
                .guess_ns = es_step_ns(pool),
                .repeats = steps,
                .multiple = pool->family.lanes};
  step_job own = {{.job = job, .batch = batch}, actions, type};
  return es_run_on_envs(pool, &own.delivery.job);
}
