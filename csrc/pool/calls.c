// The calls that step and reset. Each checks all that it is given, and only then changes anything.
#include <string.h>

#include "pool/pool.h"

enum { NOT_READY = ES_PENDING_BIT | ES_NEW_BIT | ES_ENDED_BIT, ITEM_GUESS_NS = 10000 };

static es_status check_batch(const es_batch *batch, int64_t rows) {
  if (batch && batch->rows >= rows) return ES_OK;
  return es_refuse(ES_BAD_ARGUMENT, "the batch must have %lld rows", (long long)rows);
}

static const char *failure_of(const es_pool *pool, int32_t id) {
  return pool->messages + (size_t)id * ES_MESSAGE_SIZE;
}

static es_status hand_over(es_pool *pool, es_batch *batch, int64_t rows, uint32_t summary) {
  batch->filled = rows;
  batch->summary = summary;
  es_note_leaving(pool);
  if (!(summary & ES_SOME_FAILED)) return ES_OK;
  int32_t id = atomic_load(&pool->failed_env);
  return es_refuse(ES_ENV_FAILED, "env %d failed: %s", id, failure_of(pool, id));
}

es_status es_commit_if_due(es_pool *pool) {
  const es_commit *commit = &pool->commit;
  if (!commit->is_due || !commit->is_due(commit->context)) return ES_OK;
  es_await(pool, pool->pending, -1);
  const char *refusal = commit->run(commit->context);
  return refusal ? es_refuse(ES_COMMIT_REFUSED, "%s", refusal) : ES_OK;
}

static es_status require_none_masked(es_pool *pool, const uint8_t *mask, bool wanted,
                                     unsigned stages) {
  if (!es_may_be_at(pool, stages)) return ES_OK;
  return es_require_none(pool, "reset with a mask", es_choose_masked(pool, mask, wanted), stages);
}

// A reset of all envs drops pending results. One with a mask leaves them alone.
static es_status make_way_for(es_pool *pool, const uint8_t *mask) {
  if (pool->pending == 0) return ES_OK;
  if (mask && memchr(mask, 0, (size_t)pool->layout.num_envs)) {
    return require_none_masked(pool, mask, true, ES_PENDING_BIT);
  }
  es_drop_pending(pool);
  return ES_OK;
}

static es_status reset_now(es_pool *pool, const es_reset *reset, es_batch *batch) {
  es_status status;
  if ((status = es_check_reset(pool, reset)) || (status = es_commit_if_due(pool)) ||
      (status = check_batch(batch, pool->layout.num_envs)) ||
      (reset->mask &&
       (status = require_none_masked(pool, reset->mask, false, ES_PENDING_BIT | ES_NEW_BIT))) ||
      (status = make_way_for(pool, reset->mask))) {
    return status;
  }
  uint32_t summary = es_reset_all(pool, reset, batch);
  pool->may_have_ended = summary & ES_SOME_ENDED;
  if (summary & ES_SOME_FAILED) {  // they are not fit to step
    es_mark(pool, pool->chosen_ids, es_choose_masked(pool, reset->mask, true), ES_NEW);
  } else if (pool->new_count > 0) {
    memset(pool->stages, ES_READY, (size_t)pool->layout.num_envs);
    pool->new_count = 0;
  }
  return hand_over(pool, batch, pool->layout.num_envs, summary);
}

static es_status step(es_pool *pool, const char *call, const void *actions, es_type type,
                      int32_t steps, es_batch *batch) {
  if (steps < 1) return es_refuse(ES_BAD_ARGUMENT, "a rollout needs one or more steps");
  if (steps > 1 && pool->layout.autoreset == ES_AUTORESET_DISABLED) {
    return es_refuse(ES_BAD_ARGUMENT,
                     "rollout needs autoreset: an episode may end before its last step");
  }
  int64_t rows = (int64_t)steps * pool->layout.num_envs;
  es_status status = check_batch(batch, rows);
  if (!status && es_may_be_at(pool, NOT_READY)) {
    status = es_require_none(pool, call, es_choose_masked(pool, NULL, true), NOT_READY);
  }
  if (status || (status = es_commit_if_due(pool))) return status;
  es_note_return(pool, rows);
  if ((status = es_check_actions(pool, actions, type, rows, NULL))) return status;
  uint32_t summary = es_step_all(pool, actions, type, steps, batch);
  pool->may_have_ended = summary & ES_SOME_ENDED;
  return hand_over(pool, batch, rows, summary);
}

static es_status send_reset(es_pool *pool, const es_reset *reset) {
  es_status status;
  if ((status = es_check_reset(pool, reset)) || (status = es_commit_if_due(pool)) ||
      (status = make_way_for(pool, reset->mask))) {
    return status;
  }
  int32_t count = es_choose_masked(pool, reset->mask, true);
  es_prepare_resets(pool, reset);
  es_mark(pool, pool->chosen_ids, count, ES_PENDING);
  es_enqueue(pool, pool->chosen_ids, count, NULL, ES_FLOAT64);
  return ES_OK;
}

