// Counts writes to cache lines that several shards of a pool write. See test_shared_lines.py.
//
// The pool is compiled as for the thread sanitizer, so it reports each access. This file takes the
// place of that sanitizer's library.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "envscale/family.h"

#include "pool/api.h"

enum { LINE = 64, SLOTS = 1 << 18, MAX_THREADS = 256, MAX_ENVS = 1 << 14, WARM_UP = 2, STEPS = 5 };

typedef struct line {
  _Atomic uintptr_t address;
  _Atomic uint64_t shards;
  _Atomic int32_t writes;
} line;

static line lines[SLOTS];
static _Atomic bool is_counting;
static _Thread_local int own_shard;
static int threads_per_shard;
static long step_ns;

static void note_write(const volatile void *address, size_t size) {
  uintptr_t first = (uintptr_t)address / LINE, last = ((uintptr_t)address + size - 1) / LINE;
  for (uintptr_t key = first; is_counting && size > 0 && key <= last; key++) {
    for (size_t place = key * 0x9E3779B97F4A7C15u >> 46;; place = (place + 1) % SLOTS) {
      uintptr_t found = 0;
      if (!atomic_compare_exchange_strong(&lines[place].address, &found, key) && found != key)
        continue;
      lines[place].shards |= (uint64_t)1 << own_shard;
      lines[place].writes++;
      break;
    }
  }
}

#define ACCESS(size)                                          \
  void __tsan_read##size(void *at) {}                         \
  void __tsan_unaligned_read##size(void *at) {}               \
  void __tsan_write##size(void *at) { note_write(at, size); } \
  void __tsan_unaligned_write##size(void *at) { note_write(at, size); }
#define CHANGE(bits, name)                                                                        \
  uint##bits##_t __tsan_atomic##bits##_##name(_Atomic uint##bits##_t *at, uint##bits##_t value) { \
    note_write(at, bits / 8);                                                                     \
    return atomic_##name(at, value);                                                              \
  }
#define SWAP(bits, kind)                                                            \
  int __tsan_atomic##bits##_compare_exchange_##kind(                                \
      _Atomic uint##bits##_t *at, uint##bits##_t *expected, uint##bits##_t value) { \
    note_write(at, bits / 8);                                                       \
    return atomic_compare_exchange_strong(at, expected, value);                     \
  }
#define ATOMIC(bits)                                                                    \
  uint##bits##_t __tsan_atomic##bits##_load(_Atomic uint##bits##_t *at) { return *at; } \
  void __tsan_atomic##bits##_store(_Atomic uint##bits##_t *at, uint##bits##_t value) {  \
    note_write(at, bits / 8);                                                           \
    *at = value;                                                                        \
  }                                                                                     \
  CHANGE(bits, exchange)                                                                \
  CHANGE(bits, fetch_add)                                                               \
  CHANGE(bits, fetch_sub) CHANGE(bits, fetch_or) SWAP(bits, weak) SWAP(bits, strong)

// clang-format off
ACCESS(1) ACCESS(2) ACCESS(4) ACCESS(8) ACCESS(16) ATOMIC(8) ATOMIC(32) ATOMIC(64)
void __tsan_init(void) {}
// clang-format on
void __tsan_func_entry(void *caller) {}
void __tsan_func_exit(void) {}
void __tsan_read_range(void *at, size_t size) {}
void __tsan_write_range(void *at, size_t size) { note_write(at, size); }

void *counted_memcpy(void *to, const void *from, size_t size) {
  note_write(to, size);
  return memcpy(to, from, size);
}

void *counted_memset(void *to, int byte, size_t size) {
  note_write(to, size);
  return memset(to, byte, size);
}

int counted_pthread_mutex_lock(pthread_mutex_t *mutex) {
  note_write(mutex, sizeof(int));
  return pthread_mutex_lock(mutex);
}

// Even envs that sleep, so that two CPUs can play hundreds.
static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    nanosleep(&(struct timespec){0, step_ns}, NULL);
    counted_memset(es_env(call, id), 1, 40);
    counted_memset(&call->rewards[id], 0, sizeof(double));
    counted_memset(&call->terminated[id], 0, 1);
  }
}

static void seed(const void *constants, void *env, const es_seed *given) {}
static void reset(const es_call *call) {}
static void observe(const es_call *call, void *rows) { counted_memset(rows, 0, 16 * call->count); }

static bool open_thread(const void *constants, void *scratch, int32_t thread) {
  own_shard = thread / threads_per_shard;
  return true;
}

static void require(es_status status) {
  if (status == ES_OK) return;
  fprintf(stderr, "%s\n", es_pool_error());
  exit(1);
}

// Arguments: threads, shards, envs, batch size (0 for step), ms of one env's step. Prints each
// step's writes in all, and those to shared lines.
int main(int count, char **words) {
  if (count != 6) return 2;
  int threads = atoi(words[1]), envs = atoi(words[3]), batch_size = atoi(words[4]);
  threads_per_shard = threads / atoi(words[2]);
  step_ns = atol(words[5]) * 1000000;
  es_family family = {ES_FAMILY_ABI,
                      .env_size = 40,
                      .observation_size = 16,
                      .choice_count = 1,
                      .step_ns = (int32_t)step_ns,
                      .seed = seed,
                      .reset = reset,
                      .step = step,
                      .observe = observe,
                      .open_thread = open_thread};
  es_place places[MAX_THREADS];
  for (int i = 0; i < threads; i++) places[i] = (es_place){-1, 0, i / threads_per_shard};
  static int32_t actions[MAX_ENVS], ids[MAX_ENVS];
  static double observations[2 * MAX_ENVS], rewards[MAX_ENVS];
  static uint8_t terminated[MAX_ENVS], truncated[MAX_ENVS];
  es_batch batch = {MAX_ENVS,      (void *[]){observations}, rewards, terminated, truncated,
                    .env_ids = ids};
  es_handle pool;
  require(
      es_pool_open(&(es_pool_config){&family, envs, batch_size, threads, .places = places}, &pool));
  require(es_pool_reset(pool, &(es_reset){0}, &batch));
  if (batch_size) require(es_pool_send(pool, actions, ES_INT32, NULL, envs));
  for (int i = 0; i < WARM_UP + STEPS; i++) {
    is_counting = i >= WARM_UP;
    if (!batch_size) require(es_pool_step(pool, actions, ES_INT32, &batch));
    for (int received = 0; batch_size && received < envs; received += batch_size) {
      require(es_pool_recv(pool, false, -1, &batch));
      require(es_pool_send(pool, actions, ES_INT32, ids, batch_size));
    }
    if (!atomic_exchange(&is_counting, false)) continue;
    long all = 0, shared = 0;
    for (line *each = lines; each < lines + SLOTS; each++) {
      if (!each->address) continue;
      long writes = atomic_exchange(&each->writes, 0);
      all += writes;
      shared += __builtin_popcountll(atomic_exchange(&each->shards, 0)) > 1 ? writes : 0;
    }
    printf("%ld %ld\n", all, shared);
  }
  require(es_pool_close(pool));
}
