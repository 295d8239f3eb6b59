// The pool against a model of it, with far more threads than CPUs: for races and lost wake-ups.
#include "tests/hash_family.h"

static const int64_t SECOND_NS = 1000000000;

typedef struct row {
  uint64_t hash, final_hash;
  double reward;
  uint32_t elapsed;
  bool stepped, terminated, truncated, failed;
} row;

typedef struct shape {
  int32_t envs, threads, shards, lanes, batch_size;
  long step_ns;
  int64_t spin_ns;
  int rounds;
} shape;

typedef struct fixture {
  shape shape;
  hash_constants constants;
  es_handle pool;
  es_autoreset autoreset;
  uint64_t random;
  row expected[MAX_ENVS];
  results results;
} fixture;

static uint64_t draw(fixture *f, uint64_t bound) { return (f->random = mix(f->random, 0)) % bound; }
static bool has_ended(const row *env) { return env->terminated || env->truncated; }
static void expect_reset(row *env) { *env = (row){.hash = mix(env->hash, CHOICES)}; }

static void expect_step(const fixture *f, row *env, int64_t choice) {
  if (f->autoreset == ES_AUTORESET_NEXT_STEP && has_ended(env)) {
    expect_reset(env);
    return;
  }
  uint64_t hash = mix(env->hash, (uint64_t)choice);
  *env = (row){hash, .reward = (double)(hash % 1000), env->elapsed + 1, true, ends(hash)};
  env->failed = hash % FAILS_ONCE_IN == 0;
  env->truncated = env->elapsed >= TIME_LIMIT || env->failed;
  if (f->autoreset == ES_AUTORESET_SAME_STEP && has_ended(env)) {
    env->final_hash = hash;
    env->hash = mix(hash, CHOICES);
    env->elapsed = 0;
  }
}

// Returns whether the env failed.
static bool check_row(const fixture *f, int32_t place, int32_t id) {
  const results *r = &f->results;
  const row *env = &f->expected[id];
  bool restarted = env->final_hash != 0;
  CHECK(r->env_ids[place] == id && r->elapsed_steps[place] == env->elapsed);
  CHECK(r->hashes[place] == env->hash && r->low_bytes[place] == (uint8_t)env->hash);
  CHECK(r->rewards[place] == env->reward);
  CHECK(r->terminated[place] == env->terminated && r->truncated[place] == env->truncated);
  CHECK(r->scores[place] == (restarted ? 0 : env->reward));
  CHECK(r->has_score[place] == (env->stepped && !restarted));
  CHECK(!(r->events[place] & ES_FAILED) == !env->failed);
  if (f->autoreset == ES_AUTORESET_SAME_STEP) {
    CHECK(r->restarted[place] == restarted && r->has_final_score[place] == restarted);
    CHECK(r->final_scores[place] == (restarted ? env->reward : 0));
    CHECK(!restarted || r->final_hashes[place] == env->final_hash);
  }
  return env->failed;
}

static void open_pool(fixture *f, shape s, es_autoreset autoreset) {
  memset(f, 0, sizeof *f);
  f->shape = s;
  f->constants = (hash_constants){s.step_ns, .may_fail = true};
  f->autoreset = autoreset;
  f->random = (uint64_t)(s.envs + s.threads);
  attach(&f->results);
  es_family family = HASH_FAMILY;
  family.constants = &f->constants;
  family.lanes = s.lanes;
  family.step_ns = 1000000;
  es_place places[256];
  for (int32_t i = 0; i < s.threads; i++)
    places[i] = (es_place){-1, i % s.shards / 2, i % s.shards};
  es_pool_config config = {&family,   s.envs,     s.batch_size,     s.threads,
                           autoreset, TIME_LIMIT, .places = places, .spin_ns = s.spin_ns};
  CHECK(es_pool_open(&config, &f->pool) == ES_OK);
  CHECK(atomic_load(&set_ups) == s.threads);
}

static void close_pool(fixture *f) {
  CHECK(es_pool_close(f->pool) == ES_OK);
  CHECK(atomic_load(&set_ups) == 0);
}

static void reset_all(fixture *f, bool is_sent) {
  es_reset request = {.seeds = &(uint32_t){9}, .seed_words = 1};
  for (int32_t id = 0; id < f->shape.envs; id++) {
    f->expected[id] = (row){.hash = mix(9 + (uint64_t)id, CHOICES)};
  }
  if (is_sent) {
    CHECK(es_pool_send_reset(f->pool, &request) == ES_OK);
    return;
  }
  CHECK(es_pool_reset(f->pool, &request, &f->results.batch) == ES_OK);
  for (int32_t id = 0; id < f->shape.envs; id++) check_row(f, id, id);
}

