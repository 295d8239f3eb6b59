// Gymnasium's wrappers of one env, around any family. Each rounds as NumPy does.
//
// Wrappers of actions, of outcomes (the reward and the flags) and of observations do not affect
// each other, so a stack of them is three chains.

typedef enum es_wrapper_kind {
  ES_WRAP_CLIP_ACTION,
  ES_WRAP_RESCALE_ACTION,
  ES_WRAP_RECORD_EPISODE,
  ES_WRAP_CLIP_REWARD,
  ES_WRAP_NORMALIZE_REWARD,
  ES_WRAP_CAST,
  ES_WRAP_RESCALE_OBSERVATION,
  ES_WRAP_NORMALIZE_OBSERVATION,
  ES_WRAP_STACK_FRAMES
} es_wrapper_kind;

typedef struct es_wrapper {
  es_wrapper_kind kind;
  size_t state;  // where its own bytes begin in an env's

  // Of an action or an observation. Types are ES_FLOAT64, ES_FLOAT32 or, to cast from, ES_UINT8.
  int32_t count;
  es_type type, cast_type;
  const double *low, *high, *gradient, *intercept;
  const double *at_zero, *at_negative_zero;  // what a clip makes of these

  double gamma, epsilon;

  size_t frame_size;
  int32_t frames;
  const void *padding;  // NULL repeats the episode's first frame

  int64_t time_limit;  // the least of those inside this wrapper, or 0
  int32_t column;      // the first of three infos: return, length and seconds
  bool is_monitor;     // Stable-Baselines3's rounds the return, and never restarts its clock
  double *started;     // per env; a clock's reading has no place in a saved state
} es_wrapper;

typedef struct es_wrapper_chain {
  const es_wrapper *wrappers;  // in the order that values pass them
  int32_t count;
  size_t input_size, output_size, widest;  // of an observation, in bytes
} es_wrapper_chain;

// An env is the inner family's bytes, an es_wrapped_episode, and the wrappers' states. Those are:
// - RECORD_EPISODE: the return and the length, as doubles.
// - NORMALIZE_: an es_running_moments, then the means and the variances, as doubles.
// - STACK_FRAMES: the frames, oldest first.
typedef struct es_wrapped_episode {
  uint32_t elapsed_steps;
  uint8_t was_truncated;  // by the inner family, in the last step
  uint8_t has_ended;
} es_wrapped_episode;

typedef struct es_running_moments {
  double count;
  double discounted_return;
  uint8_t updates;
  uint8_t is_float32;  // as Gymnasium's are, until a float64 observation widens them
} es_running_moments;

typedef struct es_wrapped {
  es_family inner;
  es_wrapper_chain actions, outcomes, observations;
  int64_t time_limit;  // the pool's, or 0
  int32_t info_count;  // the inner family's come first
  size_t env_size;
  size_t episode;      // where the es_wrapped_episode is
  size_t observation;  // where the chain's last result is kept
} es_wrapped;

// `wrapped` must outlive the pool.
es_family es_wrapped_family(const es_wrapped *wrapped);

// For wrappers that lie outside a Python function, and so run on the calling thread, on envs that
// are not pending. Every other array has a row for each of `ids`, which may repeat.
typedef struct es_wrapped_rows {
  const uintptr_t *envs;  // the address of each env of the pool
  const int32_t *ids;
  const uint8_t *events;  // ES_STEPPED, ES_RESET or, for outcomes, both
  int32_t count;
} es_wrapped_rows;

void es_wrap_action(const es_wrapper_chain *chain, double *controls, bool in_float32);
void es_wrap_outcomes(const es_wrapped *wrapped, const es_wrapper_chain *chain,
                      const es_wrapped_rows *rows, double *rewards, const uint8_t *terminated,
                      double *infos, int32_t info_count);
// `scratch` has 2 * chain->widest bytes.
void es_wrap_observations(const es_wrapper_chain *chain, const es_wrapped_rows *rows,
                          const void *inputs, void *outputs, void *scratch);
// Copy `size` bytes at `offset` in each env to or from consecutive `values`.
void es_wrapped_read(const es_wrapped_rows *rows, size_t offset, size_t size, void *values);
void es_wrapped_write(const es_wrapped_rows *rows, size_t offset, size_t size, const void *values);

// Envs of one task that were built with different arguments. The variants' families differ only in
// their constants and in how much scratch and spare memory they need.
typedef struct es_mixed {
  const es_family *variants;
  int32_t count;
  const int32_t *variant_of;        // per env
  size_t scratch_size, spare_size;  // enough for any variant, and multiples of 64
} es_mixed;

// `mixed` must outlive the pool.
es_family es_mixed_family(const es_mixed *mixed);
