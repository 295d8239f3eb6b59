// Every mistake of a caller in C gets a status and words, and changes nothing.
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/hash_family.h"

enum { ENVS = 4 };
static const int64_t GOOD[ENVS] = {0, 1, 2, 3};
static const es_reset SEEDED = {.seeds = &(const uint32_t){7}, .seed_words = 1};
static results out;
static es_batch *const batch = &out.batch;
static es_handle pool;

#define REFUSED(call, status, words) CHECK((call) == (status) && strstr(es_pool_error(), words))

static es_pool_config config_for(const es_family *family) {
  return (es_pool_config){family, ENVS, .batch_size = 2, .num_threads = 2, .seed_limit = 100};
}

static void open_with(es_pool_config config) { CHECK(es_pool_open(&config, &pool) == ES_OK); }
static es_status step_well(void) { return es_pool_step(pool, GOOD, ES_INT64, batch); }

static void make_mistakes(void) {
  const int64_t bad[] = {-1, CHOICES, (int64_t)1 << 32, INT64_MIN, INT64_MAX};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    int64_t actions[2 * ENVS] = {[ENVS + 2] = bad[i]};
    REFUSED(es_pool_step(pool, actions + ENVS, ES_INT64, batch), ES_BAD_ACTION, "env 2");
    REFUSED(es_pool_rollout(pool, actions, ES_INT64, 2, batch), ES_BAD_ACTION, "env 2");
    REFUSED(es_pool_send(pool, &bad[i], ES_INT64, &(int32_t){3}, 1), ES_BAD_ACTION, "env 3");
  }
  REFUSED(es_pool_step(pool, (int32_t[]){0, -1, 0, 0}, ES_INT32, batch), ES_BAD_ACTION, "env 1");
  REFUSED(es_pool_step(pool, GOOD, ES_FLOAT64, batch), ES_BAD_ACTION, "integers");
  REFUSED(es_pool_step(pool, NULL, ES_INT64, batch), ES_BAD_ACTION, "NULL");
  REFUSED(es_pool_step(pool, (const char *)GOOD + 1, ES_INT32, batch), ES_BAD_ACTION, "aligned");
  REFUSED(es_pool_step(pool, GOOD, ES_INT64, NULL), ES_BAD_ARGUMENT, "4 rows");
  REFUSED(es_pool_step(pool, GOOD, ES_INT64, &(es_batch){.rows = 3}), ES_BAD_ARGUMENT, "4 rows");
  REFUSED(es_pool_rollout(pool, GOOD, ES_INT64, 0, batch), ES_BAD_ARGUMENT, "one or more");
  REFUSED(es_pool_send(pool, GOOD, ES_INT64, (int32_t[]){0, 4}, 2), ES_BAD_ARGUMENT, "no env 4");
  REFUSED(es_pool_send(pool, GOOD, ES_INT64, (int32_t[]){-1}, 1), ES_BAD_ARGUMENT, "no env -1");
  REFUSED(es_pool_send(pool, GOOD, ES_INT64, (int32_t[]){1, 1}, 2), ES_BAD_ARGUMENT, "than once");
  REFUSED(es_pool_send(pool, GOOD, ES_INT64, NULL, 0), ES_BAD_ARGUMENT, "one or more");
  REFUSED(es_pool_recv(pool, true, -1, batch), ES_TOO_FEW_PENDING, "nothing is pending");
  REFUSED(es_pool_accept(pool), ES_TOO_FEW_PENDING, "no batch");
  REFUSED(es_pool_reset(pool, NULL, batch), ES_BAD_ARGUMENT, "NULL");
  es_reset seeded = {.seeds = &(uint32_t){97}, .seed_words = 1};
  REFUSED(es_pool_reset(pool, &seeded, batch), ES_BAD_ARGUMENT, "env 3 must be below 100");
  seeded.seed_words = 0;
  REFUSED(es_pool_send_reset(pool, &seeded), ES_BAD_ARGUMENT, "words");
  es_saved saved = {2, (uint64_t[]){5, 0}, (uint32_t[2]){0}, (uint8_t[2]){0}, .extra_count = 0};
  REFUSED(es_pool_restore(pool, (int32_t[]){0, 1}, 2, &saved), ES_BAD_ARGUMENT, "damaged");
  REFUSED(es_pool_restore(pool, NULL, ENVS, &saved), ES_BAD_ARGUMENT, "holds 2 envs");
  REFUSED(es_pool_save(pool, NULL, NULL, &(es_saved){0}), ES_BAD_ARGUMENT, "lack an array");
  REFUSED(es_pool_failure(pool, ENVS), ES_BAD_ARGUMENT, "no env 4");
  REFUSED(es_pool_thread(pool, 2, &(es_thread_report){0}), ES_BAD_ARGUMENT, "no thread 2");
  REFUSED(es_pool_run(pool, NULL, NULL, 1, NULL), ES_BAD_ARGUMENT, "needs work");
}

