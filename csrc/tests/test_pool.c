// The pool against a model of it, with far more threads than CPUs: for races and lost wake-ups.
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "envscale/family.h"

#include "pool/api.h"
#include "tests/check.h"

enum { MAX_ENVS = 700, CHOICES = 5, TIME_LIMIT = 6 };
static const int64_t SECOND_NS = 1000000000;

// An env is a hash of all that has happened to it, so a lost or doubled step shows for good.
typedef struct hash_env {
  uint64_t hash;
} hash_env;

static _Atomic int64_t envs_advanced;

static uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash + value + 1) * 0x9E3779B97F4A7C15u;
  return hash ^ hash >> 29;
}

static bool ends(uint64_t hash) { return hash % 7 == 0; }

static void seed(const void *constants, void *env, const es_seed *given) {
  (void)constants;
  ((hash_env *)env)->hash = given->value;
}

static void reset(const es_call *call) {
  for (int32_t i = 0; i < call->count; i++) {
    hash_env *env = es_env(call, call->ids[i]);
    env->hash = mix(env->hash, CHOICES);
  }
  atomic_fetch_add_explicit(&envs_advanced, call->count, memory_order_relaxed);
}

static void step(const es_call *call) {
  ++*(int64_t *)call->scratch;  // a race here means that two threads share their scratch
  for (int32_t i = 0; i < call->count; i++) {
    int32_t id = call->ids[i];
    hash_env *env = es_env(call, id);
    env->hash = mix(env->hash, (uint64_t)call->choices[id]);
    call->rewards[id] = call->infos[id] = (double)(env->hash % 1000);
    call->terminated[id] = ends(env->hash);
    if (env->hash % 61 == 0) sched_yield();
  }
  atomic_fetch_add_explicit(&envs_advanced, call->count, memory_order_relaxed);
}

static void observe(const es_call *call, void *rows) {
  for (int32_t i = 0; i < call->count; i++) {
    ((uint64_t *)rows)[i] = ((hash_env *)es_env(call, call->ids[i]))->hash;
  }
}

typedef struct row {
  uint64_t observation, final_observation;
  double reward;
  bool terminated, truncated;
} row;

typedef struct fixture {
  es_family family;
  es_pool *pool;
  es_autoreset autoreset;
  int32_t num_envs;
  uint64_t random;
  row expected[MAX_ENVS];
  int32_t elapsed[MAX_ENVS];
} fixture;

static uint64_t draw(fixture *f, uint64_t bound) { return (f->random = mix(f->random, 0)) % bound; }

static void expect_step(fixture *f, int32_t id, int64_t choice) {
  row *env = &f->expected[id];
  bool restarts = f->autoreset == ES_AUTORESET_NEXT_STEP && (env->terminated || env->truncated);
  *env = (row){.observation = env->observation};
  if (!restarts) {
    env->observation = mix(env->observation, (uint64_t)choice);
    env->reward = (double)(env->observation % 1000);
    env->terminated = ends(env->observation);
    env->truncated = ++f->elapsed[id] >= TIME_LIMIT;
    restarts = f->autoreset == ES_AUTORESET_SAME_STEP && (env->terminated || env->truncated);
    if (restarts) env->final_observation = env->observation;
  }
  if (restarts) {
    env->observation = mix(env->observation, CHOICES);
    f->elapsed[id] = 0;
  }
}

static void check_row(const fixture *f, const es_batch *batch, int32_t place, int32_t id) {
  const row *env = &f->expected[id];
  CHECK(((uint64_t *)batch->observations)[place] == env->observation);
  CHECK(batch->rewards[place] == env->reward);
  CHECK(batch->terminated[place] == env->terminated && batch->truncated[place] == env->truncated);
  bool restarted = env->final_observation != 0;
  CHECK((restarted ? batch->final_infos : batch->infos)[place] == env->reward);
  CHECK(!restarted || ((uint64_t *)batch->final_observations)[place] == env->final_observation);
}

static es_batch new_batch(int32_t rows) {
  size_t n = (size_t)rows;
  return (es_batch){calloc(n, 8), calloc(n, 8), calloc(n, 1), calloc(n, 1), calloc(n, 1),
                    calloc(n, 8), calloc(n, 4), calloc(n, 8), calloc(n, 8)};
}

static void free_batch(const es_batch *b) {
  void *arrays[] = {b->observations, b->rewards, b->terminated,         b->truncated,  b->events,
                    b->infos,        b->env_ids, b->final_observations, b->final_infos};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}

static const es_family HASH_FAMILY = {.abi = ES_FAMILY_ABI,
                                      .env_size = sizeof(hash_env),
                                      .scratch_size = sizeof(int64_t),
                                      .observation_size = sizeof(uint64_t),
                                      .choice_count = CHOICES,
                                      .info_count = 1,
                                      .seed = seed,
                                      .reset = reset,
                                      .step = step,
                                      .observe = observe};

static void open_pool(fixture *f, int32_t envs, int32_t threads, int32_t step_ns, bool same_step) {
  *f = (fixture){.family = HASH_FAMILY, .num_envs = envs, .random = (uint64_t)(envs + threads)};
  f->family.step_ns = step_ns;
  f->autoreset = same_step ? ES_AUTORESET_SAME_STEP : ES_AUTORESET_NEXT_STEP;
  es_pool_config config = {&f->family, envs, threads, NULL, TIME_LIMIT, f->autoreset};
  CHECK(es_pool_create(&config, &f->pool) == 0);
}

