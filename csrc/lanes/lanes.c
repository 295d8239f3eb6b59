// Joins the steppers to the MuJoCo tasks' rules, and so to the pool. Physics that lanes cannot
// take falls back to MuJoCo itself, from the same bytes. The programs run here either way.
#include <stdlib.h>
#include <string.h>

#include "lanes/ray/ray.h"

static const char DIVERGED[] =
    "the simulation diverged: a position, velocity or acceleration is NaN or huge";

typedef struct engine {
  es_mujoco_rules rules;  // first, as the rules' own functions expect
  es_lanes_task *task;
  const es_lanes_stepper *stepper;
  const es_mujoco_engine *exact;
  // Where a thread's scratch has these, after the stepper's workspace. The last two have a row for
  // each lane.
  size_t programs_at, bounds_at, earlier_qpos_at, outputs_at;
  es_family family;
} engine;

// An env in a group. Its row of the outputs stays the same when others leave.
typedef struct member {
  int32_t id, row;
  es_mujoco_env *env;
  const double *action;  // NULL in a reset
  const struct group *group;
  bool is_over;  // it has failed or terminated, and is to leave the group
} member;

// Up to one env for each lane.
typedef struct group {
  const es_call *call;
  const engine *engine;
  const es_lanes_task *task;
  const es_mujoco_rules *rules;
  const es_mujoco_models *models;
  int32_t count;
  member members[ES_LANES_MAX_WIDTH];
  es_lanes_env lanes[ES_LANES_MAX_WIDTH];
  es_mujoco_machine machines[ES_LANES_MAX_WIDTH];
  es_lanes_output outputs[ES_LANES_MAX_OUTPUTS];
  es_lanes_counts counts;  // of this call
} group;

#define FOR_EACH_MEMBER(each, self) \
  for (member *each = (self)->members; each < (self)->members + (self)->count; each++)

static void *in_scratch(const group *self, size_t offset) {
  return (char *)self->call->scratch + offset;
}

static double *memory_of(const member *self) {
  return es_mujoco_memory(self->group->rules, self->env);
}

static double *output_of(const member *self, int32_t number) {
  const es_lanes_output *output = &self->group->outputs[number];
  return output->values + output->row_size * (size_t)self->row;
}

static void fail(member *self, const char *message) {
  es_fail(self->group->call, self->id, message);
  self->is_over = true;
}

static void shrink(group *self) {
  member *kept = self->members, *end = self->members + self->count;
  while (kept < end && !kept->is_over) kept++;
  for (member *each = kept; each < end; each++) {
    if (!each->is_over) *kept++ = *each;
  }
  self->count = (int32_t)(kept - self->members);
}

// Work for one env in this thread's mjModel and mjData, which have the env's drawn values.
typedef struct errand {
  const member *member;
  const es_rays *rays;
  bool reads_rangefinders;
  const double *qpos;  // in place of the state's, or NULL
} errand;

static void do_errand(es_mujoco_workspace *workspace, void *context) {
  const errand *job = context;
  const group *own = job->member->group;
  es_mujoco_take_up(own->models, workspace, job->member->id, memory_of(job->member));
  if (!job->rays && !job->reads_rangefinders) return;

  const es_mujoco_library *library = own->models->library;
  void *model = workspace->model, *data = workspace->data;
  library->mj_setState(model, data, job->member->env->state, own->rules->state_parts);
  if (job->qpos) library->mj_setState(model, data, job->qpos, ES_MUJOCO_STATE_QPOS);
  library->mj_kinematics(model, data);
  const es_ray_scene *scene = own->task->ray_scene;
  es_ray_bounds *bounds = in_scratch(own, own->engine->bounds_at);
  if (job->rays) {
    es_ray_view view = es_ray_view_of(scene, workspace, bounds);
    es_ray_cast_or_abandon(&view, job->rays, 0);
  } else {
    es_ray_read_rangefinders(scene, workspace, bounds,
                             output_of(job->member, own->task->sensordata));
  }
}

