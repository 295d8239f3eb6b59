// Takes a group of envs into the lanes, steps it, and hands the envs back.
#ifndef ENVSCALE_LANES_GROUP_H
#define ENVSCALE_LANES_GROUP_H

#include "envs/lanes/dynamics.h"

#define RUNAWAY 1e10  // MuJoCo's bound on positions, velocities and accelerations

// Spare lanes repeat the first env, so they add no contacts and no solver steps.
#define GATHER(envs, count, field, i)                              \
  __extension__({                                                  \
    vec gathered = ZERO;                                           \
    UNROLLED for (int lane = 0; lane < WIDTH; lane++) {            \
      gathered[lane] = (envs)[lane < (count) ? lane : 0].field[i]; \
    }                                                              \
    gathered;                                                      \
  })

static void load_state(const es_lanes_model *model, const es_lanes_env *envs, int count,
                       workspace *work) {
  for (int i = 0; i < model->qpos_count; i++) work->qpos[i] = GATHER(envs, count, qpos, i);
  for (int i = 0; i < model->dof_count; i++) work->qvel[i] = GATHER(envs, count, qvel, i);
  place_world(model, &work->links[0].frame);
}

static void load_controls(const es_lanes_model *model, const es_lanes_env *envs, int count,
                          workspace *work) {
  for (int i = 0; i < model->dof_count; i++) work->motor_force[i] = ZERO;
  for (int i = 0; i < model->motor_count; i++) {
    const es_lanes_motor *motor = &model->motors[i];
    vec control = clamp(GATHER(envs, count, controls, i), motor->control_range);
    work->motor_force[motor->dof] += clamp(control * motor->gain, motor->force_range) * motor->gear;
  }
}

// Adding zero removes the one trace that neighbours can leave: the sign of a zero.
INLINE void store_lane(const vec *values, int count, int lane, double *to) {
  for (int i = 0; i < count; i++) to[i] = values[i][lane] + 0.0;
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

static void advance_group(const es_lanes_model *model, void *scratch, es_lanes_env *envs,
                          int32_t count, int32_t steps) {
  workspace *work = scratch;
  load_state(model, envs, count, work);
  load_controls(model, envs, count, work);
  work->evaluation++;  // the last group's rows are no guess for this one
  work->unsolved = NO_LANES;

  mask diverged = has_run_away(model, work);
  for (int step = 0; step < steps; step++) {
    if (any(diverged)) halt(model, diverged, work);
    (model->uses_rk4 ? step_rk4 : step_euler)(model, work);
    diverged |= has_run_away(model, work) | ~is_bounded(work->qacc, model->dof_count);
  }

  for (int lane = 0; lane < count; lane++) {
    es_lanes_env *env = &envs[lane];
    env->failure =
        has_lane(diverged, lane)
            ? "the simulation diverged: a position, velocity or acceleration is NaN or huge"
        : has_lane(work->unsolved, lane) ? "the constraint solver did not converge"
                                         : NULL;
    if (env->failure) continue;
    store_lane(work->qpos, model->qpos_count, lane, env->qpos);
    store_lane(work->qvel, model->dof_count, lane, env->qvel);
    store_lane(work->qacc, model->dof_count, lane, env->qacc);
  }
}

#endif
