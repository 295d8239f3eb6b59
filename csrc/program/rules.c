#include "program/rules.h"

#include <string.h>

static void store_seed(const void *constants, void *bytes, const es_seed *seed) {
  const es_mujoco_rules *rules = constants;
  es_mujoco_env *env = bytes;
  env->rng = seed->rng;
  es_mt19937 *twister = es_mujoco_twister(rules, env);
  if (twister) es_mt_seed(twister, (uint32_t)seed->value);
  double *memory = es_mujoco_memory(rules, env);
  int32_t end = rules->memory_count - rules->parameter_count;
  for (int32_t i = 0; i < end; i++) memory[i] = rules->initial_memory[i];
}

static void observe(const es_call *call, void *rows) {
  const es_mujoco_rules *rules = call->constants;
  size_t count = (size_t)rules->observation_count;
  for (int32_t i = 0; i < call->count; i++) {
    const double *values = es_mujoco_observation(rules, es_env(call, call->ids[i]));
    if (rules->observes_float32) {
      float *row = (float *)rows + (size_t)i * count;
      for (size_t k = 0; k < count; k++) row[k] = (float)values[k];
    } else {
      memcpy((double *)rows + (size_t)i * count, values, count * sizeof(double));
    }
  }
}

// With an even increment the generator may be stuck, and a draw that rejects values never ends.
// MuJoCo checks the state itself.
static bool is_valid(const void *constants, const void *env) {
  (void)constants;
  return ((const es_mujoco_env *)env)->rng.increment_low & 1;
}

es_family es_mujoco_family(const es_mujoco_rules *rules) {
  int32_t doubles =
      2 * rules->state_count + rules->observation_count + rules->nu + rules->memory_count;
  size_t twister_size = rules->standard_normal ? 0 : sizeof(es_mt19937);
  size_t value_size = rules->observes_float32 ? sizeof(float) : sizeof(double);
  return (es_family){
      .abi = ES_FAMILY_ABI,
      .constants = rules,
      .env_size = sizeof(es_mujoco_env) + (size_t)doubles * sizeof(double) + twister_size,
      .observation_size = (size_t)rules->observation_count * value_size,
      .choice_count = rules->choice_count,
      .control_count = rules->choice_count ? 0 : rules->action_count,
      .info_count = rules->info_count,
      .seed = store_seed,
      .observe = observe,
      .is_valid = is_valid,
  };
}
