// Pendulum: swing a pole up with a weak motor.
#include "envs/classic/classic.h"

enum { ANGLE, SPIN, LAST_TORQUE };  // the last is for rendering: NaN after a reset

static const double MAX_SPIN = 8, MAX_TORQUE = 2, TIME_STEP = 0.05;

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    classic_env *env = es_env(call, call->ids[i]);
    const double *reach = classic_options(call, call->ids[i]);
    env->state[ANGLE] = es_rng_uniform(&env->rng, -reach[ANGLE], reach[ANGLE]);
    env->state[SPIN] = es_rng_uniform(&env->rng, -reach[SPIN], reach[SPIN]);
    env->state[LAST_TORQUE] = NAN;
  }
}

static double angle_from_top(double angle) {
  double turned = fmod(angle + M_PI, 2 * M_PI);
  return (turned < 0 ? turned + 2 * M_PI : turned) - M_PI;
}

static void step(const es_call *call) {
  double gravity = ((const es_classic_constants *)call->constants)->gravity;
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    double *state = ((classic_env *)es_env(call, id))->state;
    double torque = clip(call->controls[id], -MAX_TORQUE, MAX_TORQUE);
    bool narrow = call->was_float32[id];
    double effort = narrow ? 0.001f * powf((float)torque, 2) : 0.001 * pow(torque, 2);
    double drive = narrow ? 3.0f * (float)torque : 3.0 * torque;
    call->rewards[id] =
        -(pow(angle_from_top(state[ANGLE]), 2) + 0.1 * pow(state[SPIN], 2) + effort);

    double spin = state[SPIN] + (3 * gravity / 2 * sin(state[ANGLE]) + drive) * TIME_STEP;
    state[SPIN] = clip(spin, -MAX_SPIN, MAX_SPIN);
    state[ANGLE] += state[SPIN] * TIME_STEP;
    state[LAST_TORQUE] = torque;
  }
}

static void observe(const es_call *call, void *rows) {
  float *row = rows;
  for (int32_t i = 0; i < call->count; i++, row += 3) {
    const classic_env *env = es_env(call, call->ids[i]);
    row[0] = (float)cos(env->state[ANGLE]);
    row[1] = (float)sin(env->state[ANGLE]);
    row[2] = (float)env->state[SPIN];
  }
}

const es_family es_pendulum = {.observation_size = 3 * sizeof(float),
                               .control_count = 1,
                               .step_ns = 120,
                               .reset = reset,
                               .step = step,
                               .observe = observe};
