// The mountain car of Moore (1990), with three pushes or a continuous one.
#include "envs/classic/classic.h"

// The continuous car's state is float64 after a reset and float32 after a step.
enum { POSITION, VELOCITY, IS_FLOAT32 };

static const double LEFT_WALL = -1.2, RIGHT_WALL = 0.6, MAX_SPEED = 0.07, GRAVITY = 0.0025;

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    classic_env *env = es_env(call, call->ids[i]);
    const double *bounds = classic_options(call, call->ids[i]);
    env->state[POSITION] = es_rng_uniform(&env->rng, bounds[0], bounds[1]);
    env->state[VELOCITY] = env->state[IS_FLOAT32] = 0;
  }
}

static void step_discrete(const es_call *call) {
  const double push = 0.001, goal = 0.5;
  double goal_velocity = ((const es_classic_constants *)call->constants)->goal_velocity;
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    double *state = ((classic_env *)es_env(call, id))->state;
    double change = (call->choices[id] - 1) * push + cos(3 * state[POSITION]) * -GRAVITY;
    double velocity = clip(state[VELOCITY] + change, -MAX_SPEED, MAX_SPEED);
    double position = clip(state[POSITION] + velocity, LEFT_WALL, RIGHT_WALL);
    if (position == LEFT_WALL && velocity < 0) velocity = 0;
    state[POSITION] = position;
    state[VELOCITY] = velocity;
    call->rewards[id] = -1;
    call->terminated[id] = position >= goal && velocity >= goal_velocity;
  }
}

// The continuous reference mixes Python floats with NumPy scalars, so the precision of each
// operation depends on the path taken. It is that of the operand that comes later in this list.
typedef enum precision { PYTHON_FLOAT, FLOAT32, FLOAT64 } precision;

typedef struct scalar {
  double value;
  precision kind;
} scalar;

static scalar plain(double value) { return (scalar){value, PYTHON_FLOAT}; }

static precision wider(scalar a, scalar b) { return a.kind > b.kind ? a.kind : b.kind; }

static scalar add(scalar a, scalar b) {
  precision kind = wider(a, b);
  return (scalar){kind == FLOAT32 ? (float)a.value + (float)b.value : a.value + b.value, kind};
}

static scalar multiply(scalar a, double factor) {
  return (scalar){a.kind == FLOAT32 ? (float)a.value * (float)factor : a.value * factor, a.kind};
}

// A Python float as it is seen in a comparison with `other`.
static double beside(scalar other, double value) {
  return other.kind == FLOAT32 ? (float)value : value;
}

static scalar limit(scalar a, double low, double high) {
  return a.value > beside(a, high) ? plain(high) : a.value < beside(a, low) ? plain(low) : a;
}

static void step_continuous(const es_call *call) {
  const double power = 0.0015, goal = 0.45;
  double goal_velocity = ((const es_classic_constants *)call->constants)->goal_velocity;
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    double *state = ((classic_env *)es_env(call, id))->state;
    precision kind = state[IS_FLOAT32] != 0 ? FLOAT32 : FLOAT64;
    scalar position = {state[POSITION], kind}, velocity = {state[VELOCITY], kind};
    scalar action = {call->controls[id], call->was_float32[id] ? FLOAT32 : FLOAT64};

    double slope = GRAVITY * cos(multiply(position, 3).value);
    scalar change = add(multiply(limit(action, -1, 1), power), plain(-slope));
    velocity = limit(add(velocity, change), -MAX_SPEED, MAX_SPEED);
    position = limit(add(position, velocity), LEFT_WALL, RIGHT_WALL);
    if (position.value == beside(position, LEFT_WALL) && velocity.value < 0) velocity = plain(0);

    bool arrived = position.value >= beside(position, goal) &&
                   velocity.value >= beside(velocity, goal_velocity);
    state[POSITION] = (float)position.value;
    state[VELOCITY] = (float)velocity.value;
    state[IS_FLOAT32] = 1;
    call->rewards[id] = (arrived ? 100 : 0) - pow(action.value, 2) * 0.1;
    call->terminated[id] = arrived;
  }
}

static void observe(const es_call *call, void *rows) {
  float *row = rows;
  for (int32_t i = 0; i < call->count; i++, row += 2) {
    const classic_env *env = es_env(call, call->ids[i]);
    row[POSITION] = (float)env->state[POSITION];
    row[VELOCITY] = (float)env->state[VELOCITY];
  }
}

const es_family es_mountain_car = {.observation_size = 2 * sizeof(float),
                                   .choice_count = 3,
                                   .step_ns = 30,
                                   .reset = reset,
                                   .step = step_discrete,
                                   .observe = observe};

const es_family es_mountain_car_continuous = {.observation_size = 2 * sizeof(float),
                                              .control_count = 1,
                                              .step_ns = 60,
                                              .reset = reset,
                                              .step = step_continuous,
                                              .observe = observe};
