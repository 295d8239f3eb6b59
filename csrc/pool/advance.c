// An env's life cycle: which envs of a chunk step and which reset, the time limit, and failures.
#include <stdio.h>
#include <string.h>

#include "pool/pool.h"

typedef struct id_list {
  int32_t count;
  int32_t ids[ES_MAX_CHUNK];
} id_list;

static void record_failure(const es_call *call, int32_t id, const char *message) {
  const es_chunk *chunk = call->context;
  const es_pool *pool = chunk->thread->pool;
  const es_rows *rows = chunk->rows;
  if (!(rows->events[id] & ES_FAILED)) {
    snprintf(pool->messages + (size_t)id * ES_MESSAGE_SIZE, ES_MESSAGE_SIZE, "%s", message);
  }
  rows->events[id] |= ES_FAILED | ES_ENDED;
  rows->truncated[id] = 1;
  es_episode_of(pool, rows, id)->ended = 1;
}

static es_call call_for(const es_chunk *chunk) {
  const es_thread *thread = chunk->thread;
  const es_rows *rows = chunk->rows;
  return (es_call){.constants = thread->shard->constants,
                   .scratch = thread->scratch,
                   .thread = thread->index,
                   .count = chunk->count,
                   .ids = chunk->ids,
                   .envs = rows->envs,
                   .env_stride = thread->pool->layout.env_stride,
                   .choices = rows->choices,
                   .controls = rows->controls,
                   .was_float32 = rows->was_float32,
                   .rewards = rows->rewards,
                   .terminated = rows->terminated,
                   .truncated = rows->truncated,
                   .infos = rows->infos,
                   .fail = record_failure,
                   .context = (void *)chunk,
                   .num_envs = thread->pool->layout.num_envs,
                   .spare = thread->pool->spare};
}

static void run(void (*function)(const es_call *), es_call *call, const id_list *list) {
  call->ids = list->ids;
  call->count = list->count;
  if (list->count > 0 && function) function(call);
}

void es_observe(const es_chunk *chunk, void *rows) {
  es_call call = call_for(chunk);
  chunk->thread->pool->family.observe(&call, rows);
}

static void clear_results(const es_chunk *chunk) {
  const es_rows rows = *chunk->rows;
  size_t infos = (size_t)chunk->thread->pool->family.info_count, count = (size_t)chunk->count;
  if (chunk->is_contiguous) {
    size_t first = (size_t)chunk->ids[0];
    memset(rows.rewards + first, 0, count * sizeof(double));
    memset(rows.terminated + first, 0, count);
    memset(rows.truncated + first, 0, count);
    memset(rows.infos + first * infos, 0, count * infos * sizeof(double));
    return;
  }
  for (size_t i = 0; i < count; i++) {
    size_t id = (size_t)chunk->ids[i];
    rows.rewards[id] = rows.terminated[id] = rows.truncated[id] = 0;
    if (infos) memset(rows.infos + id * infos, 0, infos * sizeof(double));
  }
}

// Without a branch on whether an episode has ended, since that cannot be predicted.
static void sort_envs(const es_chunk *chunk, bool reset_only, id_list *continuing,
                      id_list *autoresetting, id_list *requested) {
  // Copies, since a store through a byte pointer would make the compiler load each again.
  const char *episodes = (const char *)es_episode_of(chunk->thread->pool, chunk->rows, 0);
  const size_t stride = chunk->thread->pool->layout.env_stride;
  const int32_t *ids = chunk->ids;
  uint8_t *events = chunk->rows->events;
  int32_t steps = 0, autoresets = 0;
  requested->count = 0;
  for (int32_t i = 0, count = chunk->count; i < count; i++) {
    int32_t id = ids[i];
    es_episode episode = *(const es_episode *)(episodes + (size_t)id * stride);
    events[id] = reset_only ? episode.ended * ES_ENDED : 0;
    if (episode.reset_requested) {
      requested->ids[requested->count++] = id;
      continue;
    }
    bool restarts = episode.ended && !reset_only;
    continuing->ids[steps] = autoresetting->ids[autoresets] = id;
    steps += !restarts;
    autoresets += restarts;
  }
  continuing->count = steps;
  autoresetting->count = autoresets;
}

