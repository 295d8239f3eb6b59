#ifndef ENVSCALE_BATCH_SIMS_H
#define ENVSCALE_BATCH_SIMS_H

#include "lanes/stepper.h"

#include "pool/api.h"

#include "batch/api.h"

static inline double *es_sims_state(const es_sims *sims, int32_t id) {
  return sims->states + (size_t)id * sims->state_size;
}

// Writes them to the simulation's sensordata, at its own qpos if `qpos` is NULL. False if that met
// an error.
bool es_sims_read_rangefinders(const es_sims *sims, int32_t thread, int32_t id, const double *qpos);

#endif
