// Making and ending a pool: its sizes and its memory.
#include "pool/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, LARGE_ENV = 256 };
static const size_t MAX_FAMILY_BYTES = (size_t)1 << 32;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

const char *es_family_problem(const es_family *family, size_t observation_size,
                              int32_t choice_count, int32_t control_count, int32_t option_count,
                              int32_t info_count) {
  if (family->abi != ES_FAMILY_ABI) return "its abi is not this envscale's ES_FAMILY_ABI";
  if (!family->seed || !family->reset || !family->step || !family->observe) {
    return "it lacks one of seed, reset, step and observe";
  }
  if (family->env_size == 0 || family->env_size > MAX_FAMILY_BYTES) {
    return "its env_size is not from 1 byte to 4 GiB";
  }
  if (family->scratch_size > MAX_FAMILY_BYTES) return "its scratch_size is over 4 GiB";
  if (family->lanes < 0 || family->lanes > ES_MAX_CHUNK) return "its lanes is not from 0 to 256";
  if (family->option_count != option_count)
    return "its option_count is not the number of reset options";
  if (family->observation_size != observation_size) {
    return "its observation_size is not the observation space's size in bytes";
  }
  if (family->choice_count != choice_count || family->control_count != control_count) {
    return "its choice_count and control_count do not fit the action space";
  }
  if (family->info_count != info_count) return "its info_count is not the number of info values";
  return NULL;
}

static int32_t choose_chunk_size(const es_family *family) {
  int32_t size =
      es_min(ES_CHUNK_NS / (family->step_ns > 0 ? family->step_ns : ES_CHUNK_NS), ES_MAX_CHUNK);
  // Then even the one-byte flags of two chunks do not share a cache line.
  if (size >= CACHE_LINE) size -= size % CACHE_LINE;
  int32_t lanes = family->lanes > 0 ? family->lanes : 1;
  return size < lanes ? lanes : size - size % lanes;
}

// Zeroed pages that take no memory, and have no NUMA node, until a thread touches them.
static void *map_pages(size_t size) {
  void *pages =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return NULL;
  // A huge page would put its neighbours' envs on the first toucher's node.
  madvise(pages, size, MADV_NOHUGEPAGE);
  return pages;
}

static void unmap_pages(void *pages, size_t size) {
  if (pages) munmap(pages, size);
}

static void *allocate_lines(size_t size) {
  size = round_up(size + 1, _Alignof(es_pool));
  void *memory = aligned_alloc(_Alignof(es_pool), size);
  return memory ? memset(memory, 0, size) : NULL;
}

static size_t scratch_bytes(const es_pool *pool) { return pool->family.scratch_size + 1; }

static bool allocate_threads(es_pool *pool) {
  int64_t threads = pool->num_threads;
  pool->threads = allocate_lines((size_t)threads * sizeof *pool->threads);
  if (!pool->threads) return false;
  for (int32_t i = 0; i < threads; i++) {
    es_thread *thread = &pool->threads[i];
    thread->pool = pool;
    thread->index = i;
    // Rounded up, so that the caller has a share however few chunks there are.
    thread->first_chunk = (int32_t)(((int64_t)i * pool->chunk_count + threads - 1) / threads);
    int32_t end = (int32_t)((((int64_t)i + 1) * pool->chunk_count + threads - 1) / threads);
    thread->chunk_count = end - thread->first_chunk;
    thread->scratch = map_pages(scratch_bytes(pool));
    if (!thread->scratch) return false;
  }
  return true;
}

static bool allocate_envs(es_pool *pool) {
  size_t count = (size_t)pool->num_envs;
  size_t machine_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  if (pool->env_stride > machine_bytes / count) return false;
  pool->envs = map_pages(count * pool->env_stride);
  pool->messages = map_pages(count * ES_MESSAGE_SIZE);
  pool->all_ids = allocate_lines(count * sizeof(int32_t));
  pool->choices = allocate_lines(count * sizeof(int32_t));
  pool->controls = allocate_lines(count * (size_t)pool->family.control_count * sizeof(double));
  pool->was_float32 = allocate_lines(count);
  pool->options = allocate_lines(count * (size_t)pool->family.option_count * sizeof(double));
  pool->candidate = allocate_lines(pool->family.env_size);
  if (!pool->envs || !pool->messages || !pool->all_ids || !pool->choices || !pool->controls ||
      !pool->was_float32 || !pool->options || !pool->candidate) {
    return false;
  }
  for (int32_t id = 0; id < pool->num_envs; id++) pool->all_ids[id] = id;
  return true;
}

int es_pool_create(const es_pool_config *config, es_pool **created) {
  if (config->num_envs < 1 || config->num_threads < 1) return EINVAL;
  es_pool *pool = allocate_lines(sizeof *pool);
  if (!pool) return ENOMEM;
  pool->family = *config->family;
  pool->num_envs = config->num_envs;
  pool->num_threads = config->num_threads;
  pool->autoreset = config->autoreset;
  bool limited = config->max_episode_steps > 0 && config->max_episode_steps <= UINT32_MAX;
  pool->max_episode_steps = limited ? (uint32_t)config->max_episode_steps : 0;
  pool->chunk_size = choose_chunk_size(&pool->family);
  pool->chunk_count = (pool->num_envs - 1) / pool->chunk_size + 1;
  pool->episode_offset = round_up(pool->family.env_size, sizeof(double));
  pool->env_stride = round_up(pool->episode_offset + sizeof(es_episode),
                              pool->family.env_size >= LARGE_ENV ? CACHE_LINE : sizeof(double));

  bool allocated = allocate_envs(pool) && allocate_threads(pool);
  int error = allocated ? es_start_workers(pool, config->cpus) : ENOMEM;
  if (error) {
    es_pool_destroy(pool);
    return error;
  }
  *created = pool;
  return 0;
}

void es_pool_destroy(es_pool *pool) {
  es_stop_workers(pool);
  for (int32_t i = 0; pool->threads && i < pool->num_threads; i++) {
    unmap_pages(pool->threads[i].scratch, scratch_bytes(pool));
  }
  unmap_pages(pool->envs, (size_t)pool->num_envs * pool->env_stride);
  unmap_pages(pool->messages, (size_t)pool->num_envs * ES_MESSAGE_SIZE);
  free(pool->queue.ring);
  free(pool->queue.fills);
  free(pool->threads);
  free(pool->all_ids);
  free(pool->choices);
  free(pool->controls);
  free(pool->was_float32);
  free(pool->options);
  free(pool->candidate);
  free(pool);
}

es_thread_report es_pool_thread(const es_pool *pool, int32_t index) {
  const es_thread *thread = &pool->threads[index];
  int64_t start = (int64_t)thread->first_chunk * pool->chunk_size;
  int32_t first = es_min(start, pool->num_envs);
  int32_t end = es_min(start + (int64_t)thread->chunk_count * pool->chunk_size, pool->num_envs);
  return (es_thread_report){.task_id = thread->task_id,
                            .memory = (uintptr_t)es_env_bytes(pool, first),
                            .memory_size = (size_t)(end - first) * pool->env_stride};
}
