// Takes a group of envs into the lanes, steps it, and hands the envs back.
#ifndef ENVSCALE_LANES_GROUP_H
#define ENVSCALE_LANES_GROUP_H

#include "lanes/forward.h"

// Spare lanes repeat the first env, so they add no contacts and no solver steps.
#define FOR_EACH_LANE(rows, envs, count, address)                 \
  const double *rows[WIDTH];                                      \
  UNROLLED for (int lane = 0; lane < WIDTH; lane++) {             \
    const es_lanes_env *env = &(envs)[lane < (count) ? lane : 0]; \
    rows[lane] = (address);                                       \
  }

// Zeros if the rows are NULL.
INLINE void gather_all(const double *const rows[WIDTH], int count, vec *to) {
  for (int i = 0; i < count; i++) to[i] = rows[0] ? gather(rows, i) : ZERO;
}

static size_t scratch_size(const es_lanes_model *model) {
  return sizeof(workspace) + (size_t)model->param_count * sizeof(vec) +
         es_lanes_narrow_scratch_size(&model->narrow_phase);
}

static void load_params(const es_lanes_model *model, const es_lanes_env *envs, int count,
                        workspace *work) {
  if (!work->params.world) {
    lay_out(model, work->values, &work->params);
    for (int i = 0; i < model->param_count; i++) work->values[i] = splat(model->params[i]);
  }
  if (model->varied_count) {
    FOR_EACH_LANE(own, envs, count,
                  model->env_params + (size_t)env->id * (size_t)model->varied_count);
    for (int i = 0; i < model->varied_count; i++) work->values[model->varied[i]] = gather(own, i);
  }
  world_kinematics(work->params.world->gravity, &work->links[0].frame);
}

// Without a state of their own, they are where the model has them.
static void load_mocap(const es_lanes_model *model, const es_lanes_env *envs, int count,
                       workspace *work) {
  FOR_EACH_LANE(positions, envs, count, env->mocap_pos);
  FOR_EACH_LANE(quats, envs, count, env->mocap_quat);
  for (int id = 0; id < model->nmocap; id++) {
    const link_params *own = &work->params.links[model->link_count + id];
    vec *pose = &work->qpos[model->links[model->link_count + id].qpos];
    store3(pose, own->offset), pose[3] = own->orientation.w, store3(pose + 4, own->orientation.v);
    if (!positions[0]) continue;
    for (int i = 0; i < 3; i++) pose[i] = gather(positions, 3 * id + i);
    for (int i = 0; i < 4; i++) pose[3 + i] = gather(quats, 4 * id + i);
  }
  mocap_kinematics(model, work);
}

static void load_eq_active(const es_lanes_model *model, const es_lanes_env *envs, int count,
                           workspace *work) {
  FOR_EACH_LANE(rows, envs, count, env->eq_active);
  for (int i = 0; i < model->constraint_count && model->constraints[i].type <= ES_LANES_TENDON;
       i++) {
    const es_lanes_constraint *equality = &model->constraints[i];
    vec is_active = rows[0] ? gather(rows, equality->id) : splat(equality->starts_active);
    work->eq_active[i] = is_positive(magnitude(is_active));
  }
}

// Finds the range of bodies that some lane pushes. It is nearly always empty, or one body.
static void load_xfrc_applied(const es_lanes_model *model, const es_lanes_env *envs, int count,
                              workspace *work) {
  FOR_EACH_LANE(rows, envs, count, env->xfrc_applied);
  memcpy(work->xfrc_applied, rows, sizeof rows);
  work->first_pushed = work->pushed_end = 0;
  for (int body = 1; rows[0] && body < model->nbody; body++) {
    uint64_t wrenches[WIDTH][6], bits = 0;
    UNROLLED for (int lane = 0; lane < WIDTH; lane++) {
      memcpy(wrenches[lane], rows[lane] + 6 * body, sizeof *wrenches);
      UNROLLED for (int i = 0; i < 6; i++) bits |= wrenches[lane][i];
    }
    if (!(bits & ~SIGN_BIT)) continue;
    if (!work->pushed_end) work->first_pushed = body;
    work->pushed_end = body + 1;
  }
}

static void load_state(const es_lanes_model *model, const es_lanes_job *job,
                       const es_lanes_env *envs, int count, workspace *work) {
  if (!job->keeps_states) {
    FOR_EACH_LANE(qpos, envs, count, env->qpos);
    FOR_EACH_LANE(qvel, envs, count, env->qvel);
    FOR_EACH_LANE(applied, envs, count, env->qfrc_applied);
    gather_all(qpos, model->nq, work->qpos);
    gather_all(qvel, model->nv, work->qvel);
    gather_all(applied, model->nv, work->qfrc_applied);
    swap_slides(model, work->qfrc_applied);
    FOR_EACH_LANE(act, envs, count, env->act);
    gather_all(act, model->na, work->act);
    load_xfrc_applied(model, envs, count, work);
    if (model->nmocap) load_mocap(model, envs, count, work);
    if (model->constraint_count) load_eq_active(model, envs, count, work);
  }
  FOR_EACH_LANE(ctrl, envs, count, env->ctrl);
  gather_all(ctrl, model->nu, work->ctrl);
  if (model->has_friction || model->is_elliptic) {  // for the solver's first guess
    FOR_EACH_LANE(qacc, envs, count, env->qacc_warmstart);
    for (int i = 0; i < model->nv; i++) {
      vec last = gather(qacc, i);
      work->qacc[i] = only(below(magnitude(last), splat(MAXVAL)), last);
    }
    swap_slides(model, work->qacc);
  }
  swap_slides(model, work->qpos), swap_slides(model, work->qvel);
}

