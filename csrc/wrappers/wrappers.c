#include "wrappers/wrappers.h"

const es_wrapper_kernels *es_wrapper_kernels_for(es_simd simd) {
  return ES_SIMD_PICK(simd, es_wrapper_kernels);
}
