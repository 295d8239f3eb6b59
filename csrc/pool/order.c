// Where each env stands, so that a call out of order is refused instead of hanging.
#include <stdio.h>

#include "pool/pool.h"

enum { NAMED_ENVS = 8, BEING_CHECKED = 0x80 };

es_status es_choose_ids(es_pool *pool, const int32_t *ids, int32_t count) {
  int32_t envs = pool->layout.num_envs, *chosen = pool->chosen_ids, checked = 0, id = 0;
  if (count < 1 || count > envs || (!ids && count != envs)) {
    return es_refuse(ES_BAD_ARGUMENT, "env ids must be one or more of the %d envs, not %d", envs,
                     count);
  }
  uint8_t *stages = pool->stages;
  for (; checked < count; checked++) {
    id = chosen[checked] = ids ? ids[checked] : checked;
    if (id < 0 || id >= envs || stages[id] & BEING_CHECKED) break;
    stages[id] |= BEING_CHECKED;
  }
  for (int32_t i = 0; i < checked; i++) stages[chosen[i]] &= (uint8_t)~BEING_CHECKED;
  if (checked == count) return ES_OK;
  if (id >= 0 && id < envs) return es_refuse(ES_BAD_ARGUMENT, "env %d is named more than once", id);
  return es_refuse(ES_BAD_ARGUMENT, "there is no env %d: ids run from 0 to %d", id, envs - 1);
}

bool es_claim_ready(es_pool *pool, const int32_t *ids, int32_t count) {
  int32_t envs = pool->layout.num_envs, *chosen = pool->chosen_ids, claimed = 0;
  if (!ids || count < 1 || count > envs || es_may_be_at(pool, ES_ENDED_BIT)) return false;
  uint8_t *stages = pool->stages;
  for (; claimed < count; claimed++) {
    int32_t id = chosen[claimed] = ids[claimed];
    if ((uint32_t)id >= (uint32_t)envs || stages[id] != ES_READY) break;
    stages[id] = ES_PENDING;
  }
  pool->pending += claimed;
  if (claimed < count) es_mark(pool, chosen, claimed, ES_READY);
  return claimed == count;
}

int32_t es_choose_masked(es_pool *pool, const uint8_t *mask, bool wanted) {
  int32_t count = 0;
  for (int32_t id = 0; id < pool->layout.num_envs; id++) {
    pool->chosen_ids[count] = id;
    count += (!mask || mask[id]) == wanted;
  }
  return count;
}

bool es_may_be_at(const es_pool *pool, unsigned stages) {
  bool waits_for_resets = pool->layout.autoreset == ES_AUTORESET_DISABLED;
  return (stages & ES_PENDING_BIT && pool->pending > 0) ||
         (stages & ES_NEW_BIT && pool->new_count > 0) ||
         (stages & ES_ENDED_BIT && waits_for_resets && pool->may_have_ended);
}

static bool is_at(const es_pool *pool, int32_t id, es_stage stage) {
  if (stage != ES_AWAITS_RESET) return pool->stages[id] == stage;
  return es_episode_of(pool, &es_shard_of(pool, id)->rows, id)->ended;
}

es_status es_check_pending(int32_t pending, int32_t batch_size, bool partial) {
  if (pending == 0) {
    return es_refuse(ES_TOO_FEW_PENDING, "recv: nothing is pending; call send() first");
  }
  if (pending >= batch_size || partial) return ES_OK;
  return es_refuse(ES_TOO_FEW_PENDING,
                   "recv: only %d envs are pending and batch_size is %d; send more, or call "
                   "recv(partial=True)",
                   pending, batch_size);
}

es_status es_refuse_order(const char *call, const int32_t *ids, int32_t count, es_stage stage) {
  char names[32 * NAMED_ENVS] = "";
  int length = 0;
  for (int32_t i = 0; i < count && i < NAMED_ENVS; i++) {
    length += sprintf(names + length, i == 0 ? "%d" : ", %d", ids[i]);
  }
  if (count > NAMED_ENVS) sprintf(names + length, " and %d more", count - NAMED_ENVS);
  const char *noun = count == 1 ? "env" : "envs";
  if (stage == ES_PENDING) {
    return es_refuse(ES_STILL_PENDING,
                     "%s: the last result of %s %s is still pending; call recv() first", call, noun,
                     names);
  }
  if (stage == ES_NEW) {
    return es_refuse(ES_NEEDS_RESET,
                     "%s: %s %s never had a reset; call reset() or async_reset() first", call, noun,
                     names);
  }
  return es_refuse(ES_NEEDS_RESET,
                   "%s: the episode of %s %s has ended and autoreset is disabled; call "
                   "reset(options={'reset_mask': terminated | truncated}) first",
                   call, noun, names);
}

static es_status refuse_any_at(const es_pool *pool, const char *call, int32_t count,
                               es_stage stage) {
  int32_t named[NAMED_ENVS], found = 0;
  for (int32_t i = 0; i < count; i++) {
    int32_t id = pool->chosen_ids[i];
    if (!is_at(pool, id, stage)) continue;
    if (found < NAMED_ENVS) named[found] = id;
    found++;
  }
  return found ? es_refuse_order(call, named, found, stage) : ES_OK;
}

es_status es_require_none(es_pool *pool, const char *call, int32_t count, unsigned stages) {
  unsigned found = ES_ENDED_BIT;
  for (int32_t i = 0; i < count; i++) found |= 1u << pool->stages[pool->chosen_ids[i]];
  // Pending comes first: a worker may be writing such an env's episode.
  const es_stage in_turn[] = {ES_PENDING, ES_NEW, ES_AWAITS_RESET};
  es_status status = ES_OK;
  for (size_t i = 0; !status && i < sizeof in_turn / sizeof *in_turn; i++) {
    unsigned bit = (1u << in_turn[i]) & stages & found;
    if (es_may_be_at(pool, bit)) status = refuse_any_at(pool, call, count, in_turn[i]);
  }
  return status;
}

void es_mark(es_pool *pool, const int32_t *ids, int32_t count, es_stage stage) {
  uint8_t *stages = pool->stages;
  int32_t were_new = 0, were_pending = 0;
  for (int32_t i = 0; i < count; i++) {
    uint8_t *own = &stages[ids[i]];
    were_new += *own == ES_NEW;
    were_pending += *own == ES_PENDING;
    *own = (uint8_t)stage;
  }
  pool->new_count += (stage == ES_NEW ? count : 0) - were_new;
  pool->pending += (stage == ES_PENDING ? count : 0) - were_pending;
}