// Pauses around the spin time catch workers on their way to sleep.
static void maybe_pause(fixture *f) {
  if (draw(f, 4) == 0) nap((long)draw(f, 200000));
}

static void step_all(fixture *f, int32_t steps) {
  static int64_t choices[MAX_ROWS];
  int32_t envs = f->shape.envs;
  for (int32_t i = 0; i < steps * envs; i++) choices[i] = (int64_t)draw(f, CHOICES);
  es_status status = es_pool_rollout(f->pool, choices, ES_INT64, steps, &f->results.batch);
  bool failed = false;
  for (int32_t i = 0; i < steps * envs; i++) {
    expect_step(f, &f->expected[i % envs], choices[i]);
    failed |= check_row(f, i, i % envs);
  }
  CHECK(status == (failed ? ES_ENV_FAILED : ES_OK));
  CHECK(!failed || strstr(es_pool_error(), "failed: bad luck"));
}

static void reset_the_ended(fixture *f) {
  uint8_t mask[MAX_ENVS];
  for (int32_t id = 0; id < f->shape.envs; id++) {
    row *env = &f->expected[id];
    mask[id] = has_ended(env);
    *env = (row){.hash = env->hash, .elapsed = env->elapsed};
    if (mask[id]) expect_reset(env);
  }
  CHECK(es_pool_reset(f->pool, &(es_reset){.mask = mask}, &f->results.batch) == ES_OK);
  for (int32_t id = 0; id < f->shape.envs; id++) check_row(f, id, id);
}

static int32_t receive(fixture *f) {
  // A lost wake-up would end in this time-out, since nothing else wakes the caller.
  es_status status = es_pool_recv(f->pool, true, 200 * SECOND_NS, &f->results.batch);
  if (status == ES_TOO_FEW_PENDING) return 0;
  bool failed = false;
  int32_t count = (int32_t)f->results.batch.filled;
  for (int32_t i = 0; i < count; i++) failed |= check_row(f, i, f->results.env_ids[i]);
  CHECK(status == (failed ? ES_ENV_FAILED : ES_OK));
  return count;
}

static void send_again(fixture *f, int32_t count) {
  int32_t choices[MAX_ENVS];
  for (int32_t i = 0; i < count; i++) {
    choices[i] = (int32_t)draw(f, CHOICES);
    expect_step(f, &f->expected[f->results.env_ids[i]], choices[i]);
  }
  CHECK(es_pool_send(f->pool, choices, ES_INT32, f->results.env_ids, count) == ES_OK);
}

// Saves all envs, copies one into all, and then puts all back.
static void save_and_restore(fixture *f) {
  static uint64_t hashes[MAX_ENVS], notes[MAX_ENVS];
  static uint32_t elapsed[MAX_ENVS];
  static uint8_t ended[MAX_ENVS];
  static row kept[MAX_ENVS];
  int32_t envs = f->shape.envs;
  es_saved saved = {envs, hashes, elapsed, ended, &(es_extra){notes, hashes, sizeof *notes},
                    1,    false};
  CHECK(es_pool_save(f->pool, NULL, NULL, &saved) == ES_OK);
  memcpy(kept, f->expected, sizeof kept);
  saved.count = 1;
  CHECK(es_pool_restore(f->pool, NULL, envs, &saved) == ES_OK);
  for (int32_t id = 0; id < envs; id++) f->expected[id] = kept[0];
  CHECK(notes[envs - 1] == hashes[0]);
  step_all(f, 1);
  saved.count = envs;
  CHECK(es_pool_restore(f->pool, NULL, envs, &saved) == ES_OK);
  CHECK(memcmp(notes, hashes, (size_t)envs * sizeof *notes) == 0);
  memcpy(f->expected, kept, sizeof kept);
}

static void count_visits(void *visits, int32_t thread, int32_t first, int32_t end) {
  CHECK(thread >= 0);
  for (int32_t i = first; i < end; i++) ((uint8_t *)visits)[i]++;
}

static void run_other_work(fixture *f) {
  uint8_t visits[300] = {0};
  CHECK(es_pool_run(f->pool, count_visits, visits, sizeof visits, &(double){0}) == ES_OK);
  for (size_t i = 0; i < sizeof visits; i++) CHECK(visits[i] == 1);
}

