// Which threads form a shard, and which envs are at home there.
#include <stdlib.h>

#include "pool/pool.h"

// From this size up, shares end where the one-byte flags' cache lines end.
enum { LARGE_SHARE = 8 * ES_CACHE_LINE };

// Rounded up, so that the first share has work however little there is.
int32_t es_share_edge(int32_t count, int32_t share, int32_t shares, int32_t multiple) {
  if (count >= LARGE_SHARE * shares && ES_CACHE_LINE % multiple == 0) multiple = ES_CACHE_LINE;
  int64_t units = (count + multiple - 1) / multiple;
  return (int32_t)es_min((units * share + shares - 1) / shares * multiple, count);
}

void es_home_envs(const es_thread *thread, int32_t *first, int32_t *end) {
  const es_shard *shard = thread->shard;
  int32_t share = (int32_t)(thread - shard->threads), lanes = thread->pool->family.lanes;
  *first = shard->first_env + es_share_edge(shard->env_count, share, shard->thread_count, lanes);
  *end = shard->first_env + es_share_edge(shard->env_count, share + 1, shard->thread_count, lanes);
}

static bool share_a_cache(es_place a, es_place b) { return a.node == b.node && a.cache == b.cache; }

// Puts threads of one cache side by side, in the order in which the caches first appear.
static void order_threads(es_pool *pool, const es_place *places) {
  bool is_placed[ES_MAX_THREADS] = {0};
  es_thread *next = pool->threads;
  for (int32_t leader = 0; leader < pool->layout.num_threads; leader++) {
    if (is_placed[leader]) continue;
    for (int32_t i = leader; i < pool->layout.num_threads; i++) {
      if (places && !share_a_cache(places[i], places[leader])) continue;
      is_placed[i] = true;
      *next++ = (es_thread){
          .pool = pool, .index = i, .place = places ? places[i] : (es_place){.cpu = -1}};
    }
  }
}

// The size of the shard that starts at thread `first`: a large cache's threads are split evenly.
static int32_t shard_size(const es_pool *pool, int32_t first) {
  int32_t count = 1;
  while (first + count < pool->layout.num_threads &&
         share_a_cache(pool->threads[first].place, pool->threads[first + count].place)) {
    count++;
  }
  int32_t shards = (count + ES_MAX_SHARD_THREADS - 1) / ES_MAX_SHARD_THREADS;
  return (count + shards - 1) / shards;
}

bool es_form_shards(es_pool *pool, const es_place *places) {
  int32_t threads = pool->layout.num_threads, envs = pool->layout.num_envs, shards = 0;
  if (!(pool->threads = es_allocate_lines((size_t)threads * sizeof(es_thread)))) return false;
  order_threads(pool, places);
  for (int32_t first = 0; first < threads; first += shard_size(pool, first)) shards++;
  if (!(pool->shards = es_allocate_lines((size_t)shards * sizeof(es_shard)))) return false;
  for (int32_t first = 0, size; first < threads; first += size) {
    es_shard *shard = &pool->shards[pool->layout.shard_count++];
    shard->threads = &pool->threads[first];
    shard->thread_count = size = shard_size(pool, first);
    shard->worker_count = size - (first == 0);
    shard->first_env = es_share_edge(envs, first, threads, pool->family.lanes);
    shard->env_count =
        es_share_edge(envs, first + size, threads, pool->family.lanes) - shard->first_env;
    shard->node = shard->threads->place.node;
    shard->constants = pool->family.constants;
    pthread_mutex_init(&shard->done_lock, NULL);
    for (int32_t i = 0; i < size; i++) shard->threads[i].shard = shard;
  }
  return true;
}

es_shard *es_shard_of(const es_pool *pool, int32_t id) {
  int32_t low = 0, high = pool->layout.shard_count;
  while (high - low > 1) {
    int32_t middle = (low + high) / 2;
    *(pool->shards[middle].first_env <= id ? &low : &high) = middle;
  }
  return &pool->shards[low];
}

bool es_help_others(es_thread *thread, bool (*help)(es_thread *thread, es_shard *shard)) {
  const es_pool *pool = thread->pool;
  int32_t own = (int32_t)(thread->shard - pool->shards), shards = pool->layout.shard_count;
  for (int is_far = 0; is_far < 2; is_far++) {
    for (int32_t i = 1; i < shards; i++) {
      es_shard *other = &pool->shards[(own + i) % shards];
      if ((other->node != thread->shard->node) == is_far && help(thread, other)) return true;
    }
  }
  return false;
}
