// A walk on a grid, with every kind of field. tests/pool/test_fields.py has the same in Python.
#include "envscale/family.h"

typedef struct walker {
  es_rng rng;
  int32_t position[2], steps;
} walker;

typedef struct view {
  uint8_t is_home;
  double distance;
  int16_t position[2];
} view;

enum { STEPS, MOVE, START = MOVE + 2, LENGTH, INFOS };

static void seed(const void *constants, void *env, const es_seed *given) {
  ((walker *)env)->rng = given->rng;
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    walker *env = es_env(call, call->ids[i]);
    *env = (walker){env->rng};
    env->position[0] = (int32_t)es_rng_uniform(&env->rng, -3, 3);
    call->infos[call->ids[i] * INFOS + START] = env->position[0];
  }
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    walker *env = es_env(call, id);
    double *info = call->infos + id * INFOS;
    for (int k = 0; k < 2; k++) {
      info[MOVE + k] = call->choices[2 * id + k] - 1;
      env->position[k] += call->choices[2 * id + k] - 1;
    }
    info[STEPS] = ++env->steps + 0x1p40;
    call->rewards[id] = env->position[0];
    call->terminated[id] = env->position[1] > 3;
    if (call->terminated[id]) info[LENGTH] = env->steps;
  }
}

static void observe(const es_call *call, void *rows) {
  for (int32_t i = 0; i < call->count; i++) {
    const int32_t *at = ((const walker *)es_env(call, call->ids[i]))->position;
    ((view *)rows)[i] = (view){at[0] == 0, at[0] * 0.5 + at[1], {at[0], at[1]}};
  }
}

static const es_field fields[] = {
    {"action", ES_ACTION, ES_INT32, 2, .choice_counts = (const int32_t[]){3, 4}},
    {"steps", ES_INFO, ES_INT64, 1, STEPS},
    {"move", ES_INFO, ES_INT8, 2, MOVE},
    {"start", ES_INFO, ES_FLOAT32, 1, START, .when = ES_ON_RESET},
    {"won/length", ES_INFO, ES_INT32, 1, LENGTH, .when = ES_IF_FLAGGED, .flag_column = LENGTH},
    {"where/position", ES_OBSERVATION, ES_INT16, 2, offsetof(view, position)},
    {"where/distance", ES_OBSERVATION, ES_FLOAT64, 1, offsetof(view, distance)},
    {"is_home", ES_OBSERVATION, ES_UINT8, 1, offsetof(view, is_home)}};

#define WALKER(count)                \
  {.abi = ES_FAMILY_ABI,             \
   .env_size = sizeof(walker),       \
   .observation_size = sizeof(view), \
   .info_count = INFOS,              \
   .seed = seed,                     \
   .reset = reset,                   \
   .step = step,                     \
   .observe = observe,               \
   .fields = fields,                 \
   .field_count = count}

const es_family named = WALKER(8);
const es_family in_order = WALKER(5);  // the observation's layout follows from its space
