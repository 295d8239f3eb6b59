// The pool's whole contract. Like every api.h, cffi reads this, so it has no preprocessor lines.
//
//   es_handle pool;
//   es_pool_open(&(es_pool_config){.family = &family, .num_envs = 64, .num_threads = 8}, &pool);
//   es_pool_reset(pool, &(es_reset){0}, &batch);
//   while (es_pool_step(pool, actions, ES_INT64, &batch) == ES_OK) choose(actions, &batch);
//   es_pool_close(pool);
//
// - Every call checks its handle, its arguments and its place in the order of calls. Any status
//   but ES_OK and ES_ENV_FAILED means that nothing changed.
// - The caller's arrays are used only during the call. It steps envs too while it waits.
// - A call beside another, from a second thread or a signal handler, is refused.

// Never 0, and never used for a second pool, so it is safe to pass after es_pool_close.
typedef uint64_t es_handle;

typedef enum es_status {
  ES_OK,
  ES_ENV_FAILED,  // the call happened, and some envs of its batch are truncated
  ES_TIMED_OUT,
  ES_BAD_ARGUMENT,
  ES_BAD_ACTION,
  ES_COMMIT_REFUSED,
  ES_NEEDS_RESET,
  ES_STILL_PENDING,
  ES_TOO_FEW_PENDING,
  ES_BUSY,
  ES_CLOSED,
  ES_FORKED,
  ES_NO_MEMORY,
  ES_NO_THREADS  // errno says why
} es_status;

// Why this thread's last call did not return ES_OK, in words for the user.
const char *es_pool_error(void);

// The order of calls, which the process engine keeps too. An env is pending from when it is sent
// until it is received. One awaits a reset if its episode has ended and autoreset is disabled.
typedef enum es_stage { ES_NEW, ES_READY, ES_PENDING, ES_AWAITS_RESET } es_stage;
// Refuses `call`, since these envs are at `stage`. Only the first few ids are read.
es_status es_refuse_order(const char *call, const int32_t *ids, int32_t count, es_stage stage);
es_status es_check_pending(int32_t pending, int32_t batch_size, bool partial);

typedef enum es_autoreset {
  ES_AUTORESET_NEXT_STEP,
  ES_AUTORESET_SAME_STEP,
  ES_AUTORESET_DISABLED
} es_autoreset;

// Where a thread runs. Threads with the same node and cache form a shard.
typedef struct es_place {
  int32_t cpu;  // -1 leaves it unpinned; the calling thread is never pinned
  int32_t node, cache;
} es_place;

// For values that the user writes between calls, such as each env's model. Before every step, reset
// and save, the pool asks `is_due`. If so, it waits until no env steps, and calls `run`, which
// returns NULL, or why it refused the values and undid them.
typedef struct es_commit {
  void *context;
  bool (*is_due)(const void *context);
  const char *(*run)(void *context);
} es_commit;

// Fields that are 0 take their defaults.
typedef struct es_pool_config {
  const es_family
      *family;  // copied; what it points to outlives the pool. NULL for es_pool_run only
  int32_t num_envs;
  int32_t batch_size;   // of recv
  int32_t num_threads;  // the calling thread is the first
  es_autoreset autoreset;
  int64_t max_episode_steps;
  es_type reward_type;
  uint64_t seed_limit;     // seeds are below this
  size_t memory_limit;     // in bytes, if less than the machine has
  const es_place *places;  // one per thread
  // The CPUs that threads may use, in place of the calling thread's mask.
  const int32_t *allowed_cpus;
  int32_t allowed_cpu_count;
  int64_t spin_ns;  // makes idle threads spin this long, whatever the pool measures
  es_commit commit;
} es_pool_config;

// `*pool` is 0 unless this succeeds.
es_status es_pool_open(const es_pool_config *config, es_handle *pool);
es_status es_pool_close(es_handle pool);
// The same, in the form of a destructor.
void es_pool_close_at(const es_handle *pool);

// Reads only `abi`, since a family of another ABI has another size.
es_status es_check_abi(const es_family *family);
size_t es_type_size(es_type type);

// What a caller needs to size its arrays. The fields live as long as the pool.
typedef struct es_layout {
  int32_t num_envs, batch_size, num_threads, shard_count;
  es_autoreset autoreset;
  es_type reward_type;
  const es_field *observations, *infos;
  int32_t observation_count, info_count;
  es_field action;
  int32_t option_count;
  size_t env_size, env_stride;
} es_layout;

es_status es_pool_layout(es_handle pool, es_layout *layout);

// What happened to an env in a call. Both STEPPED and RESET mean a same-step autoreset.
enum { ES_STEPPED = 1, ES_RESET = 2, ES_FAILED = 4, ES_FLOAT32_ACTION = 8, ES_ENDED = 16 };

