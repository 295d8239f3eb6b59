// How an env written in C plugs into envscale's thread pool.
//
// A family is one table: sizes and a few functions, each over a batch of envs. The pool owns all
// memory, the threads, the time limit, autoresets and saved states. The family owns the rules.
//
//   static void step(const es_call *call) {
//     for (int32_t i = 0; i < call->count; i++) {
//       int32_t id = call->ids[i];
//       walker *env = es_env(call, id);
//       env->position += call->choices[id] ? 1 : -1;
//       call->rewards[id] = env->position > 0;
//       call->terminated[id] = abs(env->position) > 10;
//     }
//   }
//
// The contract:
// - An env is `env_size` plain bytes, zero at first, with no pointers: a copy is a saved state.
// - Calls run on several threads at once, never for the same env, and without Python's GIL.
// - An env's results depend on its own bytes and actions alone, not on its batch or thread.
// - Only set-up allocates. Nothing exits or loops for ever. Report trouble with es_fail.
#ifndef ENVSCALE_FAMILY_H
#define ENVSCALE_FAMILY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "envscale/random.h"

// A family that was built for another ABI is refused, and must be rebuilt.
#define ES_FAMILY_ABI 2

// No call has more envs.
enum { ES_MAX_CHUNK = 256 };

// A value for es_call.terminated: the user sees True, but the episode goes on, as after a lost
// life.
enum { ES_TERMINATED_IN_NAME = 2 };

// The same seed in two forms.
typedef struct es_seed {
  uint64_t value;  // the user's integer, modulo 2^64
  es_rng rng;      // the generator that Gymnasium gives an env for that integer
} es_seed;

typedef enum es_type {
  ES_FLOAT64,
  ES_FLOAT32,
  ES_FLOAT16,  // for observations only
  ES_INT64,
  ES_INT32,
  ES_INT16,
  ES_INT8,
  ES_UINT64,
  ES_UINT32,
  ES_UINT16,
  ES_UINT8,
  ES_BOOL
} es_type;

typedef enum es_role { ES_OBSERVATION, ES_ACTION, ES_INFO } es_role;

// When an env reports an info.
enum { ES_ON_STEP = 1, ES_ON_RESET = 2, ES_IF_FLAGGED = 4 };

// One array that the user gives or gets. A family works on rows, which the pool splits into fields:
// - An observation is `count` values of `type`, `offset` bytes into the row that observe writes.
// - An info is `count` doubles from column `offset` of the info row, and reaches the user as
//   `type`. So an integer is exact up to 2^53.
// - The one action is `count` controls or, with `choice_counts`, that many choices.
typedef struct es_field {
  const char *name;  // its key in a Dict or in the info; "a/b" is key b inside key a
  es_role role;
  es_type type;
  int32_t count;
  size_t offset;
  const int32_t *choice_counts;  // of an action: how many values each choice has
  uint32_t when;                 // of an info; 0 means ES_ON_STEP
  int32_t flag_column;           // with ES_IF_FLAGGED: it is reported where this column is not 0
} es_field;

// One call's work. Every array has a row per env of the pool, so index it by ids[i].
typedef struct es_call {
  const void *constants;  // es_family.constants, or this thread's nearest copy of them
  void *scratch;          // this thread's scratch_size bytes: 64-byte aligned, zero at first
  int32_t thread;         // from 0 to the pool's thread count - 1

  int32_t count;  // at least 1
  const int32_t *ids;
  char *envs;  // use es_env
  size_t env_stride;

  // For step. Choices are in range and controls are finite, though maybe out of bounds.
  const int32_t *choices;      // one per env, or as many as the action field has
  const double *controls;      // control_count per env
  const uint8_t *was_float32;  // whether the user's controls were float32, for equal rounding
  // For reset: option_count per env, or NULL in an autoreset.
  const double *options;

  // Step sets the reward. Both flags are 0 beforehand. Reset touches none of the three.
  double *rewards;
  uint8_t *terminated;
  uint8_t *truncated;
  double *infos;  // info_count per env, 0 beforehand; step and reset write the columns they have

  void (*fail)(const struct es_call *call, int32_t id, const char *message);  // use es_fail
  void *context;                                                              // of `fail`
  int32_t num_envs;                                                           // of the pool
  char *spare;  // num_envs * spare_size bytes, which are not saved; 64-byte aligned
} es_call;

typedef struct es_family {
  int32_t abi;            // ES_FAMILY_ABI
  const void *constants;  // what all envs share; it outlives the pool

  size_t env_size;  // envs are 8-byte aligned; 64-byte aligned from 256 bytes up
  size_t scratch_size;
  size_t observation_size;  // in bytes
  int32_t choice_count;     // a Discrete action's number of values, or 0
  int32_t control_count;    // a Box action's length, or 0
  int32_t option_count;
  int32_t info_count;

  int32_t step_ns;  // a first guess at one env step's cost, or 0; the pool then measures it
  int32_t lanes;    // batches are multiples of this where possible; 0 means 1

  // Stores the seed. A reset of this env follows.
  void (*seed)(const void *constants, void *env, const es_seed *seed);
  void (*reset)(const es_call *call);
  void (*step)(const es_call *call);
  // Writes the current observations of ids[0], ids[1], ... to consecutive rows. It may be called
  // at any time after a reset, so it reads only the envs and changes nothing.
  void (*observe)(const es_call *call, void *rows);
  // Writes the infos of envs that a masked reset leaves alone. NULL if they report none.
  void (*describe)(const es_call *call);
  // Whether bytes from a saved state are safe to step. NULL if any bytes are.
  bool (*is_valid)(const void *constants, const void *env);

  // The rest is optional.
  // A role that has no field here is one plain array, of the size given above.
  const es_field *fields;
  int32_t field_count;
  size_t spare_size;  // per env, for arrays that are indexed by id: see es_inner_call

  // Set-up runs on the CPUs that will use the memory, so what it writes first is on their NUMA
  // node. Several may run at once. The first makes a copy for each shard of threads, if there are
  // several shards; NULL means that memory ran out.
  void *(*copy_constants)(const void *constants);
  void (*free_constants)(void *copy);
  // Prepares one thread's scratch, maybe from another thread on its CPU. False means that memory
  // ran out. close_thread follows each open_thread that succeeded.
  bool (*open_thread)(const void *constants, void *scratch, int32_t thread);
  void (*close_thread)(const void *constants, void *scratch, int32_t thread);
} es_family;

static inline void *es_env(const es_call *call, int32_t id) {
  return call->envs + (size_t)id * call->env_stride;
}

// Ends this env's episode as truncated, and makes Python raise an error that names the env and
// gives `message` (which is copied). Leave the env fit for observe and reset, and go on to the
// next.
static inline void es_fail(const es_call *call, int32_t id, const char *message) {
  call->fail(call, id, message);
}

// For a family that wraps another, and keeps the inner env and scratch at the start of its own.
// To change what goes in or comes out, point the result's `controls`, `choices` or `infos` at an
// array in `spare`, and give the inner family the rest of `spare`.
static inline es_call es_inner_call(const es_call *call, const void *inner_constants) {
  es_call inner = *call;
  inner.constants = inner_constants;
  return inner;
}

#endif
