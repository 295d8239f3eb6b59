// Random programs, a third of them damaged, through the verifier and the interpreter.
//
// Each array is an allocation of its exact size, or NULL while an engine would not have it ready,
// so the sanitizers see any access that the verifier should have refused. An accepted program must
// give the same values on every vector path, in groups of any size, whatever the scratch held.
#include <math.h>
#include <string.h>

#include "check.h"
#include "program/program.h"

enum { ROUNDS = 3000, ENVS = 9, LENGTH = 24, MOST_COUNT = 4, REGISTERS = 6, SIZE = 5 };
enum { MODEL = ES_MUJOCO_REQUESTED, OUTPUT, ARRAY_COUNT, OPERATION_COUNT = ES_MUJOCO_SETTLE + 1 };
enum { SCRATCH = REGISTERS * ES_MUJOCO_MAX_LANES + MOST_COUNT / 2 * ES_MUJOCO_RAY_SIZE };

static const double CONSTANTS[SIZE] = {1, -0.0, 2.5, 1e300, -3};
static const char *const MESSAGES[] = {"first", "second"};
static const es_mujoco_request REQUESTS[] = {{SIZE, false}, {SIZE, true}};

static int32_t below(es_rng *rng, int32_t end) {
  return (int32_t)(es_rng_next(rng) % (uint64_t)end);
}

static void add_doubles(char **arrays, const intptr_t *count, const intptr_t *strides, void *data) {
  (void)strides, (void)data;
  double **rows = (double **)arrays;
  for (intptr_t i = 0; i < *count; i++) rows[2][i] = rows[0][i] + 2 * rows[1][i];
}

static void halve_floats(char **arrays, const intptr_t *count, const intptr_t *strides,
                         void *data) {
  (void)strides, (void)data;
  for (intptr_t i = 0; i < *count; i++) ((float *)arrays[1])[i] = ((float *)arrays[0])[i] / 2;
}

static const es_mujoco_ufunc UFUNCS[] = {{add_doubles, NULL, 2, false},
                                         {halve_floats, NULL, 1, true}};

// NumPy's bitgen_t begins with the generator's state.
static double standard_normal(void *source) { return es_rng_double(*(es_rng **)source) - 0.5; }

typedef struct env {
  double *arrays[ARRAY_COUNT];
  es_rng rng;
  es_mt19937 twister;
  es_mujoco_machine *machine;
} env;

static int physics(void *engine, const es_mujoco_instruction *instruction) {
  env *self = engine;
  if (instruction->operation == ES_MUJOCO_FORWARD) {
    self->machine->arrays[OUTPUT] = self->arrays[OUTPUT];
  }
  return self->arrays[ES_MUJOCO_STATE][0] > 0;
}

static const char *cast(const es_mujoco_machine *machine, const es_mujoco_rays *rays) {
  for (int32_t i = 0; i < rays->count; i++) rays->dist[i] = rays->pnt[3 * i] - rays->vec[3 * i + 2];
  return machine->arrays[ES_MUJOCO_STATE][1] > 0.45 ? "a ray failed" : NULL;
}

static int32_t size_of(int array) { return array == ES_MUJOCO_TRACKED ? 2 : SIZE; }

typedef struct code {
  es_mujoco_instruction instructions[LENGTH];
  es_mujoco_operands operands[LENGTH * MOST_COUNT];
} code;

// An instruction with small numbers everywhere, which the verifier may or may not accept.
static void draw_instruction(es_rng *rng, code *own, int32_t number) {
  es_mujoco_instruction *now = &own->instructions[number];
  *now = (es_mujoco_instruction){below(rng, OPERATION_COUNT), number * MOST_COUNT,
                                 1 + below(rng, MOST_COUNT), below(rng, ARRAY_COUNT),
                                 below(rng, ARRAY_COUNT)};
  for (int32_t i = 0; i < MOST_COUNT; i++) {
    own->operands[now->first + i] = (es_mujoco_operands){
        below(rng, REGISTERS), below(rng, REGISTERS), below(rng, REGISTERS), below(rng, REGISTERS)};
  }
}

static void draw_program(es_rng *rng, es_mujoco_rules *rules, es_mujoco_program *program,
                         code *own) {
  *program = (es_mujoco_program){
      own->instructions,   own->operands, 0,
      LENGTH * MOST_COUNT, REGISTERS,     .jumps = program == &rules->start && below(rng, 2)};
  while (program->length < LENGTH) {
    draw_instruction(rng, own, program->length++);
    if (es_mujoco_verify(rules)) program->length--;
  }
  for (int32_t i = 1; i < LENGTH; i++) {
    if (own->instructions[i].operation != ES_MUJOCO_JUMP) continue;
    // Seldom backwards, since such loops take long to end.
    own->instructions[i].detail = below(rng, 20) ? i + 1 + below(rng, LENGTH - i) : i - 1;
  }
}

static void damage(es_rng *rng, es_mujoco_program *program, code *own) {
  static const int32_t odd[] = {-1, 0, SIZE, REGISTERS, ARRAY_COUNT, 1 << 20, INT32_MAX, INT32_MIN};
  int32_t value = odd[below(rng, sizeof odd / sizeof *odd)];
  int32_t where = below(rng, 20);
  if (where == 0) {
    program->register_count = value;
  } else if (where == 1) {
    program->jumps = !program->jumps;
  } else {
    size_t size = where % 2 ? sizeof own->instructions : sizeof *own;
    memcpy((char *)own + sizeof value * (size_t)below(rng, (int32_t)(size / sizeof value)), &value,
           sizeof value);
  }
}

