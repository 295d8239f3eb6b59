// What the pool's files share.
//
// calls.c checks each call and keeps the order of calls. rounds.c shares a job among the threads,
// and queue.c serves send and recv. advance.c steps a chunk of envs, and publish.c copies their
// results to the caller. costs.c times the work, and sizes chunks and waits by it; results never
// depend on those times.
//
// Threads that share a NUMA node and an L3 cache form a shard, with counters, rings and a wake-up
// of its own. Unpinned threads have no known place, and are just split into such groups.
// - Each env has a home shard. Its bytes and rows lie on pages that a thread there touched first,
//   that no other shard shares, and that the kernel's automatic balancing leaves alone.
// - A thread takes another shard's envs only after waiting as long as a chunk takes, and those of
//   its own node first.
// - One thread writes the results at each end of a shard, where cache lines are shared.
// So with even envs, the writes to lines that several shards share grow with the shards alone.
#ifndef ENVSCALE_POOL_H
#define ENVSCALE_POOL_H

#include <pthread.h>

#include "envscale/family.h"
#include "os/clock.h"
#include "os/event.h"
#include "pool/api.h"

enum {
  ES_MAX_ENVS = 1 << 24,
  ES_MAX_THREADS = 4096,
  ES_MAX_SHARD_THREADS = 16,
  ES_CACHE_LINE = 64,
  ES_MESSAGE_SIZE = 512,
};

typedef struct es_pool es_pool;
typedef struct es_shard es_shard;
typedef struct es_job es_job;

// Kept behind each env's own bytes.
typedef struct es_episode {
  uint32_t elapsed_steps;
  uint8_t ended, reset_requested, has_seed;
} es_episode;

// Arrays with a row per env, indexed by id. Each shard's pointers are a page further on than the
// last one's, so two shards never share a page.
typedef struct es_rows {
  char *envs;
  int32_t *ids;
  uint64_t *seeds;
  double *options;
  int32_t *choices;
  double *controls;
  uint8_t *was_float32;
  double *rewards;
  uint8_t *terminated, *truncated, *events;
  double *infos, *final_infos;
  char *final_observations;
  char *observations;  // of pending results, if pool->keeps_observations
} es_rows;

typedef struct es_thread {
  ES_OWN_LINE _Atomic uint64_t claimed;  // a round's number, and how far this share is taken in it
  ES_OWN_LINE _Atomic int64_t envs_stepped;
  es_pool *pool;
  es_shard *shard;
  int32_t index;  // in the user's order
  es_place place;
  int32_t task_id;
  void *scratch;
  char *observation_rows;  // pool->buffered_rows of them, to split into fields
  bool is_started, is_open;
  pthread_t handle;
} es_thread;

// Threads that share a cache, and the envs at home there. Each group of members has its own lines.
struct es_shard {
  es_thread *threads;
  int32_t thread_count, worker_count;  // all threads but the caller are workers
  int32_t node, first_env, env_count;
  es_rows rows;
  const void *constants;
  void *copied_constants;
  _Atomic int32_t *todo;  // rings of ids
  int32_t *done;
  uint64_t ring_mask;

  es_event work;

  // Written by the caller.
  ES_OWN_LINE _Atomic uint64_t ticket;  // the round: its number, item count and chunk size
  const es_job *job;                    // these are read only while holding a chunk of the round
  int32_t first_item, item_count;
  _Atomic uint32_t items_due, wakes_due;
  _Atomic uint64_t sent;
  _Atomic int32_t queue_chunk;
  _Atomic bool awaits_first_wake;
  _Atomic int64_t spin_ns, steal_delay_ns;
  _Atomic uint64_t awaited;  // the value of `finished` at which the caller wants to know

  // Written by the shard's threads. Counters run on for ever, so the caller only reads them.
  ES_OWN_LINE _Atomic uint32_t items_done, wakes_done, open_summary, summary;
  _Atomic int64_t round_ns;
  ES_OWN_LINE _Atomic uint64_t taken;
  ES_OWN_LINE pthread_mutex_t done_lock;
  _Atomic uint64_t finished;
  _Atomic uint64_t spent;  // in the queue: envs stepped, and below them the nanoseconds

  // The caller's alone.
  ES_OWN_LINE uint64_t queued, received, spent_before;
  int64_t round_ns_before;
  int32_t ready, peeked, helpers;
};

// Work for a round: items that threads take in chunks. Both functions return bits to be ORed.
struct es_job {
  uint32_t (*run)(const es_job *job, es_thread *thread, es_shard *home, int32_t first, int32_t end);
  // Optional: follows the last chunk of each shard.
  uint32_t (*finish)(const es_job *job, es_thread *thread, es_shard *home);
  double *item_ns;  // measured; 0 until then
  double guess_ns;
  int32_t repeats;   // how many times an item takes item_ns
  int32_t multiple;  // of a chunk's size
};

