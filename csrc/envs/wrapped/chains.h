// One env's values through a chain of wrappers.
#ifndef ENVSCALE_WRAPPED_CHAINS_H
#define ENVSCALE_WRAPPED_CHAINS_H

#include "envscale/family.h"
// The cffi headers, which include nothing themselves.
#include "envs/wrapped/api.h"
#include "pool/api.h"

typedef struct es_outcome {
  double reward;
  bool terminated, truncated;
} es_outcome;

// Returns the reward.
double es_wrap_outcome(const es_wrapper_chain *chain, char *env, int32_t id, es_outcome outcome,
                       double *infos);
void es_wrap_begin_episode(const es_wrapper_chain *chain, char *env, int32_t id);
// The result is in the env or in `scratch`. `input` may be the start of `scratch`.
const void *es_wrap_observation(const es_wrapper_chain *chain, char *env, bool is_reset,
                                const void *input, char *scratch);

#endif
