// The stepper for any robot.
#include "lanes/spatial.h"

#include "lanes/group.h"

const es_lanes_stepper ES_SIMD_NAME(es_lanes_spatial) = {WIDTH, scratch_size, run_group};