// With no batch, the reset is sent.
static void reset_all(fixture *f, const es_batch *batch) {
  static es_seed seeds[MAX_ENVS];
  uint8_t all[MAX_ENVS];
  memset(all, 1, sizeof all);
  for (int32_t id = 0; id < f->num_envs; id++) {
    seeds[id].value = (uint64_t)id;
    f->expected[id] = (row){.observation = mix((uint64_t)id, CHOICES)};
    f->elapsed[id] = 0;
  }
  es_reset_request request = {all, all, seeds, NULL};
  if (batch) {
    CHECK(!es_pool_reset(f->pool, &request, batch));
  } else {
    es_pool_send_reset(f->pool, &request);
  }
}

static void stage_random(fixture *f, const int32_t *ids, int32_t count) {
  int64_t choices[MAX_ENVS];
  for (int32_t i = 0; i < count; i++) {
    choices[i] = (int64_t)draw(f, CHOICES);
    expect_step(f, ids ? ids[i] : i, choices[i]);
  }
  CHECK(es_pool_stage_int64(f->pool, choices, ids, count));
}

static void nap(long ns) { nanosleep(&(struct timespec){0, ns}, NULL); }

// Pauses around the spin time catch workers on their way to sleep.
static void maybe_pause(fixture *f) {
  if (draw(f, 4) == 0) nap((long)draw(f, 200000));
}

static void step_all(fixture *f, const es_batch *batch) {
  stage_random(f, NULL, f->num_envs);
  CHECK(!es_pool_step(f->pool, batch));
  for (int32_t id = 0; id < f->num_envs; id++) check_row(f, batch, id, id);
}

static const es_batch *receive(fixture *f, const es_batch *batches, int32_t count) {
  // A lost wake-up would end in this time-out, since nothing else wakes the caller.
  int32_t index = es_pool_recv(f->pool, count, 200 * SECOND_NS);
  CHECK(index >= 0);
  for (int32_t i = 0; i < count; i++) check_row(f, &batches[index], i, batches[index].env_ids[i]);
  return &batches[index];
}

static void send_again(fixture *f, const es_batch *received, int32_t count) {
  int32_t ids[MAX_ENVS];  // the batch is reused as soon as these are sent
  memcpy(ids, received->env_ids, (size_t)count * sizeof *ids);
  stage_random(f, ids, count);
  es_pool_send(f->pool, ids, count);
}

static void exercise(fixture *f, int32_t batch_size) {
  static es_batch batches[MAX_ENVS];
  int32_t batch_count = (f->num_envs + batch_size - 1) / batch_size;
  for (int32_t i = 0; i < batch_count; i++) batches[i] = new_batch(batch_size);
  es_batch whole = new_batch(f->num_envs), staging = new_batch(f->num_envs);
  CHECK(es_pool_open_queue(f->pool, &staging, batches, batch_size) == 0);

  for (int pass = 0; pass < 3; pass++) {
    reset_all(f, NULL);
    for (int i = 0; i < 60; i++, maybe_pause(f)) {
      send_again(f, receive(f, batches, batch_size), batch_size);
    }
    for (int32_t left; (left = es_pool_pending(f->pool)) > 0;) {
      receive(f, batches, left < batch_size ? left : batch_size);
    }
    for (int i = 0; i < 20; i++, maybe_pause(f)) step_all(f, &whole);
    reset_all(f, &whole);
    step_all(f, &whole);
  }
  reset_all(f, NULL);  // a pool may end with work in flight
  es_pool_destroy(f->pool);
  for (int32_t i = 0; i < batch_count; i++) free_batch(&batches[i]);
  free_batch(&whole);
  free_batch(&staging);
}

// The caller does not help here, so only woken workers can do what was sent.
static void test_sent_work_is_done_without_the_caller(fixture *f, int32_t threads) {
  enum { ENVS = 3 };
  open_pool(f, ENVS, threads, 1000000, false);
  es_batch batch = new_batch(ENVS), staging = new_batch(ENVS);
  CHECK(es_pool_open_queue(f->pool, &staging, &batch, ENVS) == 0);
  atomic_store(&envs_advanced, 0);
  reset_all(f, NULL);
  for (int round = 1; round <= 300; round++) {
    while (atomic_load(&envs_advanced) < round * ENVS) nap(20000);
    receive(f, &batch, ENVS);
    maybe_pause(f);
    send_again(f, &batch, ENVS);
  }
  es_pool_destroy(f->pool);
  free_batch(&batch);
  free_batch(&staging);
}

static void test_bad_input_is_refused(fixture *f) {
  const int32_t cpus[] = {sched_getcpu(), 60000};
  es_pool_config config = {&HASH_FAMILY, 4, 2, cpus, 0, ES_AUTORESET_NEXT_STEP};
  CHECK(es_pool_create(&config, &f->pool) == EINVAL);

  open_pool(f, 1, 1, 1, false);
  const int64_t bad[] = {-1, CHOICES, (int64_t)1 << 32, INT64_MIN, INT64_MAX};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    CHECK(!es_pool_stage_int64(f->pool, &bad[i], NULL, 1));
  }
  es_pool_destroy(f->pool);
}

int main(void) {
  static fixture f;
  const struct {
    int32_t envs, threads, step_ns, batch_size;
  } shapes[] = {{1, 1, 1000000, 1},     {5, 2, 1000000, 2},  {3, 64, 1000000, 1},
                {97, 64, 1000000, 16},  {200, 64, 3000, 33}, {MAX_ENVS, 64, 150, 100},
                {MAX_ENVS, 2, 10, 300}, {64, 7, 1000000, 64}};
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    for (int same_step = 0; same_step < 2; same_step++) {
      open_pool(&f, shapes[i].envs, shapes[i].threads, shapes[i].step_ns, same_step);
      exercise(&f, shapes[i].batch_size);
    }
  }
  test_sent_work_is_done_without_the_caller(&f, 2);
  test_sent_work_is_done_without_the_caller(&f, 64);
  test_bad_input_is_refused(&f);
  return 0;
}
