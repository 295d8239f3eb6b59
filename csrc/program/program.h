// Runs a task's programs, which es_mujoco_verify has accepted, for a group of envs.
#ifndef ENVSCALE_PROGRAM_PROGRAM_H
#define ENVSCALE_PROGRAM_PROGRAM_H

#include "envscale/family.h"

#include "common/mt19937.h"
#include "common/simd.h"
#include "program/api.h"

// The arguments of mj_ray for several rays of one env.
typedef struct es_mujoco_rays {
  int32_t count, bodyexclude;
  uint32_t groups;          // a bit for each group of moving geoms, then six for the static ones
  const double *pnt, *vec;  // three for each ray
  double *dist;
} es_mujoco_rays;

// An engine sets the rules, the scratch, the requested arrays and the physics. es_mujoco_attach
// sets the rest.
typedef struct es_mujoco_machine {
  const es_mujoco_rules *rules;
  double *arrays[ES_MUJOCO_MAX_ARRAYS];
  es_rng *rng;
  es_mt19937 *twister;  // NULL if the env draws from `rng`
  bool was_float32;

  // Does an instruction that needs the physics. NULL in an engine that refuses such tasks.
  int (*physics)(void *engine, const es_mujoco_instruction *instruction);
  // At the env's present state. Returns NULL, or why it failed.
  const char *(*cast)(const struct es_mujoco_machine *machine, const es_mujoco_rays *rays);
  void *engine;

  // What a run leaves.
  const char *failure;  // NULL, or why the env failed
  double reward;
  bool terminated;
} es_mujoco_machine;

typedef void es_mujoco_interpreter(const es_mujoco_program *program, es_mujoco_machine *machines,
                                   int32_t count);
ES_SIMD_DECLARE(es_mujoco_interpreter, es_mujoco_interpret);

// For each of `count` envs, whose machines share the rules and the scratch. That is 64-byte
// aligned, and keeps nothing from one run to the next.
static inline void es_mujoco_run(const es_mujoco_program *program, es_mujoco_machine *machines,
                                 int32_t count) {
  ES_SIMD_PICK(machines->rules->simd, es_mujoco_interpret)(program, machines, count);
}

#endif
