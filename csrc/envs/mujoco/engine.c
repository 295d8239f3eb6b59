// The tasks on MuJoCo itself. For each step, an env's state is loaded into its thread's mjData, and
// its own model values into its thread's mjModel.
#include <string.h>

#include "envs/mujoco/guard.h"
#include "envs/mujoco/workspace.h"
#include "program/numpy_math.h"

static const double LARGEST_SANE_VALUE = 1e10;  // mjMAXVAL

// One env's reset or step.
typedef struct env_job {
  const es_mujoco_engine *engine;
  int32_t thread, id;
  es_mujoco_env *env;
  const double *controls;
  bool was_float32;
  double reward, *info;
  bool terminated;
  es_mujoco_workspace *workspace;
} env_job;

static void *field(const env_job *job, es_mujoco_place place) {
  return es_mujoco_field(job->workspace, place);
}

static void run_stage(const env_job *job, es_mujoco_stage stage) {
  stage(job->workspace->model, job->workspace->data);
}

static void run_program(const env_job *job, const es_mujoco_program *program) {
  if (!es_mujoco_run(program, &job->workspace->machine)) {
    es_mujoco_abandon("the task found no starting pose that is free of contacts");
  }
}

static void disable(const env_job *job, int32_t flags) {
  *(int32_t *)field(job, job->engine->disableflags) = flags;
}

static void load(const env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  if (engine->rules.vary.length) run_program(job, &engine->rules.vary);
  engine->library->mj_setState(job->workspace->model, job->workspace->data, job->env->state,
                               engine->state_parts);
}

// NULL means zeros.
static void set_controls(const env_job *job, const double *controls, bool actuates) {
  const es_mujoco_engine *engine = job->engine;
  if (!engine->motors) {
    double *ctrl = field(job, engine->ctrl);
    for (int i = 0; i < engine->rules.nu; i++) ctrl[i] = controls ? controls[i] : 0;
    return;
  }
  double *forces = field(job, engine->qfrc_applied);
  const double *gears = field(job, engine->actuator_gear);
  const double *gains = field(job, engine->actuator_gainprm);
  for (int i = 0; i < engine->rules.nu; i++) {
    const es_mujoco_motor *motor = &engine->motors[i];
    double force = gains[motor->gain] * clip(controls ? controls[i] : 0, motor->low, motor->high);
    // MuJoCo adds the force to a zero, so it is never -0.
    forces[motor->dof] = actuates ? 0.0 + gears[motor->gear] * force : 0;
  }
}

// MuJoCo meets a divergence by resetting the data and going on, so only its counters tell.
static void check_warnings(const env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  const int32_t *warning = field(job, engine->warning);  // lastinfo and number, for each kind
  for (int kind = 0; kind < engine->warning_kinds; kind++, warning += 2) {
    if (warning[1]) es_mujoco_abandon(engine->library->mju_warningText(kind, (size_t)warning[0]));
  }
}

static void advance(const env_job *job, int steps, int32_t flags) {
  disable(job, flags);
  for (int i = 0; i < steps; i++) {
    run_stage(job, job->engine->library->mj_step);
    check_warnings(job);
  }
}

static void store(const env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  check_warnings(job);
  engine->library->mj_getState(job->workspace->model, job->workspace->data, job->env->state,
                               engine->state_parts);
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
  load(job);
  set_controls(job, NULL, settles || engine->actuates_in_reset);
  disable(job, settles ? engine->flags.early_substeps : engine->flags.reset);
  if (settles) {
    run_stage(job, engine->library->mj_step2);
    advance(job, instruction->detail - 1, engine->flags.early_substeps);
  } else if (instruction->operation == ES_MUJOCO_COLLIDE) {
    run_stage(job, engine->library->mj_kinematics);
    run_stage(job, engine->library->mj_collision);
  } else {
    run_stage(job, engine->library->mj_forward);
  }
  store(job);
  return *(const int32_t *)field(job, engine->ncon);
}

static void begin(env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  job->workspace = es_mujoco_workspace_of(engine, job->thread);
  es_mujoco_machine *machine = &job->workspace->machine;
  es_mujoco_attach(machine, job->env, job->controls, job->was_float32, job->info);
  machine->physics = serve;
  machine->engine = job;
  for (int32_t i = 0; i < engine->expansion_count; i++) {
    const es_mujoco_expansion *each = &engine->expansions[i];
    memcpy(field(job, each->place), each->rows + (size_t)job->id * each->size, each->size);
  }
}

static void observe_at_rest(env_job *job) {
  // All that mj_resetData clears and mj_forward does not set, without its 160 KB of statistics.
  memset(field(job, job->engine->cfrc_ext), 0, (size_t)job->engine->nbody * 6 * sizeof(double));
  serve(job, &(es_mujoco_instruction){.operation = ES_MUJOCO_FORWARD});
  run_program(job, &job->engine->rules.observe);
}

