#include "envs/classic/classic.h"

static void seed(const void *constants, void *env, const es_seed *given) {
  (void)constants;
  ((classic_env *)env)->rng = given->rng;
}

es_family es_classic_family(es_classic_task task, const es_classic_constants *constants) {
  static const es_family *const tasks[] = {
      [ES_ACROBOT] = &es_acrobot,
      [ES_CARTPOLE] = &es_cartpole,
      [ES_MOUNTAIN_CAR] = &es_mountain_car,
      [ES_MOUNTAIN_CAR_CONTINUOUS] = &es_mountain_car_continuous,
      [ES_PENDULUM] = &es_pendulum,
  };
  es_family family = *tasks[task];
  family.abi = ES_FAMILY_ABI;
  family.constants = constants;
  if (family.env_size == 0) family.env_size = sizeof(classic_env);
  family.option_count = 2;
  family.seed = seed;
  return family;
}