// `env` is as for es_mujoco_with_env.
static void in_workspace(member *self, int32_t env, void (*work)(es_mujoco_workspace *, void *),
                         void *context) {
  char message[ES_MUJOCO_MESSAGE_SIZE];
  const group *own = self->group;
  if (!es_mujoco_with_env(own->models, own->call->thread, env, work, context, message)) {
    fail(self, message);
  }
}

static void run_errand(member *self, errand job) {
  job.member = self;
  in_workspace(self, self->id, do_errand, &job);
}

static inline int uptake_of(const member *self) {
  return es_mujoco_uptake_of(self->group->models, self->id, memory_of(self));
}

static void derive_params(es_mujoco_workspace *workspace, void *context) {
  const member *self = context;
  const es_mujoco_models *models = self->group->models;
  const es_lanes_task *task = self->group->task;
  if (task->needs_only_invweights) {
    es_mujoco_load_written(models, workspace, self->id, memory_of(self));
    es_lanes_set_invweights(task->model, workspace->model, workspace->data);
  } else {
    es_mujoco_take_up(models, workspace, self->id, memory_of(self));
  }
  bool fits = es_lanes_update_env(task->model, workspace->model, self->id, models->sets_const);
  es_mujoco_note_uptake(models, self->id, memory_of(self),
                        fits ? ES_MUJOCO_ON_LANES : ES_MUJOCO_NOT_FOR_LANES);
}

// False if lanes cannot follow the env's drawn values, or if the env fails on them.
static bool has_params(member *self) {
  int uptake = uptake_of(self);
  if (uptake & (ES_MUJOCO_ON_LANES | ES_MUJOCO_NOT_FOR_LANES)) return uptake & ES_MUJOCO_ON_LANES;
  bool needs_rows = !self->group->task->needs_only_invweights;
  in_workspace(self, needs_rows ? self->id : -1, derive_params, self);
  return uptake_of(self) & ES_MUJOCO_ON_LANES;
}

static const char *cast(const es_mujoco_machine *machine, const es_mujoco_rays *query) {
  enum { AT_ONCE = 1024, POINT = 3 * sizeof(double) };
  member *self = machine->engine;
  const es_ray_scene *scene = self->group->task->ray_scene;
  for (int32_t first = 0; first < query->count && !self->is_over; first += AT_ONCE) {
    int32_t geomid[AT_ONCE];
    es_rays rays = {.ray_count = query->count - first < AT_ONCE ? query->count - first : AT_ONCE,
                    .pnt = {query->pnt + 3 * first, .stride = POINT, sizeof(double)},
                    .vec = {query->vec + 3 * first, .stride = POINT, sizeof(double)},
                    .bodyexclude = {.values = &query->bodyexclude},
                    .groups = query->groups,
                    .dist = query->dist + first,
                    .geomid = geomid};
    es_ray_view view = es_ray_shared_view(scene);
    bool is_shared = es_ray_is_shared(scene, query->groups);
    if (is_shared && ES_SIMD_PICK(scene->simd, es_ray_cast)(&view, &rays, 0)) continue;
    run_errand(self, (errand){.rays = &rays});
  }
  return self->is_over ? "a ray failed" : NULL;  // the pool keeps the first message
}

static void open_group(const es_call *call, group *self) {
  const engine *own = self->engine = call->constants;
  self->call = call;
  self->task = own->task;
  self->rules = &own->rules;
  self->models = own->exact->models;
  self->counts = (es_lanes_counts){0};
  memset(self->lanes, 0, sizeof *self->lanes * (size_t)own->stepper->width);
  double *next = in_scratch(self, own->outputs_at);
  for (int32_t i = 0; i < own->rules.request_count; i++) {
    self->outputs[i] = (es_lanes_output){next, own->task->output_sizes[i]};
    next += own->task->output_sizes[i] * (size_t)own->stepper->width;
  }
  for (int32_t lane = 0; lane < own->stepper->width; lane++) {
    es_mujoco_machine *machine = &self->machines[lane];
    machine->rules = &own->rules;
    machine->arrays[ES_MUJOCO_SCRATCH] = in_scratch(self, own->programs_at);
    machine->physics = NULL;
    machine->cast = cast;
    machine->engine = &self->members[lane];
  }
}

