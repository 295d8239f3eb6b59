// The interpreter, compiled once per vector path. No operation mixes lanes, and each rounds as
// IEEE 754 says, so an env's bits depend neither on the path nor on the rest of its group.
#include <math.h>
#include <string.h>

#include "program/draws.h"
#include "program/program.h"

#if defined(__AVX512F__)
#define WIDTH 8
#elif defined(__AVX2__)
#define WIDTH 4
#else
#define WIDTH 2
#endif

#define EACH_LANE _Pragma("GCC unroll 8") for (int lane = 0; lane < WIDTH; lane++)

enum { MOST_JUMPS = 100000, BATCH = 64 };

typedef double vec __attribute__((vector_size(WIDTH * sizeof(double))));
typedef int64_t mask __attribute__((vector_size(WIDTH * sizeof(double))));
typedef float singles __attribute__((vector_size(WIDTH * sizeof(float))));
typedef const es_mujoco_operands *operands;

// Up to one env for each lane. Spare lanes compute, but touch no env.
typedef struct group {
  const es_mujoco_rules *rules;
  es_mujoco_machine *machines;
  int count;
  vec *registers;
} group;

static inline vec splat(double x) {
  vec result = {0};
  EACH_LANE result[lane] = x;
  return result;
}

static inline vec choose(mask which, vec yes, vec no) {
  return (vec)((which & (mask)yes) | (~which & (mask)no));
}

static inline vec truth(mask which) { return (vec)(which & (mask)splat(1)); }

static inline vec square_root(vec x) {
  EACH_LANE x[lane] = sqrt(x[lane]);
  return x;
}

// Without the instruction fma is a call, which spare lanes are not worth.
static inline vec fused(vec a, vec b, vec c, int count) {
#ifdef FP_FAST_FMA
  count = WIDTH;
#endif
  EACH_LANE if (lane < count) c[lane] = fma(a[lane], b[lane], c[lane]);
  return c;
}

static inline vec look_up(const double *table, int32_t length, vec index) {
  EACH_LANE index[lane] = table[index[lane] > 0 && index[lane] < length ? (int32_t)index[lane] : 0];
  return index;
}

static inline void load(group own, int32_t array, operands first, operands end) {
  const double *rows[WIDTH];
  EACH_LANE rows[lane] = own.machines[lane < own.count ? lane : 0].arrays[array];
  for (operands each = first; each < end; each++) {
    vec values = {0};
    EACH_LANE values[lane] = rows[lane][each->a];
    own.registers[each->to] = values;
  }
}

static inline void store(group own, int32_t array, operands first, operands end) {
  for (int lane = 0; lane < own.count; lane++) {
    if (own.machines[lane].failure) continue;
    double *row = own.machines[lane].arrays[array];
    for (operands each = first; each < end; each++) row[each->to] = own.registers[each->a][lane];
  }
}

static inline void copy(group own, const es_mujoco_instruction *now, operands first, operands end) {
  for (int lane = 0; lane < own.count; lane++) {
    if (own.machines[lane].failure) continue;
    double *to = own.machines[lane].arrays[now->detail];
    const double *from = own.machines[lane].arrays[now->other];
    for (operands each = first; each < end; each++) {
      if (each->b == 1) {
        to[each->to] = from[each->a];
      } else {
        memmove(to + each->to, from + each->a, (size_t)each->b * sizeof(double));
      }
    }
  }
}

// NumPy takes another path, which may round otherwise, for arrays that it thinks overlap. So the
// rows are never full.
#define DEFINE_APPLY(name, real)                                                            \
  static void name(group own, const es_mujoco_ufunc *ufunc, operands first, operands end) { \
    real rows[3][BATCH * WIDTH + 8];                                                        \
    intptr_t count = 0;                                                                     \
    for (operands each = first; each < end; each++) {                                       \
      for (int lane = 0; lane < own.count; lane++, count++) {                               \
        rows[0][count] = (real)own.registers[each->a][lane];                                \
        rows[1][count] = (real)own.registers[each->b][lane];                                \
      }                                                                                     \
    }                                                                                       \
    char *arrays[] = {(char *)rows[0], (char *)rows[1], (char *)rows[2]};                   \
    const intptr_t strides[] = {sizeof(real), sizeof(real), sizeof(real)};                  \
    ufunc->loop(arrays, &count, strides, ufunc->data);                                      \
    const real *result = rows[ufunc->inputs];                                               \
    for (operands each = first; each < end; each++, result += own.count) {                  \
      vec values = {0};                                                                     \
      EACH_LANE values[lane] = result[lane < own.count ? lane : 0];                         \
      own.registers[each->to] = values;                                                     \
    }                                                                                       \
  }

