// From the user's seeds to the generators that NumPy makes of them.
#include "common/seed_sequence.h"
#include "pool/pool.h"

// Writes the env's seed, and returns its length: at least ES_MIXED_WORDS, with no zeros above
// those.
static int32_t seed_of(const es_reset *reset, int32_t id, uint32_t *seed) {
  const uint32_t *given = reset->seeds + (reset->has_seed ? (size_t)id * reset->seed_words : 0);
  int32_t count = (int32_t)es_max(reset->seed_words + 1, ES_MIXED_WORDS);
  uint64_t carry = reset->has_seed ? 0 : (uint64_t)id;
  for (int32_t i = 0; i < count; i++, carry >>= 32) {
    carry += i < reset->seed_words ? given[i] : 0;
    seed[i] = (uint32_t)carry;
  }
  while (count > ES_MIXED_WORDS && seed[count - 1] == 0) count--;
  return count;
}

static uint64_t two_words(const uint32_t *words) { return (uint64_t)words[1] << 32 | words[0]; }

static bool is_seeded(const es_reset *reset, int32_t id) {
  return reset->seeds && (!reset->has_seed || reset->has_seed[id]);
}

es_status es_check_reset(const es_pool *pool, const es_reset *reset) {
  if (!reset) return es_refuse(ES_BAD_ARGUMENT, "the reset is NULL");
  if (pool->family.option_count > 0 && !reset->options) {
    return es_refuse(ES_BAD_ARGUMENT, "a reset needs %d options", pool->family.option_count);
  }
  if (reset->seeds && (reset->seed_words < 1 || reset->seed_words > ES_MAX_SEED_WORDS)) {
    return es_refuse(ES_BAD_ARGUMENT, "a seed must have from 1 to %d words of 32 bits",
                     ES_MAX_SEED_WORDS);
  }
  int32_t envs = pool->layout.num_envs;
  for (int32_t id = reset->has_seed ? 0 : envs - 1; pool->seed_limit && id < envs; id++) {
    uint32_t seed[ES_MAX_SEED_WORDS + 1];
    if (!is_seeded(reset, id)) continue;
    if (seed_of(reset, id, seed) > ES_MIXED_WORDS || two_words(seed + 2) ||
        two_words(seed) >= pool->seed_limit) {
      return es_refuse(ES_BAD_ARGUMENT, "the seed of env %d must be below %llu", id,
                       (unsigned long long)pool->seed_limit);
    }
  }
  return ES_OK;
}

// For an env whose first reset has no seed.
void es_draw_seed(const es_pool *pool, const es_rows *rows, int32_t id) {
  es_rng rng = {pool->entropy[0], pool->entropy[1], 2 * (uint64_t)id + 1, 0};
  for (int i = 0; i < 2; i++) es_rng_next(&rng);
  uint64_t *seed = rows->seeds + 2 * (size_t)id, low = es_rng_next(&rng);
  seed[0] = pool->seed_limit ? low % pool->seed_limit : low;
  seed[1] = pool->seed_limit ? 0 : es_rng_next(&rng);
}

static void seed_env(const es_chunk *chunk, const es_reset *reset, int32_t id) {
  const es_pool *pool = chunk->thread->pool;
  uint64_t *kept = chunk->rows->seeds + 2 * (size_t)id;
  uint32_t words[ES_MAX_SEED_WORDS + 1];
  int32_t count = ES_MIXED_WORDS;
  if (is_seeded(reset, id)) {
    count = seed_of(reset, id, words);
    for (int i = 0; i < 2; i++)
      kept[i] = count > ES_MIXED_WORDS ? UINT64_MAX : two_words(words + 2 * i);
  } else {
    for (int i = 0; i < ES_MIXED_WORDS; i++) words[i] = (uint32_t)(kept[i / 2] >> 32 * (i % 2));
  }
  es_seed seed = {two_words(words), es_long_seeded_rng(words, count)};
  pool->family.seed(chunk->thread->shard->constants, es_env_bytes(pool, chunk->rows, id), &seed);
}

void es_request_resets(const es_chunk *chunk, const es_reset *reset) {
  const es_pool *pool = chunk->thread->pool;
  size_t options = (size_t)pool->family.option_count;
  for (int32_t i = 0; i < chunk->count; i++) {
    int32_t id = chunk->ids[i];
    if (reset->mask && !reset->mask[id]) continue;
    es_episode *episode = es_episode_of(pool, chunk->rows, id);
    if (is_seeded(reset, id) || !episode->has_seed) seed_env(chunk, reset, id);
    for (size_t k = 0; k < options; k++) {
      chunk->rows->options[(size_t)id * options + k] = reset->options[k];
    }
    episode->has_seed = episode->reset_requested = true;
  }
}
