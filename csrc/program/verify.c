// Checks all that the interpreter takes on trust, whatever made the programs.
#include <stdlib.h>

#include "program/program.h"

enum { MOST_SETTLING_STEPS = 100000, RAY_GROUP_BITS = 12, TRACKED_COUNT = 2 };

typedef struct check {
  const es_mujoco_rules *rules;
  const es_mujoco_program *program;
  bool *is_set;      // for each register, by the instructions so far
  bool has_outputs;  // whether the physics has run for this env, whichever way the jumps go
  bool has_jumped;
} check;

static bool fits(int64_t start, int64_t count, int64_t size) {
  return start >= 0 && count > 0 && start + count <= size;
}

static int32_t writable_size(const check *self, int32_t array) {
  switch (array) {
    case ES_MUJOCO_STATE:
      return self->rules->state_count;
    case ES_MUJOCO_TRACKED:
      return TRACKED_COUNT;
    case ES_MUJOCO_OBSERVATION:
      return self->rules->observation_count;
    case ES_MUJOCO_MEMORY:
      return self->rules->memory_count;
    case ES_MUJOCO_INFO:
      return self->rules->info_count;
    default:
      return 0;
  }
}

static int32_t readable_size(const check *self, int32_t array) {
  const es_mujoco_rules *rules = self->rules;
  if (array == ES_MUJOCO_CONSTANTS) return rules->constant_count;
  if (array == ES_MUJOCO_CONTROLS) {
    bool has_action = self->program == &rules->before || self->program == &rules->step;
    return has_action ? rules->action_count : 0;
  }
  if (fits((int64_t)array - ES_MUJOCO_REQUESTED, 1, rules->request_count)) {
    const es_mujoco_request *request = &rules->requests[array - ES_MUJOCO_REQUESTED];
    return request->is_output && !self->has_outputs ? 0 : request->size;
  }
  return array == ES_MUJOCO_INFO ? 0 : writable_size(self, array);
}

// How many of a, b and c are registers.
static int input_count(int32_t operation) {
  if (operation >= ES_MUJOCO_LOOKUP && operation <= ES_MUJOCO_TO_FLOAT32) return 1;
  if (operation >= ES_MUJOCO_ADD && operation <= ES_MUJOCO_UFUNC) return 2;
  switch (operation) {
    case ES_MUJOCO_STORE:
    case ES_MUJOCO_REQUIRE_FINITE:
    case ES_MUJOCO_JUMP:
      return 1;
    case ES_MUJOCO_FINISH:
      return 2;
    case ES_MUJOCO_SELECT:
    case ES_MUJOCO_FMA:
    case ES_MUJOCO_CAST:
      return 3;
    default:
      return 0;
  }
}

static bool has_result(int32_t operation) {
  return operation != ES_MUJOCO_STORE && operation != ES_MUJOCO_COPY &&
         operation != ES_MUJOCO_REQUIRE_FINITE && operation != ES_MUJOCO_FINISH &&
         operation != ES_MUJOCO_JUMP;
}

static bool has_good_details(const check *self, const es_mujoco_instruction *now) {
  const es_mujoco_rules *rules = self->rules;
  const es_mujoco_program *program = self->program;
  bool is_in_start = program == &rules->start && now->count == 1;
  switch (now->operation) {
    case ES_MUJOCO_UFUNC:
      return fits(now->detail, 1, rules->ufunc_count) &&
             fits(0, rules->ufuncs[now->detail].inputs, 2);
    case ES_MUJOCO_NORMAL:
      return rules->standard_normal || fits(now->detail, 2, rules->memory_count);
    case ES_MUJOCO_INTEGER:
      return !rules->standard_normal && now->detail >= 0;
    case ES_MUJOCO_CAST:
      return now->count % 2 == 0 && fits(now->detail, 1, 1 << RAY_GROUP_BITS) &&
             fits((int64_t)program->register_count * ES_MUJOCO_MAX_LANES,
                  (int64_t)(now->count / 2) * ES_MUJOCO_RAY_SIZE, rules->scratch_count);
    case ES_MUJOCO_JUMP:
      return is_in_start && program->jumps && now->detail >= 0 && now->detail <= program->length;
    case ES_MUJOCO_FORWARD:
    case ES_MUJOCO_COLLIDE:
      return is_in_start;
    case ES_MUJOCO_SETTLE:
      return is_in_start && self->has_outputs && fits(0, now->detail, MOST_SETTLING_STEPS);
    default:
      return now->operation >= 0 && now->operation <= ES_MUJOCO_SETTLE;
  }
}

