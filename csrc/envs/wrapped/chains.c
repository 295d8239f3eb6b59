#include "envs/wrapped/chains.h"
#include "os/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double clip(const es_wrapper *w, int32_t i, double value) {
  if (value == 0) return signbit(value) ? w->at_negative_zero[i] : w->at_zero[i];
  return value < w->low[i] ? w->low[i] : value > w->high[i] ? w->high[i] : value;
}

void es_wrap_action(const es_wrapper_chain *chain, double *controls, bool in_float32) {
  for (const es_wrapper *w = chain->wrappers; w < chain->wrappers + chain->count; w++) {
    for (int32_t i = 0; i < w->count; i++) {
      if (w->kind == ES_WRAP_CLIP_ACTION) {
        controls[i] = clip(w, i, controls[i]);
      } else if (in_float32) {
        controls[i] = ((float)controls[i] - (float)w->intercept[i]) / (float)w->gradient[i];
      } else {
        controls[i] = (controls[i] - w->intercept[i]) / w->gradient[i];
      }
    }
  }
}

// Gymnasium's update by a batch of one value, whose variance is 0 unless the value is not finite.
// `weighted` is the old variance times the old count.
#define UPDATE_MOMENTS(real, value, mean, variance, weighted, count)                         \
  do {                                                                                       \
    real delta = (value) - (real)(mean), total = (real)((count) + 1);                        \
    real squares = (weighted) + ((value) - (value)) + delta * delta * (real)(count) / total; \
    (mean) = (real)(mean) + delta / total;                                                   \
    (variance) = squares / total;                                                            \
  } while (0)

static double normalize_reward(const es_wrapper *w, es_running_moments *moments,
                               es_outcome outcome) {
  double *mean = (double *)(moments + 1), *variance = mean + 1;
  double value = moments->discounted_return * w->gamma * !outcome.terminated + outcome.reward;
  moments->discounted_return = value;
  if (moments->updates) {
    UPDATE_MOMENTS(double, value, *mean, *variance, *variance * moments->count, moments->count);
    moments->count++;
  }
  return outcome.reward / sqrt(*variance + w->epsilon);
}

// As Python's round(value, 6), which rounds the exact decimal.
static double to_six_places(double value) {
  char digits[32];
  if (!(fabs(value) < 1e16)) return value;
  snprintf(digits, sizeof digits, "%.6f", value);
  return strtod(digits, NULL);
}

static void record_episode(const es_wrapper *w, double *totals, int32_t id, es_outcome outcome,
                           double *infos) {
  totals[0] += outcome.reward;
  totals[1] += 1;
  bool is_out_of_time = w->time_limit > 0 && totals[1] >= (double)w->time_limit;
  if (outcome.terminated || outcome.truncated || is_out_of_time) {
    infos[w->column] = w->is_monitor ? to_six_places(totals[0]) : totals[0];
    infos[w->column + 1] = totals[1];
    infos[w->column + 2] = round(1e6 * (es_now_seconds() - w->started[id])) / 1e6;
  }
}

double es_wrap_outcome(const es_wrapper_chain *chain, char *env, int32_t id, es_outcome outcome,
                       double *infos) {
  for (const es_wrapper *w = chain->wrappers; w < chain->wrappers + chain->count; w++) {
    void *state = env + w->state;
    if (w->kind == ES_WRAP_RECORD_EPISODE) {
      record_episode(w, state, id, outcome, infos);
    } else if (w->kind == ES_WRAP_CLIP_REWARD) {
      outcome.reward = clip(w, 0, outcome.reward);
    } else {
      outcome.reward = normalize_reward(w, state, outcome);
    }
  }
  return outcome.reward;
}

void es_wrap_begin_episode(const es_wrapper_chain *chain, char *env, int32_t id) {
  for (const es_wrapper *w = chain->wrappers; w < chain->wrappers + chain->count; w++) {
    if (w->kind != ES_WRAP_RECORD_EPISODE) continue;
    memset(env + w->state, 0, 2 * sizeof(double));
    if (!w->is_monitor) w->started[id] = es_now_seconds();
  }
}

static void cast(const es_wrapper *w, const void *input, void *output) {
  const int32_t count = w->count;
#define CAST(from, to) \
  for (int32_t i = 0; i < count; i++) ((to *)output)[i] = (to)((const from *)input)[i]
  if (w->type == ES_FLOAT64) {
    CAST(double, float);
  } else if (w->type == ES_FLOAT32) {
    CAST(float, double);
  } else if (w->cast_type == ES_FLOAT32) {
    CAST(uint8_t, float);
  } else {
    CAST(uint8_t, double);
  }
#undef CAST
}

static void rescale(const es_wrapper *w, const void *input, void *output) {
  for (int32_t i = 0; i < w->count; i++) {
    if (w->type == ES_FLOAT32) {
      ((float *)output)[i] =
          (float)w->gradient[i] * ((const float *)input)[i] + (float)w->intercept[i];
    } else {
      ((double *)output)[i] = w->gradient[i] * ((const double *)input)[i] + w->intercept[i];
    }
  }
}

static void normalize_float32(const es_wrapper *w, es_running_moments *moments,
                              const float *restrict values, float *restrict output) {
  const int32_t length = w->count;
  const double count = moments->count;
  const float epsilon = (float)w->epsilon;
  double *restrict means = (double *)(moments + 1), *restrict variances = means + length;
  if (moments->updates) {
    for (int32_t i = 0; i < length; i++) {
      float weighted = (float)variances[i] * (float)count;
      UPDATE_MOMENTS(float, values[i], means[i], variances[i], weighted, count);
    }
    moments->count++;
  }
  for (int32_t i = 0; i < length; i++) {
    output[i] = (values[i] - (float)means[i]) / sqrtf((float)variances[i] + epsilon);
  }
}

