// Takes up the values that the user or the task wrote for single envs: checks them, derives
// MuJoCo's constants, and passes the env's model on to lanes.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "envs/mujoco/engine.h"

#define FOR_EACH_FIELD(field, models)                           \
  for (const es_mujoco_expansion *field = (models)->expansions; \
       field < (models)->expansions + (models)->expansion_count; field++)
#define FOR_EACH_WRITTEN_FIELD(field, models) FOR_EACH_FIELD(field, models) if (field->written)
#define FOR_EACH_DRAWN_RUN(run, models)              \
  for (const es_mujoco_drawn *run = (models)->drawn; \
       run < (models)->drawn + (models)->drawn_count; run++)

static const char UNDONE[] = "; all changes since the last set_const are undone";

// The derivation of one env's model.
typedef struct derivation {
  es_mujoco_models *models;
  int32_t env;  // env_count for the extra row
  bool is_refused_by_lanes;
  char message[ES_MUJOCO_MESSAGE_SIZE];
} derivation;

static char *row_of(char *rows, const es_mujoco_expansion *field, int32_t env) {
  return rows + (size_t)env * field->size;
}

static void copy_row(char *to, char *from, const es_mujoco_expansion *field, int32_t env) {
  memcpy(row_of(to, field, env), row_of(from, field, env), field->size);
}

// What the value must be and is not, or NULL.
static const char *unmet_bound(es_mujoco_bound bound, double value, double initial) {
  if (!isfinite(value)) return "a finite number";
  if (bound == ES_MUJOCO_POSITIVE && initial > 0 && value <= 0) return "above 0";
  bool has_sign = bound == ES_MUJOCO_POSITIVE || bound == ES_MUJOCO_NOT_NEGATIVE;
  return has_sign && value < 0 ? "at least 0" : NULL;
}

// The same for a row of values.
static const char *unmet_row_bound(es_mujoco_bound bound, const double *row) {
  if (bound == ES_MUJOCO_ORDERED && row[0] > row[1]) return "a range whose ends have not crossed";
  if (bound == ES_MUJOCO_ONE_SIGN && (row[0] > 0) != (row[1] > 0)) return "a solref of one sign";
  if (bound != ES_MUJOCO_UNIT_LENGTH) return NULL;
  double square = row[0] * row[0] + row[1] * row[1] + row[2] * row[2] + row[3] * row[3];
  return fabs(square * square - 1) < 1e-6 ? NULL : "a quaternion of unit length";
}

// Checks the values from `first` up to `end` of one env's field, and the rows that have them.
static bool is_sound(const es_mujoco_expansion *field, const double *values, int first, int end,
                     const char *who, char refusal[ES_MUJOCO_MESSAGE_SIZE]) {
  const double *initial = field->initial;
  int columns = field->columns;
  for (int i = first; i < end; i++) {
    const char *wanted = unmet_bound(field->bound, values[i], initial[i]);
    if (!wanted) continue;
    char index[32];
    if (columns) {
      snprintf(index, sizeof index, "%d, %d", i / columns, i % columns);
    } else {
      snprintf(index, sizeof index, "%d", i);
    }
    snprintf(refusal, ES_MUJOCO_MESSAGE_SIZE, "%s[%s] %s must be %s, not %g", field->name, index,
             who, wanted, values[i]);
    return false;
  }
  for (int at = columns ? first - first % columns : end; at < end; at += columns) {
    const char *wanted = unmet_row_bound(field->bound, values + at);
    if (!wanted || memcmp(values + at, initial + at, sizeof *values * (size_t)columns) == 0)
      continue;
    snprintf(refusal, ES_MUJOCO_MESSAGE_SIZE, "%s[%d] %s must be %s", field->name, at / columns,
             who, wanted);
    return false;
  }
  return true;
}

static bool is_within_bounds(es_mujoco_models *models, int32_t env, const char *who) {
  char whose[80];
  snprintf(whose, sizeof whose, "of %s", who);
  FOR_EACH_WRITTEN_FIELD(field, models) {
    const double *values = (const double *)row_of(field->accepted, field, env);
    int count = (int)(field->size / sizeof *values);
    if (!is_sound(field, values, 0, count, whose, models->refusal)) return false;
  }
  return true;
}

