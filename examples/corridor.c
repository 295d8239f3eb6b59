// An env in C: walk left or right until you reach an end. Only the right end pays.
// corridor.py builds and runs it.
#include "envscale/family.h"

enum { HALF_LENGTH = 5 };

typedef struct corridor {
  es_rng rng;
  int32_t position;
} corridor;

static void seed(const void *constants, void *env, const es_seed *given) {
  (void)constants;
  ((corridor *)env)->rng = given->rng;
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    corridor *env = es_env(call, call->ids[i]);
    env->position = (int32_t)es_rng_uniform(&env->rng, -3, 3);
  }
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    corridor *env = es_env(call, id);
    env->position += call->choices[id] ? 1 : -1;
    call->rewards[id] = env->position == HALF_LENGTH;
    call->terminated[id] = env->position == HALF_LENGTH || env->position == -HALF_LENGTH;
    call->infos[id] = HALF_LENGTH - env->position;
  }
}

static void observe(const es_call *call, void *rows) {
  for (int32_t i = 0; i < call->count; i++) {
    const corridor *env = es_env(call, call->ids[i]);
    ((float *)rows)[i] = (float)env->position;
  }
}

static bool is_valid(const void *constants, const void *env) {
  (void)constants;
  int32_t position = ((const corridor *)env)->position;
  return position >= -HALF_LENGTH && position <= HALF_LENGTH;
}

const es_family corridor_family = {
    .abi = ES_FAMILY_ABI,
    .env_size = sizeof(corridor),
    .observation_size = sizeof(float),
    .choice_count = 2,
    .info_count = 1,
    .seed = seed,
    .reset = reset,
    .step = step,
    .observe = observe,
    .is_valid = is_valid,
};
