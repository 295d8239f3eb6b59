// Checking a family, and its table of fields.
#include <stdlib.h>

#include "pool/pool.h"

enum { MAX_FIELDS = 1 << 14, MAX_VALUES = 1 << 24, BUFFER_BYTES = 1 << 15, LARGE_ENV = 256 };
static const size_t MAX_BYTES = (size_t)1 << 32;

size_t es_type_size(es_type type) {
  static const uint8_t sizes[] = {[ES_FLOAT64] = 8, [ES_FLOAT32] = 4, [ES_FLOAT16] = 2,
                                  [ES_INT64] = 8,   [ES_INT32] = 4,   [ES_INT16] = 2,
                                  [ES_INT8] = 1,    [ES_UINT64] = 8,  [ES_UINT32] = 4,
                                  [ES_UINT16] = 2,  [ES_UINT8] = 1,   [ES_BOOL] = 1};
  return (size_t)type < sizeof sizes ? sizes[type] : 0;
}

es_status es_check_abi(const es_family *family) {
  if (!family) return es_refuse(ES_BAD_ARGUMENT, "there is no family");
  if (family->abi == ES_FAMILY_ABI) return ES_OK;
  return es_refuse(ES_BAD_ARGUMENT,
                   "its abi is %d, and this envscale's ES_FAMILY_ABI is %d: rebuild it with the "
                   "headers in envscale.get_include()",
                   family->abi, ES_FAMILY_ABI);
}

static bool is_count(int64_t count, int64_t most) { return count >= 0 && count <= most; }

static const char *family_problem(const es_family *family) {
  if (!family->seed || !family->reset || !family->step || !family->observe) {
    return "it lacks one of seed, reset, step and observe";
  }
  if (family->env_size == 0 || family->env_size > MAX_BYTES) {
    return "its env_size is not from 1 byte to 4 GiB";
  }
  if (family->scratch_size > MAX_BYTES || family->spare_size > MAX_BYTES) {
    return "its scratch_size or spare_size is over 4 GiB";
  }
  if (family->observation_size > INT32_MAX) return "its observation_size is 2 GiB or more";
  if (!is_count(family->lanes, ES_MAX_CHUNK)) return "its lanes is not from 0 to 256";
  if (!is_count(family->option_count, MAX_VALUES) || !is_count(family->info_count, MAX_VALUES)) {
    return "its option_count or info_count is not from 0 to 16,777,216";
  }
  if (!is_count(family->field_count, family->fields ? MAX_FIELDS : 0)) {
    return "its field_count is not from 0 to 16,384, or it has no fields";
  }
  if (!family->copy_constants != !family->free_constants) {
    return "it has only one of copy_constants and free_constants";
  }
  return NULL;
}

static bool fits(size_t offset, size_t size, size_t room) {
  return offset <= room && size <= room - offset;
}

static const char *field_problem(const es_family *family, const es_field *field) {
  if (es_type_size(field->type) == 0) return "has no known type";
  if (field->count < 0) return "has a count below 0";
  size_t count = (size_t)field->count;
  switch (field->role) {
    case ES_OBSERVATION:
      return fits(field->offset, count * es_type_size(field->type), family->observation_size)
                 ? NULL
                 : "ends beyond observation_size";
    case ES_INFO:
      if (field->type == ES_FLOAT16) return "is an info of ES_FLOAT16";
      if (field->when & ES_IF_FLAGGED && !is_count(field->flag_column, family->info_count - 1)) {
        return "has a flag_column beyond info_count";
      }
      return fits(field->offset, count, (size_t)family->info_count) ? NULL
                                                                    : "ends beyond info_count";
    case ES_ACTION:
      if (count > MAX_VALUES) return "has over 16,777,216 values";
      for (size_t i = 0; field->choice_counts && i < count; i++) {
        if (field->choice_counts[i] < 1) return "has a choice with no values";
      }
      return NULL;
  }
  return "has no known role";
}

// The family's fields of this role, or else `plain` if that has any values.
static int32_t gather(const es_family *family, es_field plain, es_field *fields) {
  int32_t count = 0;
  for (int32_t i = 0; i < family->field_count; i++) {
    if (family->fields[i].role == plain.role) fields[count++] = family->fields[i];
  }
  if (count == 0 && plain.count != 0) fields[count++] = plain;
  return count;
}

static es_field plain_action(const es_family *family) {
  es_field action = {"action", ES_ACTION, ES_FLOAT64, .count = family->control_count};
  if (family->choice_count == 0) return action;
  return (es_field){"action", ES_ACTION, ES_INT32, 1, .choice_counts = &family->choice_count};
}

static es_status make_table(es_pool *pool) {
  const es_family *family = &pool->family;
  es_layout *layout = &pool->layout;
  es_field *next = pool->fields = calloc((size_t)family->field_count + 3, sizeof *next);
  if (!next) return es_refuse(ES_NO_MEMORY, "out of memory");
  es_field bytes = {"observation", ES_OBSERVATION, ES_UINT8,
                    .count = (int32_t)family->observation_size};
  layout->observations = next;
  next += layout->observation_count = gather(family, bytes, next);
  layout->infos = next;
  next += layout->info_count =
      gather(family, (es_field){"info", ES_INFO, ES_FLOAT64, .count = family->info_count}, next);
  int32_t actions = gather(family, plain_action(family), next);
  if (actions > 1) return es_refuse(ES_BAD_ARGUMENT, "it has more than one action field");
  layout->action = *next;
  for (es_field *field = pool->fields; field < next + actions; field++) {
    const char *problem = field_problem(family, field);
    if (problem) {
      return es_refuse(ES_BAD_ARGUMENT, "its field '%s' %s", field->name ? field->name : "",
                       problem);
    }
    if (!(field->when & (ES_ON_STEP | ES_ON_RESET))) field->when |= ES_ON_STEP;
  }
  if (next + actions < pool->fields + family->field_count) {
    return es_refuse(ES_BAD_ARGUMENT, "one of its fields has no known role");
  }
  return ES_OK;
}

es_status es_adopt_family(es_pool *pool, const es_family *given) {
  es_family *family = &pool->family;
  es_layout *layout = &pool->layout;
  es_status status = es_check_abi(given);
  if (status) return status;
  *family = *given;
  const char *problem = family_problem(family);
  if (problem) return es_refuse(ES_BAD_ARGUMENT, "%s", problem);
  if ((status = make_table(pool))) return status;
  if (family->lanes == 0) family->lanes = 1;

  layout->option_count = family->option_count;
  layout->env_size = family->env_size;
  pool->episode_offset = es_round_up(family->env_size, sizeof(double));
  layout->env_stride = es_round_up(pool->episode_offset + sizeof(es_episode),
                                   family->env_size >= LARGE_ENV ? ES_CACHE_LINE : sizeof(double));
  const es_field *only = layout->observation_count == 1 ? layout->observations : NULL;
  size_t size = family->observation_size;
  // A small observation moves between caches more cheaply than the env that it is made from.
  pool->keeps_observations = layout->num_threads > 1 && size > 0 && size <= ES_CACHE_LINE;
  if (size > 0 && !(only && (size_t)only->count * es_type_size(only->type) == size)) {
    pool->buffered_rows = (int32_t)es_min(BUFFER_BYTES / size + 1, ES_MAX_CHUNK);
  }
  return ES_OK;
}
