// The worker threads: their start, their loop, and how they are woken.
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pool/pool.h"

// A wake-up costs its sender microseconds, so each woken thread wakes the next few.
enum { WAKES_PER_THREAD = 2 };
enum { MAX_CPUS = 1 << 16, MASK_SIZE = MAX_CPUS / 8 };

// The next shard that another must start, or NULL.
static es_shard *next_to_wake(es_pool *pool) {
  int32_t left = atomic_load(&pool->shards_to_wake);
  while (left > 0 && !atomic_compare_exchange_weak(&pool->shards_to_wake, &left, left - 1))
    continue;
  return left > 0 ? &pool->shards[left] : NULL;
}

// Other shards come first, one thread each, which then wakes the rest of its own.
static void pass_wakes_on(es_pool *pool, es_shard *own) {
  es_shard *other;
  for (int32_t woken = 0; woken < WAKES_PER_THREAD && (other = next_to_wake(pool));) {
    if (atomic_exchange(&other->awaits_first_wake, false)) woken += es_event_wake(&other->work, 1);
  }
  uint32_t done = atomic_load(&own->wakes_done);
  int32_t count;
  do {
    count = (int32_t)es_min((int32_t)(atomic_load(&own->wakes_due) - done), WAKES_PER_THREAD);
    if (count <= 0) return;
  } while (!atomic_compare_exchange_weak(&own->wakes_done, &done, done + (uint32_t)count));
  es_event_wake(&own->work, count);
}

bool es_announce_work(es_pool *pool, es_shard *shard, int32_t helpers) {
  if (shard->worker_count == 0) return false;
  atomic_store_explicit(&shard->spin_ns, pool->costs.spin, memory_order_relaxed);
  atomic_store_explicit(&shard->steal_delay_ns, pool->costs.steal_delay, memory_order_relaxed);
  int32_t awake = shard->worker_count - es_event_post(&shard->work);
  int32_t owed = (int32_t)es_min(helpers, shard->worker_count) - awake;
  if (owed <= 0) return false;
  bool is_far = shard != pool->shards;
  atomic_store(&shard->wakes_due, atomic_load(&shard->wakes_done) + (uint32_t)(owed - is_far));
  atomic_store(&shard->awaits_first_wake, is_far);
  return true;
}

void es_wake_workers(es_pool *pool) {
  atomic_store(&pool->woken_at, es_now_ns());
  atomic_store(&pool->shards_to_wake, pool->layout.shard_count - 1);
  pass_wakes_on(pool, pool->shards);
}

void es_announce_progress(es_pool *pool) {
  if (es_event_post(&pool->progress) > 0) es_event_wake(&pool->progress, 1);
}

// Returns whether there is new work at home.
static bool wait_for_work(es_thread *thread, uint32_t seen, int64_t limit_ns) {
  es_pool *pool = thread->pool;
  es_shard *shard = thread->shard;
  int64_t spin_ns = atomic_load_explicit(&shard->spin_ns, memory_order_relaxed);
  if (es_event_wait(&shard->work, seen, spin_ns, limit_ns)) {
    int64_t since = atomic_load(&pool->woken_at) ? atomic_exchange(&pool->woken_at, 0) : 0;
    if (since) atomic_store(&pool->wake_ns, es_now_ns() - since);
    pass_wakes_on(pool, shard);
  }
  return es_event_read(&shard->work) != seen;
}

static bool is_stopping(es_pool *pool) { return atomic_load(&pool->stopping); }

// A round comes first, since the caller waits for it.
static bool help(es_thread *thread, es_shard *shard) {
  return !is_stopping(thread->pool) &&
         (es_help_round(thread, shard) || es_help_queue(thread, shard));
}

static void serve(es_thread *thread) {
  es_shard *shard = thread->shard;
  for (;;) {
    uint32_t seen = es_event_read(&shard->work);
    while (help(thread, shard)) continue;
    if (is_stopping(thread->pool)) return;
    int64_t steal_delay_ns = atomic_load_explicit(&shard->steal_delay_ns, memory_order_relaxed);
    if (steal_delay_ns && wait_for_work(thread, seen, steal_delay_ns)) continue;
    while (es_event_read(&shard->work) == seen && es_help_others(thread, help)) continue;
    wait_for_work(thread, seen, 0);
  }
}

static void *open_thread(void *argument) {
  es_thread *thread = argument;
  const es_family *family = &thread->pool->family;
  es_touch_share(thread);
  thread->is_open = !family->open_thread ||
                    family->open_thread(thread->shard->constants, thread->scratch, thread->index);
  return NULL;
}

static void *copy_constants(void *argument) {
  es_thread *thread = argument;
  const es_family *family = &thread->pool->family;
  thread->shard->copied_constants = family->copy_constants(family->constants);
  thread->shard->constants = thread->shard->copied_constants;
  return NULL;
}

static void *run_worker(void *argument) {
  es_thread *thread = argument;
  thread->task_id = (int32_t)syscall(SYS_gettid);
  pthread_setname_np(pthread_self(), "envscale");
  open_thread(thread);
  atomic_fetch_add(&thread->pool->workers_ready, 1);
  es_announce_progress(thread->pool);
  serve(thread);
  return NULL;
}

typedef struct cpu_masks {
  cpu_set_t *allowed, *single;
  bool is_inherited;
} cpu_masks;