static void point_at_request(group *self, int32_t number) {
  const es_lanes_source source = self->task->sources[number];
  const es_lanes_output output = self->outputs[number];
  for (int32_t lane = 0, count = self->count; lane < count; lane++) {
    const member *each = &self->members[lane];
    self->machines[lane].arrays[ES_MUJOCO_REQUESTED + number] =
        source.values ? (double *)source.values + source.row_size * (size_t)each->id
                      : output.values + output.row_size * (size_t)each->row;
  }
}

// Each member's machine then has its results, until `shrink`.
static void run_program(group *self, const es_mujoco_program *program) {
  const es_call *call = self->call;
  if (self->engine->exact->reads_derived) {
    FOR_EACH_MEMBER(each, self) {
      if (!(uptake_of(each) & ES_MUJOCO_IN_ROWS)) run_errand(each, (errand){0});
    }
    shrink(self);
  }
  if (!self->count) return;
  for (int32_t lane = 0, count = self->count; lane < count; lane++) {
    const member *each = &self->members[lane];
    es_mujoco_attach(&self->machines[lane], each->env, each->action,
                     each->action && call->was_float32[each->id],
                     es_mujoco_info_of(call, each->id));
  }
  for (int32_t i = 0; i < self->rules->request_count; i++) point_at_request(self, i);
  es_mujoco_run(program, self->machines, self->count);
  FOR_EACH_MEMBER(each, self) {
    const char *failure = self->machines[each - self->members].failure;
    if (failure) fail(each, failure);
  }
}

static bool has_rangefinders(const es_lanes_task *task) {
  return task->ray_scene && task->ray_scene->rangefinder_count;
}

// What the task lacks stays NULL, as `open_group` left it.
static void enter_lane(const group *self, const member *each, es_lanes_env *lane) {
  const es_mujoco_rules *rules = self->rules;
  double *state = each->env->state;
  lane->id = each->id;
  lane->output_row = each->row;
  lane->qpos = es_mujoco_qpos(each->env);
  lane->qvel = es_mujoco_qvel(rules, each->env);
  lane->act = lane->qvel + rules->nv;
  lane->qacc_warmstart = state + rules->qacc_warmstart;
  lane->ctrl = rules->ctrl ? state + rules->ctrl : each->action;
  if (has_rangefinders(self->task)) {
    double *rows = in_scratch(self, self->engine->earlier_qpos_at);
    lane->earlier_qpos = rows + each->row * rules->nq;
  }
  if (!rules->ctrl) return;  // nor has it the parts that follow
  if (rules->qfrc_applied) lane->qfrc_applied = state + rules->qfrc_applied;
  if (rules->xfrc_applied) lane->xfrc_applied = state + rules->xfrc_applied;
  if (rules->mocap_pos) lane->mocap_pos = state + rules->mocap_pos;
  if (rules->mocap_quat) lane->mocap_quat = state + rules->mocap_quat;
  if (rules->eq_active) lane->eq_active = state + rules->eq_active;
}

// `steps` is a multiple of frame_skip.
static void fall_back(group *self, member *each, int32_t steps) {
  double *outputs[ES_LANES_MAX_OUTPUTS];
  for (int32_t i = 0; i < self->rules->request_count; i++) outputs[i] = output_of(each, i);
  self->counts.fallback_steps += steps;
  int32_t left = steps;
  do {
    each->is_over = !es_mujoco_simulate_env(self->engine->exact, self->call, each->id, steps > 0,
                                            each->action, outputs, self->task->output_sizes);
    left -= self->rules->frame_skip;
  } while (left > 0 && !each->is_over);
}

