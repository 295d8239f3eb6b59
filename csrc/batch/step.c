// Steps a batch's simulations, a group of lanes at a time. MuJoCo takes what lanes cannot.
#include <string.h>

#include "batch/sims.h"

enum { CACHE_LINE = 64 };

typedef struct call {
  es_sims *sims;
  const es_sims_choice *choice;
  const es_sims_plan *plan;
  const es_lanes_stepper *stepper;
  size_t scratch_size;
} call;

typedef struct fallback {
  const call *call;
  int32_t id;
} fallback;

// A thread's scratch is the stepper's, and then a spare state for each lane.
static size_t spare_size(const es_sims *sims) {
  return ES_LANES_MAX_WIDTH * sims->state_size * sizeof(double);
}

size_t es_sims_scratch_size(const es_sims *sims) {
  size_t size = es_lanes_stepper_for(sims->lanes, sims->simd)->scratch_size(sims->lanes);
  return (size + spare_size(sims) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

static void step_in_mujoco(es_mujoco_workspace *workspace, void *context) {
  const fallback *job = context;
  const es_sims *sims = job->call->sims;
  const es_sims_plan *plan = job->call->plan;
  const es_mujoco_library *library = sims->models->library;
  void *model = workspace->model, *data = workspace->data;
  double *state = es_sims_state(sims, job->id);

  library->mj_setState(model, data, state, sims->state_parts);
  int32_t *flags = es_mujoco_field(workspace, sims->disableflags);
  for (int32_t step = 1; step <= plan->steps; step++) {
    *flags = step == plan->steps ? sims->usual_flags : sims->flags_without_sensors;
    library->mj_step(model, data);
    es_mujoco_check_warnings(sims->models, workspace);
  }
  *flags = sims->usual_flags;
  if (plan->stage == ES_LANES_STAGE_ACC) {
    library->mj_forward(model, data);
  } else if (plan->stage >= ES_LANES_STAGE_POS) {
    library->mj_fwdPosition(model, data);
    library->mj_sensorPos(model, data);
  }
  if (plan->stage == ES_LANES_STAGE_VEL) {
    library->mj_fwdVelocity(model, data);
    library->mj_sensorVel(model, data);
  }
  es_mujoco_check_warnings(sims->models, workspace);

  library->mj_getState(model, data, state, sims->state_parts);
  for (int32_t i = 0; i < sims->output_count; i++) {
    const es_lanes_output *output = &sims->outputs[i];
    memcpy(output->values + (size_t)job->id * output->row_size,
           es_mujoco_field(workspace, sims->output_places[i]), output->row_size * sizeof(double));
  }
}

static bool falls_back(const call *self, int32_t thread, int32_t id) {
  char message[ES_MUJOCO_MESSAGE_SIZE];
  const es_mujoco_models *models = self->sims->models;
  return models &&
         es_mujoco_with_env(models, thread, id, step_in_mujoco, &(fallback){self, id}, message);
}

// Up to one simulation for each lane. Each keeps its lane through all substeps, so that the
// solver's guesses are its own.
typedef struct group {
  const call *call;
  int32_t thread, count;
  int32_t first;  // among the simulations of the call
  const int32_t *ids;
  uint8_t *outcomes;
  char *scratch;
  es_lanes_counts counts;
  bool lanes_took_all;  // in the last substep, so that they still hold the states
  es_lanes_env envs[ES_LANES_MAX_WIDTH];
} group;

static bool is_on_lanes(const group *self, int32_t lane) {
  return self->outcomes[lane] == ES_LANES_DONE;
}

// Between the group's rows and one substep's values, for the simulations that have not failed.
static void copy_series(const group *self, const es_sims_series *series, int32_t substep,
                        bool records) {
  size_t stride = (size_t)self->call->plan->substeps * series->value_stride;
  size_t size = series->size * sizeof(double),
         next_group = (size_t)self->count * stride * sizeof(double);
  double *values =
      series->values + (size_t)self->first * stride + (size_t)substep * series->value_stride;
  for (int32_t lane = 0; lane < self->count; lane++, values += stride) {
    // The lanes' values lie too far apart for the CPU to foresee them.
    for (size_t at = 0; at < size; at += CACHE_LINE)
      __builtin_prefetch((char *)values + next_group + at);
    if (self->outcomes[lane] != ES_LANES_DONE) continue;
    double *row = series->rows + (size_t)self->ids[lane] * series->row_stride;
    memcpy(records ? values : row, records ? row : values, size);
  }
}

// A simulation that lanes must not move leaves a copy in its lane.
static void enter_lane(group *self, int32_t lane) {
  const es_sims *sims = self->call->sims;
  es_lanes_env *env = &self->envs[lane];
  double *state = es_sims_state(sims, self->ids[lane]);
  double *spare = (double *)(self->scratch + self->call->scratch_size - spare_size(sims));
  spare += (size_t)lane * sims->state_size;
  if (!is_on_lanes(self, lane)) state = memcpy(spare, state, sims->state_size * sizeof(double));
  env->earlier_qpos = sims->sensordata.values ? spare + sims->qpos : NULL;
  env->id = env->output_row = self->ids[lane];
  env->qpos = state + sims->qpos;
  env->qvel = state + sims->qvel;
  env->qacc_warmstart = state + sims->qacc_warmstart;
  env->ctrl = state + sims->ctrl;
  env->qfrc_applied = state + sims->qfrc_applied;
  env->xfrc_applied = state + sims->xfrc_applied;
  env->act = state + sims->act;
  env->mocap_pos = state + sims->mocap_pos;
  env->mocap_quat = state + sims->mocap_quat;
  env->eq_active = state + sims->eq_active;
}

static void leave_lane(group *self, int32_t lane) {
  const es_sims *sims = self->call->sims;
  const es_sims_plan *plan = self->call->plan;
  int32_t id = self->ids[lane];
  es_lanes_outcome outcome = is_on_lanes(self, lane) ? self->envs[lane].outcome : ES_LANES_FALLBACK;
  self->counts.steps += plan->steps;
  if (outcome == ES_LANES_DONE) {
    double *time = es_sims_state(sims, id);
    for (int32_t step = 0; step < plan->steps; step++) *time += sims->lanes->timestep;
  } else {
    self->lanes_took_all = false;
    self->counts.fallback_steps += plan->steps;
    if (self->outcomes[lane] != ES_LANES_DONE) return;
    if (outcome == ES_LANES_DIVERGED || !falls_back(self->call, self->thread, id)) {
      self->outcomes[lane] = (uint8_t)outcome;
    }
  }
}

// As the other sensors are read: before the last step's move, unless a stage follows it.
static void read_rangefinders(group *self, int32_t lane) {
  const es_sims_plan *plan = self->call->plan;
  const es_lanes_env *env = &self->envs[lane];
  if (!is_on_lanes(self, lane) || env->outcome != ES_LANES_DONE) return;
  if (!plan->steps && !plan->stage) return;
  const double *qpos = plan->stage ? NULL : env->earlier_qpos;
  if (!es_sims_read_rangefinders(self->call->sims, self->thread, env->id, qpos)) {
    self->outcomes[lane] = ES_LANES_FALLBACK;
  }
}

static void take_substep(group *self, int32_t substep) {
  const es_sims *sims = self->call->sims;
  const es_sims_plan *plan = self->call->plan;
  bool needs_lanes = plan->substeps > 1;  // for its guesses, even if no simulation moves there
  bool keeps_states = substep > 0 && self->lanes_took_all && !plan->controls_more;
  for (int32_t i = 0; i < plan->control_count; i++) {
    copy_series(self, &plan->controls[i], substep, false);
  }
  for (int32_t lane = 0; lane < self->count; lane++) {
    if (!keeps_states) enter_lane(self, lane);
    needs_lanes |= is_on_lanes(self, lane);
  }
  bool reads = plan->records_outputs || substep == plan->substeps - 1;
  es_lanes_job job = {.steps = plan->steps,
                      .fresh_stage = plan->stage,
                      .outputs = reads ? sims->outputs : NULL,
                      .continues = substep > 0,
                      .keeps_states = keeps_states};
  if (needs_lanes) {
    self->call->stepper->run(sims->lanes, self->scratch, &job, self->envs, self->count);
  }
  self->lanes_took_all = true;
  for (int32_t lane = 0; lane < self->count; lane++) {
    leave_lane(self, lane);
    if (reads && sims->sensordata.values) read_rangefinders(self, lane);
  }
  for (int32_t i = 0; i < plan->record_count; i++) {
    copy_series(self, &plan->records[i], substep, true);
  }
}

static void step_groups(void *context, int32_t thread, int32_t first_group, int32_t end_group) {
  const call *own = context;
  int32_t width = own->stepper->width;
  group self = {.call = own,
                .thread = thread,
                .scratch = own->sims->scratch + (size_t)thread * own->scratch_size};
  for (self.first = first_group * width; self.first < end_group * width; self.first += width) {
    int32_t left = own->choice->count - self.first;
    self.count = left < width ? left : width;
    self.ids = own->choice->ids + self.first;
    self.outcomes = own->choice->outcomes + self.first;
    for (int32_t substep = 0; substep < own->plan->substeps; substep++)
      take_substep(&self, substep);
  }
  es_lanes_count(&own->sims->counts, self.counts.steps, self.counts.fallback_steps);
}

es_status es_sims_step(es_sims *sims, const es_sims_choice *choice, const es_sims_plan *plan) {
  call self = {sims, choice, plan, es_lanes_stepper_for(sims->lanes, sims->simd),
               es_sims_scratch_size(sims)};
  int32_t groups = (choice->count + self.stepper->width - 1) / self.stepper->width;
  if (!sims->threads) {
    step_groups(&self, 0, 0, groups);
    return ES_OK;
  }
  double steps = (double)plan->substeps * (plan->steps ? plan->steps : 1);
  double group_ns = sims->group_step_ns * steps;
  es_status status = es_pool_run(sims->threads, step_groups, &self, groups, &group_ns);
  sims->group_step_ns = group_ns / steps;
  return status;
}
