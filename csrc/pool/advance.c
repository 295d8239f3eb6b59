// One chunk's step: which envs step and which reset, the time limit, and failures.
#include <stdio.h>
#include <string.h>

#include "pool/pool.h"

typedef struct chunk_call {
  es_call call;  // first, so that record_failure can find the rest
  const es_pool *pool;
  const es_batch *results;
  bool *failed;
} chunk_call;

typedef struct id_list {
  int32_t count;
  int32_t ids[ES_MAX_CHUNK];
} id_list;

// No branch: whether an episode ends cannot be predicted.
static void append_if(id_list *list, int32_t id, bool wanted) {
  list->ids[list->count] = id;
  list->count += wanted;
}

static void record_failure(const es_call *call, int32_t id, const char *message) {
  const chunk_call *chunk = (const chunk_call *)call;
  if (!(chunk->results->events[id] & ES_FAILED)) {
    snprintf(chunk->pool->messages + (size_t)id * ES_MESSAGE_SIZE, ES_MESSAGE_SIZE, "%s", message);
  }
  chunk->results->events[id] |= ES_FAILED;
  chunk->results->truncated[id] = 1;
  es_episode_of(chunk->pool, id)->ended = 1;
  *chunk->failed = true;
}

const char *es_pool_failure(const es_pool *pool, int32_t id) {
  return pool->messages + (size_t)id * ES_MESSAGE_SIZE;
}

static es_call call_for(const es_thread *thread) {
  const es_pool *pool = thread->pool;
  return (es_call){.constants = pool->family.constants,
                   .scratch = thread->scratch,
                   .thread = thread->index,
                   .envs = pool->envs,
                   .env_stride = pool->env_stride,
                   .choices = pool->choices,
                   .controls = pool->controls,
                   .was_float32 = pool->was_float32};
}

static void run(void (*function)(const es_call *), es_call *call, const id_list *list) {
  call->ids = list->ids;
  call->count = list->count;
  if (list->count > 0 && function) function(call);
}

void es_observe(es_thread *thread, const int32_t *ids, int32_t count, void *rows) {
  es_call call = call_for(thread);
  call.ids = ids;
  call.count = count;
  thread->pool->family.observe(&call, rows);
}

static void clear_info(const es_pool *pool, double *infos, int32_t id) {
  size_t count = (size_t)pool->family.info_count;
  memset(infos + (size_t)id * count, 0, count * sizeof *infos);
}

// Sorts the chunk's envs into three lists, and clears their results.
static void begin(const chunk_call *chunk, const int32_t *ids, int32_t count, bool reset_only,
                  id_list *stepping, id_list *autoresetting, id_list *requested) {
  const es_batch results = *chunk->results;
  // Copies, since a store through a byte pointer would make the compiler load each again.
  const char *episodes = (const char *)es_episode_of(chunk->pool, 0);
  const size_t stride = chunk->pool->env_stride;
  const uint8_t *was_float32 = chunk->pool->was_float32;
  int32_t steps = 0, autoresets = 0;
  requested->count = 0;
  for (int32_t i = 0; i < count; i++) {
    int32_t id = ids[i];
    es_episode episode = *(const es_episode *)(episodes + (size_t)id * stride);
    results.rewards[id] = 0;
    results.terminated[id] = results.truncated[id] = 0;
    results.events[id] =
        (uint8_t)(reset_only ? 0 : ES_STEPPED | was_float32[id] * ES_FLOAT32_ACTION);
    if (episode.reset_requested) {
      append_if(requested, id, true);
      continue;
    }
    bool restarts = episode.ended && !reset_only;
    stepping->ids[steps] = autoresetting->ids[autoresets] = id;
    steps += !restarts;
    autoresets += restarts;
  }
  stepping->count = steps;
  autoresetting->count = autoresets;
  for (int32_t i = 0; chunk->pool->family.info_count > 0 && i < count; i++) {
    clear_info(chunk->pool, results.infos, ids[i]);
  }
}

