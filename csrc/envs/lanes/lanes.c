// Joins the steppers to the MuJoCo tasks' rules, and so to the pool.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "envs/mujoco/rules.h"

#include "envs/lanes/stepper.h"

enum { CACHE_LINE = 64, XPOS_SIZE = 3, CFRC_SIZE = 6 };

typedef struct engine {
  es_mujoco_rules rules;  // first, as the rules' own functions expect
  es_lanes_request request;
  const es_lanes_model *model;
  const es_lanes_stepper *stepper;
  es_family family;
} engine;

static const es_lanes_stepper *stepper_for(const es_lanes_model *model, es_simd simd) {
  return model->is_planar ? ES_SIMD_PICK(simd, es_lanes_planar)
                          : ES_SIMD_PICK(simd, es_lanes_spatial);
}

static int32_t group_size(const es_lanes_stepper *stepper, int32_t remaining) {
  return remaining < stepper->width ? remaining : stepper->width;
}

bool es_lanes_simulate(const es_lanes_model *model, es_simd simd, es_lanes_env *envs, int32_t count,
                       int32_t steps) {
  const es_lanes_stepper *stepper = stepper_for(model, simd);
  size_t size = (stepper->scratch_size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
  void *scratch = aligned_alloc(CACHE_LINE, size);
  if (!scratch) return false;
  memset(scratch, 0, size);
  for (int32_t first = 0; first < count; first += stepper->width) {
    stepper->advance(model, scratch, envs + first, group_size(stepper, count - first), steps);
  }
  free(scratch);
  return true;
}

// A thread's scratch holds the stepper's workspace, an xpos and a cfrc_ext for each lane, and the
// programs' scratch.
static size_t outputs_count(const engine *self) {
  return (size_t)((XPOS_SIZE + CFRC_SIZE) * self->model->body_count);
}

static double *outputs_of(const es_call *call, int32_t lane) {
  const engine *self = call->constants;
  double *first = (double *)((char *)call->scratch + self->stepper->scratch_size);
  return first + (size_t)lane * outputs_count(self);
}

static es_lanes_env lane_for(const es_call *call, int32_t id, int32_t lane) {
  const engine *self = call->constants;
  es_mujoco_env *env = es_env(call, id);
  double *xpos = outputs_of(call, lane);
  return (es_lanes_env){.qpos = es_mujoco_qpos(env),
                        .qvel = es_mujoco_qvel(&self->rules, env),
                        .qacc = es_mujoco_warmstart(&self->rules, env),
                        .tracked_position = xpos + XPOS_SIZE * self->request.tracked_body,
                        .contact_forces = xpos + XPOS_SIZE * self->model->body_count};
}

// Runs one of the task's programs for the env in a lane.
static void run(const es_call *call, const es_mujoco_program *program, int32_t id, int32_t lane,
                const double *controls, es_mujoco_machine *machine) {
  const engine *self = call->constants;
  double *xpos = outputs_of(call, lane);
  machine->rules = &self->rules;
  machine->arrays[ES_MUJOCO_SCRATCH] = outputs_of(call, self->stepper->width);
  machine->arrays[self->request.xpos] = xpos;
  machine->arrays[self->request.cfrc_ext] = xpos + XPOS_SIZE * self->model->body_count;
  es_mujoco_attach(machine, es_env(call, id), controls, controls && call->was_float32[id],
                   es_mujoco_info_of(call, id));
  es_mujoco_run(program, machine);
}

static void normalize_quaternions(const es_lanes_model *model, double *qpos) {
  for (int32_t index = 1; index < model->link_count; index++) {
    if (model->is_planar || model->links[index].joint != ES_LANES_FREE) continue;
    double *q = qpos + model->links[index].qpos + 3;
    double length = sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
    for (int i = 0; i < 4; i++) q[i] = length < 1e-15 ? i == 0 : q[i] * (1 / length);
  }
}

static void reset_group(const es_call *call, const int32_t *ids, int32_t count) {
  const engine *self = call->constants;
  es_lanes_env envs[ES_LANES_MAX_WIDTH];
  es_mujoco_machine machine;
  for (int32_t lane = 0; lane < count; lane++) {
    run(call, &self->rules.start, ids[lane], lane, NULL, &machine);
    envs[lane] = lane_for(call, ids[lane], lane);
    if (self->model->normalizes_at_reset) normalize_quaternions(self->model, envs[lane].qpos);
  }
  if (self->stepper->locate) self->stepper->locate(self->model, call->scratch, envs, count);
  for (int32_t lane = 0; lane < count; lane++) {
    run(call, &self->rules.observe, ids[lane], lane, NULL, &machine);
  }
}

static void step_group(const es_call *call, const int32_t *ids, int32_t count) {
  const engine *self = call->constants;
  const es_mujoco_rules *rules = &self->rules;
  es_lanes_env envs[ES_LANES_MAX_WIDTH];
  es_mujoco_machine machine;
  for (int32_t lane = 0; lane < count; lane++) {
    envs[lane] = lane_for(call, ids[lane], lane);
    envs[lane].controls = es_mujoco_controls_of(call, ids[lane]);
  }
  self->stepper->advance(self->model, call->scratch, envs, count, rules->frame_skip);
  for (int32_t lane = 0; lane < count; lane++) {
    if (envs[lane].failure) {
      es_fail(call, ids[lane], envs[lane].failure);
      continue;
    }
    double *time = ((es_mujoco_env *)es_env(call, ids[lane]))->state;
    for (int32_t i = 0; i < rules->frame_skip; i++) *time += rules->timestep;
    run(call, &rules->step, ids[lane], lane, envs[lane].controls, &machine);
    call->rewards[ids[lane]] = es_mujoco_reward(&machine);
    call->terminated[ids[lane]] = es_mujoco_terminated(&machine);
  }
}

static void in_groups(const es_call *call,
                      void (*work)(const es_call *, const int32_t *, int32_t)) {
  const es_lanes_stepper *stepper = ((const engine *)call->constants)->stepper;
  for (int32_t first = 0; first < call->count; first += stepper->width) {
    work(call, call->ids + first, group_size(stepper, call->count - first));
  }
}

static void reset(const es_call *call) { in_groups(call, reset_group); }
static void step(const es_call *call) { in_groups(call, step_group); }

static int32_t estimate_step_ns(const engine *self) {
  const es_lanes_model *model = self->model;
  double evaluations = (model->uses_rk4 ? 4.0 : 1.3) * self->rules.frame_skip;
  double link_ns = (model->is_planar ? 100.0 : 250.0) / self->stepper->width;
  double total = evaluations * model->link_count * link_ns;
  return total < 1e9 ? (int32_t)total : 1000000000;
}

es_family *es_lanes_new_family(const void *rules, es_lanes_request request,
                               const es_lanes_model *model, es_simd simd) {
  engine *self = malloc(sizeof *self);
  if (!self) return NULL;
  self->rules = *(const es_mujoco_rules *)rules;
  self->request = request;
  self->model = model;
  self->stepper = stepper_for(model, simd);
  self->family = es_mujoco_family(&self->rules);
  size_t doubles =
      (size_t)self->stepper->width * outputs_count(self) + (size_t)self->rules.scratch_count;
  self->family.scratch_size = self->stepper->scratch_size + doubles * sizeof(double);
  self->family.step_ns = estimate_step_ns(self);
  self->family.lanes = self->stepper->width;
  self->family.reset = reset;
  self->family.step = step;
  return &self->family;
}

void es_lanes_free_family(es_family *family) { free((char *)family - offsetof(engine, family)); }
