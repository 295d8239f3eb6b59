#ifndef ENVSCALE_WRAPPERS_H
#define ENVSCALE_WRAPPERS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/simd.h"
#include "wrappers/api.h"

ES_SIMD_DECLARE(const es_wrapper_kernels, es_wrapper_kernels);

#endif
