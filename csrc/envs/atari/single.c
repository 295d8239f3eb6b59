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

uint8_t *es_atari_ram(void *env) { return ((atari_env *)env)->game.console.m.ram; }

void es_atari_screen(const es_atari *atari, const void *env, void *scratch, uint8_t *screen) {
  const console_model *model = &atari->model.console;
  atari_draw_picture(model, screen_of(&((const atari_env *)env)->game.console),
                     &((atari_scratch *)scratch)->run, (canvas){screen, model->colour_numbers});
}
