// Copying envs out of the pool and back in.
#include <string.h>

#include "pool/pool.h"

enum { COPIED_BYTES_PER_NS = 8 };

static es_status check_saved(const es_saved *saved) {
  bool is_whole = saved && saved->envs && saved->elapsed_steps && saved->ended &&
                  saved->extra_count >= 0 && (saved->extras || saved->extra_count == 0);
  for (int32_t i = 0; is_whole && i < saved->extra_count; i++) {
    is_whole = saved->extras[i].rows && saved->extras[i].saved_rows;
  }
  return is_whole ? ES_OK : es_refuse(ES_BAD_ARGUMENT, "the saved envs lack an array");
}

static es_status save(es_pool *pool, const char *call, const int32_t *ids, const es_saved *saved) {
  es_status status;
  if ((status = check_saved(saved)) || (status = es_choose_ids(pool, ids, saved->count)) ||
      (status = es_require_none(pool, call ? call : "save", saved->count,
                                ES_PENDING_BIT | ES_NEW_BIT)) ||
      (status = es_commit_if_due(pool))) {
    return status;
  }
  size_t size = pool->family.env_size;
  for (int32_t i = 0; i < saved->count; i++) {
    int32_t id = pool->chosen_ids[i];
    const es_rows *rows = &es_shard_of(pool, id)->rows;
    memcpy((char *)saved->envs + (size_t)i * size, es_env_bytes(pool, rows, id), size);
    saved->elapsed_steps[i] = es_episode_of(pool, rows, id)->elapsed_steps;
    saved->ended[i] = es_episode_of(pool, rows, id)->ended;
  }
  return ES_OK;
}

typedef struct restore_job {
  es_job job;
  const es_saved *saved;
} restore_job;

static uint32_t restore_chunk(const es_job *job, es_thread *thread, es_shard *home, int32_t first,
                              int32_t end) {
  (void)home;
  const es_pool *pool = thread->pool;
  const es_saved *saved = ((const restore_job *)job)->saved;
  size_t size = pool->family.env_size;
  uint32_t summary = 0;
  for (int32_t i = first; i < end; i++) {
    int32_t id = pool->chosen_ids[i];
    size_t row = saved->count == 1 ? 0 : (size_t)i;
    const es_rows *rows = &es_shard_of(pool, id)->rows;
    memcpy(es_env_bytes(pool, rows, id), (const char *)saved->envs + row * size, size);
    *es_episode_of(pool, rows, id) = (es_episode){.elapsed_steps = saved->elapsed_steps[row],
                                                  .ended = saved->ended[row] != 0,
                                                  .has_seed = true};
    if (!saved->keeps_seeds) memset(rows->seeds + 2 * (size_t)id, 0xFF, 2 * sizeof(uint64_t));
    for (int32_t k = 0; k < saved->extra_count; k++) {
      const es_extra *extra = &saved->extras[k];
      memcpy((char *)extra->rows + (size_t)id * extra->row_size,
             (const char *)extra->saved_rows + row * extra->row_size, extra->row_size);
    }
    if (saved->ended[row]) summary = ES_SOME_ENDED;
  }
  return summary;
}

static es_status restore(es_pool *pool, const int32_t *ids, int32_t count, const es_saved *saved) {
  es_status status;
  if ((status = check_saved(saved)) || (status = es_choose_ids(pool, ids, count)) ||
      (status = es_require_none(pool, "set_state", count, ES_PENDING_BIT))) {
    return status;
  }
  if (saved->count != 1 && saved->count != count) {
    return es_refuse(ES_BAD_ARGUMENT, "the state holds %d envs, not %d or one", saved->count,
                     count);
  }
  const es_family *family = &pool->family;
  for (size_t i = 0; family->is_valid && i < (size_t)saved->count; i++) {
    memcpy(pool->candidate, (const char *)saved->envs + i * family->env_size, family->env_size);
    if (!family->is_valid(family->constants, pool->candidate)) {
      return es_refuse(ES_BAD_ARGUMENT,
                       "the state is damaged: it holds values that no env can reach");
    }
  }
  double guess_ns = (double)family->env_size / COPIED_BYTES_PER_NS;
  restore_job job = {{restore_chunk, NULL, &pool->costs.restore, guess_ns, 1, 1}, saved};
  pool->may_have_ended |= es_run_on_items(pool, &job.job, count) != 0;
  es_mark(pool, pool->chosen_ids, count, ES_READY);
  return ES_OK;
}

static es_status copy_seeds(const es_pool *pool, uint64_t *seeds) {
  if (!seeds) return es_refuse(ES_BAD_ARGUMENT, "the seeds are NULL");
  for (int32_t i = 0; i < pool->layout.shard_count; i++) {
    const es_shard *shard = &pool->shards[i];
    size_t first = 2 * (size_t)shard->first_env;
    memcpy(seeds + first, shard->rows.seeds + first, 2 * (size_t)shard->env_count * sizeof *seeds);
  }
  return ES_OK;
}

es_status es_pool_save(es_handle handle, const char *call, const int32_t *ids,
                       const es_saved *saved) {
  ES_RETURN_WITH_POOL(handle, save(pool, call, ids, saved));
}

es_status es_pool_restore(es_handle handle, const int32_t *ids, int32_t count,
                          const es_saved *saved) {
  ES_RETURN_WITH_POOL(handle, restore(pool, ids, count, saved));
}

es_status es_pool_seeds(es_handle handle, uint64_t *seeds) {
  ES_RETURN_WITH_POOL(handle, copy_seeds(pool, seeds));
}