// Applies the time limit, and lists the envs whose episodes are over.
static void end_step(const es_chunk *chunk, const id_list *stepped, id_list *ended) {
  const es_pool *pool = chunk->thread->pool;
  char *episodes = (char *)es_episode_of(pool, chunk->rows, 0);
  const size_t stride = pool->layout.env_stride;
  const uint32_t limit = pool->max_episode_steps;
  const es_rows rows = *chunk->rows;
  int32_t endings = 0;
  for (int32_t i = 0, count = stepped->count; i < count; i++) {
    int32_t id = stepped->ids[i];
    es_episode *episode = (es_episode *)(episodes + (size_t)id * stride);
    uint32_t elapsed = ++episode->elapsed_steps;
    bool cut = (rows.truncated[id] != 0) | (limit != 0 && elapsed >= limit);
    uint8_t ending = rows.terminated[id];
    bool is_over = cut | (ending != 0 && ending != ES_TERMINATED_IN_NAME);
    episode->ended = is_over;
    rows.terminated[id] = ending != 0;
    rows.truncated[id] = cut;
    rows.events[id] |=
        (uint8_t)(ES_STEPPED | rows.was_float32[id] * ES_FLOAT32_ACTION | is_over * ES_ENDED);
    ended->ids[endings] = id;
    endings += is_over;
  }
  ended->count = endings;
}

static void reset_envs(const es_chunk *chunk, es_call *call, const id_list *list) {
  const es_pool *pool = chunk->thread->pool;
  for (int32_t i = 0; i < list->count; i++) {
    uint8_t *events = &chunk->rows->events[list->ids[i]];
    *events = (*events & ~ES_ENDED) | ES_RESET;
    *es_episode_of(pool, chunk->rows, list->ids[i]) = (es_episode){.has_seed = true};
  }
  run(pool->family.reset, call, list);
}

static void keep_finals(const es_chunk *chunk, es_call *call, const id_list *ended) {
  const es_family *family = &chunk->thread->pool->family;
  const es_rows *rows = chunk->rows;
  size_t infos = (size_t)family->info_count;
  call->count = 1;
  for (int32_t i = 0; i < ended->count; i++) {
    size_t id = (size_t)ended->ids[i];
    call->ids = &ended->ids[i];
    family->observe(call, rows->final_observations + id * family->observation_size);
    if (infos == 0) continue;
    memcpy(rows->final_infos + id * infos, rows->infos + id * infos, infos * sizeof(double));
    memset(rows->infos + id * infos, 0, infos * sizeof(double));
  }
}

int32_t es_advance(const es_chunk *chunk, bool reset_only) {
  const es_pool *pool = chunk->thread->pool;
  es_call call = call_for(chunk);
  id_list continuing, autoresetting, requested, ended;
  clear_results(chunk);
  sort_envs(chunk, reset_only, &continuing, &autoresetting, &requested);
  if (reset_only) {
    run(pool->family.describe, &call, &continuing);
  } else {
    run(pool->family.step, &call, &continuing);
    end_step(chunk, &continuing, &ended);
    if (pool->layout.autoreset == ES_AUTORESET_SAME_STEP) {
      keep_finals(chunk, &call, &ended);
      reset_envs(chunk, &call, &ended);
    }
    reset_envs(chunk, &call, &autoresetting);
  }
  call.options = chunk->rows->options;
  reset_envs(chunk, &call, &requested);

  int32_t stepped = reset_only ? 0 : chunk->count - requested.count;
  _Atomic int64_t *total = &chunk->thread->envs_stepped;
  atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + stepped,
                        memory_order_relaxed);
  return stepped;
}
