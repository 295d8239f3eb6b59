// The physics of a group of envs, one per lane. It is compiled once per geometry and vector path.
#ifndef ENVSCALE_LANES_STEPPER_H
#define ENVSCALE_LANES_STEPPER_H

#include "envscale/family.h"

#include "common/simd.h"
#include "envs/mujoco/engine.h"

#include "lanes/ray/api.h"

#include "lanes/api.h"

#define ES_LANES_MAX_WIDTH 8

typedef struct es_lanes_stepper {
  int32_t width;
  // A thread's scratch is 64-byte aligned, is zero at first, and serves one model.
  size_t (*scratch_size)(const es_lanes_model *model);
  // `count` is from 1 to `width`.
  void (*run)(const es_lanes_model *model, void *scratch, const es_lanes_job *job,
              es_lanes_env *envs, int32_t count);
} es_lanes_stepper;

ES_SIMD_DECLARE(const es_lanes_stepper, es_lanes_planar);
ES_SIMD_DECLARE(const es_lanes_stepper, es_lanes_spatial);

static inline const es_lanes_stepper *es_lanes_stepper_for(const es_lanes_model *model,
                                                           es_simd simd) {
  return model->is_planar ? ES_SIMD_PICK(simd, es_lanes_planar)
                          : ES_SIMD_PICK(simd, es_lanes_spatial);
}

#endif
