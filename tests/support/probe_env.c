// An env that misbehaves on request. It observes its number of steps and the stepping thread.
#include <unistd.h>

#include "envscale/family.h"

enum { WORK, FAIL, SLEEP_50_MS, SLEEP_3_S_IN_A_WORKER, CHOICES };

typedef struct probe {
  int64_t steps, thread;
} probe;

static void seed(const void *constants, void *env, const es_seed *given) {}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) *(probe *)es_env(call, call->ids[i]) = (probe){0};
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    probe *env = es_env(call, id);
    *env = (probe){env->steps + 1, call->thread};
    call->rewards[id] = 1;
    if (call->choices[id] == FAIL) es_fail(call, id, "asked to fail");
    if (call->choices[id] == SLEEP_50_MS) usleep(50000);
    if (call->choices[id] == SLEEP_3_S_IN_A_WORKER && call->thread != 0) sleep(3);
  }
}

static void observe(const es_call *call, void *rows) {
  for (int32_t i = 0; i < call->count; i++)
    ((probe *)rows)[i] = *(probe *)es_env(call, call->ids[i]);
}

#define PROBE(guess_ns)               \
  {.abi = ES_FAMILY_ABI,              \
   .env_size = sizeof(probe),         \
   .observation_size = sizeof(probe), \
   .choice_count = CHOICES,           \
   .step_ns = guess_ns,               \
   .seed = seed,                      \
   .reset = reset,                    \
   .step = step,                      \
   .observe = observe}

const es_family probe_family = PROBE(1000000);
const es_family modest_family = PROBE(5);
const es_family future_family = {.abi = ES_FAMILY_ABI + 1};
