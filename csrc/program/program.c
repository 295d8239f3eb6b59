#include "program/program.h"

#include <string.h>

#include "program/numpy_math.h"

enum { MOST_JUMPS = 100000 };

static inline double *address(const es_mujoco_machine *machine, es_mujoco_operand operand) {
  return machine->arrays[operand.array] + operand.start;
}

static void copy(double *restrict to, const double *restrict from, int count) {
  memcpy(to, from, (size_t)count * sizeof *to);
}

static void clip_all(double *restrict to, const double *restrict from, int count, double low,
                     double high) {
  for (int i = 0; i < count; i++) to[i] = clip(from[i], low, high);
}

static bool all_inside(const double *values, int count, double low, double high) {
  bool inside = true;
  for (int i = 0; i < count; i++) inside &= (low < values[i]) & (values[i] < high);
  return inside;
}

static double action_cost(const double *action, int count, double weight, bool was_float32,
                          bool weighs_in_float32) {
  if (!was_float32) return weight * es_numpy_sum_of_squares(action, count, -INFINITY, INFINITY);
  float sum = es_numpy_sum_of_squares32(action, count, -INFINITY, INFINITY);
  return weighs_in_float32 ? (float)weight * sum : weight * sum;
}

// NumPy takes another path, which may round otherwise, for arrays that it thinks overlap.
static double apply(const es_mujoco_ufunc *ufunc, double a, double b) {
  double apart[3][4] = {{a}, {b}};
  char *arrays[] = {(char *)apart[0], (char *)apart[1], (char *)apart[2]};
  const intptr_t count = 1, strides[] = {sizeof a, sizeof a, sizeof a};
  ufunc->loop(arrays, &count, strides, ufunc->data);
  return apart[ufunc->inputs][0];
}

static double uniform(const es_mujoco_machine *machine) {
  return machine->twister ? es_numpy_legacy_double(machine->twister) : es_rng_double(machine->rng);
}

static double normal(const es_mujoco_machine *machine, double *spare) {
  if (machine->twister) return es_numpy_legacy_normal(machine->twister, &spare[0], &spare[1]);
  return es_numpy_normal(machine->rules->standard_normal, machine->rng);
}

#define A (a[i * now->a.stride])
#define B (address(machine, now->b)[i * now->b.stride])
#define C (address(machine, now->c)[i * now->c.stride])
#define FIRST(operand) (*address(machine, now->operand))
// Most instructions have one element, which is worth a path without a loop.
#define EACH(expression)                                                   \
  if (count == 1) {                                                        \
    const int i = 0;                                                       \
    to[i] = (expression);                                                  \
  } else {                                                                 \
    for (int i = 0; i < count; i++) to[i * now->to.stride] = (expression); \
  }                                                                        \
  break

static bool run(const es_mujoco_program *program, const es_mujoco_machine *machine) {
  const es_mujoco_instruction *next = program->instructions, *end = next + program->length;
  for (int jumps = 0; next < end;) {
    const es_mujoco_instruction *now = next++;
    double *to = address(machine, now->to), *a = address(machine, now->a), sum = 0;
    int count = now->count;
    // clang-format off
    switch ((es_mujoco_operation)now->operation) {
      case ES_MUJOCO_COPY:
        if (count > 1 && now->to.stride == 1 && now->a.stride == 1) {
          copy(to, a, count);
          break;
        }
        EACH(A);
      case ES_MUJOCO_NEGATE: EACH(-A);
      case ES_MUJOCO_ABSOLUTE: EACH(fabs(A));
      case ES_MUJOCO_SQRT: EACH(sqrt(A));
      case ES_MUJOCO_ADD: EACH(A + B);
      case ES_MUJOCO_SUBTRACT: EACH(A - B);
      case ES_MUJOCO_MULTIPLY: EACH(A * B);
      case ES_MUJOCO_DIVIDE: EACH(A / B);
      case ES_MUJOCO_POWER: EACH(pow(A, B));
      case ES_MUJOCO_LESS: EACH(A < B);
      case ES_MUJOCO_LESS_EQUAL: EACH(A <= B);
      case ES_MUJOCO_SELECT: EACH(A ? B : C);
      case ES_MUJOCO_CLIP:
        if (now->to.stride == 1 && now->a.stride == 1) {
          clip_all(to, a, count, FIRST(b), FIRST(c));
          break;
        }
        EACH(clip(A, FIRST(b), FIRST(c)));
      case ES_MUJOCO_UFUNC: EACH(apply(&machine->rules->ufuncs[now->detail], A, B));
      case ES_MUJOCO_DOT:
        for (int i = 0; i < count; i++) sum += A * B;
        *to = sum;
        break;
      case ES_MUJOCO_FUSED_DOT:
        for (int i = 0; i < count; i++) sum = fma(A, B, sum);
        *to = sum;
        break;
      case ES_MUJOCO_SUM_OF_SQUARES:
        *to = es_numpy_sum_of_squares(a, count, FIRST(b), FIRST(c));
        break;
      case ES_MUJOCO_ALL_INSIDE:
        *to = all_inside(a, count, FIRST(b), FIRST(c));
        break;
      case ES_MUJOCO_ACTION_COST:
        *to = action_cost(a, count, FIRST(b), machine->was_float32, now->detail);
        break;
      case ES_MUJOCO_RANDOM: EACH(uniform(machine));
      case ES_MUJOCO_NORMAL: EACH(normal(machine, a));
      case ES_MUJOCO_INTEGER: EACH(es_numpy_legacy_integer(machine->twister, (uint32_t)now->detail));
      case ES_MUJOCO_JUMP:
        if (!*a) break;
        if (++jumps > MOST_JUMPS) return false;
        next = program->instructions + now->detail;
        break;
      case ES_MUJOCO_FORWARD:
      case ES_MUJOCO_COLLIDE:
      case ES_MUJOCO_SETTLE:
        *to = machine->physics(machine->engine, now);
        break;
    }
    // clang-format on
  }
  return true;
}

void es_mujoco_run(const es_mujoco_program *program, es_mujoco_machine *machines, int32_t count) {
  for (es_mujoco_machine *machine = machines; machine < machines + count; machine++) {
    bool ends = run(program, machine);
    machine->failure = ends ? NULL : "the task found no starting pose that is free of contacts";
    machine->reward = machine->arrays[ES_MUJOCO_SCRATCH][0];
    machine->terminated = machine->arrays[ES_MUJOCO_SCRATCH][1];
  }
}
