// Acrobot: two links with a motor at the elbow, with the dynamics of Sutton and Barto's book.
#include <string.h>

#include "envs/classic/classic.h"

enum { SHOULDER, ELBOW, SHOULDER_SPIN, ELBOW_SPIN, STATE_SIZE };
enum { OBSERVATION_SIZE = 6 };

typedef struct acrobot_env {
  classic_env base;
  float observation[OBSERVATION_SIZE];
} acrobot_env;

static const double GRAVITY = 9.8, TIME_STEP = 0.2;
static const double MAX_SHOULDER_SPIN = 4 * M_PI, MAX_ELBOW_SPIN = 9 * M_PI;
// Wrapping subtracts one turn at a time, as the reference does, so it needs an end.
static const double MAX_ANGLE = 1e7;

static float apply(es_numpy_loop loop, float value) {
  float result;
  char *arrays[] = {(char *)&value, (char *)&result};
  const intptr_t length = 1, strides[] = {sizeof value, sizeof result};
  loop.run(arrays, &length, strides, loop.data);
  return result;
}

static void reset(const es_call *call) {
  const es_classic_constants *constants = call->constants;
  for (int32_t i = 0; i < call->count; i++) {
    acrobot_env *env = es_env(call, call->ids[i]);
    const double *bounds = classic_options(call, call->ids[i]);
    double *state = env->base.state;
    for (int k = 0; k < STATE_SIZE; k++) {
      state[k] = (float)es_rng_uniform(&env->base.rng, bounds[0], bounds[1]);
    }
    for (int joint = SHOULDER; joint <= ELBOW; joint++) {
      env->observation[2 * joint] = apply(constants->float32_cos, (float)state[joint]);
      env->observation[2 * joint + 1] = apply(constants->float32_sin, (float)state[joint]);
      env->observation[4 + joint] = (float)state[SHOULDER_SPIN + joint];
    }
  }
}

// Both links have mass, length and moment of inertia 1, and their centre halfway.
static void differentiate(const double *state, double torque, double *rates) {
  double shoulder_spin = state[SHOULDER_SPIN], elbow_spin = state[ELBOW_SPIN];
  double cosine = cos(state[ELBOW]), sine = sin(state[ELBOW]);
  double inertia = 0.25 + (1.25 + cosine) + 1 + 1;
  double coupling = (0.25 + 0.5 * cosine) + 1;
  double elbow_bias = 0.5 * GRAVITY * cos(state[SHOULDER] + state[ELBOW] - M_PI / 2);
  double shoulder_bias = -0.5 * pow(elbow_spin, 2) * sine - elbow_spin * shoulder_spin * sine +
                         1.5 * GRAVITY * cos(state[SHOULDER] - M_PI / 2) + elbow_bias;
  double elbow_torque =
      torque + coupling / inertia * shoulder_bias - 0.5 * pow(shoulder_spin, 2) * sine - elbow_bias;
  rates[SHOULDER] = shoulder_spin;
  rates[ELBOW] = elbow_spin;
  rates[ELBOW_SPIN] = elbow_torque / (1.25 - pow(coupling, 2) / inertia);
  rates[SHOULDER_SPIN] = -(coupling * rates[ELBOW_SPIN] + shoulder_bias) / inertia;
}

static void runge_kutta(double *state, double torque) {
  const double reach[] = {TIME_STEP / 2, TIME_STEP / 2, TIME_STEP};
  double rates[4][STATE_SIZE], probe[STATE_SIZE];
  differentiate(state, torque, rates[0]);
  for (int stage = 0; stage < 3; stage++) {
    for (int k = 0; k < STATE_SIZE; k++) probe[k] = state[k] + reach[stage] * rates[stage][k];
    differentiate(probe, torque, rates[stage + 1]);
  }
  for (int k = 0; k < STATE_SIZE; k++) {
    state[k] += TIME_STEP / 6 * (rates[0][k] + 2 * rates[1][k] + 2 * rates[2][k] + rates[3][k]);
  }
}

static double wrap(double angle) {
  while (angle > M_PI) angle -= 2 * M_PI;
  while (angle < -M_PI) angle += 2 * M_PI;
  return angle;
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    acrobot_env *env = es_env(call, id);
    double *state = env->base.state;
    runge_kutta(state, call->choices[id] - 1);
    if (!(fabs(state[SHOULDER]) < MAX_ANGLE && fabs(state[ELBOW]) < MAX_ANGLE)) {
      es_fail(call, id, "the simulation diverged; reset with narrower bounds");
      continue;
    }
    state[SHOULDER_SPIN] = clip(state[SHOULDER_SPIN], -MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN);
    state[ELBOW_SPIN] = clip(state[ELBOW_SPIN], -MAX_ELBOW_SPIN, MAX_ELBOW_SPIN);
    double cosines[2];
    for (int joint = SHOULDER; joint <= ELBOW; joint++) {
      state[joint] = wrap(state[joint]);
      cosines[joint] = cos(state[joint]);
      env->observation[2 * joint] = (float)cosines[joint];
      env->observation[2 * joint + 1] = (float)sin(state[joint]);
      env->observation[4 + joint] = (float)state[SHOULDER_SPIN + joint];
    }
    bool raised = -cosines[SHOULDER] - cos(state[ELBOW] + state[SHOULDER]) > 1;
    call->rewards[id] = raised ? 0 : -1;
    call->terminated[id] = raised;
  }
}

static void observe(const es_call *call, void *rows) {
  for (int32_t i = 0; i < call->count; i++) {
    const acrobot_env *env = es_env(call, call->ids[i]);
    memcpy((float *)rows + i * OBSERVATION_SIZE, env->observation, sizeof env->observation);
  }
}

const es_family es_acrobot = {.env_size = sizeof(acrobot_env),
                              .observation_size = OBSERVATION_SIZE * sizeof(float),
                              .choice_count = 3,
                              .step_ns = 700,
                              .reset = reset,
                              .step = step,
                              .observe = observe};
