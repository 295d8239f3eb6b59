// The tasks on MuJoCo itself. For each step, an env's state is loaded into its thread's mjData, and
// its own model values into its thread's mjModel.
#include <math.h>
#include <string.h>

#include "envs/mujoco/engine.h"

static const double LARGEST_SANE_VALUE = 1e10;  // mjMAXVAL
enum { GROUP_COUNT = 6 };                       // mjNGROUP

// A reset is a start and then an observation. The last two are for lanes, and run no program.
enum { START = 1, OBSERVE = 2, STEP = 4, ONLY_FORWARD = 8, ONLY_PHYSICS = 16 };

// One env's reset or step.
typedef struct env_job {
  const es_mujoco_engine *engine;
  int parts;
  int32_t id;
  es_mujoco_env *env;
  const double *controls;
  bool was_float32;
  double reward, *info;
  bool terminated;
  double *const *outputs;
  const size_t *output_sizes;
  const es_mujoco_library *library;
  es_mujoco_workspace *workspace;
  es_mujoco_machine *machine;
} env_job;

// What the engine keeps in a workspace's scratch.
typedef struct interpreter {
  es_mujoco_machine machine;
  _Alignas(64) double scratch[];  // the programs', and then the flags of es_mujoco_touching
} interpreter;

size_t es_mujoco_scratch_size(const es_mujoco_rules *rules, int32_t pair_count) {
  return sizeof(interpreter) + (size_t)(rules->scratch_count + pair_count) * sizeof(double);
}

static void *field(const env_job *job, es_mujoco_place place) {
  return es_mujoco_field(job->workspace, place);
}

static void run_stage(const env_job *job, es_mujoco_stage stage) {
  stage(job->workspace->model, job->workspace->data);
}

static double *memory_of(const env_job *job) {
  return es_mujoco_memory(&job->engine->rules, job->env);
}

static void take_up(const env_job *job) {
  es_mujoco_take_up(job->engine->models, job->workspace, job->id, memory_of(job));
}

static void run_program(const env_job *job, const es_mujoco_program *program) {
  if (job->engine->reads_derived) take_up(job);
  es_mujoco_run(program, job->machine, 1);
  if (job->machine->failure) es_mujoco_give_up(job->machine->failure);
}

static void disable(const env_job *job, int32_t flags) {
  *(int32_t *)field(job, job->engine->disableflags) = flags;
}

static void load(const env_job *job, void *data) {
  take_up(job);
  job->library->mj_setState(job->workspace->model, data, job->env->state,
                            job->engine->rules.state_parts);
}

// As MuJoCo does it, also for a range whose ends have crossed.
static double clamp(double control, const double range[2]) {
  if (control < range[0]) return range[0];
  return control > range[1] ? range[1] : control;
}

// For a task whose action is the controls. NULL means zeros.
static void set_controls(const env_job *job, const double *controls, bool actuates) {
  const es_mujoco_engine *engine = job->engine;
  if (engine->rules.ctrl) return;
  if (!engine->motors) {
    double *ctrl = field(job, engine->ctrl);
    for (int i = 0; i < engine->rules.nu; i++) ctrl[i] = controls ? controls[i] : 0;
    return;
  }
  double *forces = field(job, engine->qfrc_applied);
  const double *gears = field(job, engine->actuator_gear);
  const double *gains = field(job, engine->actuator_gainprm);
  const double (*ranges)[2] = field(job, engine->actuator_ctrlrange);
  for (int i = 0; i < engine->rules.nu; i++) {
    const es_mujoco_motor *motor = &engine->motors[i];
    double force = gains[motor->gain] * clamp(controls ? controls[i] : 0, ranges[i]);
    // MuJoCo adds the force to a zero, so it is never -0.
    forces[motor->dof] = actuates ? 0.0 + gears[motor->gear] * force : 0;
  }
}

static void advance(const env_job *job, int steps, int32_t flags) {
  disable(job, flags);
  for (int i = 0; i < steps; i++) {
    run_stage(job, job->library->mj_step);
    es_mujoco_check_warnings(job->engine->models, job->workspace);
  }
}

static void store(const env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  es_mujoco_check_warnings(job->engine->models, job->workspace);
  job->library->mj_getState(job->workspace->model, job->workspace->data, job->env->state,
                            engine->rules.state_parts);
  // MuJoCo would notice this in the next step, which an ending episode never takes.
  const double *values = es_mujoco_qpos(job->env);
  bool is_sane = true;
  for (int i = 0; i < engine->rules.nq + engine->rules.nv; i++) {
    is_sane &= fabs(values[i]) < LARGEST_SANE_VALUE;
  }
  if (!is_sane) {
    es_mujoco_abandon("Nan, Inf or huge value in QPOS or QVEL. The simulation is unstable.");
  }
}

