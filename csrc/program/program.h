// Runs a task's programs for one env at a time.
#ifndef ENVSCALE_PROGRAM_PROGRAM_H
#define ENVSCALE_PROGRAM_PROGRAM_H

#include "envscale/family.h"

#include "common/mt19937.h"
#include "program/api.h"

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
  void *engine;
} es_mujoco_machine;

// False if the program kept looping, as a search for a pose without contacts may.
bool es_mujoco_run(const es_mujoco_program *program, const es_mujoco_machine *machine);

#endif
