// One env, frame by frame: for rendering, and for comparisons with ale-py's ALEInterface.
#include "envs/atari/env.h"

size_t es_atari_env_size(const es_atari *atari) { return atari->family.env_size; }
size_t es_atari_scratch_size(void) { return sizeof(atari_scratch); }

void es_atari_load(const es_atari *atari, void *env, void *scratch, uint32_t seed) {
  env_session s = open_session(atari, env, scratch);
  atari_load(&s.game, seed);
}

void es_atari_reset(const es_atari *atari, void *env, void *scratch) {
  env_session s = open_session(atari, env, scratch);
  atari_reset(&s.game);
}

int32_t es_atari_act(const es_atari *atari, void *env, void *scratch, int32_t a) {
  env_session s = open_session(atari, env, scratch);
  return atari_act(&s.game, (uint32_t)a % AGENT_ACTIONS, 1, unseen);
}

es_atari_status es_atari_status_of(const es_atari *atari, const void *env) {
  const game *g = &((const atari_env *)env)->game;
  return (es_atari_status){lives_of(&atari->model, g), (int32_t)g->episode_frame,
                           g->standing.is_over, has_failed(g)};
}

int32_t es_atari_game_return(const void *env) {
  int32_t total;
  memcpy(&total, (const char *)env + offsetof(atari_env, game.total_reward), sizeof total);
  return total;
}

uint32_t es_atari_game_index(const void *env) { return ((const atari_env *)env)->game_index; }
uint8_t *es_atari_ram(void *env) { return ((atari_env *)env)->game.console.m.ram; }

static uint64_t add_to_checksum(uint64_t sum, const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) sum = (sum ^ bytes[i]) * 0x100000001B3u;  // FNV-1a
  return sum;
}

uint64_t es_atari_checksum_of_start(const es_atari *atari, void *env, void *scratch) {
  enum { IMAGES = 24 };
  env_session s = open_session(atari, env, scratch);
  atari_load(&s.game, 0);
  uint64_t sum = 0;
  for (int i = 0; i < IMAGES; i++) {
    action a = atari->options.actions[(i + 1) % atari->options.action_count];
    for (int screen = -1; screen < 2; screen++) {
      atari_act(&s.game, a, 1, screen < 0 ? unseen : atari_canvas(&s, screen));
    }
    atari_push_image(&s, 2);
    sum = add_to_checksum(sum, atari_newest_image(&s), atari->image_size);
    sum = add_to_checksum(sum, es_atari_ram(env), RAM_SIZE);
  }
  es_atari_screen(atari, env, scratch, s.scratch->plane);
  return add_to_checksum(sum, s.scratch->plane, screen_size(&atari->model.console));
}

void es_atari_screen(const es_atari *atari, const void *env, void *scratch, uint8_t *screen) {
  const console_model *model = &atari->model.console;
  atari_draw_picture(model, screen_of(&((const atari_env *)env)->game.console),
                     &((atari_scratch *)scratch)->run, (canvas){screen, model->colour_numbers});
}
