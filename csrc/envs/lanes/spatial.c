// The stepper for any robot.
#include "envs/lanes/spatial.h"

#include "envs/lanes/group.h"

const es_lanes_stepper ES_SIMD_NAME(es_lanes_spatial) = {WIDTH, scratch_size, run_group};