static void mix_listed_pairs(const es_mujoco_models *models, const es_mujoco_workspace *workspace) {
  static const int GEOM_COLUMN[5] = {0, 0, 1, 2, 2};
  const int32_t *first = es_mujoco_field(workspace, models->pair_geom1);
  const int32_t *second = es_mujoco_field(workspace, models->pair_geom2);
  const double (*friction)[3] = es_mujoco_field(workspace, models->geom_friction);
  const double (*solref)[2] = es_mujoco_field(workspace, models->geom_solref);
  const double (*solimp)[5] = es_mujoco_field(workspace, models->geom_solimp);
  double (*pair_friction)[5] = es_mujoco_field(workspace, models->pair_friction);
  double (*pair_solref)[2] = es_mujoco_field(workspace, models->pair_solref);
  double (*pair_solimp)[5] = es_mujoco_field(workspace, models->pair_solimp);
  for (int32_t pair = 0; pair < models->listed_pair_count; pair++) {
    int32_t a = first[pair], b = second[pair];
    for (int i = 0; i < 5; i++) {
      pair_friction[pair][i] = fmax(friction[a][GEOM_COLUMN[i]], friction[b][GEOM_COLUMN[i]]);
      pair_solimp[pair][i] = (solimp[a][i] + solimp[b][i]) / 2;
    }
    bool is_direct = solref[a][0] <= 0 || solref[b][0] <= 0;
    for (int i = 0; i < 2; i++) {
      pair_solref[pair][i] =
          is_direct ? fmin(solref[a][i], solref[b][i]) : (solref[a][i] + solref[b][i]) / 2;
    }
  }
}

static const void *undrawn_row(const es_mujoco_expansion *field, int32_t env) {
  return field->written ? row_of(field->accepted, field, env) : field->initial;
}

static void load_undrawn(const es_mujoco_models *models, const es_mujoco_workspace *workspace,
                         int32_t env) {
  FOR_EACH_FIELD(field, models) {
    memcpy(es_mujoco_field(workspace, field->place), undrawn_row(field, env), field->size);
  }
}

// mj_setConst may round otherwise than the compiler did, so an unchanged model is spared it.
static bool set_const_if_changed(const es_mujoco_models *models, es_mujoco_workspace *workspace) {
  bool differs = false;
  FOR_EACH_FIELD(field, models) {
    const void *row = es_mujoco_field(workspace, field->place);
    differs |= field->name && memcmp(row, field->initial, field->size) != 0;
  }
  if (!differs) return false;
  models->library->mj_setConst(workspace->model, es_mujoco_spare_data(models, workspace));
  mix_listed_pairs(models, workspace);
  return true;
}

static void store_rows(const es_mujoco_models *models, const es_mujoco_workspace *workspace,
                       int32_t env) {
  FOR_EACH_FIELD(field, models) {
    memcpy(row_of(field->rows, field, env), es_mujoco_field(workspace, field->place), field->size);
  }
}

static uint64_t *taken_up_by(const es_mujoco_models *models, int32_t env) {
  return models->taken_up + (size_t)env * models->taken_up_size;
}

static void derive(es_mujoco_workspace *workspace, void *context) {
  derivation *job = context;
  const es_mujoco_models *models = job->models;
  load_undrawn(models, workspace, job->env);
  bool differs = set_const_if_changed(models, workspace);
  int32_t env = job->env < models->env_count ? job->env : -1;
  if (models->lanes) {
    // Without mj_setConst, the workspace may hold a constant of the last env's that has no rows.
    const void *model = differs ? workspace->model : models->model;
    job->is_refused_by_lanes =
        !models->set_lanes_env(models->lanes, model, env, models->env_count, job->message);
  }
  if (job->is_refused_by_lanes || env < 0) return;
  store_rows(models, workspace, env);
  if (models->drawn_count) *taken_up_by(models, env) = 0;
}

static void load_drawn(const es_mujoco_models *models, const es_mujoco_workspace *workspace,
                       const double *memory) {
  FOR_EACH_DRAWN_RUN(run, models) {
    double *values = es_mujoco_field(workspace, models->expansions[run->expansion].place);
    memcpy(values + run->index, memory + run->offset, sizeof *values * (size_t)run->count);
  }
  FOR_EACH_DRAWN_RUN(run, models) {
    const es_mujoco_expansion *field = &models->expansions[run->expansion];
    char refusal[ES_MUJOCO_MESSAGE_SIZE];
    if (!is_sound(field, es_mujoco_field(workspace, field->place), run->index,
                  run->index + run->count, "as the task wrote it", refusal)) {
      es_mujoco_give_up(refusal);
    }
  }
}