static bool stays_in_arrays(const check *self, const es_mujoco_instruction *now,
                            const es_mujoco_operands *each) {
  switch (now->operation) {
    case ES_MUJOCO_CONSTANT:
      return fits(each->a, 1, self->rules->constant_count);
    case ES_MUJOCO_LOAD:
      return fits(each->a, 1, readable_size(self, now->detail));
    case ES_MUJOCO_STORE:
      return fits(each->to, 1, writable_size(self, now->detail));
    case ES_MUJOCO_COPY:
      return fits(each->to, each->b, writable_size(self, now->detail)) &&
             fits(each->a, each->b, readable_size(self, now->other));
    case ES_MUJOCO_LOOKUP:
      return fits(each->b, each->c, self->rules->constant_count);
    case ES_MUJOCO_REQUIRE_FINITE:
      return fits(each->b, 1, self->rules->message_count);
    default:
      return true;
  }
}

static const char *check_instruction(check *self, const es_mujoco_instruction *now) {
  const es_mujoco_program *program = self->program;
  if (!fits(now->first, now->count, program->operand_count)) return "operands are missing";
  if (!has_good_details(self, now)) return "an instruction is unknown, or out of place";
  const es_mujoco_operands *first = program->operands + now->first, *end = first + now->count;
  bool is_batched = now->operation == ES_MUJOCO_UFUNC || now->operation == ES_MUJOCO_CAST;
  for (const es_mujoco_operands *each = first; each < end; each++) {
    if (!stays_in_arrays(self, now, each)) return "an index is outside the env's arrays";
    const int32_t inputs[] = {each->a, each->b, each->c};
    for (int i = 0; i < input_count(now->operation); i++) {
      if (!fits(inputs[i], 1, program->register_count) || !self->is_set[inputs[i]]) {
        return "a register is read before it is set";
      }
    }
    if (!has_result(now->operation)) continue;
    if (!fits(each->to, 1, program->register_count)) return "a register does not exist";
    if (!is_batched) self->is_set[each->to] = true;
  }
  for (int32_t i = 0; is_batched && i < now->count; i += now->operation == ES_MUJOCO_CAST ? 2 : 1) {
    self->is_set[first[i].to] = true;
  }
  self->has_jumped |= now->operation == ES_MUJOCO_JUMP;
  self->has_outputs |= now->operation == ES_MUJOCO_FORWARD && !self->has_jumped;
  return NULL;
}

static const char *check_program(const es_mujoco_rules *rules, const es_mujoco_program *program) {
  int64_t needed = (int64_t)program->register_count * ES_MUJOCO_MAX_LANES;
  if (needed < 0 || needed > rules->scratch_count) return "the registers do not fit the scratch";
  if (program->length < 0) return "a program has a negative length";
  check self = {rules, program, calloc((size_t)program->register_count + 1, sizeof(bool)),
                .has_outputs = program == &rules->observe || program == &rules->step};
  const char *fault = self.is_set ? NULL : "out of memory";
  for (int32_t i = 0; !fault && i < program->length; i++) {
    fault = check_instruction(&self, &program->instructions[i]);
  }
  free(self.is_set);
  return fault;
}

const char *es_mujoco_verify(const es_mujoco_rules *rules) {
  if (!fits(rules->request_count, ES_MUJOCO_REQUESTED, ES_MUJOCO_MAX_ARRAYS)) {
    return "it reads too many of MuJoCo's arrays";
  }
  if (rules->parameter_count < 0 || rules->parameter_count > rules->memory_count) {
    return "the parameters do not fit the memory";
  }
  const es_mujoco_program *all[] = {&rules->start, &rules->observe, &rules->before, &rules->step};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
    const char *fault = check_program(rules, all[i]);
    if (fault) return fault;
  }
  return NULL;
}