// What happened to at least one env of a batch.
enum {
  ES_SOME_ONLY_STEPPED = 1,
  ES_SOME_RESET = 2,
  ES_SOME_FAILED = 4,
  ES_SOME_RESTARTED = 8,
  ES_SOME_ENDED = 16,  // and were not restarted
  ES_SOME_IN_FLOAT64 = 32,
  ES_SOME_FLAGGED = 64
};

// The caller's arrays, each with `rows` rows. Any pointer may be NULL, at either level.
typedef struct es_batch {
  int64_t rows;
  void *const *observations;  // an array per observation field
  void *rewards;
  uint8_t *terminated, *truncated, *events;
  int32_t *env_ids;
  uint32_t *elapsed_steps;                 // of each env's episode
  void *const *infos, *const *info_masks;  // per info field; a mask says which envs report it

  // For same-step autoresets. Final observations are written only where `restarted` is 1.
  uint8_t *restarted;
  void *const *final_observations, *const *final_infos, *const *final_info_masks;

  int64_t filled;    // set by the call: how many rows it wrote
  uint32_t summary;  // set by the call: ES_SOME_ bits
} es_batch;

enum { ES_MAX_SEED_WORDS = 1024 };

// A seed is a whole number of `seed_words` 32-bit words, the lowest first. An env that has never
// had a seed gets a random one.
typedef struct es_reset {
  const uint8_t *mask;  // per env: whether to reset it. NULL resets all, and drops pending results
  const uint32_t *seeds;    // NULL, or one seed, to which each env adds its id
  int32_t seed_words;       // from 1 to ES_MAX_SEED_WORDS
  const uint8_t *has_seed;  // per env; if given, `seeds` has one per env
  const double *options;    // the family's option_count values
} es_reset;

// Actions have a row per env: ES_INT64 or ES_INT32 choices, or ES_FLOAT64 or ES_FLOAT32 controls.
// A masked reset, like a step, writes a row for every env.
es_status es_pool_reset(es_handle pool, const es_reset *reset, es_batch *batch);
es_status es_pool_step(es_handle pool, const void *actions, es_type type, es_batch *batch);
// As many calls of es_pool_step, with actions and results one step after another.
es_status es_pool_rollout(es_handle pool, const void *actions, es_type type, int32_t steps,
                          es_batch *batch);

es_status es_pool_send_reset(es_handle pool, const es_reset *reset);
// NULL ids mean all envs.
es_status es_pool_send(es_handle pool, const void *actions, es_type type, const int32_t *ids,
                       int32_t count);
// The first batch_size results or, if `partial`, fewer when fewer are pending. They are in order
// of id if batch_size is num_envs. A timeout below 0 means none.
es_status es_pool_recv(es_handle pool, bool partial, int64_t timeout_ns, es_batch *batch);
// es_pool_recv in two halves, for a caller that may be interrupted between them: the results stay
// pending until they are accepted.
es_status es_pool_peek(es_handle pool, bool partial, int64_t timeout_ns, es_batch *batch);
es_status es_pool_accept(es_handle pool);
// Waits until all pending results are ready.
es_status es_pool_wait(es_handle pool, int64_t timeout_ns);
// Runs the es_commit now, if it is due.
es_status es_pool_commit(es_handle pool);
// Puts the cause of this env's last failure in es_pool_error.
es_status es_pool_failure(es_handle pool, int32_t id);

// An array outside the pool, with a row per env, that a restore also fills.
typedef struct es_extra {
  void *rows;
  const void *saved_rows;
  size_t row_size;
} es_extra;

// Saved envs: the family's bytes, and each episode's progress.
typedef struct es_saved {
  int32_t count;
  void *envs;
  uint32_t *elapsed_steps;
  uint8_t *ended;
  const es_extra *extras;
  int32_t extra_count;
  bool keeps_seeds;  // in a restore: these are the same envs, changed by hand
} es_saved;

// NULL ids mean all envs. `call` is the name that an error gives.
es_status es_pool_save(es_handle pool, const char *call, const int32_t *ids, const es_saved *saved);
// `saved` holds `count` envs, or one that is copied into all of them.
es_status es_pool_restore(es_handle pool, const int32_t *ids, int32_t count, const es_saved *saved);
// Each env's last seed as a low and a high word, or all ones if it is unknown or does not fit.
es_status es_pool_seeds(es_handle pool, uint64_t *seeds);

// Runs `work` over ranges that cover [0, count), on the pool's threads, which it numbers from 0.
// The ranges vary. `item_ns` is the caller's memory of what an item costs: 0 at first, then
// measured.
typedef void (*es_work)(void *context, int32_t thread, int32_t first, int32_t end);
es_status es_pool_run(es_handle pool, es_work work, void *context, int32_t count, double *item_ns);

typedef struct es_thread_report {
  int32_t task_id;  // the kernel's thread id; 0 for the calling thread
  int32_t shard;
  int32_t first_env, env_count;  // the envs that it steps first
  uintptr_t memory;              // where they are, env_stride bytes apart
  int64_t envs_stepped;
} es_thread_report;

es_status es_pool_thread(es_handle pool, int32_t thread, es_thread_report *report);
