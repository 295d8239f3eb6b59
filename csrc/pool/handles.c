// Handles, which say whether their pool is open and free, and the words of an error.
#include <stdarg.h>
#include <stdio.h>

#include "pool/pool.h"

// A handle is its slot's generation, the slot's index, and a low bit that is set during a call.
enum { SLOTS = 1 << 16, IN_CALL = 1, GENERATION = 2 * SLOTS };

typedef struct slot {
  _Alignas(ES_CACHE_LINE) _Atomic uint64_t handle;  // 0 while free
  _Atomic uint32_t forks;
  uint64_t generation;
  es_pool *pool;
} slot;

static slot slots[SLOTS];
static _Atomic uint32_t forks;
static pthread_once_t watching_forks = PTHREAD_ONCE_INIT;
static _Thread_local char last_error[2 * ES_MESSAGE_SIZE];

const char *es_pool_error(void) { return last_error; }

es_status es_refuse(es_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(last_error, sizeof last_error, format, arguments);
  va_end(arguments);
  return status;
}

static void note_fork(void) { atomic_fetch_add(&forks, 1); }
static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }
static slot *slot_of(es_handle handle) { return &slots[handle / 2 % SLOTS]; }

es_status es_register(es_pool *pool, es_handle *handle) {
  pthread_once(&watching_forks, watch_forks);
  for (uint64_t index = 0; index < SLOTS; index++) {
    slot *own = &slots[index];
    uint64_t free_slot = 0;
    if (!atomic_compare_exchange_strong(&own->handle, &free_slot, IN_CALL)) continue;
    own->pool = pool;
    atomic_store(&own->forks, atomic_load(&forks));
    *handle = ++own->generation * GENERATION + 2 * index;
    atomic_store(&own->handle, *handle);
    return ES_OK;
  }
  return es_refuse(ES_NO_MEMORY, "%d pools are open: close some", SLOTS);
}

es_status es_enter(es_handle handle, es_pool **pool) {
  slot *own = slot_of(handle);
  uint64_t found = atomic_load(&own->handle);
  if (handle != 0 && (found & ~(uint64_t)IN_CALL) == handle) {
    if (atomic_load(&own->forks) != atomic_load(&forks)) {
      return es_refuse(ES_FORKED,
                       "a pool does not survive fork: make a new one in the child process");
    }
    found = handle;
    if (atomic_compare_exchange_strong(&own->handle, &found, handle | IN_CALL)) {
      *pool = own->pool;
      return ES_OK;
    }
    if (found == (handle | IN_CALL)) {
      return es_refuse(ES_BUSY, "another thread is using this pool: give each thread its own");
    }
  }
  return es_refuse(ES_CLOSED, "the pool is closed");
}

es_status es_leave(es_handle handle, es_status status) {
  atomic_store_explicit(&slot_of(handle)->handle, handle, memory_order_release);
  return status;
}

void es_unregister(es_handle handle) { atomic_store(&slot_of(handle)->handle, 0); }