static void apply_time_limit(const chunk_call *chunk, const id_list *stepped) {
  char *episodes = (char *)es_episode_of(chunk->pool, 0);
  const size_t stride = chunk->pool->env_stride;
  const uint32_t limit = chunk->pool->max_episode_steps;
  uint8_t *terminated = chunk->results->terminated;
  uint8_t *truncated = chunk->results->truncated;
  for (int32_t i = 0, count = stepped->count; i < count; i++) {
    int32_t id = stepped->ids[i];
    es_episode *episode = (es_episode *)(episodes + (size_t)id * stride);
    uint32_t elapsed = ++episode->elapsed_steps;
    bool cut = (truncated[id] != 0) | (limit != 0 && elapsed >= limit);
    uint8_t ending = terminated[id];
    episode->ended = cut | (ending != 0 && ending != ES_TERMINATED_IN_NAME);
    terminated[id] = ending != 0;
    truncated[id] = cut;
  }
}

static void reset_envs(chunk_call *chunk, const id_list *list, uint8_t kept_events) {
  for (int32_t i = 0; i < list->count; i++) {
    uint8_t *events = &chunk->results->events[list->ids[i]];
    *events = (*events & kept_events) | ES_RESET;
    *es_episode_of(chunk->pool, list->ids[i]) = (es_episode){0};
  }
  run(chunk->pool->family.reset, &chunk->call, list);
}

static void restart_in_same_step(es_thread *thread, chunk_call *chunk, const id_list *stepped) {
  const es_pool *pool = chunk->pool;
  const es_batch *results = chunk->results;
  size_t info_count = (size_t)pool->family.info_count;
  id_list ended;
  ended.count = 0;
  for (int32_t i = 0; i < stepped->count; i++) {
    append_if(&ended, stepped->ids[i], es_episode_of(pool, stepped->ids[i])->ended);
  }
  for (int32_t i = 0; i < ended.count; i++) {
    size_t row = (size_t)ended.ids[i];
    es_observe(thread, &ended.ids[i], 1,
               (char *)results->final_observations + row * pool->family.observation_size);
    if (info_count == 0) continue;
    memcpy(results->final_infos + row * info_count, results->infos + row * info_count,
           info_count * sizeof(double));
    clear_info(pool, results->infos, ended.ids[i]);
  }
  reset_envs(chunk, &ended, UINT8_MAX);
}

bool es_advance(es_thread *thread, const int32_t *ids, int32_t count, const es_batch *results,
                bool reset_only) {
  const es_pool *pool = thread->pool;
  bool failed = false;
  chunk_call chunk = {call_for(thread), pool, results, &failed};
  chunk.call.rewards = results->rewards;
  chunk.call.terminated = results->terminated;
  chunk.call.truncated = results->truncated;
  chunk.call.infos = results->infos;
  chunk.call.fail = record_failure;

  id_list continuing, autoresetting, requested;
  begin(&chunk, ids, count, reset_only, &continuing, &autoresetting, &requested);
  if (reset_only) {
    run(pool->family.describe, &chunk.call, &continuing);
  } else {
    run(pool->family.step, &chunk.call, &continuing);
    apply_time_limit(&chunk, &continuing);
    if (pool->autoreset == ES_AUTORESET_SAME_STEP)
      restart_in_same_step(thread, &chunk, &continuing);
    reset_envs(&chunk, &autoresetting, 0);
  }
  chunk.call.options = pool->options;
  reset_envs(&chunk, &requested, 0);
  return failed;
}

void es_request_resets(es_pool *pool, const es_reset_request *request) {
  const es_seed *seeds = request->seeds;
  size_t option_count = (size_t)pool->family.option_count;
  for (int32_t id = 0; id < pool->num_envs; id++) {
    if (!request->mask[id]) continue;
    if (request->has_seed[id]) {
      pool->family.seed(pool->family.constants, es_env_bytes(pool, id), &seeds[id]);
    }
    for (size_t k = 0; k < option_count; k++) {
      pool->options[(size_t)id * option_count + k] = request->options[k];
    }
    es_episode_of(pool, id)->reset_requested = 1;
  }
}
