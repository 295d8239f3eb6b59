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
// - Nothing allocates, exits or loops for ever. Report trouble with es_fail.
#ifndef ENVSCALE_FAMILY_H
#define ENVSCALE_FAMILY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "envscale/random.h"

#define ES_FAMILY_ABI 1

// A value for es_call.terminated: the user sees True, but the episode goes on, as after a lost
// life.
enum { ES_TERMINATED_IN_NAME = 2 };

// The same seed in two forms.
typedef struct es_seed {
  uint64_t value;  // the user's integer, modulo 2^64
  es_rng rng;      // the generator that Gymnasium gives an env for that integer
} es_seed;

// One call's work. Every array has a row per env of the pool, so index it by ids[i].
typedef struct es_call {
  const void *constants;  // es_family.constants
  void *scratch;          // this thread's scratch_size bytes: 64-byte aligned, zero at first
  int32_t thread;         // from 0 to the pool's thread count - 1

  int32_t count;  // at least 1
  const int32_t *ids;
  char *envs;  // use es_env
  size_t env_stride;

  // For step. Choices are in range and controls are finite, though maybe out of bounds.
  const int32_t *choices;      // one per env, if choice_count > 0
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

  int32_t step_ns;  // a rough cost of one env step, to size the batches
  int32_t lanes;    // batches are multiples of this where possible; 0 means 1

  // Stores the seed, quickly: this runs on the user's thread. A reset of this env follows.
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

#endif