static es_status send(es_pool *pool, const void *actions, es_type type, const int32_t *ids,
                      int32_t count) {
  es_status status = es_commit_if_due(pool);
  if (status) return status;
  if (!es_claim_ready(pool, ids, count)) {
    if ((status = es_choose_ids(pool, ids, count)) ||
        (status = es_require_none(pool, "send", count, NOT_READY))) {
      return status;
    }
    es_mark(pool, pool->chosen_ids, count, ES_PENDING);
  }
  if ((status = es_check_actions(pool, actions, type, count, pool->chosen_ids))) {
    es_mark(pool, pool->chosen_ids, count, ES_READY);
    return status;
  }
  es_note_return(pool, count);
  es_enqueue(pool, pool->chosen_ids, count, actions, type);
  return ES_OK;
}

static es_status wait_for(es_pool *pool, int32_t count, int64_t timeout_ns) {
  if (es_await(pool, count, timeout_ns)) return ES_OK;
  return es_refuse(ES_TIMED_OUT, "the results are not ready yet");
}

static es_status peek(es_pool *pool, bool partial, int64_t timeout_ns, es_batch *batch) {
  int32_t size = pool->layout.batch_size, count = (int32_t)es_min(pool->pending, size);
  es_status status = es_check_pending(count, size, partial);
  if (status || (status = check_batch(batch, count)) ||
      (status = wait_for(pool, count, timeout_ns))) {
    return status;
  }
  uint32_t summary = es_peek(pool, count, batch);
  pool->may_have_ended |= (summary & ES_SOME_ENDED) != 0;
  return hand_over(pool, batch, count, summary);
}

static es_status accept(es_pool *pool) {
  if (pool->peeked == 0) return es_refuse(ES_TOO_FEW_PENDING, "there is no batch to accept");
  es_accept(pool);
  return ES_OK;
}

static es_status receive(es_pool *pool, bool partial, int64_t timeout_ns, es_batch *batch) {
  es_status status = peek(pool, partial, timeout_ns, batch);
  if (status == ES_OK || status == ES_ENV_FAILED) es_accept(pool);
  return status;
}

static es_status failure(const es_pool *pool, int32_t id) {
  if (id < 0 || id >= pool->layout.num_envs) {
    return es_refuse(ES_BAD_ARGUMENT, "there is no env %d", id);
  }
  if (pool->stages[id] == ES_PENDING) {
    return es_refuse(ES_STILL_PENDING, "the last result of env %d is still pending", id);
  }
  return es_refuse(ES_OK, "%s", failure_of(pool, id));
}

typedef struct users_job {
  es_job job;
  es_work work;
  void *context;
} users_job;

static uint32_t do_users_work(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                              int32_t end) {
  (void)home;
  const users_job *own = (const users_job *)job;
  own->work(own->context, thread->index, first, end);
  return 0;
}

static es_status run(es_pool *pool, const users_job *job, int32_t count) {
  if (!job->work || !job->job.item_ns || count < 0 || count > ES_MAX_ENVS) {
    return es_refuse(ES_BAD_ARGUMENT, "a run needs work, item_ns and up to 16,777,216 items");
  }
  es_run_on_items(pool, &job->job, count);
  es_note_leaving(pool);
  return ES_OK;
}

es_status es_pool_reset(es_handle handle, const es_reset *reset, es_batch *batch) {
  ES_RETURN_WITH_POOL(handle, reset_now(pool, reset, batch));
}

es_status es_pool_step(es_handle handle, const void *actions, es_type type, es_batch *batch) {
  ES_RETURN_WITH_POOL(handle, step(pool, "step", actions, type, 1, batch));
}

es_status es_pool_rollout(es_handle handle, const void *actions, es_type type, int32_t steps,
                          es_batch *batch) {
  ES_RETURN_WITH_POOL(handle, step(pool, "rollout", actions, type, steps, batch));
}

es_status es_pool_send_reset(es_handle handle, const es_reset *reset) {
  ES_RETURN_WITH_POOL(handle, send_reset(pool, reset));
}

es_status es_pool_send(es_handle handle, const void *actions, es_type type, const int32_t *ids,
                       int32_t count) {
  ES_RETURN_WITH_POOL(handle, send(pool, actions, type, ids, count));
}

es_status es_pool_recv(es_handle handle, bool partial, int64_t timeout_ns, es_batch *batch) {
  ES_RETURN_WITH_POOL(handle, receive(pool, partial, timeout_ns, batch));
}

es_status es_pool_peek(es_handle handle, bool partial, int64_t timeout_ns, es_batch *batch) {
  ES_RETURN_WITH_POOL(handle, peek(pool, partial, timeout_ns, batch));
}

es_status es_pool_accept(es_handle handle) { ES_RETURN_WITH_POOL(handle, accept(pool)); }

es_status es_pool_wait(es_handle handle, int64_t timeout_ns) {
  ES_RETURN_WITH_POOL(handle, wait_for(pool, pool->pending, timeout_ns));
}

es_status es_pool_commit(es_handle handle) { ES_RETURN_WITH_POOL(handle, es_commit_if_due(pool)); }

es_status es_pool_failure(es_handle handle, int32_t id) {
  ES_RETURN_WITH_POOL(handle, failure(pool, id));
}

es_status es_pool_run(es_handle handle, es_work work, void *context, int32_t count,
                      double *item_ns) {
  users_job job = {{do_users_work, NULL, item_ns, ITEM_GUESS_NS, 1, 1}, work, context};
  ES_RETURN_WITH_POOL(handle, run(pool, &job, count));
}
