// The stepper for robots that stay in a vertical plane.
#include "lanes/planar.h"

#include "lanes/group.h"

const es_lanes_stepper ES_SIMD_NAME(es_lanes_planar) = {WIDTH, scratch_size, run_group};
