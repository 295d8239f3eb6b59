// The physics of a group of envs, one per lane. It is compiled once per geometry and vector path.
//
// group.h moves envs into lanes, and forward.h is mj_forward. constraint.h finds the limits and
// floor contacts that some lane has, and collision/ all other contacts. solver.h repeats a Newton
// step until the set of active constraints holds still. That step is one pass of the
// articulated-body algorithm (tree.h), which fits whatever acts on one link or joint; coupling.h
// and link_pairs.h add what acts between links. Only vector.h differs between the vector paths.
//
// Names are MuJoCo's (D, aref, jar) and Featherstone's (S, U, Dinv). To follow another field of
// the model, add it to es_lanes_fields in api.h, read it in params.c, and take it off _FEATURES in
// mujoco/lanes/fields.py.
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
