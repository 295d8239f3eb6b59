// What ale-py presses at every reset to choose a game's mode and to start it.
#include "envs/atari/game.h"

enum { MAX_TRIES = 1000 };  // the longest real menu takes 134 presses

static bool may_try_again(const session *s, int tries) {
  s->game->is_stuck_in_menu |= tries == MAX_TRIES;
  return !s->game->is_stuck_in_menu;
}

#define UNTIL(condition, step)                                                  \
  do {                                                                          \
    const machine *m = &s->game->console.m;                                     \
    for (int tries = 0; !(condition) && may_try_again(s, tries); tries++) step; \
  } while (0)

#define SELECT_AFTER(first_step, name, frames, condition) \
  static void name(const session *s) {                    \
    first_step;                                           \
    UNTIL(condition, atari_press_select(s, frames));      \
    atari_hold_reset(s);                                  \
  }
#define SELECT_UNTIL(name, frames, condition) SELECT_AFTER((void)0, name, frames, condition)

// Counted from the default mode. The menus were matched to what ale-py leaves in the RAM.
#define MODE (s->variant.mode)

// These frames are the agent's: they are sticky, and they count.
static void play(const session *s, action a, int frames) {
  for (int i = 0; i < frames; i++) atari_act(s, a, 1, unseen);
}

static void tap(const session *s, action a) {
  play(s, a, 1);
  play(s, NOOP, 1);
}

// clang-format off
SELECT_UNTIL(alien, 1, AT(0x81) == MODE)
SELECT_UNTIL(asteroids, 2, AT(0x80) == MODE)
SELECT_UNTIL(atlantis, 2, AT(0x8D) == MODE)
SELECT_UNTIL(backgammon, 1, AT(0xDC) == 3 + MODE)
SELECT_UNTIL(bank_heist, 1, AT(0x80) == MODE)
SELECT_UNTIL(basic_math, 2, AT(0xC5) == 5 + MODE)
SELECT_UNTIL(battle_zone, 2, AT(0xA1) == 1 + MODE)
SELECT_UNTIL(bowling, 2, AT(0x82) == MODE)
SELECT_UNTIL(breakout, 1, AT(0xB2) == MODE)
SELECT_UNTIL(casino, 2, AT(0xD4) == MODE)
SELECT_UNTIL(centipede, 2, AT(0xA7) == 0x16 + MODE)
SELECT_UNTIL(chopper_command, 2, AT(0xE0) == MODE)
SELECT_UNTIL(crazy_climber, 2, AT(0x80) == MODE)
SELECT_UNTIL(crossbow, 2, AT(0x8D) == 1 + MODE)
SELECT_UNTIL(defender, 2, AT(0x9B) == 1 + MODE)
SELECT_UNTIL(demon_attack, 1, AT(0xEA) == 1 + MODE)
SELECT_UNTIL(et, 25, AT(0xEA) == 1 + MODE)
SELECT_UNTIL(flag_capture, 2, AT(0xD6) == 8 + MODE)
SELECT_UNTIL(freeway, 1, AT(0x80) == MODE)
SELECT_UNTIL(frogger, 2, AT(0xDD) == 1 + 2 * MODE)
SELECT_UNTIL(frostbite, 1, AT(0x80) == MODE)
SELECT_UNTIL(galaxian, 1, AT(0xB3) == 1 + MODE)
SELECT_UNTIL(gravitar, 10, AT(0x80) == MODE)
SELECT_UNTIL(hangman, 2, AT(0xEE) == MODE)
SELECT_UNTIL(haunted_house, 2, AT(0xCC) == MODE)
SELECT_UNTIL(hero, 1, AT(0x80) == MODE)
SELECT_UNTIL(human_cannonball, 2, AT(0xB6) == 1 + MODE && AT(0xB7) == 1)
SELECT_UNTIL(ice_hockey, 2, AT(0x80) == MODE)
SELECT_UNTIL(jamesbond, 20, AT(0x8C) == MODE || AT(0x8C) == 0x48 + MODE)
SELECT_UNTIL(kangaroo, 2, AT(0xBA) % 0x80 == MODE)
SELECT_UNTIL(king_kong, 2, AT(0xEC) == 2 * MODE)
SELECT_UNTIL(lost_luggage, 2, AT(0x94) == 1 + 3 * MODE)
SELECT_UNTIL(mario_bros, 5, AT(0x80) == MODE)
SELECT_UNTIL(mr_do, 5, AT(0x80) == MODE)
SELECT_UNTIL(ms_pacman, 10, AT(0x99) == (MODE ? MODE : 1) && AT(0xA1) == !MODE)
SELECT_UNTIL(name_this_game, 2, AT(0xDE) == 8 + MODE)
SELECT_UNTIL(othello, 2, AT(0xDE) == 1 + MODE)
SELECT_UNTIL(pacman, 2, AT(0xCC) == 1 + MODE && AT(0xE6) == 0)
SELECT_UNTIL(pong, 2, AT(0x96) == MODE)
SELECT_UNTIL(private_eye, 2, AT(0x80) == MODE)
SELECT_UNTIL(space_invaders, 2, AT(0xDC) == MODE)
SELECT_UNTIL(space_war, 2, BCD(0xA7) == 6 + MODE)
SELECT_UNTIL(star_gunner, 15, AT(0xF4) == MODE)
SELECT_UNTIL(surround, 2, AT(0xF9) == 1 + MODE)
SELECT_UNTIL(tennis, 2, AT(0x80) == MODE)
SELECT_UNTIL(tic_tac_toe_3d, 2, AT(0x88) == MODE)
SELECT_UNTIL(turmoil, 2, AT(0xEA) == MODE)
SELECT_UNTIL(tutankham, 2, AT(0xAB) == MODE)
SELECT_UNTIL(video_checkers, 1, AT(0xF6) == 1 + MODE)
SELECT_UNTIL(video_chess, 1, AT(0xEA) == MODE)
SELECT_UNTIL(video_pinball, 2, AT(0xC1) == MODE)
SELECT_UNTIL(word_zapper, 2, AT(0xDB) == MODE)
SELECT_UNTIL(zaxxon, 10, AT(0x82) == MODE)
SELECT_UNTIL(klax, 2, m->cartridge_ram[0x6A] == MODE)

