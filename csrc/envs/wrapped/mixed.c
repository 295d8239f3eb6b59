// The family that hands each env's calls to the variant that the env was built as.
#include "envs/wrapped/chains.h"

// Each variant has its own part of the scratch and of the spare memory.
static es_call variant_call(const es_call *call, int32_t variant) {
  const es_mixed *mixed = call->constants;
  es_call inner = es_inner_call(call, mixed->variants[variant].constants);
  inner.scratch = (char *)call->scratch + (size_t)variant * mixed->scratch_size;
  if (mixed->spare_size)
    inner.spare += (size_t)variant * (size_t)call->num_envs * mixed->spare_size;
  return inner;
}

typedef enum function { RESET, STEP, DESCRIBE } function;

static void call_variants(const es_call *call, function which) {
  const es_mixed *mixed = call->constants;
  int32_t chosen[ES_MAX_CHUNK], others[ES_MAX_CHUNK];
  const int32_t *ids = call->ids;
  for (int32_t left = call->count; left > 0; ids = others) {
    const int32_t variant = mixed->variant_of[ids[0]], count = left;
    es_call inner = variant_call(call, variant);
    inner.ids = chosen;
    inner.count = left = 0;
    for (int32_t i = 0; i < count; i++) {
      if (mixed->variant_of[ids[i]] == variant) {
        chosen[inner.count++] = ids[i];
      } else {
        others[left++] = ids[i];
      }
    }
    const es_family *family = &mixed->variants[variant];
    (which == RESET ? family->reset : which == STEP ? family->step : family->describe)(&inner);
  }
}

static void reset(const es_call *call) { call_variants(call, RESET); }
static void step(const es_call *call) { call_variants(call, STEP); }
static void describe(const es_call *call) { call_variants(call, DESCRIBE); }

static void observe(const es_call *call, void *rows) {
  const es_mixed *mixed = call->constants;
  for (int32_t i = 0; i < call->count; i++) {
    const int32_t variant = mixed->variant_of[call->ids[i]];
    const es_family *family = &mixed->variants[variant];
    es_call one = variant_call(call, variant);
    one.ids = call->ids + i;
    one.count = 1;
    family->observe(&one, (char *)rows + (size_t)i * family->observation_size);
  }
}

// The variants lay out an env alike, so the first can seed any.
static void seed(const void *constants, void *env, const es_seed *value) {
  const es_family *first = ((const es_mixed *)constants)->variants;
  first->seed(first->constants, env, value);
}

static bool is_valid(const void *constants, const void *env) {
  const es_mixed *mixed = constants;
  for (const es_family *each = mixed->variants; each < mixed->variants + mixed->count; each++) {
    if (each->is_valid && !each->is_valid(each->constants, env)) return false;
  }
  return true;
}

static void close_first(const es_mixed *mixed, int32_t count, char *scratch, int32_t thread) {
  for (int32_t i = 0; i < count; i++) {
    const es_family *each = &mixed->variants[i];
    if (each->close_thread) {
      each->close_thread(each->constants, scratch + (size_t)i * mixed->scratch_size, thread);
    }
  }
}

static void close_thread(const void *constants, void *scratch, int32_t thread) {
  close_first(constants, ((const es_mixed *)constants)->count, scratch, thread);
}

static bool open_thread(const void *constants, void *scratch, int32_t thread) {
  const es_mixed *mixed = constants;
  for (int32_t i = 0; i < mixed->count; i++) {
    const es_family *each = &mixed->variants[i];
    char *own = (char *)scratch + (size_t)i * mixed->scratch_size;
    if (each->open_thread && !each->open_thread(each->constants, own, thread)) {
      close_first(mixed, i, scratch, thread);
      return false;
    }
  }
  return true;
}

es_family es_mixed_family(const es_mixed *mixed) {
  es_family family = mixed->variants[0];
  family.constants = mixed;
  family.scratch_size = (size_t)mixed->count * mixed->scratch_size;
  family.spare_size = (size_t)mixed->count * mixed->spare_size;
  family.seed = seed;
  family.reset = reset;
  family.step = step;
  family.observe = observe;
  family.describe = family.describe ? describe : NULL;
  family.is_valid = is_valid;
  family.copy_constants = NULL;
  family.free_constants = NULL;
  family.open_thread = open_thread;
  family.close_thread = close_thread;
  return family;
}