static void test_bad_arguments(void) {
  open_with(config_for(&HASH_FAMILY));
  CHECK(es_pool_reset(pool, &SEEDED, batch) == ES_OK);
  make_mistakes();
  CHECK(step_well() == ES_OK);
  for (uint64_t id = 0; id < ENVS; id++) CHECK(out.hashes[id] == mix(mix(7 + id, CHOICES), id));
  CHECK(es_pool_step(pool, GOOD, ES_INT64, &(es_batch){.rows = ENVS}) == ES_OK);
  es_pool_close(pool);
}

static void test_calls_out_of_order(void) {
  es_pool_config config = config_for(&HASH_FAMILY);
  config.autoreset = ES_AUTORESET_DISABLED;
  config.max_episode_steps = 1;
  open_with(config);
  es_reset masked = {.mask = (uint8_t[]){1, 0, 0, 1}};
  es_saved saved = {ENVS, (uint64_t[ENVS]){0}, (uint32_t[ENVS]){0}, (uint8_t[ENVS]){0},
                    .extra_count = 0};
  REFUSED(step_well(), ES_NEEDS_RESET, "step: envs 0, 1, 2, 3 never had a reset");
  REFUSED(es_pool_send(pool, GOOD, ES_INT64, NULL, ENVS), ES_NEEDS_RESET, "never had");
  REFUSED(es_pool_reset(pool, &masked, batch), ES_NEEDS_RESET, "envs 1, 2 never had");
  REFUSED(es_pool_save(pool, "save", NULL, &saved), ES_NEEDS_RESET, "never had");

  CHECK(es_pool_reset(pool, &SEEDED, batch) == ES_OK);
  REFUSED(es_pool_rollout(pool, GOOD, ES_INT64, 2, batch), ES_BAD_ARGUMENT, "needs autoreset");
  CHECK(es_pool_send(pool, GOOD, ES_INT64, &(int32_t){3}, 1) == ES_OK);
  REFUSED(step_well(), ES_STILL_PENDING, "env 3 is still pending");
  REFUSED(es_pool_send(pool, GOOD, ES_INT64, NULL, ENVS), ES_STILL_PENDING, "env 3");
  REFUSED(es_pool_send_reset(pool, &masked), ES_STILL_PENDING, "env 3");
  REFUSED(es_pool_restore(pool, NULL, ENVS, &saved), ES_STILL_PENDING, "env 3");
  REFUSED(es_pool_recv(pool, false, -1, batch), ES_TOO_FEW_PENDING, "only 1 envs");
  CHECK(es_pool_peek(pool, true, -1, batch) == ES_OK);
  CHECK(es_pool_recv(pool, true, -1, batch) == ES_OK && batch->filled == 1 && out.env_ids[0] == 3);
  REFUSED(step_well(), ES_NEEDS_RESET, "episode of env 3 has ended");
  CHECK(es_pool_reset(pool, &masked, batch) == ES_OK && step_well() == ES_OK);

  es_handle closed = pool;
  CHECK(es_pool_close(closed) == ES_OK);
  open_with(config);  // which takes the closed pool's place
  const es_handle stale[] = {closed, 0, pool + 1, pool + 2, UINT64_MAX};
  for (size_t i = 0; i < sizeof stale / sizeof *stale; i++) {
    REFUSED(es_pool_reset(stale[i], &SEEDED, batch), ES_CLOSED, "closed");
    REFUSED(es_pool_close(stale[i]), ES_CLOSED, "closed");
  }
  es_pool_close(pool);
}

static void *intrude(void *unused) {
  REFUSED(step_well(), ES_BUSY, "another thread");
  REFUSED(es_pool_close(pool), ES_BUSY, "another thread");
  return unused;
}

static void intrude_by_signal(int signal) {
  (void)signal;
  intrude(NULL);
}

static void be_intruded_on(void *context, int32_t thread, int32_t first, int32_t end) {
  (void)context, (void)thread, (void)first, (void)end;
  pthread_t other;
  CHECK(pthread_create(&other, NULL, intrude, NULL) == 0 && pthread_join(other, NULL) == 0);
  signal(SIGUSR1, intrude_by_signal);
  raise(SIGUSR1);
}

static void test_other_threads_handlers_and_children(void) {
  open_with((es_pool_config){&HASH_FAMILY, .num_envs = ENVS});
  CHECK(es_pool_reset(pool, &SEEDED, batch) == ES_OK);
  CHECK(es_pool_run(pool, be_intruded_on, NULL, 1, &(double){0}) == ES_OK);
  pid_t child = fork();
  if (child == 0) _exit(step_well() != ES_FORKED || es_pool_close(pool) != ES_FORKED);
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0 && step_well() == ES_OK);
  es_pool_close(pool);
}

static void ignore(const es_call *call) { (void)call; }

