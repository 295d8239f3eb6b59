// What the classic-control tasks share. Each repeats its reference's operations in their order.
#ifndef ENVSCALE_CLASSIC_H
#define ENVSCALE_CLASSIC_H

#include <math.h>

#include "envscale/family.h"

#include "envs/classic/api.h"

// Stored in saved states, and read by the Python side to render.
typedef struct classic_env {
  double state[4];
  es_rng rng;
} classic_env;

extern const es_family es_acrobot, es_cartpole, es_mountain_car, es_mountain_car_continuous,
    es_pendulum;

static inline const double *classic_options(const es_call *call, int32_t id) {
  const es_classic_constants *constants = call->constants;
  return call->options ? call->options + 2 * (size_t)id : constants->default_options;
}

static inline double clip(double value, double low, double high) {
  return value < low ? low : value > high ? high : value;
}

#endif
