// Checking and copying actions. This runs on the calling thread alone, so the loops are kept free
// of branches for the compiler to vectorise.
#include <string.h>

#include "pool/pool.h"

bool es_pool_stage_int64(es_pool *pool, const int64_t *actions, const int32_t *ids, int32_t count) {
  int32_t *restrict choices = pool->choices;
  const uint64_t last = (uint64_t)pool->family.choice_count - 1;
  uint64_t signs = 0;  // the top bit is set by an action below 0 or above the last
  if (ids) {
    for (int32_t i = 0; i < count; i++) {
      signs |= (uint64_t)actions[i] | (last - (uint64_t)actions[i]);
      choices[ids[i]] = (int32_t)actions[i];
    }
  } else {
    for (int32_t i = 0; i < count; i++) {
      signs |= (uint64_t)actions[i] | (last - (uint64_t)actions[i]);
      choices[i] = (int32_t)actions[i];
    }
  }
  return signs >> 63 == 0;
}

static bool all_finite(const double *values, size_t count) {
  // Only the exponent of infinity and NaN, all ones, carries into the top bit.
  const uint64_t exponent = 0x7FF0000000000000u, one = 0x0010000000000000u;
  uint64_t carries = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t bits;
    memcpy(&bits, &values[i], sizeof bits);
    carries |= (bits & exponent) + one;
  }
  return carries >> 63 == 0;
}

static bool stage_controls(es_pool *pool, const void *actions, bool is_float32, const int32_t *ids,
                           int32_t count) {
  // Without ids, all envs are one run of values.
  size_t runs = ids ? (size_t)count : 1, envs_per_run = ids ? 1 : (size_t)count;
  size_t length = envs_per_run * (size_t)pool->family.control_count;
  bool finite = true;
  for (size_t run = 0; run < runs; run++) {
    size_t first = ids ? (size_t)ids[run] : 0;
    double *restrict controls = pool->controls + first * (size_t)pool->family.control_count;
    if (is_float32) {
      const float *values = (const float *)actions + run * length;
      for (size_t i = 0; i < length; i++) controls[i] = values[i];
    } else {
      memcpy(controls, (const double *)actions + run * length, length * sizeof *controls);
    }
    memset(pool->was_float32 + first, is_float32, envs_per_run);
    finite &= all_finite(controls, length);
  }
  return finite;
}

bool es_pool_stage_float32(es_pool *pool, const float *actions, const int32_t *ids, int32_t count) {
  return stage_controls(pool, actions, true, ids, count);
}

bool es_pool_stage_float64(es_pool *pool, const double *actions, const int32_t *ids,
                           int32_t count) {
  return stage_controls(pool, actions, false, ids, count);
}