static void exercise(fixture *f) {
  bool autoresets = f->autoreset != ES_AUTORESET_DISABLED;
  for (int pass = 0; pass < 2; pass++) {
    reset_all(f, true);
    for (int i = 0; autoresets && i < 3 * f->shape.rounds; i++, maybe_pause(f)) {
      send_again(f, receive(f));
      if (i % 16 == 0) run_other_work(f);
    }
    while (receive(f) > 0) continue;
    for (int i = 0; i < f->shape.rounds; i++, maybe_pause(f)) {
      if (i % 8 == 0) save_and_restore(f);
      step_all(f, autoresets && i % 4 == 3 ? MAX_STEPS : 1);
      if (!autoresets) reset_the_ended(f);
    }
    reset_all(f, true);
    reset_all(f, false);
    step_all(f, 1);
  }
  int32_t working = 0;
  for (int32_t i = 0; i < f->shape.threads; i++) {
    es_thread_report report;
    CHECK(es_pool_thread(f->pool, i, &report) == ES_OK);
    working += report.envs_stepped > 0;
  }
  // Envs that sleep leave the CPUs to the other threads, however busy the machine is.
  CHECK(f->shape.step_ns == 0 || working >= 2 + f->shape.threads / 8);
  reset_all(f, true);  // a pool may end with work in flight
  close_pool(f);
}

// The caller does not help here, so only woken workers can do what was sent.
static void test_sent_work_is_done_without_the_caller(fixture *f, int32_t threads, int32_t shards) {
  enum { ENVS = 5 };
  open_pool(f, (shape){ENVS, threads, shards, .batch_size = ENVS, .step_ns = 120000},
            ES_AUTORESET_NEXT_STEP);
  atomic_store(&envs_advanced, 0);
  reset_all(f, true);
  for (int round = 1; round <= 150; round++) {
    while (atomic_load(&envs_advanced) < round * ENVS) nap(20000);
    CHECK(receive(f) == ENVS);
    maybe_pause(f);
    send_again(f, ENVS);
  }
  close_pool(f);
}

// These envs are too cheap to wake a worker for, so the caller must serve every shard.
static void test_no_env_starves(fixture *f) {
  enum { ENVS = 24, BATCH = 2, ROUNDS = 2400 };
  open_pool(f, (shape){ENVS, 6, 3, .batch_size = BATCH}, ES_AUTORESET_NEXT_STEP);
  reset_all(f, true);
  int32_t turns[ENVS] = {0};
  for (int round = 0; round < ROUNDS; round++) {
    send_again(f, receive(f));
    for (int i = 0; round > ROUNDS / 2 && i < BATCH; i++) turns[f->results.env_ids[i]]++;
  }
  for (int id = 0; id < ENVS; id++) CHECK(turns[id] > 0);
  close_pool(f);
}

int main(void) {
  static fixture f;
  enum { SLEEP = 1000, SPIN = 20000 };
  const shape shapes[] = {// envs, threads, shards, lanes, batch size, step_ns, spin_ns, rounds
                          {1, 1, 1, 1, 1, 0, 0, 20},
                          {5, 2, 1, 1, 2, SLEEP, 0, 20},
                          {5, 2, 2, 1, 5, SLEEP, SPIN, 20},
                          {3, 64, 5, 1, 1, 0, 0, 20},
                          {64, 7, 3, 8, 64, SLEEP, SPIN, 8},
                          {97, 64, 1, 1, 16, SLEEP, 0, 8},
                          {200, 64, 8, 1, 33, SLEEP, SPIN, 8},
                          {MAX_ENVS, 2, 1, 1, 300, 0, SPIN, 20},
                          {MAX_ENVS, 2, 2, 4, 300, 0, 0, 20},
                          {MAX_ENVS, 64, 4, 1, 100, 0, SPIN, 8},
                          {600, 256, 32, 1, 200, SLEEP, SPIN, 4}};
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    for (es_autoreset mode = 0; mode <= ES_AUTORESET_DISABLED; mode++) {
      open_pool(&f, shapes[i], mode);
      exercise(&f);
    }
  }
  test_no_env_starves(&f);
  test_sent_work_is_done_without_the_caller(&f, 2, 1);
  test_sent_work_is_done_without_the_caller(&f, 2, 2);
  test_sent_work_is_done_without_the_caller(&f, 5, 5);
  test_sent_work_is_done_without_the_caller(&f, 64, 4);
  return 0;
}
