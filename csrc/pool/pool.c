// Opening and closing a pool, and what it tells about itself.
#include "pool/pool.h"

#include <errno.h>
#include <sys/random.h>
#include <unistd.h>

static const char *config_problem(const es_pool_config *config) {
  if (config->num_envs < 1 || config->num_envs > ES_MAX_ENVS) {
    return "num_envs must be from 1 to 16,777,216";
  }
  if (config->batch_size < 0 || config->batch_size > config->num_envs) {
    return "batch_size must be from 1 to num_envs";
  }
  if (config->num_threads < 0 || config->num_threads > ES_MAX_THREADS) {
    return "num_threads must be from 1 to 4,096";
  }
  if ((unsigned)config->autoreset > ES_AUTORESET_DISABLED) return "autoreset is no known mode";
  if (es_type_size(config->reward_type) == 0 || config->reward_type == ES_FLOAT16) {
    return "reward_type is no type that a reward can have";
  }
  if (config->max_episode_steps < 0 || config->spin_ns < 0 || config->allowed_cpu_count < 0) {
    return "max_episode_steps, spin_ns and allowed_cpu_count must not be below 0";
  }
  if (!config->commit.is_due != !config->commit.run) return "commit has only one of is_due and run";
  return NULL;
}

static void seed_nothing(const void *constants, void *env, const es_seed *seed) {
  (void)constants, (void)env, (void)seed;
}
static void do_nothing(const es_call *call) { (void)call; }
static void observe_nothing(const es_call *call, void *rows) { (void)call, (void)rows; }

static const es_family idle_family = {.abi = ES_FAMILY_ABI,
                                      .env_size = 1,
                                      .seed = seed_nothing,
                                      .reset = do_nothing,
                                      .step = do_nothing,
                                      .observe = observe_nothing};

static es_status set_up(es_pool *pool, const es_pool_config *config) {
  pool->layout.num_envs = pool->new_count = config->num_envs;
  pool->layout.batch_size = config->batch_size ? config->batch_size : config->num_envs;
  pool->layout.num_threads = config->num_threads ? config->num_threads : 1;
  pool->layout.autoreset = config->autoreset;
  pool->layout.reward_type = config->reward_type;
  pool->max_episode_steps =
      config->max_episode_steps <= UINT32_MAX ? (uint32_t)config->max_episode_steps : 0;
  pool->seed_limit = config->seed_limit;
  pool->forced_spin_ns = config->spin_ns;
  if (getrandom(pool->entropy, sizeof pool->entropy, 0) != sizeof pool->entropy) {
    pool->entropy[0] = (uint64_t)es_now_ns();  // a sandbox may forbid the call
    pool->entropy[1] = (uint64_t)getpid();
  }
  pool->commit = config->commit;
  es_status status = es_adopt_family(pool, config->family ? config->family : &idle_family);
  if (status) return status;
  if (!es_form_shards(pool, config->places) || !es_allocate(pool, config->memory_limit)) {
    return es_refuse(ES_NO_MEMORY, "%d envs do not fit in memory: lower num_envs",
                     config->num_envs);
  }
  return es_start_workers(pool, config);
}

static void tear_down(es_pool *pool) {
  int cause = errno;
  es_stop_workers(pool);
  es_release(pool);
  errno = cause;
}

es_status es_pool_open(const es_pool_config *config, es_handle *handle) {
  if (handle) *handle = 0;
  if (!config || !handle) return es_refuse(ES_BAD_ARGUMENT, "the config or the handle is NULL");
  const char *problem = config_problem(config);
  if (problem) return es_refuse(ES_BAD_ARGUMENT, "%s", problem);
  es_pool *pool = es_allocate_lines(sizeof *pool);
  if (!pool) return es_refuse(ES_NO_MEMORY, "out of memory");
  es_status status = set_up(pool, config);
  if (!status) status = es_register(pool, handle);
  if (status) tear_down(pool);
  return status;
}

es_status es_pool_close(es_handle handle) {
  es_pool *pool;
  es_status status = es_enter(handle, &pool);
  if (status) return status;
  es_unregister(handle);
  tear_down(pool);
  return ES_OK;
}

void es_pool_close_at(const es_handle *handle) { es_pool_close(handle ? *handle : 0); }

es_status es_pool_layout(es_handle handle, es_layout *layout) {
  if (!layout) return es_refuse(ES_BAD_ARGUMENT, "the layout is NULL");
  es_pool *pool;
  es_status status = es_enter(handle, &pool);
  if (status) return status;
  *layout = pool->layout;
  return es_leave(handle, ES_OK);
}

static es_status report_thread(const es_pool *pool, int32_t index, es_thread_report *report) {
  for (int32_t i = 0; report && i < pool->layout.num_threads; i++) {
    es_thread *thread = &pool->threads[i];
    if (thread->index != index) continue;
    int32_t first, end;
    es_home_envs(thread, &first, &end);
    *report =
        (es_thread_report){.task_id = thread->task_id,
                           .shard = (int32_t)(thread->shard - pool->shards),
                           .first_env = first,
                           .env_count = end - first,
                           .memory = (uintptr_t)es_env_bytes(pool, &thread->shard->rows, first),
                           .envs_stepped = atomic_load(&thread->envs_stepped)};
    return ES_OK;
  }
  return es_refuse(ES_BAD_ARGUMENT, "there is no thread %d, or the report is NULL", index);
}

es_status es_pool_thread(es_handle handle, int32_t index, es_thread_report *report) {
  ES_RETURN_WITH_POOL(handle, report_thread(pool, index, report));
}
