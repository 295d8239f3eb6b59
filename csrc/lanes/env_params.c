// Keeps each env's own parameters. An env pays only for those in which some env differs.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef double vec;  // one env
#include "lanes/params.h"

void es_lanes_enable(es_lanes_model *model, double *values) {
  params own;
  lay_out(model, values, &own);
  for (int index = 1; index < model->link_count; index++) {
    es_lanes_link *link = &model->links[index];
    int excess_count = (own.links[index].excess[0] != 0) + (own.links[index].excess[1] != 0);
    if (excess_count > link->excess_count) link->excess_count = excess_count;
    link->has_friction |= own.dofs[link->dof].frictionloss > 0;
    model->has_friction |= link->has_friction;
    model->has_implicit_damping |= link->has_implicit_spin;
    model->has_ball_springs |= own.links[index].ball_stiffness != 0;
  }
  for (int i = 1; i < model->nbody; i++) model->has_gravcomp |= own.bodies[i].compensated_mass != 0;
  model->has_feedback |= model->na || model->has_gravcomp || model->has_ball_springs;
  for (int i = 0; i < model->actuator_count; i++) {
    const double *bias = own.actuators[i].bias;
    model->has_feedback |= bias[0] || bias[1] || bias[2];
    model->has_implicit_servos |= model->uses_implicitfast && bias[2];
    model->has_damped_chains |= model->actuators[i].is_on_chain && bias[2];
  }
  model->has_implicit_damping |= model->has_implicit_servos;
  for (int i = 0; i < model->nv; i++) {
    model->has_implicit_damping |= model->damps_implicitly && own.dofs[i].damping;
  }
}

bool es_lanes_widen(es_lanes_model *model, const double *values, int32_t env_count) {
  size_t old = (size_t)model->varied_count, count = old;
  for (int32_t i = 0; i < model->param_count; i++) {
    if (values[i] != model->params[i] && !model->is_varied[i]) model->varied[count++] = i;
  }
  if (count == old) return true;
  double *rows = malloc(sizeof *rows * count * (size_t)env_count);
  if (!rows) return false;
  for (size_t env = 0; env < (size_t)env_count; env++) {
    for (size_t i = 0; i < count; i++) {
      rows[env * count + i] =
          i < old ? model->env_params[env * old + i] : model->params[model->varied[i]];
    }
  }
  for (size_t i = old; i < count; i++) model->is_varied[model->varied[i]] = true;
  free(model->env_params);
  model->env_params = rows;
  model->varied_count = (int32_t)count;
  return true;
}

static void store(const es_lanes_model *model, const double *values, int32_t env) {
  size_t count = (size_t)model->varied_count;
  for (size_t i = 0; i < count; i++) {
    model->env_params[(size_t)env * count + i] = values[model->varied[i]];
  }
}

bool es_lanes_set_env(es_lanes_model *model, const void *mj_model, int32_t env, int32_t env_count,
                      char message[ES_LANES_MESSAGE_SIZE]) {
  double *values = malloc(sizeof *values * (size_t)model->param_count);
  bool is_refused = values && !es_lanes_derive(model, mj_model, values, message);
  bool is_done = values && !is_refused && (env < 0 || es_lanes_widen(model, values, env_count));
  if (is_done && env >= 0) {
    store(model, values, env);
    es_lanes_enable(model, values);
  } else if (!is_done && !is_refused) {
    snprintf(message, ES_LANES_MESSAGE_SIZE, "more per-env values than fit in memory");
  }
  free(values);
  return is_done;
}

static bool is_rounding(double value, double usual) {
  return fabs(value - usual) < 1e-14 * fabs(usual) + 1e-15;
}

void es_lanes_drop_rounding(const es_lanes_model *model, double *values) {
  for (int32_t i = 0; i < model->param_count; i++) {
    if (is_rounding(values[i], model->params[i])) values[i] = model->params[i];
  }
}

// In one pass, since nearly all are the file's.
static bool has_room_for(const es_lanes_model *model, double *values, bool drops_rounding) {
  const double *usual = model->params;
  for (int32_t i = 0, count = model->param_count; i < count; i++) {
    if (values[i] == usual[i]) continue;
    if (drops_rounding && is_rounding(values[i], usual[i])) {
      values[i] = usual[i];
    } else if (!model->is_varied[i]) {
      return false;
    }
  }
  return true;
}

static bool has_enabled(const es_lanes_model *model, double *values) {
  es_lanes_model trial;
  es_lanes_link links[ES_LANES_MAX_LINKS];
  size_t size = sizeof *links * (size_t)model->link_count;
  memcpy(&trial, model, sizeof trial);
  trial.links = memcpy(links, model->links, size);
  es_lanes_enable(&trial, values);
  trial.links = model->links;
  return memcmp(&trial, model, sizeof trial) == 0 && memcmp(links, model->links, size) == 0;
}

bool es_lanes_update_env(const es_lanes_model *model, const void *mj_model, int32_t env,
                         bool drops_rounding) {
  char message[ES_LANES_MESSAGE_SIZE];
  double *values = malloc(sizeof *values * (size_t)model->param_count);
  bool fits = values && es_lanes_derive(model, mj_model, values, message) &&
              has_room_for(model, values, drops_rounding) && has_enabled(model, values);
  if (fits) store(model, values, env);
  free(values);
  return fits;
}

void es_lanes_free_envs(es_lanes_model *model) {
  free(model->env_params);
  model->env_params = NULL;
  model->varied_count = 0;
}
