// An env that is a hash of all that has happened to it, so a lost or doubled step shows for good.
#ifndef ENVSCALE_TESTS_HASH_FAMILY_H
#define ENVSCALE_TESTS_HASH_FAMILY_H

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "envscale/family.h"

#include "pool/api.h"
#include "tests/check.h"

enum { MAX_ENVS = 1100, MAX_STEPS = 4, CHOICES = 5, TIME_LIMIT = 6, FAILS_ONCE_IN = 97 };

typedef struct hash_constants {
  long step_ns;  // a step sleeps this long
  bool may_fail;
} hash_constants;

typedef struct hash_observation {
  uint64_t hash;
  uint8_t low_byte;
} hash_observation;

static _Atomic int64_t envs_advanced, set_ups;

static inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash + value + 1) * 0x9E3779B97F4A7C15u;
  return hash ^ hash >> 29;
}

static inline void nap(long ns) { nanosleep(&(struct timespec){0, ns}, NULL); }
static inline bool ends(uint64_t hash) { return hash % 7 == 0; }
static inline uint64_t *hash_of(const es_call *call, int32_t id) { return es_env(call, id); }

static void seed(const void *constants, void *env, const es_seed *given) {
  (void)constants;
  *(uint64_t *)env = given->value;
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    *hash_of(call, call->ids[i]) = mix(*hash_of(call, call->ids[i]), CHOICES);
  }
  atomic_fetch_add_explicit(&envs_advanced, call->count, memory_order_relaxed);
}

static void step(const es_call *call) {
  const hash_constants *constants = call->constants;
  ++**(int64_t **)call->scratch;  // a race here means that two threads share their scratch
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    uint64_t hash = *hash_of(call, id) = mix(*hash_of(call, id), (uint64_t)call->choices[id]);
    call->rewards[id] = call->infos[id] = (double)(hash % 1000);
    call->terminated[id] = ends(hash);
    if (constants->may_fail && hash % FAILS_ONCE_IN == 0) es_fail(call, id, "bad luck");
    if (constants->step_ns) nap(constants->step_ns);
    if (hash % 61 == 0) sched_yield();
  }
  atomic_fetch_add_explicit(&envs_advanced, call->count, memory_order_relaxed);
}

static void observe(const es_call *call, void *rows) {
  for (int32_t i = 0; i < call->count; i++) {
    uint64_t hash = *hash_of(call, call->ids[i]);
    ((hash_observation *)rows)[i] = (hash_observation){hash, (uint8_t)hash};
  }
}

static bool is_valid(const void *constants, const void *env) {
  (void)constants;
  return *(const uint64_t *)env != 0;
}

// These allocate, so that the address sanitizer sees a missed or a second release.
static void *copy_constants(const void *constants) {
  return memcpy(malloc(sizeof(hash_constants)), constants, sizeof(hash_constants));
}

static bool open_thread(const void *constants, void *scratch, int32_t thread) {
  (void)constants, (void)thread;
  atomic_fetch_add(&set_ups, 1);
  return (*(int64_t **)scratch = calloc(1, 256));
}

static void close_thread(const void *constants, void *scratch, int32_t thread) {
  (void)constants, (void)thread;
  atomic_fetch_sub(&set_ups, 1);
  free(*(int64_t **)scratch);
}

static const es_field HASH_FIELDS[] = {
    {"hash", ES_OBSERVATION, ES_UINT64, 1, .offset = offsetof(hash_observation, hash)},
    {"low_byte", ES_OBSERVATION, ES_UINT8, 1, .offset = offsetof(hash_observation, low_byte)},
    {"score", ES_INFO, ES_INT16, 1, .offset = 0}};

static const es_family HASH_FAMILY = {.abi = ES_FAMILY_ABI,
                                      .constants = &(const hash_constants){0},
                                      .env_size = sizeof(uint64_t),
                                      .scratch_size = sizeof(int64_t *),
                                      .observation_size = sizeof(hash_observation),
                                      .choice_count = CHOICES,
                                      .info_count = 1,
                                      .seed = seed,
                                      .reset = reset,
                                      .step = step,
                                      .observe = observe,
                                      .is_valid = is_valid,
                                      .fields = HASH_FIELDS,
                                      .field_count = 3,
                                      .copy_constants = copy_constants,
                                      .free_constants = free,
                                      .open_thread = open_thread,
                                      .close_thread = close_thread};

enum { MAX_ROWS = MAX_ENVS * MAX_STEPS };

// A batch with every array.
typedef struct results {
  uint64_t hashes[MAX_ROWS], final_hashes[MAX_ROWS];
  double rewards[MAX_ROWS];
  int32_t env_ids[MAX_ROWS];
  uint32_t elapsed_steps[MAX_ROWS];
  int16_t scores[MAX_ROWS], final_scores[MAX_ROWS];
  uint8_t low_bytes[MAX_ROWS], terminated[MAX_ROWS], truncated[MAX_ROWS], events[MAX_ROWS];
  uint8_t restarted[MAX_ROWS], has_score[MAX_ROWS], has_final_score[MAX_ROWS];
  void *tables[8];
  es_batch batch;
} results;

static inline void attach(results *r) {
  void *tables[] = {r->hashes,       r->low_bytes, r->scores,       r->has_score,
                    r->final_hashes, NULL,         r->final_scores, r->has_final_score};
  memcpy(r->tables, tables, sizeof tables);
  r->batch = (es_batch){.rows = MAX_ROWS,
                        .observations = r->tables,
                        .rewards = r->rewards,
                        .terminated = r->terminated,
                        .truncated = r->truncated,
                        .events = r->events,
                        .env_ids = r->env_ids,
                        .elapsed_steps = r->elapsed_steps,
                        .infos = r->tables + 2,
                        .info_masks = r->tables + 3,
                        .restarted = r->restarted,
                        .final_observations = r->tables + 4,
                        .final_infos = r->tables + 6,
                        .final_info_masks = r->tables + 7};
}

#endif