// What a task may ask of the physics while it draws its first state.
static int serve(void *context, const es_mujoco_instruction *instruction) {
  const env_job *job = context;
  const es_mujoco_engine *engine = job->engine;
  bool settles = instruction->operation == ES_MUJOCO_SETTLE;
  load(job, job->workspace->data);
  set_controls(job, NULL, settles || engine->actuates_in_reset);
  disable(job, settles ? engine->flags.early_substeps : engine->flags.reset);
  if (settles) {
    run_stage(job, job->library->mj_step2);
    advance(job, instruction->detail - 1, engine->flags.early_substeps);
  } else if (instruction->operation == ES_MUJOCO_COLLIDE) {
    run_stage(job, job->library->mj_kinematics);
    run_stage(job, job->library->mj_collision);
  } else {
    run_stage(job, job->library->mj_forward);
  }
  store(job);
  return *(const int32_t *)field(job, engine->ncon);
}

// mj_ray cannot leave out all that moves, so the chosen geoms are made the first group. Nothing
// else reads the groups of a workspace's model.
static const char *cast(const es_mujoco_machine *machine, const es_mujoco_rays *rays) {
  const env_job *job = machine->engine;
  void *model = job->workspace->model;
  void *data = es_mujoco_spare_data(job->engine->models, job->workspace);
  load(job, data);
  job->library->mj_kinematics(model, data);
  static const uint8_t FIRST_GROUP[GROUP_COUNT] = {1};
  int32_t *groups = field(job, job->engine->geom_group);
  for (int32_t i = 0; i < job->engine->ngeom; i++)
    groups[i] = !(job->engine->ray_groups[i] & rays->groups);
  for (int32_t i = 0; i < rays->count; i++) {
    int geom;
    rays->dist[i] = job->library->mj_ray(model, data, rays->pnt + 3 * i, rays->vec + 3 * i,
                                         FIRST_GROUP, true, rays->bodyexclude, &geom, NULL);
  }
  return NULL;
}

static void begin(env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  interpreter *own = (interpreter *)job->workspace->scratch;
  es_mujoco_machine *machine = job->machine = &own->machine;
  if (!machine->rules) {
    machine->rules = &engine->rules;
    machine->arrays[ES_MUJOCO_SCRATCH] = own->scratch;
    for (int32_t i = 0; i < engine->rules.request_count; i++) {
      machine->arrays[ES_MUJOCO_REQUESTED + i] = field(job, engine->requests[i]);
    }
    if (engine->touching.pair_count) {
      machine->arrays[ES_MUJOCO_REQUESTED + engine->touching.request] =
          own->scratch + engine->rules.scratch_count;
    }
  }
  es_mujoco_attach(machine, job->env, job->controls, job->was_float32, job->info);
  machine->physics = serve;
  machine->cast = cast;
  machine->engine = job;
}

static void start_env(const env_job *job) {
  const es_mujoco_models *models = job->engine->models;
  if (models->sets_const) es_mujoco_undraw(models, job->id, memory_of(job));
  run_program(job, &job->engine->rules.start);
}

static bool is_on_side(const es_mujoco_contact_side *side, const int32_t *bodies, int32_t geom) {
  int32_t id = side->has_geoms ? geom : bodies[geom];
  return side->first <= id && id < side->end;
}

static void find_touching(const env_job *job) {
  const es_mujoco_touching *own = &job->engine->touching;
  double *flags = job->machine->arrays[ES_MUJOCO_REQUESTED + own->request];
  const int32_t *bodies = field(job, job->engine->geom_bodyid),
                *ncon = field(job, job->engine->ncon);
  const char *contacts = field(job, own->contact);
  memset(flags, 0, sizeof *flags * (size_t)own->pair_count);
  for (size_t i = 0; i < (size_t)*ncon; i++) {
    const int32_t *geoms = (const int32_t *)(contacts + i * own->contact_size + own->geom_offset);
    for (int32_t side = 0; side < 2 * own->pair_count; side++) {
      if (is_on_side(&own->sides[side], bodies, geoms[0]) &&
          is_on_side(&own->sides[side ^ 1], bodies, geoms[1])) {
        flags[side / 2] = 1;
      }
    }
  }
}

// The contacts come first, since a stage may find those of the new state.
static void find_outputs(const env_job *job, const es_mujoco_stage *stages) {
  if (job->engine->touching.pair_count) find_touching(job);
  disable(job, job->engine->flags.outputs);
  for (; *stages; stages++) run_stage(job, *stages);
}

static void forward(env_job *job) {
  // All that mj_resetData clears and mj_forward does not set, without its 160 KB of statistics.
  memset(field(job, job->engine->cfrc_ext), 0, (size_t)job->engine->nbody * 6 * sizeof(double));
  serve(job, &(es_mujoco_instruction){.operation = ES_MUJOCO_FORWARD});
  find_outputs(job, job->engine->reset_stages);
}

