// Takes up the values that the user wrote for single envs: checks them, derives MuJoCo's constants,
// and passes the env's model on to lanes.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "envs/mujoco/engine.h"

#define FOR_EACH_FIELD(field, models)                           \
  for (const es_mujoco_expansion *field = (models)->expansions; \
       field < (models)->expansions + (models)->expansion_count; field++)
#define FOR_EACH_WRITTEN_FIELD(field, models) FOR_EACH_FIELD(field, models) if (field->written)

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

static bool has_sound_rows(es_mujoco_models *models, const es_mujoco_expansion *field, int32_t env,
                           const char *who) {
  size_t size = (size_t)field->columns * sizeof(double);
  for (size_t at = 0; size && at < field->size; at += size) {
    const char *row = row_of(field->accepted, field, env) + at;
    const char *wanted = unmet_row_bound(field->bound, (const double *)row);
    if (!wanted || memcmp(row, (const char *)field->initial + at, size) == 0) continue;
    snprintf(models->refusal, sizeof models->refusal, "%s[%zu] of %s must be %s", field->name,
             at / size, who, wanted);
    return false;
  }
  return true;
}

static bool is_within_bounds(es_mujoco_models *models, int32_t env, const char *who) {
  FOR_EACH_WRITTEN_FIELD(field, models) {
    const double *values = (const double *)row_of(field->accepted, field, env);
    const double *initial = field->initial;
    for (int i = 0; i < (int)(field->size / sizeof(double)); i++) {
      const char *wanted = unmet_bound(field->bound, values[i], initial[i]);
      if (!wanted) continue;
      char index[32];
      if (field->columns) {
        snprintf(index, sizeof index, "%d, %d", i / field->columns, i % field->columns);
      } else {
        snprintf(index, sizeof index, "%d", i);
      }
      snprintf(models->refusal, sizeof models->refusal, "%s[%s] of %s must be %s, not %g",
               field->name, index, who, wanted, values[i]);
      return false;
    }
    if (!has_sound_rows(models, field, env, who)) return false;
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

static void derive(es_mujoco_workspace *workspace, void *context) {
  derivation *job = context;
  const es_mujoco_models *models = job->models;
  bool differs = false;
  FOR_EACH_FIELD(field, models) {
    const void *row = field->written ? row_of(field->accepted, field, job->env) : field->initial;
    memcpy(es_mujoco_field(workspace, field->place), row, field->size);
    differs |= field->written && memcmp(row, field->initial, field->size) != 0;
  }
  // mj_setConst may round otherwise than the compiler did, so an unchanged model is spared it.
  if (differs) {
    models->library->mj_setConst(workspace->model, workspace->data);
    mix_listed_pairs(models, workspace);
  }
  int32_t env = job->env < models->env_count ? job->env : -1;
  if (models->lanes) {
    // Without mj_setConst, the workspace may hold a constant of the last env's that has no rows.
    const void *model = differs ? workspace->model : models->model;
    job->is_refused_by_lanes =
        !models->set_lanes_env(models->lanes, model, env, models->env_count, job->message);
  }
  if (job->is_refused_by_lanes || env < 0) return;
  FOR_EACH_FIELD(field, models) {
    memcpy(row_of(field->rows, field, env), es_mujoco_field(workspace, field->place), field->size);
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
