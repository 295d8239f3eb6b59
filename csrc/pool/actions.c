// Checking actions, and copying them to their envs' rows. The loops have no branches, so that the
// compiler vectorises them.
#include <string.h>

#include "pool/pool.h"

enum { CHECKED_ALONE = 1 << 16 };  // bytes: for fewer, a round would cost more than the check

// In each of these, the top bit of the result is set by a bad value.
#define DEFINE_CHOICE_CHECK(name, word)                                                      \
  static word name(const word *values, size_t rows, const es_field *action) {                \
    size_t width = (size_t)action->count;                                                    \
    word signs = 0, last = (word)action->choice_counts[0] - 1;                               \
    for (size_t i = 0; width == 1 && i < rows; i++) signs |= values[i] | (last - values[i]); \
    for (size_t i = 0; width > 1 && i < rows; i++, values += width) {                        \
      for (size_t k = 0; k < width; k++) {                                                   \
        signs |= values[k] | ((word)action->choice_counts[k] - 1 - values[k]);               \
      }                                                                                      \
    }                                                                                        \
    return signs;                                                                            \
  }
DEFINE_CHOICE_CHECK(check_int64, uint64_t)
DEFINE_CHOICE_CHECK(check_int32, uint32_t)

// Only the exponent of infinity and NaN, all ones, carries into the top bit.
#define DEFINE_CONTROL_CHECK(name, word, exponent, one)     \
  static word name(const char *values, size_t count) {      \
    word carries = 0, bits;                                 \
    for (size_t i = 0; i < count; i++) {                    \
      memcpy(&bits, values + i * sizeof bits, sizeof bits); \
      carries |= (bits & exponent) + one;                   \
    }                                                       \
    return carries;                                         \
  }
DEFINE_CONTROL_CHECK(check_float64, uint64_t, 0x7FF0000000000000u, 0x0010000000000000u)
DEFINE_CONTROL_CHECK(check_float32, uint32_t, 0x7F800000u, 0x00800000u)

typedef struct action_rows {
  es_job job;
  const es_field *action;
  const char *values;
  es_type type;
  int64_t count, per_item;
} action_rows;

static bool has_bad(const action_rows *rows, int64_t first, int64_t end) {
  size_t count = (size_t)(end - first), width = (size_t)rows->action->count;
  const void *values = rows->values + (size_t)first * width * es_type_size(rows->type);
  switch (rows->type) {
    case ES_INT64:
      return check_int64(values, count, rows->action) >> 63;
    case ES_INT32:
      return check_int32(values, count, rows->action) >> 31;
    case ES_FLOAT64:
      return check_float64(values, count * width) >> 63;
    default:
      return check_float32(values, count * width) >> 31;
  }
}

static uint32_t check_items(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                            int32_t end) {
  (void)thread, (void)home;
  const action_rows *rows = (const action_rows *)job;
  return has_bad(rows, first * rows->per_item, es_min(end * rows->per_item, rows->count));
}

es_status es_check_actions(es_pool *pool, const void *actions, es_type type, int64_t count,
                           const int32_t *ids) {
  const es_field *action = &pool->layout.action;
  bool are_choices = action->choice_counts;
  if (are_choices ? type != ES_INT64 && type != ES_INT32
                  : type != ES_FLOAT64 && type != ES_FLOAT32) {
    return es_refuse(ES_BAD_ACTION, "actions must be %s of 32 or 64 bits",
                     are_choices ? "integers" : "floats");
  }
  if (!actions || (uintptr_t)actions % es_type_size(type)) {
    return es_refuse(ES_BAD_ACTION, "the actions are NULL or not aligned");
  }
  if (action->count == 0) return ES_OK;
  action_rows rows = {{check_items, .item_ns = &pool->costs.check, .guess_ns = action->count,
                       .repeats = 1, .multiple = 1},
                      action,
                      actions,
                      type,
                      count,
                      .per_item = count / ES_MAX_ENVS + 1};
  bool is_small = (size_t)count * (size_t)action->count * es_type_size(type) <= CHECKED_ALONE;
  bool is_bad = is_small || pool->layout.num_threads == 1
                    ? has_bad(&rows, 0, count)
                    : es_run_on_items(pool, &rows.job, (int32_t)((count - 1) / rows.per_item + 1));
  if (!is_bad) return ES_OK;
  int64_t row = 0;
  while (row < count - 1 && !has_bad(&rows, row, row + 1)) row++;
  return es_refuse(ES_BAD_ACTION, "the action for env %d is %s; no env was stepped",
                   ids ? ids[row] : (int32_t)(row % pool->layout.num_envs),
                   are_choices ? "outside its choices" : "not finite");
}

// The caller's array could change after its check, and a choice may index a table.
static int32_t within(uint32_t choice, int32_t count) {
  return choice < (uint32_t)count ? (int32_t)choice : 0;
}

#define LOAD_CHOICES(word)                                                                       \
  do {                                                                                           \
    const word *restrict values = (const word *)actions + (size_t)first_row * width;             \
    if (width == 1 && chunk->is_contiguous) {                                                    \
      for (size_t i = 0; i < count; i++) choices[first + i] = within((uint32_t)values[i], only); \
    } else if (width == 1) {                                                                     \
      for (size_t i = 0; i < count; i++) choices[ids[i]] = within((uint32_t)values[i], only);    \
    }                                                                                            \
    for (size_t i = 0; width > 1 && i < count; i++) {                                            \
      for (size_t k = 0; k < width; k++) {                                                       \
        choices[(size_t)ids[i] * width + k] =                                                    \
            within((uint32_t)values[i * width + k], action->choice_counts[k]);                   \
      }                                                                                          \
    }                                                                                            \
  } while (0)

static void load_choices(const es_chunk *chunk, const void *actions, es_type type,
                         int64_t first_row) {
  const es_field *action = &chunk->thread->pool->layout.action;
  const int32_t *ids = chunk->ids, only = action->choice_counts[0];
  size_t width = (size_t)action->count, count = (size_t)chunk->count, first = (size_t)ids[0];
  int32_t *restrict choices = chunk->rows->choices;
  if (type == ES_INT64) {
    LOAD_CHOICES(int64_t);
  } else {
    LOAD_CHOICES(int32_t);
  }
}

static void load_controls(const es_chunk *chunk, const void *actions, es_type type,
                          int64_t first_row) {
  // Contiguous envs are one run of values.
  size_t width = (size_t)chunk->thread->pool->layout.action.count;
  size_t envs_per_run = chunk->is_contiguous ? (size_t)chunk->count : 1;
  for (size_t i = 0, length = envs_per_run * width; i < (size_t)chunk->count; i += envs_per_run) {
    size_t id = (size_t)chunk->ids[i], start = ((size_t)first_row + i) * width;
    double *restrict controls = chunk->rows->controls + id * width;
    if (type == ES_FLOAT32) {
      for (size_t k = 0; k < length; k++) controls[k] = ((const float *)actions)[start + k];
    } else {
      memcpy(controls, (const double *)actions + start, length * sizeof *controls);
    }
    memset(chunk->rows->was_float32 + id, type == ES_FLOAT32, envs_per_run);
  }
}

void es_load_actions(const es_chunk *chunk, const void *actions, es_type type, int64_t first_row) {
  const es_field *action = &chunk->thread->pool->layout.action;
  if (action->count == 0) return;
  (action->choice_counts ? load_choices : load_controls)(chunk, actions, type, first_row);
}
