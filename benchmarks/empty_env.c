// An env that does nothing, so that what is left is the pool's own cost.
#include "envscale/family.h"

static void seed(const void *constants, void *env, const es_seed *given) {
  (void)constants, (void)env, (void)given;
}

static void nothing(const es_call *call) { (void)call; }

static void observe(const es_call *call, void *rows) { (void)call, (void)rows; }

#define EMPTY_FAMILY(claimed_ns) \
  {.abi = ES_FAMILY_ABI,         \
   .env_size = 8,                \
   .observation_size = 4,        \
   .choice_count = 2,            \
   .step_ns = claimed_ns,        \
   .seed = seed,                 \
   .reset = nothing,             \
   .step = nothing,              \
   .observe = observe}

// Shared out as CartPole is, in chunks of 256, and as Ant is, one env at a time.
const es_family in_chunks = EMPTY_FAMILY(30);
const es_family one_by_one = EMPTY_FAMILY(100000);
