#ifndef ENVSCALE_MUJOCO_ENGINE_H
#define ENVSCALE_MUJOCO_ENGINE_H

#include "program/rules.h"

#include "envs/mujoco/api.h"

#endif