static void observe_env(void *job) {
  begin(job);
  observe_at_rest(job);
}

static void start_env(void *context) {
  env_job *job = context;
  begin(job);
  run_program(job, &job->engine->rules.start);
}

static void reset_env(void *job) {
  start_env(job);
  observe_at_rest(job);
}

static void keep_replay(const env_job *job) {
  const es_mujoco_rules *rules = &job->engine->rules;
  double *replay = es_mujoco_replay(rules, job->env);
  memcpy(replay, job->env->state, (size_t)rules->state_count * sizeof(double));
  memcpy(replay + rules->state_count, job->controls, (size_t)rules->nu * sizeof(double));
}

static void step_env(void *context) {
  env_job *job = context;
  const es_mujoco_engine *engine = job->engine;
  begin(job);
  if (engine->keeps_replay) keep_replay(job);
  load(job);
  set_controls(job, job->controls, true);
  job->terminated = false;
  for (int32_t repeat = 0; repeat < engine->action_repeat && !job->terminated; repeat++) {
    advance(job, engine->rules.frame_skip - 1, engine->flags.early_substeps);
    advance(job, 1, engine->flags.last_substep);
    disable(job, engine->flags.outputs);
    for (const es_mujoco_stage *stage = engine->output_stages; *stage; stage++) {
      run_stage(job, *stage);
    }
    store(job);
    run_program(job, &engine->rules.step);
    double reward = es_mujoco_reward(&job->workspace->machine);
    job->reward = repeat ? job->reward + reward : reward;
    job->terminated = es_mujoco_terminated(&job->workspace->machine);
  }
  job->env->has_replay = engine->keeps_replay;
}

static bool succeeds(env_job *job, void (*work)(void *job), char message[ES_MUJOCO_MESSAGE_SIZE]) {
  if (es_mujoco_guard(job->engine->library, work, job, message)) return true;
  if (job->workspace) run_stage(job, job->engine->library->mj_resetData);
  return false;
}

static env_job job_for(const es_call *call, int32_t id) {
  return (env_job){.engine = call->constants,
                   .thread = call->thread,
                   .id = id,
                   .env = es_env(call, id),
                   .info = es_mujoco_info_of(call, id)};
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    char message[ES_MUJOCO_MESSAGE_SIZE];
    env_job job = job_for(call, call->ids[i]);
    if (!succeeds(&job, reset_env, message)) es_fail(call, job.id, message);
  }
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    char message[ES_MUJOCO_MESSAGE_SIZE];
    env_job job = job_for(call, call->ids[i]);
    job.controls = es_mujoco_controls_of(call, job.id);
    job.was_float32 = call->was_float32[job.id];
    if (succeeds(&job, step_env, message)) {
      call->rewards[job.id] = job.reward;
      call->terminated[job.id] = job.terminated;
    } else {
      es_fail(call, job.id, message);
    }
  }
}

static void make_workspace(void *context) {
  const env_job *job = context;
  es_mujoco_workspace_of(job->engine, job->thread);
}

static void close_thread(const void *engine, void *scratch, int32_t thread) {
  (void)scratch;
  es_mujoco_free_workspace(engine, thread);
}

static bool open_thread(const void *engine, void *scratch, int32_t thread) {
  char message[ES_MUJOCO_MESSAGE_SIZE];
  if (succeeds(&(env_job){.engine = engine, .thread = thread}, make_workspace, message))
    return true;
  close_thread(engine, scratch, thread);
  return false;
}

size_t es_mujoco_fill_family(es_family *family, const es_mujoco_engine *engine, int32_t step_ns) {
  *family = es_mujoco_family(&engine->rules);
  family->step_ns = step_ns;
  family->reset = reset;
  family->step = step;
  family->open_thread = open_thread;
  family->close_thread = close_thread;
  return family->env_size;
}

bool es_mujoco_run_alone(const es_mujoco_engine *engine, es_mujoco_errand errand,
                         es_mujoco_lone_env *env) {
  return es_mujoco_run_on(engine, engine->thread_count, errand, env);
}

bool es_mujoco_run_on(const es_mujoco_engine *engine, int32_t thread, es_mujoco_errand errand,
                      es_mujoco_lone_env *env) {
  static void (*const works[])(void *job) = {[ES_MUJOCO_START_ENV] = start_env,
                                             [ES_MUJOCO_RESET_ENV] = reset_env,
                                             [ES_MUJOCO_STEP_ENV] = step_env,
                                             [ES_MUJOCO_OBSERVE_ENV] = observe_env};
  env_job job = {.engine = engine,
                 .thread = thread,
                 .id = env->id,
                 .env = env->bytes,
                 .controls = env->controls,
                 .was_float32 = env->was_float32,
                 .info = env->info};
  bool succeeded = succeeds(&job, works[errand], env->failure);
  env->reward = job.reward;
  env->terminated = job.terminated;
  return succeeded;
}
