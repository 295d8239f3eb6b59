// Wrapped and mixed families give the same results on one thread and on many, under the sanitizers.
// tests/tasks/test_builders.py compares their values with Gymnasium's.
#include <string.h>

#include "envs/wrapped/chains.h"
#include "tests/check.h"

enum { ENVS = 300, STEPS = 40, TIME_LIMIT = 7, FRAMES = 3 };

// A point that moves by its control, at its variant's speed.
static void seed(const void *constants, void *env, const es_seed *value) {
  (void)constants;
  *(double *)env = (double)value->value;
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) *(double *)es_env(call, call->ids[i]) /= 2;
}

static void step(const es_call *call) {
  CHECK(*(const void **)call->scratch == call->constants);
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    double speed = *(const double *)call->constants, *copy = (double *)call->spare + id;
    *copy = speed * call->controls[id];
    *(double *)es_env(call, id) += *copy;
    call->rewards[id] = *copy;
    call->infos[id] = speed;
  }
}

static void observe(const es_call *call, void *rows) {
  for (int32_t i = 0; i < call->count; i++) {
    ((double *)rows)[i] = *(double *)es_env(call, call->ids[i]);
  }
}

static bool open_thread(const void *constants, void *scratch, int32_t thread) {
  (void)thread;
  *(const void **)scratch = constants;
  return true;
}

typedef struct results {
  float observations[ENVS][FRAMES];
  double rewards[ENVS], infos[ENVS][4];
} results;

static void run(int32_t threads, results *out) {
  static const double speeds[] = {1, 3}, low = -1, high = 1;
  es_family variants[2];
  for (int i = 0; i < 2; i++) {
    variants[i] = (es_family){.abi = ES_FAMILY_ABI,
                              .constants = &speeds[i],
                              .env_size = 8,
                              .scratch_size = 8,
                              .spare_size = 8,
                              .observation_size = 8,
                              .control_count = 1,
                              .info_count = 1,
                              .step_ns = 20000,
                              .seed = seed,
                              .reset = reset,
                              .step = step,
                              .observe = observe,
                              .open_thread = open_thread};
  }
  int32_t variant_of[ENVS];
  double actions[ENVS], started[ENVS];
  for (int32_t id = 0; id < ENVS; id++) variant_of[id] = id % 3 == 0, actions[id] = 2;
  es_mixed mixed = {variants, 2, variant_of, 64, 64};

  const double zero = 0;
  es_wrapper clip = {ES_WRAP_CLIP_ACTION, .count = 1,       .low = &low,
                     .high = &high,       .at_zero = &zero, .at_negative_zero = &zero};
  es_wrapper record = {ES_WRAP_RECORD_EPISODE, 16, .time_limit = TIME_LIMIT, .column = 1,
                       .started = started};
  es_wrapper seeing[] = {{ES_WRAP_CAST, .count = 1, .type = ES_FLOAT64, .cast_type = ES_FLOAT32},
                         {ES_WRAP_STACK_FRAMES, 32, .frame_size = 4, .frames = FRAMES}};
  es_wrapped wrapped = {.inner = es_mixed_family(&mixed),
                        .actions = {.wrappers = &clip, .count = 1},
                        .outcomes = {.wrappers = &record, .count = 1},
                        .observations = {seeing, 2, 8, 4 * FRAMES, 16},
                        .time_limit = TIME_LIMIT,
                        .info_count = 4,
                        .env_size = 48,
                        .episode = 8,
                        .observation = 32};
  es_family family = es_wrapped_family(&wrapped);
  es_handle pool;
  es_pool_config config = {
      .family = &family, .num_envs = ENVS, .num_threads = threads, .max_episode_steps = TIME_LIMIT};
  CHECK(es_pool_open(&config, &pool) == ES_OK);

  void *observations = out->observations, *infos = out->infos;
  es_batch batch = {ENVS, &observations, out->rewards, .infos = &infos};
  uint32_t first_seed = 0;
  CHECK(es_pool_reset(pool, &(es_reset){.seeds = &first_seed, .seed_words = 1}, &batch) == ES_OK);
  for (int count = 1; count < STEPS; count++) {
    CHECK(es_pool_step(pool, actions, ES_FLOAT64, &batch) == ES_OK);
  }
  CHECK(es_pool_close(pool) == ES_OK);

  // The last step ended an episode.
  for (int32_t id = 0; id < ENVS; id++) {
    double speed = speeds[variant_of[id]], *info = out->infos[id];
    CHECK(out->rewards[id] == speed && info[0] == speed);
    CHECK(info[1] == speed * TIME_LIMIT && info[2] == TIME_LIMIT);
    CHECK(out->observations[id][FRAMES - 1] - out->observations[id][0] == (FRAMES - 1) * speed);
    info[3] = 0;  // its seconds
  }
}

int main(void) {
  static results alone, together;
  run(1, &alone);
  run(5, &together);
  CHECK(memcmp(&alone, &together, sizeof alone) == 0);
  return 0;
}
