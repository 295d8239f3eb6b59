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
enum { MAX_CPUS = 1 << 16 };

static void pass_wakes_on(es_pool *pool) {
  int32_t owed = atomic_load_explicit(&pool->wakes_owed, memory_order_relaxed);
  int32_t mine;
  do {
    mine = es_min(owed, WAKES_PER_THREAD);
    if (mine <= 0) return;
  } while (!atomic_compare_exchange_weak(&pool->wakes_owed, &owed, owed - mine));
  es_event_wake(&pool->work, mine);
}

void es_announce_work(es_pool *pool, int32_t helpers_wanted) {
  int32_t workers = pool->num_threads - 1;
  if (workers == 0) return;
  int32_t awake = workers - es_event_post(&pool->work);
  int32_t owed = es_min(helpers_wanted, workers) - awake;
  if (owed <= 0) return;
  atomic_store(&pool->wakes_owed, owed);
  pass_wakes_on(pool);
}

void es_announce_progress(es_pool *pool) {
  if (es_event_post(&pool->progress) > 0) es_event_wake(&pool->progress, 1);
}

// The first write decides a page's NUMA node.
static void touch_share(const es_thread *thread) {
  es_thread_report share = es_pool_thread(thread->pool, thread->index);
  memset((void *)share.memory, 0, share.memory_size);
}

static bool is_stopping(es_pool *pool) { return atomic_load(&pool->stopping); }

static void *run_worker(void *argument) {
  es_thread *thread = argument;
  es_pool *pool = thread->pool;
  thread->task_id = (int32_t)syscall(SYS_gettid);
  pthread_setname_np(pthread_self(), "envscale");
  touch_share(thread);
  atomic_fetch_add(&pool->workers_ready, 1);
  es_announce_progress(pool);

  for (;;) {
    uint32_t seen = es_event_read(&pool->work);
    es_help_round(thread);
    while (!is_stopping(pool) && es_help_queue(thread)) continue;
    if (is_stopping(pool)) return NULL;
    if (es_event_wait(&pool->work, seen, pool->spin_ns, 0)) pass_wakes_on(pool);
  }
}

// The thread is born on its CPU, so nothing that it touches lands elsewhere.
static int start_worker(es_thread *thread, const int32_t *cpus, cpu_set_t *mask) {
  pthread_attr_t attributes;
  int error = pthread_attr_init(&attributes);
  if (error) return error;
  if (cpus) {
    size_t size = CPU_ALLOC_SIZE(MAX_CPUS);
    CPU_ZERO_S(size, mask);
    CPU_SET_S((size_t)cpus[thread->index], size, mask);
    error = pthread_attr_setaffinity_np(&attributes, size, mask);
  }
  if (!error) error = pthread_create(&thread->handle, &attributes, run_worker, thread);
  pthread_attr_destroy(&attributes);
  return error;
}

static int start_all(es_pool *pool, const int32_t *cpus, cpu_set_t *mask) {
  size_t size = CPU_ALLOC_SIZE(MAX_CPUS);
  if (sched_getaffinity(0, size, mask)) return errno;
  // The kernel would let a thread leave the inherited mask.
  for (int32_t i = 0; cpus && i < pool->num_threads; i++) {
    if (cpus[i] < 0 || !CPU_ISSET_S((size_t)cpus[i], size, mask)) return EINVAL;
  }
  // With more threads than CPUs, spinning only keeps the awaited thread from running.
  pool->spin_ns = pool->num_threads <= CPU_COUNT_S(size, mask) ? ES_SPIN_NS : 0;
  for (int32_t i = 1; i < pool->num_threads; i++) {
    int error = start_worker(&pool->threads[i], cpus, mask);
    if (error) return error;
    pool->workers_started++;
  }
  return 0;
}

int es_start_workers(es_pool *pool, const int32_t *cpus) {
  cpu_set_t *mask = CPU_ALLOC(MAX_CPUS);
  if (!mask) return ENOMEM;
  // Workers inherit blocked signals, so that Ctrl-C reaches the user's thread.
  sigset_t blocked, users;
  sigfillset(&blocked);
  const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &users);
  int error = start_all(pool, cpus, mask);
  pthread_sigmask(SIG_SETMASK, &users, NULL);
  CPU_FREE(mask);
  if (error) return error;

  for (;;) {
    uint32_t seen = es_event_read(&pool->progress);
    if (atomic_load(&pool->workers_ready) == pool->workers_started) return 0;
    es_event_wait(&pool->progress, seen, 0, 0);
  }
}

void es_stop_workers(es_pool *pool) {
  atomic_store(&pool->stopping, true);
  es_event_post(&pool->work);
  es_event_wake(&pool->work, pool->num_threads);
  for (int32_t i = 1; i <= pool->workers_started; i++) pthread_join(pool->threads[i].handle, NULL);
}
