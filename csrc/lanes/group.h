// Takes a group of envs into the lanes, steps it, and hands the envs back.
#ifndef ENVSCALE_LANES_GROUP_H
#define ENVSCALE_LANES_GROUP_H

#include "lanes/dynamics.h"

#define RUNAWAY 1e10  // MuJoCo's bound on positions, velocities and accelerations

// Spare lanes repeat the first env, so they add no contacts and no solver steps.
#define FOR_EACH_LANE(rows, envs, count, address)                 \
  const double *rows[WIDTH];                                      \
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) {             \
    const es_lanes_env *env = &(envs)[lane < (count) ? lane : 0]; \
    rows[lane] = (address);                                       \
  }

INLINE vec gather(const double *const rows[WIDTH], int index) {
  vec gathered = ZERO;
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) gathered[lane] = rows[lane][index];
  return gathered;
}

// Zeros if the rows are NULL.
INLINE void gather_all(const double *const rows[WIDTH], int count, vec *to) {
  for (int i = 0; i < count; i++) to[i] = rows[0] ? gather(rows, i) : ZERO;
}

static size_t scratch_size(const es_lanes_model *model) {
  size_t count = lay_out(model, NULL, &(numbers){0});
  return count == (size_t)model->number_count ? sizeof(workspace) + count * sizeof(vec) : 0;
}

static void load_numbers(const es_lanes_model *model, const es_lanes_env *envs, int count,
                         workspace *work) {
  if (work->version != model->version) {
    work->version = model->version;
    lay_out(model, work->values, &work->numbers);
    for (int i = 0; i < model->number_count; i++) work->values[i] = splat(model->numbers[i]);
  }
  if (model->varied_count) {
    FOR_EACH_LANE(own, envs, count,
                  model->own_numbers + (size_t)env->id * (size_t)model->varied_count);
    for (int i = 0; i < model->varied_count; i++) work->values[model->varied[i]] = gather(own, i);
  }
  FOR_EACH_LANE(memories, envs, count, env->memory);
  for (int i = 0; i < model->tap_count; i++) {
    work->values[model->taps[i].number] = gather(memories, model->taps[i].offset);
  }
  place_world(work->numbers.world->gravity, &work->links[0].frame);
}

static void load_state(const es_lanes_model *model, const es_lanes_env *envs, int count,
                       workspace *work) {
  FOR_EACH_LANE(qpos, envs, count, env->qpos);
  FOR_EACH_LANE(qvel, envs, count, env->qvel);
  FOR_EACH_LANE(applied, envs, count, env->qfrc_applied);
  FOR_EACH_LANE(controls, envs, count, env->controls);
  gather_all(qpos, model->qpos_count, work->qpos);
  gather_all(qvel, model->dof_count, work->qvel);
  gather_all(applied, model->dof_count, work->applied_force);
  gather_all(controls, model->control_count, work->controls);
  if (model->has_friction) {  // for the solver's first guess
    FOR_EACH_LANE(qacc, envs, count, env->qacc_warmstart);
    gather_all(qacc, model->dof_count, work->qacc);
  }
  swap_slides(model, work->qpos), swap_slides(model, work->qvel);
  swap_slides(model, work->applied_force);
}

INLINE mask is_bounded(const vec *values, int count) {
  mask bounded = ~NO_LANES;
  for (int i = 0; i < count; i++) bounded &= below(magnitude(values[i]), splat(RUNAWAY));
  return bounded;
}

INLINE mask has_run_away(const es_lanes_model *model, const workspace *work) {
  return ~(is_bounded(work->qpos, model->qpos_count) & is_bounded(work->qvel, model->dof_count));
}

// Stops lanes whose results are lost anyway, so that they do not keep the solver busy.
static void halt(const es_lanes_model *model, mask lanes, workspace *work) {
  for (int i = 0; i < model->qpos_count; i++) work->qpos[i] = only(~lanes, work->qpos[i]);
  for (int i = 0; i < model->dof_count; i++) {
    work->qvel[i] = only(~lanes, work->qvel[i]);
    work->motor_force[i] = only(~lanes, work->motor_force[i]);
  }
}

static void hand_back(const es_lanes_model *model, workspace *work, es_lanes_env *envs, int count) {
  swap_slides(model, work->qpos), swap_slides(model, work->qvel);
  for (int lane = 0; lane < count; lane++) {
    if (envs[lane].outcome != ES_LANES_DONE) continue;
    store_lane(work->qpos, model->qpos_count, lane, envs[lane].qpos);
    store_lane(work->qvel, model->dof_count, lane, envs[lane].qvel);
    store_lane(work->last_qacc, model->dof_count, lane, envs[lane].qacc_warmstart);
  }
}

static void run_group(const es_lanes_model *model, void *scratch, const es_lanes_job *job,
                      es_lanes_env *envs, int32_t count) {
  workspace *work = scratch;
  load_numbers(model, envs, count, work);
  load_state(model, envs, count, work);
  work->evaluation++;  // the last group's rows are no guess for this one
  work->deferred = NO_LANES;
  for (int i = 0; i < model->control_count; i++) {
    work->deferred |= ~below(magnitude(work->controls[i]), splat(INFINITY));  // a clamp hides NaN
    work->controls[i] = clamp(work->controls[i], work->numbers.motors[i].control_range);
  }
  if (!model->has_feedback) actuate(model, work);

  reader probes = {model, work, job, envs, count, -1, ZERO3};
  bool reads = job->outputs && model->probe_count;
  mask diverged = has_run_away(model, work);
  for (int step = 1; step <= job->steps; step++) {
    if (any(diverged)) halt(model, diverged, work);
    reader *last = reads && step == job->steps ? &probes : NULL;
    (model->uses_rk4 ? step_rk4 : step_euler)(model, work, last);
    mask is_wild = has_run_away(model, work) | ~is_bounded(work->qacc, model->dof_count);
    diverged |= is_wild & ~work->deferred;  // what lanes made of a deferred env means nothing
  }
  give_dofs(model, work->qacc, work->last_qacc);
  if (reads && job->fresh_stage) {
    (reads_forces_afterwards(model, job) ? evaluate : place_links)(model, work);
    read_probes(&probes, AFTERWARDS);
  }

  for (int lane = 0; lane < count; lane++) {
    envs[lane].outcome = has_lane(diverged, lane)         ? ES_LANES_DIVERGED
                         : has_lane(work->deferred, lane) ? ES_LANES_DEFERRED
                                                          : ES_LANES_DONE;
  }
  if (job->steps) hand_back(model, work, envs, count);
}

#endif