static void leave_lane(group *self, member *each, const es_lanes_env *lane,
                       const es_lanes_job *job) {
  if (lane->outcome == ES_LANES_FALLBACK) {
    fall_back(self, each, job->steps);
  } else if (lane->outcome == ES_LANES_DIVERGED) {
    // A built-in task's reset gives even an absurd state, as its reference does.
    if (job->steps || self->rules->ctrl) fail(each, DIVERGED);
  } else {
    for (int32_t i = 0; i < job->steps; i++) each->env->state[0] += self->rules->timestep;
    if (!job->outputs || !lane->earlier_qpos) return;
    // As the other sensors are read: before the last step's move, unless a stage follows it.
    const double *qpos = job->fresh_stage ? NULL : lane->earlier_qpos;
    run_errand(each, (errand){.reads_rangefinders = true, .qpos = qpos});
  }
}

static void simulate(group *self, int32_t steps, es_lanes_stage stage, bool reads) {
  es_lanes_job job = {steps, stage, reads ? self->outputs : NULL, .has_fresh_actuation = !steps};
  es_lanes_env *lanes = self->lanes;
  member *entered[ES_LANES_MAX_WIDTH];
  int32_t count = 0;
  self->counts.steps += (int64_t)steps * self->count;
  FOR_EACH_MEMBER(each, self) {
    if (!self->models->drawn_count || has_params(each)) {
      enter_lane(self, each, &lanes[count]);
      entered[count++] = each;
    } else if (!each->is_over) {
      fall_back(self, each, steps);
    }
  }
  if (count) self->engine->stepper->run(self->task->model, self->call->scratch, &job, lanes, count);
  for (int32_t lane = 0; lane < count; lane++) leave_lane(self, entered[lane], &lanes[lane], &job);
  shrink(self);
}

static void start(group *self) {
  FOR_EACH_MEMBER(each, self) {
    if (self->task->starts_in_mujoco) {
      each->is_over = !es_mujoco_start_env(self->engine->exact, self->call, each->id);
    } else if (self->models->sets_const) {
      es_mujoco_undraw(self->models, each->id, memory_of(each));
    }
  }
  if (!self->task->starts_in_mujoco) run_program(self, &self->rules->start);
  shrink(self);
}

// The envs' clocks stand still meanwhile.
static void settle(group *self) {
  double times[ES_LANES_MAX_WIDTH];
  FOR_EACH_MEMBER(each, self) times[each->row] = each->env->state[0];
  simulate(self, self->task->settling_steps, ES_LANES_STAGE_NONE, false);
  FOR_EACH_MEMBER(each, self) each->env->state[0] = times[each->row];
}

static void reset_group(group *self) {
  const es_lanes_task *task = self->task;
  start(self);
  if (task->settling_steps) settle(self);
  if (task->reset_stage) simulate(self, 0, task->reset_stage, true);
  for (int32_t i = 0; i < self->rules->request_count; i++) {
    if (!task->sources[i].is_zero_at_reset) continue;
    FOR_EACH_MEMBER(each, self)
    memset(output_of(each, i), 0, task->output_sizes[i] * sizeof(double));
  }
  run_program(self, &self->rules->observe);
}

static void step_group(group *self) {
  const es_call *call = self->call;
  FOR_EACH_MEMBER(each, self) each->action = es_mujoco_controls_of(call, each->id);
  for (int32_t repeat = 0; repeat < self->task->action_repeat; repeat++) {
    if (self->rules->before.length) {
      run_program(self, &self->rules->before);
      shrink(self);
    }
    simulate(self, self->rules->frame_skip, self->task->step_stage, true);
    run_program(self, &self->rules->step);
    FOR_EACH_MEMBER(each, self) {
      if (each->is_over) continue;
      const es_mujoco_machine *machine = &self->machines[each - self->members];
      call->rewards[each->id] =
          repeat ? call->rewards[each->id] + machine->reward : machine->reward;
      call->terminated[each->id] = each->is_over = machine->terminated;
    }
    shrink(self);
  }
}

