// Joins the steppers to the MuJoCo tasks' rules, and so to the pool. An env's step that lanes
// cannot take falls back to MuJoCo itself, from the same bytes.
#include <stdlib.h>
#include <string.h>

#include "lanes/stepper.h"

static const char DIVERGED[] =
    "the simulation diverged: a position, velocity or acceleration is NaN or huge";

typedef struct engine {
  es_mujoco_rules rules;  // first, as the rules' own functions expect
  es_lanes_task *task;
  const es_lanes_stepper *stepper;
  size_t stepper_size;
  es_family family;
} engine;

// Up to one env for each lane. A thread's scratch holds the stepper's workspace, each output with a
// row for each lane, and the programs' scratch.
typedef struct group {
  const es_call *call;
  const engine *engine;
  int32_t count;
  es_lanes_env envs[ES_LANES_MAX_WIDTH];
  es_lanes_output outputs[ES_LANES_MAX_OUTPUTS];
  es_mujoco_machine machine;
  es_lanes_counts counts;  // of this call
} group;

static void open_group(const es_call *call, group *self) {
  const engine *own = self->engine = call->constants;
  double *next = (double *)((char *)call->scratch + own->stepper_size);
  for (int32_t i = 0; i < own->rules.request_count; i++) {
    const es_lanes_source *source = &own->task->sources[i];
    self->outputs[i] = (es_lanes_output){next, source->output_size};
    next += source->output_size * (size_t)own->stepper->width;
  }
  memset(self->envs, 0, sizeof *self->envs * (size_t)own->stepper->width);
  self->call = call;
  self->counts = (es_lanes_counts){0};
  self->machine.rules = &own->rules;
  self->machine.arrays[ES_MUJOCO_SCRATCH] = next;
}

static void join(group *self, int32_t id, const double *controls) {
  const es_mujoco_rules *rules = &self->engine->rules;
  es_mujoco_env *env = es_env(self->call, id);
  es_lanes_env *lane = &self->envs[self->count];
  lane->qpos = es_mujoco_qpos(env);
  lane->qvel = es_mujoco_qvel(rules, env);
  lane->act = lane->qvel + rules->nv;
  lane->qacc_warmstart = es_mujoco_warmstart(rules, env);
  lane->ctrl = controls;
  lane->memory = es_mujoco_memory(rules, env);
  lane->id = id;
  lane->output_row = self->count++;
  lane->outcome = ES_LANES_DONE;
}

static void simulate(group *self, int32_t steps, es_lanes_stage stage, bool reads) {
  es_lanes_job job = {steps, stage, reads ? self->outputs : NULL, .has_fresh_actuation = !steps};
  const engine *own = self->engine;
  if (!self->count) return;
  own->stepper->run(own->task->model, self->call->scratch, &job, self->envs, self->count);
  for (int32_t lane = 0; lane < self->count; lane++) {
    self->counts.steps += steps;
    if (self->envs[lane].outcome == ES_LANES_FALLBACK) self->counts.fallback_steps += steps;
  }
}

static double *output_of(const group *self, int32_t number, const es_lanes_env *env) {
  return self->outputs[number].values + self->outputs[number].row_size * (size_t)env->output_row;
}

static bool run_program(group *self, const es_mujoco_program *program, const es_lanes_env *env) {
  const es_call *call = self->call;
  for (int32_t i = 0; i < self->engine->rules.request_count; i++) {
    const es_lanes_source *source = &self->engine->task->sources[i];
    self->machine.arrays[ES_MUJOCO_REQUESTED + i] =
        source->output_size ? output_of(self, i, env)
                            : (double *)source->values + source->row_size * (size_t)env->id;
  }
  es_mujoco_attach(&self->machine, es_env(call, env->id), env->ctrl,
                   env->ctrl && call->was_float32[env->id], es_mujoco_info_of(call, env->id));
  return es_mujoco_run(program, &self->machine);
}

// False if the env failed.
static bool fall_back(const group *self, int parts, int32_t id, const double *controls,
                      double *reward) {
  return es_mujoco_run_env(self->engine->task->exact, self->call, id, parts, controls, reward);
}

static void start(group *self, int32_t id) {
  const es_lanes_task *task = self->engine->task;
  if (task->starts_in_mujoco && !fall_back(self, ES_MUJOCO_START, id, NULL, NULL)) return;
  join(self, id, NULL);
  const es_lanes_env *env = &self->envs[self->count - 1];
  if (!task->starts_in_mujoco && !run_program(self, &self->engine->rules.start, env)) {
    es_fail(self->call, id, "the task found no starting state");
    self->count--;
  }
}

// The env's clock stands still meanwhile.
static void settle(group *self) {
  static const double no_action[ES_LANES_MAX_ACTUATORS];
  int32_t steps = self->engine->task->settling_steps;
  simulate(self, steps, ES_LANES_STAGE_NONE, false);
  for (const es_lanes_env *env = self->envs; env < self->envs + self->count; env++) {
    if (env->outcome == ES_LANES_DONE) continue;
    double *clock = ((es_mujoco_env *)es_env(self->call, env->id))->state, time = *clock;
    for (int32_t done = 0; done < steps; done += self->engine->rules.frame_skip) {
      if (!fall_back(self, ES_MUJOCO_STEP, env->id, no_action, NULL)) break;
    }
    *clock = time;
  }
}