typedef struct results {
  double values[ENVS][ARRAY_COUNT][SIZE], rewards[ENVS];
  uint64_t next_draws[ENVS];
  size_t failures[ENVS];  // the lengths of their messages
  bool terminated[ENVS];
} results;

// Which NaN an operation gives is the compiler's choice.
static double canonical(double value) { return isnan(value) ? NAN : value; }

static void open_env(const es_mujoco_rules *rules, const es_mujoco_program *program, int id,
                     env *self, es_mujoco_machine *machine) {
  self->rng = (es_rng){(uint64_t)id, 1, 3, 5};
  self->machine = machine;
  if (!rules->standard_normal) es_mt_seed(&self->twister, (uint32_t)id);
  *machine = (es_mujoco_machine){.rules = rules,
                                 .rng = &self->rng,
                                 .twister = rules->standard_normal ? NULL : &self->twister,
                                 .was_float32 = id % 2,
                                 .physics = physics,
                                 .cast = cast,
                                 .engine = self};
  for (int array = ES_MUJOCO_STATE; array < ARRAY_COUNT; array++) {
    double *values = self->arrays[array] = malloc((size_t)size_of(array) * sizeof(double));
    for (int i = 0; i < size_of(array); i++) values[i] = es_rng_uniform(&self->rng, -4, 0.5);
    machine->arrays[array] = values;
  }
  machine->arrays[ES_MUJOCO_CONSTANTS] = (double *)CONSTANTS;
  if (program == &rules->start || program == &rules->before) machine->arrays[OUTPUT] = NULL;
  if (program == &rules->start || program == &rules->observe) {
    machine->arrays[ES_MUJOCO_CONTROLS] = NULL;
  }
}

static void run(const es_mujoco_rules *rules, const es_mujoco_program *program, int group_size,
                es_rng *rng, results *out) {
  env envs[ENVS];
  es_mujoco_machine machines[ENVS];
  void *room = NULL;
  CHECK(!posix_memalign(&room, 64, SCRATCH * sizeof(double)));
  double *scratch = room;
  for (int id = 0; id < ENVS; id++) {
    open_env(rules, program, id, &envs[id], &machines[id]);
    machines[id].arrays[ES_MUJOCO_SCRATCH] = scratch;
  }
  for (int first = 0; first < ENVS; first += group_size) {
    for (int i = 0; i < SCRATCH; i++) scratch[i] = es_rng_double(rng);
    es_mujoco_run(program, machines + first, ENVS - first < group_size ? ENVS - first : group_size);
  }
  memset(out, 0, sizeof *out);
  for (int id = 0; id < ENVS; id++) {
    for (int array = ES_MUJOCO_STATE; array < ARRAY_COUNT; array++) {
      for (int i = 0; i < size_of(array); i++) {
        out->values[id][array][i] = canonical(envs[id].arrays[array][i]);
      }
      free(envs[id].arrays[array]);
    }
    out->rewards[id] = canonical(machines[id].reward);
    out->next_draws[id] = es_rng_next(&envs[id].rng);
    out->failures[id] = machines[id].failure ? strlen(machines[id].failure) : 0;
    out->terminated[id] = machines[id].terminated;
  }
  free(scratch);
}

static es_mujoco_rules empty_rules(bool has_twister) {
  return (es_mujoco_rules){.constants = CONSTANTS,
                           .ufuncs = UFUNCS,
                           .messages = MESSAGES,
                           .requests = REQUESTS,
                           .action_count = SIZE,
                           .state_count = SIZE,
                           .observation_count = SIZE,
                           .memory_count = SIZE,
                           .info_count = SIZE,
                           .scratch_count = SCRATCH,
                           .constant_count = SIZE,
                           .ufunc_count = 2,
                           .message_count = 2,
                           .request_count = 2,
                           .standard_normal = has_twister ? NULL : standard_normal};
}

int main(void) {
  es_rng rng = {1, 2, 3, 4};
  int uses[OPERATION_COUNT] = {0}, refused = 0, failed = 0;
  code *own = malloc(sizeof *own);
  for (int round = 0; round < ROUNDS; round++) {
    es_mujoco_rules rules = empty_rules(below(&rng, 4) == 0);
    es_mujoco_program *all[] = {&rules.start, &rules.observe, &rules.before, &rules.step};
    es_mujoco_program *program = all[round % 4];
    draw_program(&rng, &rules, program, own);
    CHECK(!es_mujoco_verify(&rules));
    if (round % 3 == 0) damage(&rng, program, own);
    if (es_mujoco_verify(&rules)) {
      refused++;
      continue;
    }
    for (int i = 0; i < LENGTH; i++) uses[own->instructions[i].operation]++;
    results alone, together, untouched;
    run(&rules, &(es_mujoco_program){0}, 1, &rng, &untouched);
    run(&rules, program, 1, &rng, &alone);
    for (int id = 0; id < ENVS; id++) {
      failed += alone.failures[id] > 0;
      CHECK(!memcmp(alone.values[id][ES_MUJOCO_CONTROLS], untouched.values[id][ES_MUJOCO_CONTROLS],
                    sizeof(double[SIZE])));
      CHECK(!memcmp(alone.values[id][MODEL], untouched.values[id][MODEL], sizeof(double[SIZE])));
    }
    for (int simd = ES_SIMD_PORTABLE; simd <= (int)es_best_simd(); simd++) {
      rules.simd = (es_simd)simd;
      run(&rules, program, 1 + below(&rng, ENVS), &rng, &together);
      CHECK(!memcmp(&alone, &together, sizeof alone));
    }
  }
  free(own);
  CHECK(refused > ROUNDS / 10 && failed > ROUNDS / 20);
  for (int operation = 0; operation < OPERATION_COUNT; operation++) CHECK(uses[operation] > 5);
}