void es_mujoco_note_uptake(const es_mujoco_models *models, int32_t env, const double *memory,
                           es_mujoco_uptake uptake) {
  uint64_t *row = taken_up_by(models, env);
  *row = (uint64_t)es_mujoco_uptake_of(models, env, memory) | uptake;
  row++;
  FOR_EACH_DRAWN_RUN(run, models) {
    memcpy(row, memory + run->offset, sizeof *row * (size_t)run->count);
    row += run->count;
  }
}

void es_mujoco_load_written(const es_mujoco_models *models, es_mujoco_workspace *workspace,
                            int32_t env, const double *memory) {
  load_undrawn(models, workspace, env);
  load_drawn(models, workspace, memory);
}

void es_mujoco_take_up(const es_mujoco_models *models, es_mujoco_workspace *workspace, int32_t env,
                       const double *memory) {
  if (es_mujoco_uptake_of(models, env, memory) & ES_MUJOCO_IN_ROWS) return;
  if (models->sets_const) {
    es_mujoco_load_written(models, workspace, env, memory);
    set_const_if_changed(models, workspace);
  } else {
    load_drawn(models, workspace, memory);
  }
  store_rows(models, workspace, env);
  es_mujoco_note_uptake(models, env, memory, ES_MUJOCO_IN_ROWS);
}

void es_mujoco_undraw(const es_mujoco_models *models, int32_t env, double *memory) {
  FOR_EACH_DRAWN_RUN(run, models) {
    const double *values = undrawn_row(&models->expansions[run->expansion], env);
    memcpy(memory + run->offset, values + run->index, sizeof *values * (size_t)run->count);
  }
}

// Makes an env's accepted values those that its steps use. `who` names the env in a refusal.
static bool refresh(es_mujoco_models *models, int32_t env, const char *who) {
  if (!is_within_bounds(models, env, who)) return false;
  derivation job = {.models = models, .env = env};
  if (!es_mujoco_with_env(models, models->thread_count + 1, -1, derive, &job, job.message)) {
    snprintf(models->refusal, sizeof models->refusal, "the values of %s are refused by %s", who,
             job.message);
    return false;
  }
  if (job.is_refused_by_lanes) {
    snprintf(models->refusal, sizeof models->refusal, "lanes refuses %s, which has %s", who,
             job.message);
  }
  return !job.is_refused_by_lanes;
}

static bool was_written(const es_mujoco_models *models, int32_t first, int32_t count) {
  FOR_EACH_WRITTEN_FIELD(field, models) {
    const char *written = row_of(field->written, field, first);
    if (memcmp(written, row_of(field->accepted, field, first), field->size * (size_t)count) != 0) {
      return true;
    }
  }
  return false;
}

// The user may write again meanwhile, so each row is copied once, and the copy is checked.
static void put_on_trial(es_mujoco_models *models, int32_t env) {
  FOR_EACH_WRITTEN_FIELD(field, models) {
    copy_row(field->previous, field->accepted, field, env);
    copy_row(field->accepted, field->written, field, env);
  }
  models->freshness[env] = ES_MUJOCO_ON_TRIAL;
}

static void undo(es_mujoco_models *models) {
  for (int32_t env = 0; env < models->env_count; env++) {
    if (models->freshness[env] != ES_MUJOCO_ON_TRIAL) continue;
    FOR_EACH_WRITTEN_FIELD(field, models) {
      copy_row(field->accepted, field->previous, field, env);
      copy_row(field->written, field->previous, field, env);
    }
    models->freshness[env] = ES_MUJOCO_STALE;
  }
}

bool es_mujoco_has_changes(const void *context) {
  const es_mujoco_models *models = context;
  if (!models->expansion_count) return false;
  return memchr(models->freshness, ES_MUJOCO_STALE, (size_t)models->env_count) ||
         was_written(models, 0, models->env_count);
}

const char *es_mujoco_set_const(void *context) {
  es_mujoco_models *models = context;
  if (!models->expansion_count) return NULL;
  for (int32_t env = 0; env < models->env_count; env++) {
    if (was_written(models, env, 1)) put_on_trial(models, env);
  }
  for (int32_t env = 0; env < models->env_count; env++) {
    if (models->freshness[env] == ES_MUJOCO_FRESH) continue;
    char who[64];
    snprintf(who, sizeof who, "%s %d", models->noun, env);
    if (!refresh(models, env, who)) {
      undo(models);
      return strcat(models->refusal, UNDONE);
    }
  }
  memset(models->freshness, ES_MUJOCO_FRESH, (size_t)models->env_count);
  return NULL;
}

const char *es_mujoco_check_values(es_mujoco_models *models) {
  return refresh(models, models->env_count, "the saved env") ? NULL : models->refusal;
}
