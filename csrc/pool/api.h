// The thread pool. Like every api.h, this is also read by cffi, so it has no preprocessor lines.
//
// One thread at a time calls these functions, and it steps envs too while it waits. It passes
// only distinct ids of this pool, and none of an env that is sent and not yet received.

typedef struct es_pool es_pool;

typedef enum es_autoreset {
  ES_AUTORESET_NEXT_STEP,
  ES_AUTORESET_SAME_STEP,
  ES_AUTORESET_DISABLED
} es_autoreset;

// What happened to an env in a call. Both STEPPED and RESET mean a same-step autoreset.
enum { ES_STEPPED = 1, ES_RESET = 2, ES_FAILED = 4, ES_FLOAT32_ACTION = 8 };

typedef struct es_pool_config {
  const es_family *family;
  int32_t num_envs;
  int32_t num_threads;        // the calling thread is the first
  const int32_t *cpus;        // one per thread, or NULL; the calling thread is never pinned
  int64_t max_episode_steps;  // 0 for no limit
  es_autoreset autoreset;
} es_pool_config;

// The caller's arrays for results, with a row per env or per place in a batch.
typedef struct es_batch {
  void *observations;
  double *rewards;
  uint8_t *terminated;
  uint8_t *truncated;
  uint8_t *events;
  double *infos;
  int32_t *env_ids;          // written only in the batches of es_pool_recv
  void *final_observations;  // these two only for a same-step autoreset
  double *final_infos;
} es_batch;

typedef struct es_reset_request {
  const uint8_t *mask;      // per env: whether to reset it
  const uint8_t *has_seed;  // per env
  const void *seeds;        // an es_seed per env
  const double *options;    // the family's option_count values
} es_reset_request;

typedef struct es_thread_report {
  int32_t task_id;  // the kernel's thread id; 0 for the calling thread
  uintptr_t memory;
  size_t memory_size;
} es_thread_report;

// Why a family cannot be stepped with these spaces, or NULL.
const char *es_family_problem(const es_family *family, size_t observation_size,
                              int32_t choice_count, int32_t control_count, int32_t option_count,
                              int32_t info_count);
// Returns 0, or an errno value.
int es_pool_create(const es_pool_config *config, es_pool **pool);
void es_pool_destroy(es_pool *pool);
es_thread_report es_pool_thread(const es_pool *pool, int32_t thread);

// Copy the actions of `ids` (NULL: all envs) for the next step or send. False if one is out of
// range or not finite.
bool es_pool_stage_int64(es_pool *pool, const int64_t *actions, const int32_t *ids, int32_t count);
bool es_pool_stage_float32(es_pool *pool, const float *actions, const int32_t *ids, int32_t count);
bool es_pool_stage_float64(es_pool *pool, const double *actions, const int32_t *ids, int32_t count);

// All envs at once, with nothing pending. Both return whether some env failed.
bool es_pool_reset(es_pool *pool, const es_reset_request *request, const es_batch *results);
bool es_pool_step(es_pool *pool, const es_batch *results);
const char *es_pool_failure(const es_pool *pool, int32_t id);

// Prepares send and recv. `staging` has a row per env and needs no observations. `batches` are
// ceil(num_envs / batch_size) of batch_size rows; between a recv and the next send, the caller may
// give the batch that it just received new arrays. Returns 0, or an errno value.
int es_pool_open_queue(es_pool *pool, const es_batch *staging, const es_batch *batches,
                       int32_t batch_size);
void es_pool_send_reset(es_pool *pool, const es_reset_request *request);
void es_pool_send(es_pool *pool, const int32_t *ids, int32_t count);
int32_t es_pool_pending(const es_pool *pool);
// Waits for `count` results, which must be batch_size or, if fewer are pending, all of those.
// Returns the index of the batch that holds them, or -1 after `timeout_ns`.
int32_t es_pool_recv(es_pool *pool, int32_t count, int64_t timeout_ns);

// A saved env is the family's bytes and its episode's progress.
size_t es_pool_env_size(const es_pool *pool);
void es_pool_save(const es_pool *pool, const int32_t *ids, int32_t count, void *envs,
                  uint32_t *elapsed_steps, uint8_t *ended);
// False, with nothing changed, if the family refuses one.
bool es_pool_restore(es_pool *pool, const int32_t *ids, int32_t count, const void *envs,
                     const uint32_t *elapsed_steps, const uint8_t *ended);

// Whether each thing happened to some env of a batch.
typedef struct es_event_summary {
  bool failed, reset, only_stepped, restarted, stepped_in_float64;
} es_event_summary;

es_event_summary es_summarise_events(const uint8_t *events, int32_t count);

// Where each env stands in the order of calls. The pool itself does not use this; its callers do.
typedef enum es_stage { ES_STAGE_READY, ES_STAGE_NEW, ES_STAGE_PENDING, ES_STAGE_ENDED } es_stage;

typedef struct es_ledger {
  uint8_t *stages;
  int32_t num_envs, ready, pending;
} es_ledger;

// Whether the ids, which may be anything, name distinct envs that are all ready.
bool es_ledger_can_send(es_ledger *ledger, const int32_t *ids, int32_t count);
void es_ledger_mark(es_ledger *ledger, const int32_t *ids, int32_t count, es_stage stage);
