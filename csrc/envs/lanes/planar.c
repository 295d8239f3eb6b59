// The stepper for robots that stay in a vertical plane.
#include "envs/lanes/planar.h"

#include "envs/lanes/group.h"

const es_lanes_stepper ES_SIMD_NAME(es_lanes_planar) = {
    .width = WIDTH,
    .scratch_size = sizeof(workspace),
    .advance = advance_group,
};