static void test_controls_and_several_choices(void) {
  es_family family = HASH_FAMILY;
  family.step = ignore;
  family.choice_count = 0;
  family.control_count = 5000;  // so many that the threads share the check
  open_with(config_for(&family));
  CHECK(es_pool_reset(pool, &SEEDED, batch) == ES_OK);
  static float narrow[ENVS][5000];
  static double broad[ENVS][5000];
  const float bad[] = {NAN, INFINITY, -INFINITY};
  for (int i = 0; i < 3; i++) {
    broad[3][4999] = narrow[3][4999] = bad[i];
    REFUSED(es_pool_step(pool, narrow, ES_FLOAT32, batch), ES_BAD_ACTION, "env 3 is not finite");
    REFUSED(es_pool_step(pool, broad, ES_FLOAT64, batch), ES_BAD_ACTION, "env 3 is not finite");
  }
  broad[3][4999] = 1e300;
  CHECK(es_pool_step(pool, broad, ES_FLOAT64, batch) == ES_OK);
  es_pool_close(pool);

  family.fields = &(es_field){"", ES_ACTION, ES_INT32, 2, .choice_counts = (int32_t[]){9, 2}};
  family.field_count = 1;
  open_with(config_for(&family));
  es_batch nothing = {.rows = ENVS};
  int32_t choices[ENVS][2] = {{8, 1}, {8, 2}};
  CHECK(es_pool_reset(pool, &SEEDED, &nothing) == ES_OK);
  REFUSED(es_pool_step(pool, choices, ES_INT32, &nothing), ES_BAD_ACTION, "env 1");
  es_pool_close(pool);
}

static bool open_all_but_one(const void *constants, void *scratch, int32_t thread) {
  return thread != 2 && open_thread(constants, scratch, thread);
}

static void refuse(es_pool_config config, es_status status, const char *words) {
  pool = 1;
  REFUSED(es_pool_open(&config, &pool), status, words);
  CHECK(pool == 0 && atomic_load(&set_ups) == 0);
}

static void test_a_failed_open_leaves_nothing(void) {
  es_family f = HASH_FAMILY;
  refuse((es_pool_config){&f, .num_envs = 0}, ES_BAD_ARGUMENT, "num_envs");
  refuse((es_pool_config){&f, 4, .batch_size = 5}, ES_BAD_ARGUMENT, "batch_size");
  refuse((es_pool_config){&f, 4, .num_threads = -1}, ES_BAD_ARGUMENT, "num_threads");
  refuse((es_pool_config){&f, 4, .autoreset = 3}, ES_BAD_ARGUMENT, "autoreset");
  refuse((es_pool_config){&f, 1000, .memory_limit = 10000}, ES_NO_MEMORY, "lower num_envs");
  const es_place places[] = {{sched_getcpu(), 0, 0}, {60000, 1, 0}};
  refuse((es_pool_config){&f, 4, .num_threads = 2, .places = places}, ES_BAD_ARGUMENT, "CPU 60000");
  f.open_thread = open_all_but_one;
  refuse((es_pool_config){&f, 99, .num_threads = 40}, ES_NO_MEMORY, "lower num_threads");
  f.observation_size = 8;
  refuse(config_for(&f), ES_BAD_ARGUMENT, "'low_byte' ends beyond observation_size");
  f.abi = ES_FAMILY_ABI + 1;
  refuse(config_for(&f), ES_BAD_ARGUMENT, "ES_FAMILY_ABI");
}

static int32_t written, accepted;

static bool is_written(const void *context) { return *(const int32_t *)context != accepted; }

static const char *accept_unless_negative(void *context) {
  if (*(int32_t *)context < 0) {
    written = accepted;
    return "below 0";
  }
  accepted = written;
  return NULL;
}

static void test_a_commit_precedes_each_use_of_the_envs(void) {
  es_pool_config config = config_for(&HASH_FAMILY);
  config.commit = (es_commit){&written, is_written, accept_unless_negative};
  open_with(config);
#define COMMITS(call)                          \
  written = -1;                                \
  REFUSED(call, ES_COMMIT_REFUSED, "below 0"); \
  written++;                                   \
  CHECK((call) == ES_OK && accepted == written)
  COMMITS(es_pool_reset(pool, &SEEDED, batch));
  COMMITS(step_well());
  COMMITS(es_pool_save(
      pool, NULL, &(int32_t){0},
      &(es_saved){1, (uint64_t[8]){0}, &(uint32_t){0}, &(uint8_t){0}, .extra_count = 0}));
  COMMITS(es_pool_send(pool, GOOD, ES_INT64, NULL, ENVS));
  COMMITS(es_pool_commit(pool));
  COMMITS(es_pool_send_reset(pool, &SEEDED));
#undef COMMITS
  es_pool_close(pool);
  config.commit.run = NULL;
  refuse(config, ES_BAD_ARGUMENT, "only one of");
}

int main(void) {
  attach(&out);
  test_bad_arguments();
  test_calls_out_of_order();
  test_other_threads_handlers_and_children();
  test_controls_and_several_choices();
  test_a_failed_open_leaves_nothing();
  test_a_commit_precedes_each_use_of_the_envs();
  return 0;
}
