// The physics of a group of envs, one per lane. It is compiled once per geometry and vector path.
#ifndef ENVSCALE_LANES_STEPPER_H
#define ENVSCALE_LANES_STEPPER_H

#include "envscale/family.h"

#include "common/simd.h"
#include "envs/lanes/api.h"

#define ES_LANES_MAX_WIDTH 8

// `count` is from 1 to `width`. `scratch` is 64-byte aligned, and zero at first.
typedef struct es_lanes_stepper {
  int32_t width;
  size_t scratch_size;
  void (*advance)(const es_lanes_model *model, void *scratch, es_lanes_env *envs, int32_t count,
                  int32_t steps);
  // Writes tracked_position from qpos, and zero contact forces. Planar steppers have none.
  void (*locate)(const es_lanes_model *model, void *scratch, es_lanes_env *envs, int32_t count);
} es_lanes_stepper;

ES_SIMD_DECLARE(const es_lanes_stepper, es_lanes_planar);
ES_SIMD_DECLARE(const es_lanes_stepper, es_lanes_spatial);

#endif
