// Copying envs out of the pool and back in.
#include <string.h>

#include "pool/pool.h"

size_t es_pool_env_size(const es_pool *pool) { return pool->family.env_size; }

void es_pool_save(const es_pool *pool, const int32_t *ids, int32_t count, void *envs,
                  uint32_t *elapsed_steps, uint8_t *ended) {
  size_t size = pool->family.env_size;
  for (int32_t i = 0; i < count; i++) {
    memcpy((char *)envs + (size_t)i * size, es_env_bytes(pool, ids[i]), size);
    const es_episode *episode = es_episode_of(pool, ids[i]);
    elapsed_steps[i] = episode->elapsed_steps;
    ended[i] = episode->ended;
  }
}

bool es_pool_restore(es_pool *pool, const int32_t *ids, int32_t count, const void *envs,
                     const uint32_t *elapsed_steps, const uint8_t *ended) {
  size_t size = pool->family.env_size;
  for (int32_t i = 0; pool->family.is_valid && i < count; i++) {
    memcpy(pool->candidate, (const char *)envs + (size_t)i * size, size);
    if (!pool->family.is_valid(pool->family.constants, pool->candidate)) return false;
  }
  for (int32_t i = 0; i < count; i++) {
    memcpy(es_env_bytes(pool, ids[i]), (const char *)envs + (size_t)i * size, size);
    *es_episode_of(pool, ids[i]) =
        (es_episode){.elapsed_steps = elapsed_steps[i], .ended = ended[i] != 0};
  }
  return true;
}
