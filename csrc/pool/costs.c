// From measured times to chunk sizes, how many threads work, and how long they wait.
#include <math.h>

#include "pool/pool.h"

enum {
  CHUNK_NS = 10000,  // also the least work that repays handing some to a spinning thread
  LEAST_WAKE_NS = 20000,
  MOST_WAKE_NS = 100000,
  LEAST_SPIN_NS = 50000,
  SHORT_PAUSE_NS = 100000,  // workers spin through a pause this short,
  LONG_PAUSE_NS = 2000000,  // and through one up to this if it is short beside their work
};

// A mean of logarithms: one preempted round does little harm, and a real change shows at once.
void es_learn(double *item_ns, int64_t spent_ns, int64_t items) {
  double sample = (double)es_max(spent_ns, 1) / (double)items;
  *item_ns = *item_ns > 0 && *item_ns < INFINITY ? sqrt(*item_ns * sample) : sample;
}

double es_step_ns(const es_pool *pool) {
  if (pool->costs.step > 0) return pool->costs.step;
  return pool->family.step_ns > 0 ? pool->family.step_ns : CHUNK_NS;
}

int32_t es_chunk_size(double item_ns, int32_t multiple) {
  // A power of two, so that the ids of send and recv stay in runs when the cost drifts.
  int32_t size = ES_MAX_CHUNK;
  while (size > 1 && size * item_ns > 2 * CHUNK_NS) size /= 2;
  return size < multiple ? multiple : size - size % multiple;
}

void es_note_leaving(es_pool *pool) {
  if (pool->layout.num_threads > 1) pool->costs.left_at = es_now_ns();
}

// The caller is back to have `envs` stepped. Its pause decides how long idle workers spin.
void es_note_return(es_pool *pool, int64_t envs) {
  es_costs *costs = &pool->costs;
  if (pool->layout.num_threads == 1) return;
  int64_t gap = es_now_ns() - costs->left_at;
  costs->gap = es_min(gap, costs->last_gap);
  costs->last_gap = gap;
  double step_ns = es_step_ns(pool), work_ns = step_ns * (double)envs / pool->layout.num_threads;
  double spun_pause_ns = fmin(fmax(work_ns / 2, SHORT_PAUSE_NS), LONG_PAUSE_NS);
  costs->workers_stay_awake = pool->may_spin && (double)costs->gap <= spun_pause_ns;
  // A worker that is done also waits for the last chunk of the others.
  double idle_ns = 2 * (double)costs->gap + fmin(2 * step_ns * pool->family.lanes, spun_pause_ns);
  costs->spin = LEAST_SPIN_NS + (costs->workers_stay_awake ? (int64_t)idle_ns : 0);
  if (!pool->may_spin) costs->spin = 0;
  if (pool->forced_spin_ns) costs->spin = pool->forced_spin_ns;
}

static double wake_ns(es_pool *pool) {
  if (atomic_load_explicit(&pool->wake_ns, memory_order_relaxed)) {
    es_learn(&pool->costs.wake, atomic_exchange(&pool->wake_ns, 0), 1);
  }
  return fmin(fmax(pool->costs.wake, LEAST_WAKE_NS), MOST_WAKE_NS);
}

int32_t es_threads_worth_using(es_pool *pool, double work_ns) {
  if (work_ns < CHUNK_NS) return 0;
  double least_share_ns = pool->costs.workers_stay_awake ? CHUNK_NS : wake_ns(pool);
  return (int32_t)fmin(work_ns / least_share_ns + 0.5, ES_MAX_THREADS);
}

// How long a shard has for its own work before others take it. With even envs, they never do.
void es_set_steal_delay(es_pool *pool, bool every_shard_has_a_thread, double chunk_ns) {
  bool waits = every_shard_has_a_thread && pool->layout.shard_count > 1;
  pool->costs.steal_delay = waits ? (int64_t)fmin(chunk_ns + wake_ns(pool), 1e9) : 0;
}

int64_t es_caller_spin_ns(const es_pool *pool, double chunk_ns) {
  if (pool->forced_spin_ns || !pool->may_spin) return pool->forced_spin_ns;
  return (int64_t)fmin(SHORT_PAUSE_NS + 2 * chunk_ns, LONG_PAUSE_NS / 4);
}
