#include "program/rules.h"

#include <string.h>

static void store_seed(const void *constants, void *bytes, const es_seed *seed) {
  const es_mujoco_rules *rules = constants;
  es_mujoco_env *env = bytes;
  env->rng = seed->rng;
  es_mt19937 *twister = es_mujoco_twister(rules, env);
  if (twister) es_mt_seed(twister, (uint32_t)seed->value);
  double *memory = es_mujoco_memory(rules, env);
  for (int32_t i = 0; i < rules->memory_count; i++) memory[i] = rules->initial_memory[i];
}

static void observe(const es_call *call, void *rows) {
  const es_mujoco_rules *rules = call->constants;
  size_t size = (size_t)rules->observation_count * sizeof(double);
  for (int32_t i = 0; i < call->count; i++) {
    es_mujoco_env *env = es_env(call, call->ids[i]);
    memcpy((char *)rows + (size_t)i * size, es_mujoco_observation(rules, env), size);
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
  return (es_family){
      .abi = ES_FAMILY_ABI,
      .constants = rules,
      .env_size = sizeof(es_mujoco_env) + (size_t)doubles * sizeof(double) + twister_size,
      .observation_size = (size_t)rules->observation_count * sizeof(double),
      .control_count = rules->action_count,
      .info_count = rules->info_count,
      .seed = store_seed,
      .observe = observe,
      .is_valid = is_valid,
  };
}