enum { ES_KEPT_SAMPLES = 4 };

// What the pool has measured, in nanoseconds. It decides who works, never what comes out.
typedef struct es_costs {
  double step, reset, masked_reset, seed, check, publish, restore;  // per env
  double wake;
  double queued_steps[ES_KEPT_SAMPLES];  // send and recv's last samples of `step`, newest first
  int64_t gap, last_gap, left_at;        // the caller's time between calls
  int64_t spin, steal_delay;
  bool workers_stay_awake;
} es_costs;

struct es_pool {
  es_family family;
  es_layout layout;
  es_field *fields;
  es_commit commit;
  uint32_t max_episode_steps;
  uint64_t seed_limit, entropy[2];
  bool may_spin;
  int64_t forced_spin_ns;
  size_t episode_offset;
  bool keeps_observations;
  int32_t buffered_rows;  // 0 if observe writes straight to the caller's array

  char *memory;  // all the rows
  size_t memory_size;
  char *spare, *messages;
  es_thread *threads;  // by shard; the first is the caller
  es_shard *shards;
  _Atomic bool stopping;

  // The caller's alone.
  ES_OWN_LINE es_costs costs;
  uint32_t round_number;
  uint8_t *stages;
  int32_t *chosen_ids;
  int32_t new_count, pending, peeked, next_shard, last_helped;
  bool may_have_ended;
  void *candidate;  // an aligned env, for checking a saved state

  // The only lines that several shards write.
  es_event progress;
  ES_OWN_LINE _Atomic int32_t shards_left, workers_ready, failed_env;
  ES_OWN_LINE _Atomic int32_t shards_to_wake;
  _Atomic int64_t woken_at, wake_ns;
};

// Envs of one shard that a thread handles together.
typedef struct es_chunk {
  es_thread *thread;
  const es_rows *rows;
  const int32_t *ids;
  int32_t count;
  bool is_contiguous;
} es_chunk;

static inline int64_t es_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t es_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline size_t es_round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

// Ids that come back from recv are mostly in runs, whose rows can be copied in one go.
static inline es_chunk es_listed_chunk(es_thread *thread, const es_shard *home, const int32_t *ids,
                                       int32_t count) {
  int32_t gaps = 0;
  for (int32_t i = 1; i < count; i++) gaps |= ids[i] - ids[0] - i;
  return (es_chunk){thread, &home->rows, ids, count, gaps == 0};
}

static inline char *es_env_bytes(const es_pool *pool, const es_rows *rows, int32_t id) {
  return rows->envs + (size_t)id * pool->layout.env_stride;
}

static inline es_episode *es_episode_of(const es_pool *pool, const es_rows *rows, int32_t id) {
  return (es_episode *)(es_env_bytes(pool, rows, id) + pool->episode_offset);
}

// handles.c
__attribute__((format(printf, 2, 3))) es_status es_refuse(es_status status, const char *format,
                                                          ...);
es_status es_register(es_pool *pool, es_handle *handle);
es_status es_enter(es_handle handle, es_pool **pool);
es_status es_leave(es_handle handle, es_status status);
void es_unregister(es_handle handle);

// The body of a public function: `call` runs with `pool` to itself, or the handle is refused.
#define ES_RETURN_WITH_POOL(handle, call)      \
  es_pool *pool;                               \
  es_status refusal = es_enter(handle, &pool); \
  return refusal ? refusal : es_leave(handle, call)

// fields.c
es_status es_adopt_family(es_pool *pool, const es_family *family);

// memory.c
void *es_allocate_lines(size_t size);
bool es_allocate(es_pool *pool, size_t memory_limit);
void es_touch_share(const es_thread *thread);
void es_release(es_pool *pool);

// shards.c
bool es_form_shards(es_pool *pool, const es_place *places);
int32_t es_share_edge(int32_t count, int32_t share, int32_t shares, int32_t multiple);
void es_home_envs(const es_thread *thread, int32_t *first, int32_t *end);
es_shard *es_shard_of(const es_pool *pool, int32_t id);
// Calls `help` for the other shards, those of the thread's node first, until it returns true.
bool es_help_others(es_thread *thread, bool (*help)(es_thread *thread, es_shard *shard));