void es_lanes_count(es_lanes_counts *counts, int64_t steps, int64_t fallback_steps) {
  if (steps) __atomic_fetch_add(&counts->steps, steps, __ATOMIC_RELAXED);
  if (fallback_steps) __atomic_fetch_add(&counts->fallback_steps, fallback_steps, __ATOMIC_RELAXED);
}

static void in_groups(const es_call *call, void (*work)(group *)) {
  group self;
  open_group(call, &self);
  int32_t width = self.engine->stepper->width;
  for (int32_t first = 0; first < call->count; first += width) {
    self.count = call->count - first < width ? call->count - first : width;
    for (int32_t row = 0; row < self.count; row++) {
      int32_t id = call->ids[first + row];
      self.members[row] = (member){.id = id, .row = row, .env = es_env(call, id), .group = &self};
    }
    work(&self);
  }
  es_lanes_count(&self.engine->task->counts, self.counts.steps, self.counts.fallback_steps);
}

static void reset(const es_call *call) { in_groups(call, reset_group); }
static void step(const es_call *call) { in_groups(call, step_group); }

// A thread makes its mjData only once it needs one.
static bool open_thread(const void *constants, void *scratch, int32_t thread) {
  return (void)constants, (void)scratch, (void)thread, true;
}

static void close_thread(const void *constants, void *scratch, int32_t thread) {
  (void)scratch;
  es_mujoco_free_workspace(((const engine *)constants)->exact->models, thread);
}

static int32_t estimate_step_ns(const engine *self) {
  const es_lanes_model *model = self->task->model;
  double evaluations = (model->uses_rk4 ? 4.0 : 1.3) * self->rules.frame_skip;
  double link_ns = (model->is_planar ? 100.0 : 250.0) / self->stepper->width;
  double total = evaluations * model->link_count * link_ns * self->task->action_repeat;
  return total < 1e9 ? (int32_t)total : 1000000000;
}

// Returns the size of the whole scratch.
static size_t lay_out_scratch(engine *self) {
  const es_lanes_task *task = self->task;
  size_t row = (size_t)self->stepper->width * sizeof(double), outputs = 0;
  size_t node_count = task->ray_scene ? (size_t)task->ray_scene->node_count : 0;
  self->programs_at = (self->stepper->scratch_size(task->model) + 63) / 64 * 64;
  self->bounds_at = self->programs_at + (size_t)self->rules.scratch_count * sizeof(double);
  self->earlier_qpos_at = self->bounds_at + node_count * sizeof(es_ray_bounds);
  self->outputs_at = self->earlier_qpos_at + (size_t)self->rules.nq * row;
  for (int32_t i = 0; i < self->rules.request_count; i++) outputs += task->output_sizes[i];
  return self->outputs_at + outputs * row;
}

es_family *es_lanes_new_family(es_lanes_task *task) {
  engine *self = malloc(sizeof *self);
  if (!self) return NULL;
  self->exact = task->exact;
  self->rules = self->exact->rules;
  self->rules.simd = task->simd;
  self->task = task;
  self->stepper = es_lanes_stepper_for(task->model, task->simd);
  self->family = es_mujoco_family(&self->rules);
  self->family.scratch_size = lay_out_scratch(self);
  self->family.step_ns = estimate_step_ns(self);
  self->family.lanes = self->stepper->width;
  self->family.reset = reset;
  self->family.step = step;
  self->family.open_thread = open_thread;
  self->family.close_thread = close_thread;
  return &self->family;
}

void es_lanes_free_family(es_family *family) { free((char *)family - offsetof(engine, family)); }