// Where the values or the moments are float64. NumPy keeps in float32 each operation that has only
// float32 operands.
static inline void normalize_float64(const es_wrapper *w, es_running_moments *moments,
                                     const void *input, bool is_narrow_input, bool is_narrow,
                                     float *restrict output) {
  const int32_t length = w->count;
  const double count = moments->count, epsilon = w->epsilon;
  double *restrict means = (double *)(moments + 1), *restrict variances = means + length;
#define VALUE(i) (is_narrow_input ? ((const float *)input)[i] : ((const double *)input)[i])
  if (moments->updates) {
    for (int32_t i = 0; i < length; i++) {
      double value = VALUE(i);
      double weighted = is_narrow ? (float)variances[i] * (float)count : variances[i] * count;
      UPDATE_MOMENTS(double, value, means[i], variances[i], weighted, count);
    }
    moments->count++;
    moments->is_float32 = is_narrow = false;
  }
  for (int32_t i = 0; i < length; i++) {
    double spread =
        is_narrow ? sqrtf((float)variances[i] + (float)epsilon) : sqrt(variances[i] + epsilon);
    output[i] = (float)((VALUE(i) - means[i]) / spread);
  }
#undef VALUE
}

static void normalize(const es_wrapper *w, es_running_moments *moments, const void *input,
                      float *output) {
  bool is_narrow_input = w->type == ES_FLOAT32, is_narrow = moments->is_float32;
  if (is_narrow_input && is_narrow) {
    normalize_float32(w, moments, input, output);
  } else if (!is_narrow_input && !is_narrow) {  // on its own, so that it is vectorised
    normalize_float64(w, moments, input, false, false, output);
  } else {
    normalize_float64(w, moments, input, is_narrow_input, is_narrow, output);
  }
}

static void stack_frame(const es_wrapper *w, char *frames, bool is_reset, const void *frame) {
  size_t older = (size_t)(w->frames - 1) * w->frame_size;
  if (is_reset) {
    for (size_t at = 0; at < older; at += w->frame_size) {
      memcpy(frames + at, w->padding ? w->padding : frame, w->frame_size);
    }
  } else {
    memmove(frames, frames + w->frame_size, older);
  }
  memcpy(frames + older, frame, w->frame_size);
}

const void *es_wrap_observation(const es_wrapper_chain *chain, char *env, bool is_reset,
                                const void *input, char *scratch) {
  for (const es_wrapper *w = chain->wrappers; w < chain->wrappers + chain->count; w++) {
    void *state = env + w->state;
    void *output = input == scratch ? scratch + chain->widest : scratch;
    if (w->kind == ES_WRAP_CAST) {
      cast(w, input, output);
    } else if (w->kind == ES_WRAP_RESCALE_OBSERVATION) {
      rescale(w, input, output);
    } else if (w->kind == ES_WRAP_NORMALIZE_OBSERVATION) {
      normalize(w, state, input, output);
    } else {
      stack_frame(w, output = state, is_reset, input);
    }
    input = output;
  }
  return input;
}

static char *env_of(const es_wrapped_rows *rows, int32_t row) {
  return (char *)rows->envs[rows->ids[row]];
}

void es_wrap_outcomes(const es_wrapped *wrapped, const es_wrapper_chain *chain,
                      const es_wrapped_rows *rows, double *rewards, const uint8_t *terminated,
                      double *infos, int32_t info_count) {
  for (int32_t row = 0; row < rows->count; row++) {
    char *env = env_of(rows, row);
    if (rows->events[row] & ES_STEPPED) {
      const es_wrapped_episode *episode = (es_wrapped_episode *)(env + wrapped->episode);
      es_outcome outcome = {rewards[row], terminated[row], episode->was_truncated};
      double *info = infos + (size_t)row * (size_t)info_count;
      rewards[row] = es_wrap_outcome(chain, env, rows->ids[row], outcome, info);
    }
    if (rows->events[row] & ES_RESET) es_wrap_begin_episode(chain, env, rows->ids[row]);
  }
}

void es_wrap_observations(const es_wrapper_chain *chain, const es_wrapped_rows *rows,
                          const void *inputs, void *outputs, void *scratch) {
  for (int32_t row = 0; row < rows->count; row++) {
    const char *input = (const char *)inputs + (size_t)row * chain->input_size;
    bool is_reset = rows->events[row] & ES_RESET;
    memcpy((char *)outputs + (size_t)row * chain->output_size,
           es_wrap_observation(chain, env_of(rows, row), is_reset, input, scratch),
           chain->output_size);
  }
}

void es_wrapped_read(const es_wrapped_rows *rows, size_t offset, size_t size, void *values) {
  for (int32_t row = 0; row < rows->count; row++) {
    memcpy((char *)values + (size_t)row * size, env_of(rows, row) + offset, size);
  }
}

void es_wrapped_write(const es_wrapped_rows *rows, size_t offset, size_t size, const void *values) {
  for (int32_t row = 0; row < rows->count; row++) {
    memcpy(env_of(rows, row) + offset, (const char *)values + (size_t)row * size, size);
  }
}
