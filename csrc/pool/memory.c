// A pool's memory, and which thread touches it first: that decides a page's NUMA node.
#include <stdlib.h>
#include <string.h>

#include "os/memory.h"
#include "pool/pool.h"

// Arrays start at different places in a page, or the same row of each would fight for a cache set.
enum { STAGGER = 5 * ES_CACHE_LINE, ARRAYS = sizeof(es_rows) / sizeof(void *) };

typedef struct row_sizes {
  size_t of[ARRAYS];
} row_sizes;

// In the order of es_rows.
static row_sizes sizes_of(const es_pool *pool) {
  const es_family *family = &pool->family;
  const es_field *action = &pool->layout.action;
  size_t values = (size_t)action->count, infos = (size_t)family->info_count * sizeof(double);
  bool keeps_finals = pool->layout.autoreset == ES_AUTORESET_SAME_STEP;
  return (row_sizes){{pool->layout.env_stride, sizeof(int32_t), 2 * sizeof(uint64_t),
                      (size_t)family->option_count * sizeof(double),
                      action->choice_counts ? values * sizeof(int32_t) : 0,
                      action->choice_counts ? 0 : values * sizeof(double), 1, sizeof(double), 1, 1,
                      1, infos, keeps_finals ? infos : 0,
                      keeps_finals ? family->observation_size : 0,
                      pool->keeps_observations ? family->observation_size : 0}};
}

void *es_allocate_lines(size_t size) {
  size = es_round_up(size + 1, _Alignof(es_pool));
  void *memory = aligned_alloc(_Alignof(es_pool), size);
  return memory ? memset(memory, 0, size) : NULL;
}

static size_t buffer_offset(const es_pool *pool) {
  return es_round_up(pool->family.scratch_size, ES_CACHE_LINE);
}

static size_t scratch_bytes(const es_pool *pool) {
  return buffer_offset(pool) + (size_t)pool->buffered_rows * pool->family.observation_size;
}

static size_t ring_bytes(const es_shard *shard) {
  return es_round_up((shard->ring_mask + 1) * sizeof(int32_t), es_page_size());
}

static bool fits(const es_pool *pool, size_t limit) {
  size_t machine = es_machine_memory();
  size_t per_env = pool->family.spare_size + pool->family.observation_size;
  row_sizes sizes = sizes_of(pool);
  for (int i = 0; i < ARRAYS; i++) per_env += sizes.of[i];
  return per_env <= (limit && limit < machine ? limit : machine) / (size_t)pool->layout.num_envs;
}

static void keep_pages_at_home(const es_pool *pool) {
  bool spans_nodes = false;
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    spans_nodes |= pool->shards[i].node != pool->shards->node;
  }
  if (spans_nodes) es_keep_pages_local(pool->memory, pool->memory_size);
}

static bool allocate_rows(es_pool *pool) {
  size_t page = es_page_size(), shards = (size_t)pool->layout.shard_count, starts[ARRAYS];
  row_sizes sizes = sizes_of(pool);
  for (size_t i = 0; i < ARRAYS; i++) {
    starts[i] = pool->memory_size + i * STAGGER;
    size_t end = starts[i] + (size_t)pool->layout.num_envs * sizes.of[i] + shards * page;
    pool->memory_size = es_round_up(end, page);
  }
  if (!(pool->memory = es_map_pages(pool->memory_size))) return false;
  keep_pages_at_home(pool);
  for (size_t shard = 0; shard < shards; shard++) {
    char *arrays[ARRAYS];
    for (int i = 0; i < ARRAYS; i++) arrays[i] = pool->memory + starts[i] + shard * page;
    memcpy(&pool->shards[shard].rows, arrays, sizeof arrays);
  }
  return true;
}

bool es_allocate(es_pool *pool, size_t memory_limit) {
  size_t count = (size_t)pool->layout.num_envs;
  if (!fits(pool, memory_limit) || !allocate_rows(pool)) return false;
  for (int32_t i = 0; i < pool->layout.num_threads; i++) {
    es_thread *thread = &pool->threads[i];
    if (!(thread->scratch = es_map_pages(scratch_bytes(pool)))) return false;
    thread->observation_rows = (char *)thread->scratch + buffer_offset(pool);
  }
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    while (shard->ring_mask + 1 < (uint64_t)shard->env_count) {
      shard->ring_mask = 2 * shard->ring_mask + 1;
    }
    if (!(shard->done = es_map_pages(2 * ring_bytes(shard)))) return false;
    shard->todo = (_Atomic int32_t *)((char *)shard->done + ring_bytes(shard));
  }
  pool->spare = es_map_pages(count * pool->family.spare_size);
  pool->messages = es_map_pages(count * ES_MESSAGE_SIZE);
  pool->stages = calloc(count, 1);
  pool->chosen_ids = calloc(count + 1, sizeof(int32_t));
  pool->candidate = es_allocate_lines(pool->family.env_size);
  return pool->spare && pool->messages && pool->stages && pool->chosen_ids && pool->candidate;
}

void es_touch_share(const es_thread *thread) {
  const es_rows *rows = &thread->shard->rows;
  row_sizes sizes = sizes_of(thread->pool);
  char *arrays[ARRAYS];
  memcpy(arrays, rows, sizeof arrays);
  int32_t first, end;
  es_home_envs(thread, &first, &end);
  for (int i = 0; i < ARRAYS; i++) {
    memset(arrays[i] + (size_t)first * sizes.of[i], 0, (size_t)(end - first) * sizes.of[i]);
  }
  for (int32_t id = first; id < end; id++) {
    rows->ids[id] = id;
    es_draw_seed(thread->pool, rows, id);
  }
}

void es_release(es_pool *pool) {
  size_t count = (size_t)pool->layout.num_envs;
  for (int32_t i = 0; pool->threads && i < pool->layout.num_threads; i++) {
    es_unmap_pages(pool->threads[i].scratch, scratch_bytes(pool));
  }
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_unmap_pages(pool->shards[i].done, 2 * ring_bytes(&pool->shards[i]));
    pthread_mutex_destroy(&pool->shards[i].done_lock);
  }
  es_unmap_pages(pool->memory, pool->memory_size);
  es_unmap_pages(pool->spare, count * pool->family.spare_size);
  es_unmap_pages(pool->messages, count * ES_MESSAGE_SIZE);
  void *blocks[] = {pool->fields,     pool->threads,   pool->shards, pool->stages,
                    pool->chosen_ids, pool->candidate, pool};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) free(blocks[i]);
}
