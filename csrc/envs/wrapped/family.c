// The family that runs the chains around another's calls, on the pool's threads.
#include <stdlib.h>
#include <string.h>

#include "envs/wrapped/chains.h"

static size_t rounded_up(size_t size) { return (size + 63) / 64 * 64; }

static bool adds_infos(const es_wrapped *wrapped) {
  return wrapped->info_count > wrapped->inner.info_count;
}

// The inner family knows its own width of info rows, so with more columns it gets spare ones.
static void call_inner(const es_call *call, void (*function)(const es_call *)) {
  const es_wrapped *wrapped = call->constants;
  es_call inner = es_inner_call(call, wrapped->inner.constants);
  const size_t width = (size_t)wrapped->inner.info_count, size = width * sizeof(double);
  if (!adds_infos(wrapped) || width == 0) {
    function(&inner);
    return;
  }
  size_t inner_spare = (size_t)call->num_envs * rounded_up(wrapped->inner.spare_size);
  inner.infos = (double *)(call->spare + inner_spare);
  for (int32_t i = 0; i < call->count; i++) {
    memset(inner.infos + (size_t)call->ids[i] * width, 0, size);
  }
  function(&inner);
  for (int32_t i = 0; i < call->count; i++) {
    size_t id = (size_t)call->ids[i];
    memcpy(call->infos + id * (size_t)wrapped->info_count, inner.infos + id * width, size);
  }
}

// Stateful wrappers must see each observation exactly once, so the result is kept for `observe`.
static void wrap_observations(const es_call *call, bool is_reset) {
  const es_wrapped *wrapped = call->constants;
  const es_wrapper_chain *chain = &wrapped->observations;
  if (chain->count == 0) return;
  char *scratch = (char *)call->scratch + rounded_up(wrapped->inner.scratch_size);
  es_call one = es_inner_call(call, wrapped->inner.constants);
  one.count = 1;
  for (one.ids = call->ids; one.ids < call->ids + call->count; one.ids++) {
    char *env = es_env(call, *one.ids), *kept = env + wrapped->observation;
    wrapped->inner.observe(&one, scratch);
    const void *result = es_wrap_observation(chain, env, is_reset, scratch, scratch);
    if (result != kept) memcpy(kept, result, chain->output_size);
  }
}

static void step(const es_call *call) {
  const es_wrapped *wrapped = call->constants;
  for (int32_t i = 0; wrapped->actions.count > 0 && i < call->count; i++) {
    size_t id = (size_t)call->ids[i];
    double *controls = (double *)call->controls + id * (size_t)wrapped->inner.control_count;
    es_wrap_action(&wrapped->actions, controls, call->was_float32[id]);
  }
  call_inner(call, wrapped->inner.step);
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    char *env = es_env(call, id);
    es_outcome outcome = {call->rewards[id], call->terminated[id], call->truncated[id]};
    es_wrapped_episode *episode = (es_wrapped_episode *)(env + wrapped->episode);
    episode->elapsed_steps++;
    episode->was_truncated = outcome.truncated;
    episode->has_ended = outcome.terminated || outcome.truncated ||
                         (wrapped->time_limit > 0 && episode->elapsed_steps >= wrapped->time_limit);
    double *infos =
        adds_infos(wrapped) ? call->infos + (size_t)id * (size_t)wrapped->info_count : NULL;
    call->rewards[id] = es_wrap_outcome(&wrapped->outcomes, env, id, outcome, infos);
  }
  wrap_observations(call, false);
}

static void reset(const es_call *call) {
  const es_wrapped *wrapped = call->constants;
  call_inner(call, wrapped->inner.reset);
  for (int32_t i = 0; i < call->count; i++) {
    char *env = es_env(call, call->ids[i]);
    es_wrapped_episode *episode = (es_wrapped_episode *)(env + wrapped->episode);
    episode->elapsed_steps = episode->has_ended = 0;
    es_wrap_begin_episode(&wrapped->outcomes, env, call->ids[i]);
  }
  wrap_observations(call, true);
}

static void observe(const es_call *call, void *rows) {
  const es_wrapped *wrapped = call->constants;
  if (wrapped->observations.count == 0) {
    es_call inner = es_inner_call(call, wrapped->inner.constants);
    wrapped->inner.observe(&inner, rows);
    return;
  }
  const size_t size = wrapped->observations.output_size;
  for (int32_t i = 0; i < call->count; i++) {
    const char *env = es_env(call, call->ids[i]);
    memcpy((char *)rows + (size_t)i * size, env + wrapped->observation, size);
  }
}

static const es_family *inner_of(const void *constants) {
  return &((const es_wrapped *)constants)->inner;
}

static void describe(const es_call *call) { call_inner(call, inner_of(call->constants)->describe); }

static void seed(const void *constants, void *env, const es_seed *value) {
  inner_of(constants)->seed(inner_of(constants)->constants, env, value);
}

// Any bytes are safe as the wrappers' states.
static bool is_valid(const void *constants, const void *env) {
  return inner_of(constants)->is_valid(inner_of(constants)->constants, env);
}

static void *copy_constants(const void *constants) {
  es_wrapped *copy = malloc(sizeof *copy);
  if (!copy) return NULL;
  *copy = *(const es_wrapped *)constants;
  copy->inner.constants = copy->inner.copy_constants(copy->inner.constants);
  if (copy->inner.constants) return copy;
  free(copy);
  return NULL;
}

static void free_constants(void *copy) {
  const es_family *inner = inner_of(copy);
  if (inner->free_constants) inner->free_constants((void *)inner->constants);
  free(copy);
}

static bool open_thread(const void *constants, void *scratch, int32_t thread) {
  return inner_of(constants)->open_thread(inner_of(constants)->constants, scratch, thread);
}

static void close_thread(const void *constants, void *scratch, int32_t thread) {
  inner_of(constants)->close_thread(inner_of(constants)->constants, scratch, thread);
}

es_family es_wrapped_family(const es_wrapped *wrapped) {
  const es_family *inner = &wrapped->inner;
  size_t infos = adds_infos(wrapped) ? (size_t)inner->info_count * sizeof(double) : 0;
  return (es_family){
      .abi = ES_FAMILY_ABI,
      .constants = wrapped,
      .env_size = wrapped->env_size,
      .scratch_size = rounded_up(inner->scratch_size) + 2 * wrapped->observations.widest,
      .spare_size = rounded_up(inner->spare_size) + infos,
      .observation_size = wrapped->observations.output_size,
      .choice_count = inner->choice_count,
      .control_count = inner->control_count,
      .option_count = inner->option_count,
      .info_count = wrapped->info_count,
      .step_ns = inner->step_ns,
      .lanes = inner->lanes,
      .seed = seed,
      .reset = reset,
      .step = step,
      .observe = observe,
      .describe = inner->describe ? describe : NULL,
      .is_valid = inner->is_valid ? is_valid : NULL,
      .copy_constants = inner->copy_constants ? copy_constants : NULL,
      .free_constants = inner->copy_constants ? free_constants : NULL,
      .open_thread = inner->open_thread ? open_thread : NULL,
      .close_thread = inner->close_thread ? close_thread : NULL,
  };
}