SELECT_AFTER(atari_press_select(s, 20), air_raid, 10, AT(0xAA) == 1 + MODE)
SELECT_AFTER(play(s, NOOP, 20), berzerk, 2, AT(0x80) == 1 + MODE)
SELECT_AFTER(atari_hold_reset(s), gopher, 5, AT(0xD3) == MODE)
SELECT_AFTER(atari_press_select(s, 2), pooyan, 2, AT(0xBD) == 0x0A + MODE)
SELECT_AFTER(atari_press_select(s, 2), yars_revenge, 1, AT(0xE3) == MODE)
// clang-format on

static void press_select_at_random(const session *s) {
  atari_press_select(s, 2 + es_mt_next(&s->game->stickiness) % 256);
  play(s, NOOP, 1);
}

static void adventure(const session *s) {
  UNTIL(AT(0xDD) / 2 % 4 == MODE, press_select_at_random(s));
  atari_hold_reset(s);
}

static void go_down_a_row(const session *s) {
  uint8_t row = s->game->console.m.ram[0xB0 - RAM_SIZE];
  UNTIL(AT(0xB0) != row, tap(s, DOWN));
}

static void double_dunk(const session *s) {
  static const int option_bits[] = {3, 4, 2, 5};
  atari_press_select(s, 1);
  go_down_a_row(s);
  for (int i = 0; i < 4; i++) {
    go_down_a_row(s);
    int is_on = MODE >> i & 1;
    UNTIL(HAS_BIT(0x80, option_bits[i]) == is_on, tap(s, is_on ? RIGHT : LEFT));
  }
  atari_hold_reset(s);
  tap(s, UPFIRE);
}

static void video_cube(const session *s) {
  UNTIL(AT(0xFB) % 32 == 0, atari_press_select(s, 2));
  atari_hold_reset(s);
  UNTIL(AT(0x9F) == 1, play(s, RIGHT, 1));
}