DEFINE_APPLY(apply_to_doubles, double)
DEFINE_APPLY(apply_to_floats, float)

static void apply(group own, const es_mujoco_ufunc *ufunc, operands first, operands end) {
  while (first < end) {
    operands next = end - first > BATCH ? first + BATCH : end;
    (ufunc->is_float32 ? apply_to_floats : apply_to_doubles)(own, ufunc, first, next);
    first = next;
  }
}

static double draw(const es_mujoco_machine *machine, const es_mujoco_instruction *now) {
  es_mt19937 *twister = machine->twister;
  if (!twister) return es_numpy_normal(machine->rules->standard_normal, machine->rng);
  if (now->operation == ES_MUJOCO_RANDOM) return es_numpy_legacy_double(twister);
  if (now->operation == ES_MUJOCO_INTEGER) {
    return es_numpy_legacy_integer(twister, (uint32_t)now->detail);
  }
  double *spare = machine->arrays[ES_MUJOCO_MEMORY] + now->detail;
  return es_numpy_legacy_normal(twister, &spare[0], &spare[1]);
}

static void draw_all(group own, const es_mujoco_instruction *now, operands first, operands end) {
  for (int lane = 0; lane < own.count; lane++) {
    const es_mujoco_machine *machine = &own.machines[lane];
    if (machine->twister || now->operation != ES_MUJOCO_RANDOM) {
      for (operands each = first; each < end; each++) {
        own.registers[each->to][lane] = draw(machine, now);
      }
      continue;
    }
    es_rng rng = *machine->rng;
    for (operands each = first; each < end; each++) {
      own.registers[each->to][lane] = es_rng_double(&rng);
    }
    *machine->rng = rng;
  }
}

static inline void require_finite(group own, operands first, operands end) {
  mask suspect = {0};
  for (operands each = first; each < end; each++) {
    vec value = own.registers[each->a];
    suspect |= (mask)(value - value);
  }
  for (int lane = 0; lane < own.count; lane++) {
    const char **failure = &own.machines[lane].failure;
    for (operands each = first; suspect[lane] && !*failure && each < end; each++) {
      if (!isfinite(own.registers[each->a][lane])) *failure = own.rules->messages[each->b];
    }
  }
}

static void cast(group own, const es_mujoco_instruction *now, operands first, double *room) {
  int32_t count = now->count / 2;
  double *pnt = room, *vector = pnt + 3 * count, *dist = vector + 3 * count;
  es_mujoco_rays rays = {count, now->other, (uint32_t)now->detail, pnt, vector, dist};
  for (int lane = 0; lane < own.count; lane++) {
    es_mujoco_machine *machine = &own.machines[lane];
    for (int32_t i = 0; i < now->count; i++) {
      double *to = (i % 2 ? vector : pnt) + 3 * (i / 2);
      to[0] = own.registers[first[i].a][lane];
      to[1] = own.registers[first[i].b][lane];
      to[2] = own.registers[first[i].c][lane];
    }
    if (!machine->failure) machine->failure = machine->cast(machine, &rays);
    for (int32_t i = 0; i < count; i++) {
      own.registers[first[2 * i].to][lane] = machine->failure ? -1 : dist[i];
    }
  }
}

static void simulate(group own, const es_mujoco_instruction *now, operands first) {
  for (int lane = 0; lane < own.count; lane++) {
    es_mujoco_machine *machine = &own.machines[lane];
    if (!machine->physics) machine->failure = "this engine cannot step the physics in a reset";
    own.registers[first->to][lane] = machine->failure ? 0 : machine->physics(machine->engine, now);
  }
}

#define A (own.registers[each->a])
#define B (own.registers[each->b])
#define C (own.registers[each->c])
#define EACH(expression)                                                                \
  for (operands each = first; each < end; each++) own.registers[each->to] = expression; \
  break

