// CartPole: a pole hinged on a cart, after Barto, Sutton and Anderson (1983).
#include "envs/classic/classic.h"

enum { POSITION, VELOCITY, ANGLE, SPIN, STATE_SIZE };

static const double GRAVITY = 9.8, CART_MASS = 1.0, POLE_MASS = 0.1, HALF_LENGTH = 0.5;
static const double PUSH[] = {-10.0, 10.0};
static const double TIME_STEP = 0.02, MAX_POSITION = 2.4, MAX_ANGLE = 12 * 2 * M_PI / 360;

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    classic_env *env = es_env(call, call->ids[i]);
    const double *bounds = classic_options(call, call->ids[i]);
    for (int k = 0; k < STATE_SIZE; k++) {
      env->state[k] = es_rng_uniform(&env->rng, bounds[0], bounds[1]);
    }
  }
}

enum { BLOCK = 64 };

// A block of envs by columns, so that the four divisions of a step are vectorised and overlap.
typedef struct block {
  double sine[BLOCK], cosine[BLOCK], spin[BLOCK], push[BLOCK];
  double acceleration[BLOCK], angular_acceleration[BLOCK];
} block;

static void accelerate(block *envs, int32_t count) {
  const double mass = POLE_MASS + CART_MASS, moment = POLE_MASS * HALF_LENGTH;
  for (int32_t i = 0; i < count; i++) {
    double sine = envs->sine[i], cosine = envs->cosine[i], spin = envs->spin[i];
    double drive = (envs->push[i] + moment * (spin * spin) * sine) / mass;
    double inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * (cosine * cosine) / mass);
    double angular = (GRAVITY * sine - cosine * drive) / inertia;
    envs->angular_acceleration[i] = angular;
    envs->acceleration[i] = drive - moment * angular * cosine / mass;
  }
}

static void step_block(const es_call *call, const int32_t *ids, int32_t count) {
  block envs;
  for (int32_t i = 0; i < count; i++) {
    const double *state = ((const classic_env *)es_env(call, ids[i]))->state;
    envs.sine[i] = sin(state[ANGLE]);
    envs.cosine[i] = cos(state[ANGLE]);
    envs.spin[i] = state[SPIN];
    envs.push[i] = PUSH[call->choices[ids[i]]];
  }
  accelerate(&envs, count);

  bool sparse = ((const es_classic_constants *)call->constants)->sutton_barto_reward;
  const double reward_by_fall[] = {sparse ? 0.0 : 1.0, sparse ? -1.0 : 1.0};
  for (int32_t i = 0; i < count; i++) {
    double *state = ((classic_env *)es_env(call, ids[i]))->state;
    state[POSITION] += TIME_STEP * state[VELOCITY];
    state[VELOCITY] += TIME_STEP * envs.acceleration[i];
    state[ANGLE] += TIME_STEP * state[SPIN];
    state[SPIN] += TIME_STEP * envs.angular_acceleration[i];
    bool fell = (fabs(state[POSITION]) > MAX_POSITION) | (fabs(state[ANGLE]) > MAX_ANGLE);
    call->rewards[ids[i]] = reward_by_fall[fell];
    call->terminated[ids[i]] = fell;
  }
}

static void step(const es_call *call) {
  for (int32_t first = 0; first < call->count; first += BLOCK) {
    int32_t left = call->count - first;
    step_block(call, call->ids + first, left < BLOCK ? left : BLOCK);
  }
}

static void observe(const es_call *call, void *rows) {
  float *row = rows;
  for (int32_t i = 0; i < call->count; i++, row += STATE_SIZE) {
    const classic_env *env = es_env(call, call->ids[i]);
    for (int k = 0; k < STATE_SIZE; k++) row[k] = (float)env->state[k];
  }
}

const es_family es_cartpole = {.observation_size = STATE_SIZE * sizeof(float),
                               .choice_count = 2,
                               .step_ns = 30,
                               .reset = reset,
                               .step = step,
                               .observe = observe};