// The thread is born on its CPU, so nothing that it touches lands elsewhere.
static int start(es_thread *thread, const cpu_masks *masks, void *(*run)(void *)) {
  pthread_attr_t attributes;
  int error = pthread_attr_init(&attributes);
  if (error) return error;
  if (thread->place.cpu >= 0) {
    CPU_ZERO_S(MASK_SIZE, masks->single);
    CPU_SET_S((size_t)thread->place.cpu, MASK_SIZE, masks->single);
    error = pthread_attr_setaffinity_np(&attributes, MASK_SIZE, masks->single);
  } else if (!masks->is_inherited) {
    error = pthread_attr_setaffinity_np(&attributes, MASK_SIZE, masks->allowed);
  }
  if (!error) error = pthread_create(&thread->handle, &attributes, run, thread);
  pthread_attr_destroy(&attributes);
  return error;
}

static int run_at_home(es_thread *thread, const cpu_masks *masks, void *(*run)(void *)) {
  if (thread->place.cpu < 0) {
    run(thread);
    return 0;
  }
  int error = start(thread, masks, run);
  return error ? error : pthread_join(thread->handle, NULL);
}

static es_status read_allowed(es_pool *pool, const es_pool_config *config, cpu_set_t *allowed) {
  if (!config->allowed_cpus && sched_getaffinity(0, MASK_SIZE, allowed)) {
    return es_refuse(ES_NO_THREADS, "cannot read this thread's CPUs");
  }
  if (config->allowed_cpus) CPU_ZERO_S(MASK_SIZE, allowed);
  for (int32_t i = 0; config->allowed_cpus && i < config->allowed_cpu_count; i++) {
    CPU_SET_S((size_t)config->allowed_cpus[i], MASK_SIZE, allowed);
  }
  // The kernel would let a thread leave the inherited mask.
  for (int32_t i = 0; i < pool->layout.num_threads; i++) {
    int32_t cpu = pool->threads[i].place.cpu;
    if (cpu != -1 && !CPU_ISSET_S((size_t)cpu, MASK_SIZE, allowed)) {
      return es_refuse(ES_BAD_ARGUMENT, "CPU %d is outside this process's CPUs", cpu);
    }
  }
  // With more threads than CPUs, spinning only keeps the awaited thread from running.
  pool->may_spin = pool->layout.num_threads <= CPU_COUNT_S(MASK_SIZE, allowed);
  return ES_OK;
}

// Returns 0, or an errno value.
static int start_all(es_pool *pool, const cpu_masks *masks) {
  int error = 0;
  bool copies = pool->family.copy_constants && pool->layout.shard_count > 1;
  for (int32_t i = 0; copies && i < pool->layout.shard_count; i++) {
    es_shard *shard = &pool->shards[i];
    if ((error = run_at_home(shard->threads, masks, copy_constants))) return error;
    if (!shard->copied_constants) return ENOMEM;
  }
  for (int32_t i = 1; i < pool->layout.num_threads; i++) {
    if ((error = start(&pool->threads[i], masks, run_worker))) return error;
    pool->threads[i].is_started = true;
  }
  if ((error = run_at_home(pool->threads, masks, open_thread))) return error;
  for (;;) {
    uint32_t seen = es_event_read(&pool->progress);
    if (atomic_load(&pool->workers_ready) == pool->layout.num_threads - 1) break;
    es_event_wait(&pool->progress, seen, 0, 0);
  }
  for (int32_t i = 0; i < pool->layout.num_threads; i++) {
    if (!pool->threads[i].is_open) return ENOMEM;
  }
  return 0;
}

// Workers inherit blocked signals, so that Ctrl-C reaches the user's thread.
static es_status start_without_signals(es_pool *pool, const cpu_masks *masks) {
  sigset_t blocked, users;
  sigfillset(&blocked);
  const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &users);
  int error = start_all(pool, masks);
  pthread_sigmask(SIG_SETMASK, &users, NULL);
  if (error == 0) return ES_OK;
  int32_t threads = pool->layout.num_threads;
  if (error == ENOMEM) {
    return es_refuse(ES_NO_MEMORY, "%d threads do not fit in memory: lower num_threads", threads);
  }
  es_refuse(ES_NO_THREADS,
            "cannot start %d threads (%s): lower num_threads, or check cpus and `ulimit -u`",
            threads, strerror(error));
  errno = error;
  return ES_NO_THREADS;
}

es_status es_start_workers(es_pool *pool, const es_pool_config *config) {
  cpu_masks masks = {CPU_ALLOC(MAX_CPUS), CPU_ALLOC(MAX_CPUS), !config->allowed_cpus};
  es_status status = masks.allowed && masks.single ? read_allowed(pool, config, masks.allowed)
                                                   : es_refuse(ES_NO_MEMORY, "out of memory");
  if (!status) status = start_without_signals(pool, &masks);
  CPU_FREE(masks.allowed);
  CPU_FREE(masks.single);
  return status;
}

void es_stop_workers(es_pool *pool) {
  const es_family *family = &pool->family;
  atomic_store(&pool->stopping, true);
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    es_event_post(&pool->shards[i].work);
    es_event_wake(&pool->shards[i].work, ES_MAX_SHARD_THREADS);
  }
  for (int32_t i = 0; pool->threads && i < pool->layout.num_threads; i++) {
    es_thread *thread = &pool->threads[i];
    if (thread->is_started) pthread_join(thread->handle, NULL);
    if (thread->is_open && family->close_thread) {
      family->close_thread(thread->shard->constants, thread->scratch, thread->index);
    }
  }
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    if (pool->shards[i].copied_constants) family->free_constants(pool->shards[i].copied_constants);
  }
}