static void run(const es_mujoco_program *program, const group own) {
  const double *constants = own.rules->constants;
  const es_mujoco_instruction *next = program->instructions, *last = next + program->length;
  for (int jumps = 0; next < last;) {
    const es_mujoco_instruction *now = next++;
    operands first = program->operands + now->first, end = first + now->count;
    // clang-format off
    switch ((es_mujoco_operation)now->operation) {
      case ES_MUJOCO_CONSTANT: EACH(splat(constants[each->a]));
      case ES_MUJOCO_LOAD: load(own, now->detail, first, end); break;
      case ES_MUJOCO_STORE: store(own, now->detail, first, end); break;
      case ES_MUJOCO_COPY: copy(own, now, first, end); break;
      case ES_MUJOCO_LOOKUP: EACH(look_up(constants + each->b, each->c, A));
      case ES_MUJOCO_NEGATE: EACH(-A);
      case ES_MUJOCO_ABSOLUTE: EACH((vec)((mask)A & INT64_MAX));
      case ES_MUJOCO_SQRT: EACH(square_root(A));
      case ES_MUJOCO_TO_FLOAT32:
        EACH(__builtin_convertvector(__builtin_convertvector(A, singles), vec));
      case ES_MUJOCO_ADD: EACH(A + B);
      case ES_MUJOCO_SUBTRACT: EACH(A - B);
      case ES_MUJOCO_MULTIPLY: EACH(A * B);
      case ES_MUJOCO_DIVIDE: EACH(A / B);
      case ES_MUJOCO_MINIMUM: EACH(choose((mask)(B < A) | (mask)(B != B), B, A));
      case ES_MUJOCO_MAXIMUM: EACH(choose((mask)(B > A) | (mask)(B != B), B, A));
      case ES_MUJOCO_LESS: EACH(truth((mask)(A < B)));
      case ES_MUJOCO_LESS_EQUAL: EACH(truth((mask)(A <= B)));
      case ES_MUJOCO_EQUAL: EACH(truth((mask)(A == B)));
      case ES_MUJOCO_NOT_EQUAL: EACH(truth((mask)(A != B)));
      case ES_MUJOCO_UFUNC: apply(own, &own.rules->ufuncs[now->detail], first, end); break;
      case ES_MUJOCO_SELECT: EACH(choose((mask)(A != 0), B, C));
      case ES_MUJOCO_FMA: EACH(fused(A, B, C, own.count));
      case ES_MUJOCO_RANDOM:
      case ES_MUJOCO_NORMAL:
      case ES_MUJOCO_INTEGER: draw_all(own, now, first, end); break;
      case ES_MUJOCO_WAS_FLOAT32: {
        vec flags = {0};
        EACH_LANE flags[lane] = own.machines[lane < own.count ? lane : 0].was_float32;
        EACH(flags);
      }
      case ES_MUJOCO_REQUIRE_FINITE: require_finite(own, first, end); break;
      case ES_MUJOCO_FINISH:
        for (int lane = 0; lane < own.count; lane++) {
          own.machines[lane].reward = own.registers[first->a][lane];
          own.machines[lane].terminated = own.registers[first->b][lane] != 0;
        }
        break;
      case ES_MUJOCO_CAST:
        cast(own, now, first, (double *)(own.registers + program->register_count));
        break;
      case ES_MUJOCO_JUMP:
        if (own.machines->failure) return;
        if (own.registers[first->a][0] == 0) break;
        if (++jumps > MOST_JUMPS) {
          own.machines->failure = "the task found no starting pose that is free of contacts";
          return;
        }
        next = program->instructions + now->detail;
        break;
      case ES_MUJOCO_FORWARD:
      case ES_MUJOCO_COLLIDE:
      case ES_MUJOCO_SETTLE: simulate(own, now, first); break;
    }
    // clang-format on
  }
}

void ES_SIMD_NAME(es_mujoco_interpret)(const es_mujoco_program *program,
                                       es_mujoco_machine *machines, int32_t count) {
  for (int32_t i = 0; i < count; i++) {
    machines[i].failure = NULL;
    machines[i].reward = 0;
    machines[i].terminated = false;
  }
  if (!program->length) return;
  vec *registers = (vec *)machines->arrays[ES_MUJOCO_SCRATCH];
  int32_t width = program->jumps ? 1 : WIDTH;
  for (int32_t first = 0; first < count; first += width) {
    // A jump may pass over the instruction that sets a register.
    if (program->jumps) memset(registers, 0, (size_t)program->register_count * sizeof(vec));
    int32_t lanes = count - first < width ? count - first : width;
    run(program, (group){machines->rules, machines + first, lanes, registers});
  }
}
