// The tasks on MuJoCo itself. For each step, an env's state is loaded into its thread's mjData, and
// its own model values into its thread's mjModel.
#include <math.h>
#include <string.h>

#include "envs/mujoco/engine.h"

static const double LARGEST_SANE_VALUE = 1e10;  // mjMAXVAL

// One env's reset or step.
typedef struct env_job {
  const es_mujoco_engine *engine;
  int parts;
  es_mujoco_env *env;
  const double *controls;
  bool was_float32;
  double reward, *info;
  bool terminated;
  const es_mujoco_library *library;
  es_mujoco_workspace *workspace;
  es_mujoco_machine *machine;
} env_job;

// What the engine keeps in a workspace's scratch.
typedef struct interpreter {
  es_mujoco_machine machine;
  double scratch[];
} interpreter;

size_t es_mujoco_scratch_size(const es_mujoco_rules *rules) {
  return sizeof(interpreter) + (size_t)rules->scratch_count * sizeof(double);
}

static void *field(const env_job *job, es_mujoco_place place) {
  return es_mujoco_field(job->workspace, place);
}

static void run_stage(const env_job *job, es_mujoco_stage stage) {
  stage(job->workspace->model, job->workspace->data);
}

static void run_program(const env_job *job, const es_mujoco_program *program) {
  if (!es_mujoco_run(program, job->machine)) {
    es_mujoco_abandon("the task found no starting pose that is free of contacts");
  }
}

static void disable(const env_job *job, int32_t flags) {
  *(int32_t *)field(job, job->engine->disableflags) = flags;
}

static void load(const env_job *job) {
  const es_mujoco_engine *engine = job->engine;
  if (engine->rules.vary.length) run_program(job, &engine->rules.vary);
  job->library->mj_setState(job->workspace->model, job->workspace->data, job->env->state,
                            engine->state_parts);
}

// As MuJoCo does it, also for a range whose ends have crossed.
static double clamp(double control, const double range[2]) {
  if (control < range[0]) return range[0];
  return control > range[1] ? range[1] : control;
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
  }
  es_mujoco_attach(machine, job->env, job->controls, job->was_float32, job->info);
  machine->physics = serve;
  machine->engine = job;
}

static void observe_env(env_job *job) {
  // All that mj_resetData clears and mj_forward does not set, without its 160 KB of statistics.
  memset(field(job, job->engine->cfrc_ext), 0, (size_t)job->engine->nbody * 6 * sizeof(double));
  serve(job, &(es_mujoco_instruction){.operation = ES_MUJOCO_FORWARD});
  run_program(job, &job->engine->rules.observe);
}

static void keep_replay(const env_job *job) {
  const es_mujoco_rules *rules = &job->engine->rules;
  double *replay = es_mujoco_replay(rules, job->env);
  memcpy(replay, job->env->state, (size_t)rules->state_count * sizeof(double));
  memcpy(replay + rules->state_count, job->controls, (size_t)rules->nu * sizeof(double));
}

static void step_env(env_job *job) {
  const es_mujoco_engine *engine = job->engine;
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
    double reward = es_mujoco_reward(job->machine);
    job->reward = repeat ? job->reward + reward : reward;
    job->terminated = es_mujoco_terminated(job->machine);
  }
  job->env->has_replay = engine->keeps_replay;
}

static void run_job(es_mujoco_workspace *workspace, void *context) {
  env_job *job = context;
  job->library = job->engine->models->library;
  job->workspace = workspace;
  begin(job);
  if (job->parts & ES_MUJOCO_START) run_program(job, &job->engine->rules.start);
  if (job->parts & ES_MUJOCO_OBSERVE) observe_env(job);
  if (job->parts & ES_MUJOCO_STEP) step_env(job);
}

bool es_mujoco_run_env(const es_mujoco_engine *engine, const es_call *call, int32_t id, int parts,
                       const double *controls, double *reward) {
  char message[ES_MUJOCO_MESSAGE_SIZE];
  env_job job = {.engine = engine,
                 .parts = parts,
                 .env = es_env(call, id),
                 .controls = controls,
                 .was_float32 = reward && call->was_float32[id],
                 .info = es_mujoco_info_of(call, id)};
  if (!es_mujoco_with_env(engine->models, call->thread, id, run_job, &job, message)) {
    es_fail(call, id, message);
    return false;
  }
  if (reward) {
    *reward = job.reward;
    call->terminated[id] = job.terminated;
  }
  return true;
}

bool es_mujoco_observe_moved(const es_mujoco_engine *engine, int32_t id, void *bytes, double *info,
                             char message[ES_MUJOCO_MESSAGE_SIZE]) {
  env_job job = {.engine = engine, .parts = ES_MUJOCO_OBSERVE, .env = bytes, .info = info};
  return es_mujoco_with_env(engine->models, engine->models->thread_count, id, run_job, &job,
                            message);
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    es_mujoco_run_env(call->constants, call, call->ids[i], ES_MUJOCO_START | ES_MUJOCO_OBSERVE,
                      NULL, NULL);
  }
}

static void step(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    es_mujoco_run_env(call->constants, call, id, ES_MUJOCO_STEP, es_mujoco_controls_of(call, id),
                      &call->rewards[id]);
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
