// The tasks on MuJoCo itself. An env's state is loaded into its thread's mjData for each step.
#include "envs/mujoco/guard.h"
#include "envs/mujoco/task.h"

enum { SETTLING_STEPS = 200 };                             // of dm_control's cheetah
static const es_mujoco_range SANE_VALUES = {-1e10, 1e10};  // mjMAXVAL

// One env's reset or step.
typedef struct env_job {
  const es_call *call;
  int32_t id;
  es_mujoco_env *env;
  const es_mujoco_engine *engine;
  const es_mujoco_library *library;
  const es_mujoco_workspace *workspace;
} env_job;

static void run(const env_job *job, void (*stage)(const void *model, void *data)) {
  stage(job->engine->model, job->workspace->data);
}

static void load(const env_job *job, const double *state) {
  job->library->mj_setState(job->engine->model, job->workspace->data, state,
                            job->engine->state_parts);
}

// NULL means zeros.
static void set_controls(const env_job *job, const double *controls) {
  const es_mujoco_motor *motors = job->engine->motors;
  for (int i = 0; i < job->engine->rules.nu; i++) {
    double control = controls ? controls[i] : 0;
    if (motors) {
      // MuJoCo adds the force to a zero, so it is never -0.
      double force = 0.0 + motors[i].gear * clip(control, motors[i].controls);
      job->workspace->qfrc_applied[motors[i].dof] = force;
    } else {
      job->workspace->ctrl[i] = control;
    }
  }
}

// MuJoCo meets a divergence by resetting the data and going on, so only its counters tell.
static void check_warnings(const env_job *job) {
  const int32_t *warning = job->workspace->warnings;
  for (int kind = 0; kind < job->engine->warning_kinds; kind++, warning += 2) {
    if (warning[1]) es_mujoco_abandon(job->library->mju_warningText(kind, (size_t)warning[0]));
  }
}

static void advance(const env_job *job, int steps) {
  for (int i = 0; i < steps; i++) {
    run(job, job->library->mj_step);
    check_warnings(job);
  }
}

static void store(const env_job *job) {
  const es_mujoco_rules *rules = &job->engine->rules;
  check_warnings(job);
  job->library->mj_getState(job->engine->model, job->workspace->data, job->env->state,
                            job->engine->state_parts);
  // MuJoCo would notice this in the next step, which an ending episode never takes.
  if (!all_inside(es_mujoco_qpos(job->env), rules->nq + rules->nv, SANE_VALUES)) {
    es_mujoco_abandon("Nan, Inf or huge value in QPOS or QVEL. The simulation is unstable.");
  }
}

// dm_control's first step takes the drawn pose, but the forces of the pose before the draw.
static void settle(const env_job *job) {
  const es_mujoco_rules *rules = &job->engine->rules;
  load(job, rules->initial_state);
  run(job, job->library->mj_forward);
  append(job->workspace->qpos, es_mujoco_qpos(job->env), rules->nq);
  run(job, job->library->mj_step2);
  advance(job, SETTLING_STEPS - 1);
  store(job);
  job->env->state[0] = 0;  // the time
}

static void reset_env(void *context) {
  const env_job *job = context;
  const es_mujoco_rules *rules = &job->engine->rules;
  // All that mj_resetData clears and mj_forward does not set, without its 160 KB of statistics.
  set_controls(job, NULL);
  memset(job->workspace->cfrc_ext, 0, (size_t)rules->nbody * 6 * sizeof(double));
  es_mujoco_draw_start(rules, job->env);
  if (rules->kind == ES_MUJOCO_CHEETAH_RUN) settle(job);
  load(job, job->env->state);
  run(job, job->library->mj_forward);
  store(job);
  es_mujoco_finish_reset(job->call, job->id, &job->workspace->outputs);
}

// What the task reads and mj_step does not compute.
static void complete_outputs(const env_job *job) {
  switch (job->engine->rules.kind) {
    case ES_MUJOCO_ANT:
    case ES_MUJOCO_HUMANOID:
    case ES_MUJOCO_HUMANOID_STANDUP:
      run(job, job->library->mj_rnePostConstraint);
      break;
    case ES_MUJOCO_CHEETAH_RUN:  // its speed is the new state's
      run(job, job->library->mj_kinematics);
      run(job, job->library->mj_comPos);
      run(job, job->library->mj_comVel);
      run(job, job->library->mj_subtreeVel);
      break;
    default:
      break;
  }
}

static void step_env(void *context) {
  const env_job *job = context;
  const es_mujoco_rules *rules = &job->engine->rules;
  const double *controls = job->call->controls + (size_t)job->id * (size_t)rules->nu;
  if (job->engine->keeps_replay) {
    double *replay = es_mujoco_replay(rules, job->env);
    append(append(replay, job->env->state, rules->state_count), controls, rules->nu);
  }
  load(job, job->env->state);
  set_controls(job, controls);
  advance(job, rules->frame_skip);
  complete_outputs(job);
  store(job);
  es_mujoco_finish_step(job->call, job->id, &job->workspace->outputs);
  job->env->has_replay = job->engine->keeps_replay;
}

static void for_each_env(const es_call *call, void (*work)(void *job)) {
  const es_mujoco_engine *engine = call->constants;
  env_job job = {.call = call,
                 .engine = engine,
                 .library = engine->library,
                 .workspace = &engine->workspaces[call->thread]};
  for (int32_t i = 0; i < call->count; i++) {
    char message[ES_MUJOCO_MESSAGE_SIZE];
    job.id = call->ids[i];
    job.env = es_env(call, job.id);
    if (!es_mujoco_guard(job.library, work, &job, message)) {
      run(&job, job.library->mj_resetData);
      job.env->has_replay = false;
      es_fail(call, job.id, message);
    }
  }
}

static void reset(const es_call *call) { for_each_env(call, reset_env); }
static void step(const es_call *call) { for_each_env(call, step_env); }

size_t es_mujoco_fill_family(es_family *family, const es_mujoco_engine *engine, int32_t step_ns) {
  *family = es_mujoco_family(&engine->rules);
  family->step_ns = step_ns;
  family->reset = reset;
  family->step = step;
  return family->env_size;
}

static void note_failure(const es_call *call, int32_t id, const char *message) {
  (void)message;
  call->truncated[id] = true;
}

bool es_mujoco_run_alone(const es_family *family, void *env, const double *controls,
                         bool was_float32, double *results) {
  uint8_t terminated = false, failed = false;
  es_call call = {.constants = family->constants,
                  .count = 1,
                  .ids = (int32_t[]){0},
                  .envs = env,
                  .controls = controls,
                  .was_float32 = (uint8_t[]){was_float32},
                  .rewards = &results[0],
                  .terminated = &terminated,
                  .truncated = &failed,
                  .infos = &results[2],
                  .fail = note_failure};
  (controls ? family->step : family->reset)(&call);
  results[1] = terminated;
  return !failed;
}