static const menu menus[] = {
    {"adventure", .select = adventure},
    {"air_raid", .select = air_raid, .start = {{FIRE, 1}}},
    {"alien", .select = alien},
    {"asterix", .start = {{FIRE, 1}}},
    {"asteroids", .select = asteroids},
    {"atlantis", .select = atlantis},
    {"backgammon", .select = backgammon},
    {"bank_heist", .select = bank_heist},
    {"basic_math", .select = basic_math},
    {"battle_zone", .select = battle_zone},
    {"beam_rider", .start = {{RIGHT, 1}}},
    {"berzerk", .select = berzerk},
    {"bowling", .select = bowling},
    {"breakout", .select = breakout},
    {"casino", .select = casino, .start = {{NOOP, 60}, {FIRE, 2}}},
    {"centipede", .select = centipede},
    {"chopper_command", .select = chopper_command},
    {"crazy_climber", .select = crazy_climber},
    {"crossbow", .select = crossbow},
    {"darkchambers", .start = {{NOOP, 486}}},
    {"defender", .select = defender},
    {"demon_attack", .select = demon_attack},
    {"double_dunk", .select = double_dunk, .start = {{UPFIRE, 1}}},
    {"elevator_action", .start = {{FIRE, 16}}},
    {"enduro", .start = {{FIRE, 1}}},
    {"entombed", .start = {{FIRE, 1}, {NOOP, 5}}},
    {"et", .select = et},
    {"flag_capture", .select = flag_capture},
    {"freeway", .select = freeway},
    {"frogger", .select = frogger},
    {"frostbite", .select = frostbite},
    {"galaxian", .select = galaxian},
    {"gopher", .select = gopher, .start = {{FIRE, 1}}},
    {"gravitar", .select = gravitar, .start = {{FIRE, 16}}},
    {"hangman", .select = hangman},
    {"haunted_house", .select = haunted_house},
    {"hero", .select = hero},
    {"human_cannonball", .select = human_cannonball},
    {"ice_hockey", .select = ice_hockey},
    {"jamesbond", .select = jamesbond},
    {"journey_escape", .start = {{FIRE, 1}}},
    {"kaboom", .start = {{FIRE, 1}}},
    {"kangaroo", .select = kangaroo},
    {"keystone_kapers", .start = {{RESET, 1}}},
    {"king_kong", .select = king_kong},
    {"klax", .select = klax, .start = {{FIRE, 1}, {NOOP, 1}}},
    {"laser_gates", .start = {{RESET, 1}}},
    {"lost_luggage", .select = lost_luggage, .start = {{FIRE, 1}}},
    {"mario_bros", .select = mario_bros, .start = {{NOOP, 10}, {FIRE, 7}}},
    {"mr_do", .select = mr_do, .start = {{FIRE, 1}}},
    {"ms_pacman", .select = ms_pacman},
    {"name_this_game", .select = name_this_game},
    {"othello", .select = othello},
    {"pacman", .select = pacman},
    {"pitfall", .start = {{UP, 1}}},
    {"pitfall2", .start = {{UP, 1}}},
    {"pong", .select = pong},
    {"pooyan", .select = pooyan},
    {"private_eye", .select = private_eye, .start = {{UP, 1}}},
    {"sir_lancelot", .start = {{RESET, 1}, {LEFT, 1}}},
    {"skiing", .start = {{DOWN, 16}}},
    {"space_invaders", .select = space_invaders},
    {"space_war", .select = space_war},
    {"star_gunner", .select = star_gunner},
    {"surround", .select = surround},
    {"tennis", .select = tennis},
    {"tic_tac_toe_3d", .select = tic_tac_toe_3d},
    {"turmoil", .select = turmoil, .start = {{FIRE, 1}}},
    {"tutankham", .select = tutankham},
    {"up_n_down", .start = {{FIRE, 1}}},
    {"video_checkers", .select = video_checkers},
    {"video_chess", .select = video_chess},
    {"video_cube", .select = video_cube, .start = {{NOOP, 61}, {FIRE, 1}, {NOOP, 2}}},
    {"video_pinball", .select = video_pinball},
    {"word_zapper", .select = word_zapper, .start = {{NOOP, 486}, {FIRE, 1}, {NOOP, 2}}},
    {"yars_revenge", .select = yars_revenge, .start = {{FIRE, 1}}},
    {"zaxxon", .select = zaxxon},
};

const menu *atari_find_menu(const char *name) {
  for (size_t i = 0; i < sizeof menus / sizeof *menus; i++) {
    if (strcmp(menus[i].name, name) == 0) return &menus[i];
  }
  return NULL;
}