INLINE mask is_bounded(const vec *values, int count) {
  mask bounded = ~NO_LANES;
  for (int i = 0; i < count; i++) bounded &= below(magnitude(values[i]), splat(MAXVAL));
  return bounded;
}

INLINE mask has_diverged(const es_lanes_model *model, const workspace *work) {
  return ~(is_bounded(work->qpos, model->nq) & is_bounded(work->qvel, model->nv));
}

// Stops lanes whose results are lost anyway, so that they do not keep the solver busy.
static void halt(const es_lanes_model *model, mask lanes, workspace *work) {
  for (int i = 0; i < model->nq; i++) work->qpos[i] = only(~lanes, work->qpos[i]);
  for (int i = 0; i < model->nv; i++) {
    work->qvel[i] = only(~lanes, work->qvel[i]);
    work->qfrc_input[i] = only(~lanes, work->qfrc_input[i]);
  }
}

static void store_state(const es_lanes_model *model, workspace *work, es_lanes_env *envs,
                        int count) {
  swap_slides(model, work->qpos), swap_slides(model, work->qvel);
  for (int lane = 0; lane < count; lane++) {
    if (envs[lane].outcome != ES_LANES_DONE) continue;
    store_lane(work->qpos, model->nq, lane, envs[lane].qpos);
    store_lane(work->qvel, model->nv, lane, envs[lane].qvel);
    store_lane(work->act, model->na, lane, envs[lane].act);
    store_lane(work->last_qacc, model->nv, lane, envs[lane].qacc_warmstart);
  }
}

static void store_earlier_qpos(const es_lanes_model *model, workspace *work, es_lanes_env *envs,
                               int count) {
  swap_slides(model, work->qpos);
  for (int lane = 0; lane < count; lane++) {
    store_lane(work->qpos, model->nq, lane, envs[lane].earlier_qpos);
  }
  swap_slides(model, work->qpos);
}

static void run_group(const es_lanes_model *model, void *scratch, const es_lanes_job *job,
                      es_lanes_env *envs, int32_t count) {
  workspace *work = scratch;
  if (!job->continues) {
    load_params(model, envs, count, work);
    work->evaluation++;  // the last group's rows are no guess for this one
  }
  load_state(model, job, envs, count, work);
  // A mocap body that is nowhere would touch nothing here, where MuJoCo's result is NaN.
  work->fallback = ~is_bounded(work->qpos + model->nq, 7 * model->nmocap);
  for (int i = 0; i < model->nu; i++) {
    work->fallback |= ~below(magnitude(work->ctrl[i]), splat(INFINITY));  // a clamp hides NaN
    work->ctrl[i] = clamp(work->ctrl[i], work->params.actuators[i].ctrlrange);
  }
  if (!model->has_feedback) actuation(model, work);

  sensor_pass sensors = {model, work, job, envs, count, -1, ZERO3};
  bool reads = job->outputs && model->sensor_count;
  mask diverged = has_diverged(model, work);
  for (int step = 1; step <= job->steps && !have_all_fallen_back(work); step++) {
    if (any(diverged)) halt(model, diverged, work);
    sensor_pass *last = reads && step == job->steps ? &sensors : NULL;
    if (step == job->steps && envs->earlier_qpos) store_earlier_qpos(model, work, envs, count);
    (model->uses_rk4 ? step_rk4 : step_euler)(model, work, last);
    mask is_bad = has_diverged(model, work) | ~is_bounded(work->qacc, model->nv);
    diverged |= is_bad & ~work->fallback;  // what lanes made of such an env means nothing
  }
  put_dofs(model, work->qacc, work->last_qacc);
  if (reads && job->fresh_stage && !have_all_fallen_back(work)) {
    (reads_forces_afterwards(model, job) ? forward : kinematics)(model, work);
    if (job->has_fresh_actuation && model->has_feedback) actuation(model, work);
    if (!have_all_fallen_back(work)) read_sensors(&sensors, AFTERWARDS);
  }

  for (int lane = 0; lane < count; lane++) {
    envs[lane].outcome = has_lane(diverged, lane)         ? ES_LANES_DIVERGED
                         : has_lane(work->fallback, lane) ? ES_LANES_FALLBACK
                                                          : ES_LANES_DONE;
  }
  if (job->steps) store_state(model, work, envs, count);
}

#endif
