#include "envs/atari/game.h"

enum { WARM_UP_FRAMES = 60, RESET_FRAMES = 4 };

static void run_frame(const session *s, action a, float strength, canvas target) {
  game *g = s->game;
  const es_atari_cartridge *description = &s->model->description;
  g->resistance = atari_turn_paddle(description, g->resistance, a, strength);
  g->console.m.input = atari_input(description, a, g->resistance);
  g->console.m.input.switches |= (uint8_t)(s->variant.difficulty << 6);
  atari_run_frame(&s->model->console, &g->console, s->run, target);
}

static void run_judged_frame(const session *s, action a, float strength, canvas target) {
  run_frame(s, a, strength, target);
  s->model->rules->judge(&s->game->standing, &s->game->console.m);
}

static void hold(const session *s, action a, int frames) {
  for (int i = 0; i < frames; i++) run_judged_frame(s, a, 1, unseen);
}

static void count_frame(game *g) {
  g->frame++;
  g->episode_frame++;
}

void atari_hold_reset(const session *s) {
  hold(s, RESET, RESET_FRAMES);
  s->game->held_action = NOOP;
}

void atari_press_select(const session *s, uint32_t frames) {
  for (uint32_t i = 0; i < frames; i++) run_frame(s, SELECT, 1, unseen);
  hold(s, NOOP, 1);
  count_frame(s->game);
}

void atari_reset(const session *s) {
  game *g = s->game;
  const menu *steps = s->model->menu;
  g->episode_frame = g->is_stuck_in_menu = 0;
  g->resistance = centred_paddle(&s->model->description);
  atari_console_reset(&s->model->console, &g->console);
  hold(s, NOOP, WARM_UP_FRAMES);
  atari_hold_reset(s);
  g->standing = s->model->rules->start;
  if (steps && steps->select) steps->select(s);
  atari_hold_reset(s);
  for (size_t i = 0; steps && i < sizeof steps->start / sizeof *steps->start; i++) {
    hold(s, steps->start[i].action, steps->start[i].frames);
  }
  g->total_reward = 0;
}

void atari_load(const session *s, uint32_t seed) {
  game *g = s->game;
  es_mt_seed(&g->stickiness, seed);
  g->frame = 0;
  g->held_strength = 1;
  g->standing = s->model->rules->start;
  atari_power_on(&s->model->console, &g->console, s->run,
                 atari_power_on_input(&s->model->description));
  atari_reset(&(session){.model = s->model, .game = g, .run = s->run});
}

int32_t atari_act(const session *s, action a, float strength, canvas target) {
  game *g = s->game;
  if (es_mt_next(&g->stickiness) >= s->model->sticky_draws) {
    g->held_action = a;
    g->held_strength = strength;
  }
  es_mt_next(&g->stickiness);  // the second player's
  if (g->standing.is_over) {
    if (target.pixels)
      atari_draw_picture(&s->model->console, screen_of(&g->console), s->run, target);
    return 0;
  }
  bool is_ignored = s->model->description.ignores_fire && fires(g->held_action);
  run_judged_frame(s, is_ignored ? NOOP : g->held_action, g->held_strength, target);
  count_frame(g);
  g->total_reward = plus(g->total_reward, g->standing.reward);
  return g->standing.reward;
}

bool atari_game_is_valid(const game_model *model, const game *g) {
  return g->held_action < AGENT_ACTIONS && g->resistance >= LOWEST_RESISTANCE &&
         g->resistance <= model->description.paddle_limit &&
         atari_console_is_valid(&model->console, &g->console);
}