static void reset_group(group *self, const int32_t *ids, int32_t count) {
  const es_lanes_task *task = self->engine->task;
  for (int32_t i = 0; i < count; i++) start(self, ids[i]);
  if (task->settling_steps) settle(self);
  if (task->model->sensor_count) simulate(self, 0, task->reset_stage, true);
  for (const es_lanes_env *env = self->envs; env < self->envs + self->count; env++) {
    if (task->reset_stage == ES_LANES_STAGE_ACC && env->outcome == ES_LANES_FALLBACK) {
      fall_back(self, ES_MUJOCO_OBSERVE, env->id, NULL, NULL);
      continue;
    }
    for (int32_t i = 0; i < self->engine->rules.request_count; i++) {
      size_t size = self->outputs[i].row_size * sizeof(double);
      if (task->sources[i].is_zero_at_reset) memset(output_of(self, i, env), 0, size);
    }
    run_program(self, &self->engine->rules.observe, env);
  }
}

// False if the env failed.
static bool finish_step(group *self, const es_lanes_env *env, double *reward) {
  const es_mujoco_rules *rules = &self->engine->rules;
  if (env->outcome == ES_LANES_FALLBACK) {
    return fall_back(self, ES_MUJOCO_STEP, env->id, env->ctrl, reward);
  }
  if (env->outcome == ES_LANES_DIVERGED) {
    es_fail(self->call, env->id, DIVERGED);
    return false;
  }
  double *time = ((es_mujoco_env *)es_env(self->call, env->id))->state;
  for (int32_t i = 0; i < rules->frame_skip; i++) *time += rules->timestep;
  run_program(self, &rules->step, env);
  *reward = es_mujoco_reward(&self->machine);
  self->call->terminated[env->id] = es_mujoco_terminated(&self->machine);
  return true;
}

static void step_group(group *self, const int32_t *ids, int32_t count) {
  const es_call *call = self->call;
  const es_lanes_task *task = self->engine->task;
  for (int32_t i = 0; i < count; i++) join(self, ids[i], es_mujoco_controls_of(call, ids[i]));
  for (int32_t repeat = 0; repeat < task->action_repeat; repeat++) {
    simulate(self, self->engine->rules.frame_skip, task->step_stage, true);
    int32_t stepped = self->count;
    self->count = 0;
    for (int32_t lane = 0; lane < stepped; lane++) {
      const es_lanes_env *env = &self->envs[lane];
      double reward;
      if (!finish_step(self, env, &reward)) continue;
      call->rewards[env->id] = repeat ? call->rewards[env->id] + reward : reward;
      if (!call->terminated[env->id]) self->envs[self->count++] = *env;
    }
  }
}

void es_lanes_count(es_lanes_counts *counts, int64_t steps, int64_t fallback_steps) {
  if (steps) __atomic_fetch_add(&counts->steps, steps, __ATOMIC_RELAXED);
  if (fallback_steps) __atomic_fetch_add(&counts->fallback_steps, fallback_steps, __ATOMIC_RELAXED);
}

static void in_groups(const es_call *call, void (*work)(group *, const int32_t *, int32_t)) {
  group self;
  open_group(call, &self);
  int32_t width = self.engine->stepper->width;
  for (int32_t first = 0; first < call->count; first += width) {
    self.count = 0;
    work(&self, call->ids + first, call->count - first < width ? call->count - first : width);
  }
  es_lanes_count(&self.engine->task->counts, self.counts.steps, self.counts.fallback_steps);
}

static void reset(const es_call *call) { in_groups(call, reset_group); }
static void step(const es_call *call) { in_groups(call, step_group); }

// A thread makes its mjData only once a step falls back.
static bool open_thread(const void *constants, void *scratch, int32_t thread) {
  return (void)constants, (void)scratch, (void)thread, true;
}

static void close_thread(const void *constants, void *scratch, int32_t thread) {
  (void)scratch;
  const es_mujoco_engine *exact = ((const engine *)constants)->task->exact;
  es_mujoco_free_workspace(exact->models, thread);
}

static int32_t estimate_step_ns(const engine *self) {
  const es_lanes_model *model = self->task->model;
  double evaluations = (model->uses_rk4 ? 4.0 : 1.3) * self->rules.frame_skip;
  double link_ns = (model->is_planar ? 100.0 : 250.0) / self->stepper->width;
  double total = evaluations * model->link_count * link_ns * self->task->action_repeat;
  return total < 1e9 ? (int32_t)total : 1000000000;
}

es_family *es_lanes_new_family(es_lanes_task *task) {
  engine *self = malloc(sizeof *self);
  if (!self) return NULL;
  self->rules = ((const es_mujoco_engine *)task->exact)->rules;
  self->task = task;
  self->stepper = es_lanes_stepper_for(task->model, task->simd);
  self->stepper_size = self->stepper->scratch_size(task->model);
  size_t doubles = (size_t)self->rules.scratch_count;
  for (int32_t i = 0; i < self->rules.request_count; i++) {
    doubles += task->sources[i].output_size * (size_t)self->stepper->width;
  }
  self->family = es_mujoco_family(&self->rules);
  self->family.scratch_size = self->stepper_size + doubles * sizeof(double);
  self->family.step_ns = estimate_step_ns(self);
  self->family.lanes = self->stepper->width;
  self->family.reset = reset;
  self->family.step = step;
  self->family.open_thread = open_thread;
  self->family.close_thread = close_thread;
  return &self->family;
}

void es_lanes_free_family(es_family *family) { free((char *)family - offsetof(engine, family)); }
