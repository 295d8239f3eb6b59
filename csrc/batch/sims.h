#ifndef ENVSCALE_BATCH_SIMS_H
#define ENVSCALE_BATCH_SIMS_H

#include "lanes/stepper.h"

#include "pool/api.h"

#include "batch/api.h"

static inline double *es_sims_state(const es_sims *sims, int32_t id) {
  return sims->states + (size_t)id * sims->state_size;
}

#endif