static void keep_replay(const env_job *job) {
  const es_mujoco_rules *rules = &job->engine->rules;
  double *replay = es_mujoco_replay(rules, job->env);
  memcpy(replay, job->env->state, (size_t)rules->state_count * sizeof(double));
  memcpy(replay + rules->state_count, job->controls, (size_t)rules->nu * sizeof(double));
}

static void simulate(const env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  load(job, job->workspace->data);
  set_controls(job, job->controls, true);
  advance(job, engine->rules.frame_skip - 1, engine->flags.early_substeps);
  advance(job, 1, engine->flags.last_substep);
  find_outputs(job, engine->output_stages);
  store(job);
}

static void step_env(env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  if (engine->keeps_replay) keep_replay(job);
  job->terminated = false;
  for (int32_t repeat = 0; repeat < engine->action_repeat && !job->terminated; repeat++) {
    if (engine->rules.before.length) run_program(job, &engine->rules.before);
    simulate(job);
    run_program(job, &engine->rules.step);
    job->reward = repeat ? job->reward + job->machine->reward : job->machine->reward;
    job->terminated = job->machine->terminated;
  }
  job->env->has_replay = engine->keeps_replay;
}

static void run_job(es_mujoco_workspace *workspace, void *context) {
  env_job *job = context;
  const es_mujoco_engine *engine = job->engine;
  job->library = engine->models->library;
  job->workspace = workspace;
  begin(job);
  if (job->parts & START) start_env(job);
  if (job->parts & (OBSERVE | ONLY_FORWARD)) forward(job);
  if (job->parts & OBSERVE) run_program(job, &engine->rules.observe);
  if (job->parts & STEP) step_env(job);
  if (job->parts & ONLY_PHYSICS) simulate(job);
  for (int32_t i = 0; job->outputs && i < engine->rules.request_count; i++) {
    size_t size = job->output_sizes[i] * sizeof(double);
    if (size) memcpy(job->outputs[i], job->machine->arrays[ES_MUJOCO_REQUESTED + i], size);
  }
}

// The call may be of another family. False after es_fail.
static bool run_env(const es_call *call, env_job *job) {
  char message[ES_MUJOCO_MESSAGE_SIZE];
  job->env = es_env(call, job->id);
  job->info = es_mujoco_info_of(call, job->id);
  if (es_mujoco_with_env(job->engine->models, call->thread, job->id, run_job, job, message))
    return true;
  es_fail(call, job->id, message);
  return false;
}

bool es_mujoco_start_env(const es_mujoco_engine *engine, const es_call *call, int32_t id) {
  return run_env(call, &(env_job){.engine = engine, .parts = START, .id = id});
}

bool es_mujoco_simulate_env(const es_mujoco_engine *engine, const es_call *call, int32_t id,
                            bool steps, const double *action, double *const *outputs,
                            const size_t *sizes) {
  env_job job = {.engine = engine,
                 .parts = steps ? ONLY_PHYSICS : ONLY_FORWARD,
                 .id = id,
                 .controls = action,
                 .outputs = outputs,
                 .output_sizes = sizes};
  return run_env(call, &job);
}

bool es_mujoco_observe_moved(const es_mujoco_engine *engine, int32_t id, void *bytes, double *info,
                             char message[ES_MUJOCO_MESSAGE_SIZE]) {
  env_job job = {.engine = engine, .parts = OBSERVE, .id = id, .env = bytes, .info = info};
  return es_mujoco_with_env(engine->models, engine->models->thread_count, id, run_job, &job,
                            message);
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    run_env(call,
            &(env_job){.engine = call->constants, .parts = START | OBSERVE, .id = call->ids[i]});
  }
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    env_job job = {.engine = call->constants,
                   .parts = STEP,
                   .id = id,
                   .controls = es_mujoco_controls_of(call, id),
                   .was_float32 = call->was_float32[id]};
    if (!run_env(call, &job)) continue;
    call->rewards[id] = job.reward;
    call->terminated[id] = job.terminated;
  }
}

static void close_thread(const void *engine, void *scratch, int32_t thread) {
  (void)scratch;
  es_mujoco_free_workspace(((const es_mujoco_engine *)engine)->models, thread);
}

static bool open_thread(const void *engine, void *scratch, int32_t thread) {
  (void)scratch;
  char message[ES_MUJOCO_MESSAGE_SIZE];
  return es_mujoco_with_env(((const es_mujoco_engine *)engine)->models, thread, -1, NULL, NULL,
                            message);
}

void es_mujoco_fill_family(es_family *family, const es_mujoco_engine *engine, int32_t step_ns) {
  *family = es_mujoco_family(&engine->rules);
  family->step_ns = step_ns;
  family->reset = reset;
  family->step = step;
  family->open_thread = open_thread;
  family->close_thread = close_thread;
}