// workers.c
es_status es_start_workers(es_pool *pool, const es_pool_config *config);
void es_stop_workers(es_pool *pool);
// Tells a shard of new work. Returns whether es_wake_workers must follow, to have `helpers` awake.
bool es_announce_work(es_pool *pool, es_shard *shard, int32_t helpers);
void es_wake_workers(es_pool *pool);
void es_announce_progress(es_pool *pool);

// costs.c
void es_learn(double *item_ns, int64_t spent_ns, int64_t items);
double es_step_ns(const es_pool *pool);
int32_t es_chunk_size(double item_ns, int32_t multiple);
void es_note_return(es_pool *pool, int64_t envs);
void es_note_leaving(es_pool *pool);
int32_t es_threads_worth_using(es_pool *pool, double work_ns);
void es_set_steal_delay(es_pool *pool, bool every_shard_has_a_thread, double chunk_ns);
int64_t es_caller_spin_ns(const es_pool *pool, double chunk_ns);

// rounds.c. A shard's items are its envs, an even part of `count`, or its item_count as it stands.
uint32_t es_run_on_envs(es_pool *pool, const es_job *job);
uint32_t es_run_on_items(es_pool *pool, const es_job *job, int32_t count);
uint32_t es_run_as_divided(es_pool *pool, const es_job *job);
bool es_help_round(es_thread *thread, es_shard *shard);

// actions.c. `ids` only name the env in an error.
es_status es_check_actions(es_pool *pool, const void *actions, es_type type, int64_t rows,
                           const int32_t *ids);
void es_load_actions(const es_chunk *chunk, const void *actions, es_type type, int64_t first_row);

// seeds.c
es_status es_check_reset(const es_pool *pool, const es_reset *reset);
void es_draw_seed(const es_pool *pool, const es_rows *rows, int32_t id);
void es_request_resets(const es_chunk *chunk, const es_reset *reset);

// advance.c. Returns how many envs it stepped or autoreset.
int32_t es_advance(const es_chunk *chunk, bool reset_only);
void es_observe(const es_chunk *chunk, void *rows);

// publish.c. The items of a round are rows of `batch`, and `ids` says whose.
typedef struct es_delivery {
  es_job job;
  const es_batch *batch;
  const int32_t *ids;  // NULL: row and id are the same
  bool observations_are_kept;
} es_delivery;

es_chunk es_chunk_of(const es_delivery *delivery, es_thread *thread, es_shard *home, int32_t first,
                     int32_t end);
uint32_t es_publish(const es_chunk *chunk, const es_batch *batch, int64_t first_row);
void es_keep_observations(const es_chunk *chunk);
// An es_job's `run` and `finish`.
uint32_t es_deliver(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                    int32_t end);
uint32_t es_deliver_edges(const es_job *job, es_thread *thread, es_shard *home);

// steps.c. Each returns the batch's summary.
uint32_t es_reset_all(es_pool *pool, const es_reset *reset, const es_batch *batch);
void es_prepare_resets(es_pool *pool, const es_reset *reset);
uint32_t es_step_all(es_pool *pool, const void *actions, es_type type, int32_t steps,
                     const es_batch *batch);

// queue.c. The envs are marked as pending. Without actions, they are sent to be reset.
void es_enqueue(es_pool *pool, const int32_t *ids, int32_t count, const void *actions,
                es_type type);
bool es_help_queue(es_thread *thread, es_shard *shard);
bool es_await(es_pool *pool, int32_t count, int64_t timeout_ns);
uint32_t es_peek(es_pool *pool, int32_t count, const es_batch *batch);
void es_accept(es_pool *pool);
void es_drop_pending(es_pool *pool);

// calls.c
es_status es_commit_if_due(es_pool *pool);

// order.c. `stages` is a set of bits, 1 << es_stage. An ended env is stored as ready.
enum {
  ES_NEW_BIT = 1 << ES_NEW,
  ES_PENDING_BIT = 1 << ES_PENDING,
  ES_ENDED_BIT = 1 << ES_AWAITS_RESET
};
// Copies distinct ids of this pool to pool->chosen_ids. NULL means all.
es_status es_choose_ids(es_pool *pool, const int32_t *ids, int32_t count);
// For the usual send, in one pass: chooses the envs and marks them pending, if all are ready.
bool es_claim_ready(es_pool *pool, const int32_t *ids, int32_t count);
int32_t es_choose_masked(es_pool *pool, const uint8_t *mask, bool wanted);
// Refuses if one of the first `count` chosen envs is at one of `stages`.
es_status es_require_none(es_pool *pool, const char *call, int32_t count, unsigned stages);
bool es_may_be_at(const es_pool *pool, unsigned stages);
void es_mark(es_pool *pool, const int32_t *ids, int32_t count, es_stage stage);

#endif
