// es_xla_call on arrays of exactly the planned sizes, so that the sanitizers see any excess.
#include "tests/hash_family.h"
#include "xla/api.h"

enum { ENVS = 5, RESULTS = 5 };

static const es_xla_result WANTED[RESULTS] = {{ES_XLA_OBSERVATIONS, 0, ES_UINT32},
                                              {ES_XLA_FINAL_OBSERVATIONS, 0, ES_UINT32},
                                              {ES_XLA_REWARDS, 0, ES_FLOAT32},
                                              {ES_XLA_INFOS, 0, ES_INT16},
                                              {ES_XLA_RESTARTED, 0, ES_BOOL}};
static results expected;

static es_handle started(int32_t num_envs) {
  es_handle pool;
  es_pool_config config = {.family = &HASH_FAMILY,
                           .num_envs = num_envs,
                           .num_threads = 2,
                           .autoreset = ES_AUTORESET_SAME_STEP};
  CHECK(es_pool_open(&config, &pool) == ES_OK);
  es_reset request = {.seeds = (uint32_t[]){3}, .seed_words = 1};
  CHECK(es_pool_reset(pool, &request, &expected.batch) == ES_OK);
  return pool;
}

int main(void) {
  attach(&expected);
  es_handle pool = started(ENVS), reference = started(ENVS), larger = started(ENVS + 1), returned;
  es_xla_plan *plan = malloc(sizeof *plan + sizeof WANTED);
  *plan = (es_xla_plan){ES_XLA_STEP, ES_INT32, ENVS};
  memcpy(plan->results, WANTED, sizeof WANTED);
  int32_t actions[ENVS] = {0, 1, 2, 3, 4};
  es_xla_buffer in[] = {{&pool, 8}, {actions, ENVS}}, out[1 + RESULTS] = {{&returned, 8}};
  for (int i = 0; i < RESULTS; i++) {
    out[1 + i] = (es_xla_buffer){malloc(ENVS * es_type_size((es_type)WANTED[i].type)), ENVS};
  }

  for (int turn = 0; turn < 30; turn++) {
    CHECK(!es_xla_call(plan, in, out, 1 + RESULTS) && returned == pool);
    CHECK(es_pool_step(reference, actions, ES_INT32, &expected.batch) == ES_OK);
    for (int id = 0; id < ENVS; id++) {
      uint32_t final = expected.restarted[id] ? (uint32_t)expected.final_hashes[id] : 0;
      CHECK(((uint32_t *)out[1].data)[id] == (uint32_t)expected.hashes[id]);
      CHECK(((uint32_t *)out[2].data)[id] == final);
      CHECK(((float *)out[3].data)[id] == expected.rewards[id]);
    }
  }

  in[0].data = &larger;
  CHECK(strstr(es_xla_call(plan, in, out, 1 + RESULTS), "another pool"));
  CHECK(es_pool_send(larger, (int32_t[ENVS + 1]){0}, ES_INT32, NULL, ENVS + 1) == ES_OK);
  plan->operation = ES_XLA_RECV;
  CHECK(es_xla_call(plan, in, out, 1 + RESULTS));
  in[0].data = &pool;
  plan->results[3].field = 1;
  CHECK(strstr(es_xla_call(plan, in, out, 1 + RESULTS), "another pool"));
  CHECK(es_pool_close(pool) == ES_OK);
  CHECK(strstr(es_xla_call(plan, in, out, 1 + RESULTS), "closed"));

  CHECK(es_pool_close(reference) == ES_OK && es_pool_close(larger) == ES_OK);
  for (int i = 0; i < RESULTS; i++) free(out[1 + i].data);
  free(plan);
  return 0;
}
