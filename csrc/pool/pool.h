// What the pool's files share.
//
// Envs are handled in chunks of about ES_CHUNK_NS of work, so coordination is paid per chunk.
// whole.c shares out a step of all envs, queue.c serves send and recv, and advance.c does a chunk.
#ifndef ENVSCALE_POOL_H
#define ENVSCALE_POOL_H

#include <pthread.h>

#include "envscale/family.h"
#include "pool/api.h"
#include "pool/event.h"

enum {
  ES_MAX_CHUNK = 256,
  ES_CHUNK_NS = 10000,
  ES_WAKE_NS = 50000,  // less work than this is done sooner than a sleeping thread wakes
  ES_SPIN_NS = 100000,
  ES_MESSAGE_SIZE = 512,
};

// Kept behind each env's own bytes.
typedef struct es_episode {
  uint32_t elapsed_steps;
  uint8_t ended;
  uint8_t reset_requested;
} es_episode;

typedef struct es_thread {
  // Chunks of this thread's share that anybody has claimed, over all rounds.
  ES_OWN_LINE _Atomic uint64_t claimed;
  ES_OWN_LINE es_pool *pool;
  int32_t index;
  int32_t first_chunk, chunk_count;
  int32_t task_id;
  void *scratch;
  pthread_t handle;
} es_thread;

// A step or reset of all envs.
typedef struct es_round {
  ES_OWN_LINE _Atomic uint64_t number;
  es_batch results;  // read only while holding a claimed chunk, which keeps the round alive
  bool reset_only;
  ES_OWN_LINE _Atomic int32_t chunks_left;
  _Atomic bool failed;
} es_round;

typedef struct es_fill {
  ES_OWN_LINE _Atomic int32_t rows;
} es_fill;

// Ids go out through a ring. Results come back in finishing order, straight into the batches.
typedef struct es_queue {
  es_batch staging;
  const es_batch *batches;
  es_fill *fills;  // one per batch
  int32_t batch_size, batch_count;
  _Atomic int32_t *ring;
  uint64_t ring_mask;
  ES_OWN_LINE _Atomic uint64_t sent;
  _Atomic int32_t awaited_rows;
  int32_t pending;     // the caller's alone
  int32_t next_batch;  // likewise
  ES_OWN_LINE _Atomic uint64_t taken;
  ES_OWN_LINE _Atomic uint64_t next_row;
} es_queue;

struct es_pool {
  es_family family;
  int32_t num_envs, num_threads;
  uint32_t max_episode_steps;
  es_autoreset autoreset;
  int32_t chunk_size, chunk_count;
  int64_t spin_ns;

  char *envs;
  size_t env_stride, episode_offset;
  char *messages;
  int32_t *all_ids;
  int32_t *choices;
  double *controls;
  uint8_t *was_float32;
  double *options;
  void *candidate;  // an aligned env, for checking a saved state

  es_thread *threads;
  int32_t workers_started;
  _Atomic int32_t workers_ready;
  _Atomic bool stopping;

  es_event work;      // posted by the caller
  es_event progress;  // posted by workers
  ES_OWN_LINE _Atomic int32_t wakes_owed;
  es_round round;
  es_queue queue;
};

static inline char *es_env_bytes(const es_pool *pool, int32_t id) {
  return pool->envs + (size_t)id * pool->env_stride;
}

static inline es_episode *es_episode_of(const es_pool *pool, int32_t id) {
  return (es_episode *)(es_env_bytes(pool, id) + pool->episode_offset);
}

static inline int32_t es_min(int64_t a, int64_t b) { return (int32_t)(a < b ? a : b); }

// advance.c. `results` has a row per env. Observations are left to es_observe.
bool es_advance(es_thread *thread, const int32_t *ids, int32_t count, const es_batch *results,
                bool reset_only);
void es_observe(es_thread *thread, const int32_t *ids, int32_t count, void *rows);
void es_request_resets(es_pool *pool, const es_reset_request *request);

// workers.c
int es_start_workers(es_pool *pool, const int32_t *cpus);
void es_stop_workers(es_pool *pool);
void es_announce_work(es_pool *pool, int32_t helpers_wanted);
void es_announce_progress(es_pool *pool);

// Each does the work that it finds. es_help_queue does one chunk, and says whether it found one.
void es_help_round(es_thread *thread);
bool es_help_queue(es_thread *thread);

#endif
