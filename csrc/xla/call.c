// One call of the pool on XLA's arrays.
#include <stdlib.h>
#include <string.h>

#include "xla/xla.h"

static const char other_pool[] =
    "the handle is of another pool: use the one that came with these functions";

// What the pool writes for a result: its type, and how many values a row has. 0 if it has none.
static es_field source_of(const es_layout *layout, es_xla_result result) {
  switch (result.column) {
    case ES_XLA_REWARDS:
      return (es_field){.type = layout->reward_type, .count = 1};
    case ES_XLA_ENV_IDS:
    case ES_XLA_ELAPSED_STEPS:
      return (es_field){.type = ES_INT32, .count = 1};
    case ES_XLA_OBSERVATIONS:
    case ES_XLA_FINAL_OBSERVATIONS:
      if (result.field >= layout->observation_count) return (es_field){0};
      return layout->observations[result.field];
    case ES_XLA_INFOS:
    case ES_XLA_FINAL_INFOS:
      return result.field < layout->info_count ? layout->infos[result.field] : (es_field){0};
    default:
      return (es_field){.type = ES_BOOL,
                        .count = !result.field || result.field < layout->info_count};
  }
}

static es_type in_32_bits(es_type type) {
  return type == ES_FLOAT64  ? ES_FLOAT32
         : type == ES_INT64  ? ES_INT32
         : type == ES_UINT64 ? ES_UINT32
                             : type;
}

static void narrow(const uint64_t *from, es_type type, es_xla_buffer to) {
  if (type == ES_FLOAT32) {
    for (int64_t i = 0; i < to.count; i++) ((float *)to.data)[i] = (float)((const double *)from)[i];
  } else {
    for (int64_t i = 0; i < to.count; i++) ((uint32_t *)to.data)[i] = (uint32_t)from[i];
  }
}

static bool is_narrowed(const es_layout *layout, es_xla_result result) {
  return source_of(layout, result).type != (es_type)result.type;
}

// How many 64-bit values the pool must write elsewhere first, or -1 if the results are not its.
static int64_t count_wide_values(const es_layout *layout, const es_xla_plan *plan,
                                 const es_xla_buffer *results, int64_t count) {
  int64_t wide = 0;
  for (int64_t i = 0; i < count; i++) {
    es_field source = source_of(layout, plan->results[i]);
    es_type type = (es_type)plan->results[i].type;
    if (results[i].count != (int64_t)source.count * plan->rows) return -1;
    if (type != source.type && type != in_32_bits(source.type)) return -1;
    if (type != source.type) wide += results[i].count;
  }
  return wide;
}

static const char *collect(es_handle pool, const es_layout *layout, const es_xla_plan *plan,
                           const void *actions, const es_xla_buffer *results, int64_t count,
                           uint64_t *wide) {
  int32_t fields = layout->observation_count > layout->info_count ? layout->observation_count
                                                                  : layout->info_count;
  void *arrays[ES_XLA_COLUMNS][fields + 1];
  memset(arrays, 0, sizeof arrays);
  for (int64_t i = 0, used = 0; i < count; i++) {
    es_xla_result result = plan->results[i];
    void *array = is_narrowed(layout, result) ? wide + used : results[i].data;
    if (array != results[i].data) used += results[i].count;
    if (result.column == ES_XLA_FINAL_OBSERVATIONS || result.column == ES_XLA_FINAL_INFOS ||
        result.column == ES_XLA_FINAL_INFO_MASKS) {
      memset(array, 0, (size_t)results[i].count * es_type_size(source_of(layout, result).type));
    }
    arrays[result.column][result.field] = array;
  }
  es_batch batch = {.rows = plan->rows,
                    .observations = arrays[ES_XLA_OBSERVATIONS],
                    .rewards = arrays[ES_XLA_REWARDS][0],
                    .terminated = arrays[ES_XLA_TERMINATED][0],
                    .truncated = arrays[ES_XLA_TRUNCATED][0],
                    .env_ids = arrays[ES_XLA_ENV_IDS][0],
                    .elapsed_steps = arrays[ES_XLA_ELAPSED_STEPS][0],
                    .infos = arrays[ES_XLA_INFOS],
                    .info_masks = arrays[ES_XLA_INFO_MASKS],
                    .restarted = arrays[ES_XLA_RESTARTED][0],
                    .final_observations = arrays[ES_XLA_FINAL_OBSERVATIONS],
                    .final_infos = arrays[ES_XLA_FINAL_INFOS],
                    .final_info_masks = arrays[ES_XLA_FINAL_INFO_MASKS]};
  es_status status = plan->operation == ES_XLA_STEP
                         ? es_pool_step(pool, actions, (es_type)plan->action_type, &batch)
                         : es_pool_recv(pool, plan->rows < layout->batch_size, -1, &batch);
  if (status != ES_OK) return es_pool_error();
  if (batch.filled != plan->rows) return other_pool;
  for (int64_t i = 0; i < count; i++) {
    es_xla_result result = plan->results[i];
    if (is_narrowed(layout, result)) {
      narrow(arrays[result.column][result.field], (es_type)result.type, results[i]);
    }
  }
  return NULL;
}

const char *es_xla_call(const es_xla_plan *plan, const es_xla_buffer *arguments,
                        const es_xla_buffer *results, int64_t result_count) {
  es_handle pool;
  memcpy(&pool, arguments[0].data, sizeof pool);
  memcpy(results[0].data, &pool, sizeof pool);
  es_layout layout;
  if (es_pool_layout(pool, &layout) != ES_OK) return es_pool_error();
  if (plan->operation != ES_XLA_RECV) {
    int64_t envs = plan->operation == ES_XLA_SEND ? arguments[2].count : layout.num_envs;
    if (arguments[1].count != envs * layout.action.count) return other_pool;
  }
  if (plan->operation == ES_XLA_SEND) {
    es_status status = es_pool_send(pool, arguments[1].data, (es_type)plan->action_type,
                                    arguments[2].data, (int32_t)arguments[2].count);
    return status == ES_OK ? NULL : es_pool_error();
  }
  int64_t wide_count = count_wide_values(&layout, plan, results + 1, result_count - 1);
  if (wide_count < 0) return other_pool;
  uint64_t *wide = wide_count ? malloc((size_t)wide_count * sizeof *wide) : NULL;
  if (wide_count && !wide) return "out of memory";
  const char *problem =
      collect(pool, &layout, plan, arguments[1].data, results + 1, result_count - 1, wide);
  free(wide);
  return problem;
}
