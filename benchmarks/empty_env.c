// An env that does nothing, so that what is left is the pool's own cost.
#include "envscale/family.h"

static void seed(const void *constants, void *env, const es_seed *given) {
  (void)constants, (void)env, (void)given;
}

static void nothing(const es_call *call) { (void)call; }

static void observe(const es_call *call, void *rows) { (void)call, (void)rows; }

const es_family empty = {.abi = ES_FAMILY_ABI,
                         .env_size = 8,
                         .observation_size = 4,
                         .choice_count = 2,
                         .seed = seed,
                         .reset = nothing,
                         .step = nothing,
                         .observe = observe};
