// The games whose rules are a formula over this frame's RAM. special_rules.c has the rest.
#include "envs/atari/rules.h"

#include <string.h>

static int whole_byte(int byte) { return byte; }
static int alien_digit(int byte) { return byte == 0x80 ? 0 : byte / 8; }

// clang-format off
// X(game, score, lives, whether it is over)
#define PLAIN_GAMES(X) \
  X(air_raid, BCD(0xA8, 0xA9, 0xAA), 1, AT(0xA7) == 0xFF) \
  X(alien, 10 * NUMBER(10, alien_digit, 0x83, 0x85, 0x87, 0x89, 0x8B), LOW(0xC0), lives == 0) \
  X(amidar, BCD(0xDB, 0xDA, 0xD9), LOW(0xD6), AT(0xD6) == 0x80) \
  X(assault, BCD(0x80, 0x81, 0x82), AT(0xE5), lives == 0) \
  X(asterix, BCD(0xDE, 0xDF, 0xE0), LOW(0xD3), lives == 1 && AT(0xC7) == 1) \
  X(bank_heist, BCD(0xD8, 0xD9, 0xDA), AT(0xD5), lives == 0 && AT(0xCE) == 1) \
  X(basic_math, BCD(0x84), 1, AT(0x86) != 0) \
  X(battle_zone, \
    1000 * (100 * digit_or_blank(HIGH(0x9E)) + 10 * digit_or_blank(LOW(0x9E)) + \
    digit_or_blank(HIGH(0x9D))), LOW(0xBA), lives == 0) \
  X(berzerk, BCD(0xDD, 0xDE, 0xDF), AT(0xDA) + 1, AT(0xDA) == 0xFF) \
  X(bowling, BCD(0xA6, 0xA1), 0, AT(0xA4) > 0x10) \
  X(carnival, 10 * BCD(0xAD, 0xAE), 0, AT(0x83) == 0) \
  X(crossbow, BCD(0x8B, 0x8C, 0x8D), 1, AT(0xE7) == 0x82) \
  X(defender, BLANKED(0xA1, 0xA0, 0x9F, 0x9E, 0x9D, 0x9C), AT(0xC2), lives == 0) \
  X(demon_attack, \
    AT(0x81) == 0xAB && AT(0x83) == 0xCD && AT(0x85) == 0xEA ? 0 : BCD(0x81, 0x83, \
    0x85), AT(0xF2) + 1, AT(0xF2) == 0 && AT(0xF1) == 0xBD) \
  X(donkey_kong, 100 * BCD(0x87, 0x88), AT(0xA3), lives == 0 && AT(0x8F) == 3 && AT(0x8B) == 0x1F) \
  X(double_dunk, BCD(0xF6) - BCD(0xF7), 0, \
    (BCD(0xF6) >= 24 || BCD(0xF7) >= 24) && AT(0xFE) == 0xE7) \
  X(earthworld, BCD(0xA7), 1, score == 10) \
  X(elevator_action, BCD(0x87, 0x88, 0x89), AT(0x83), lives == 0 && AT(0x81) != 0) \
  X(enduro, AT(0xAD) == 0 ? 0 : 300 * AT(0xAD) - 100 - BCD(0xAC, 0xAB), 0, AT(0xAF) == 0xFF) \
  X(entombed, AT(0xE3), 1, AT(0xC7) % 4 == 0) \
  X(et, BCD(0xDF, 0xE0, 0xE1), (int8_t)(AT(0xE5) + 1), lives == 0 && AT(0x80) == 8) \
  X(fishing_derby, BCD(0xBD) - BCD(0xBE), 0, AT(0xBD) == 0x99 || AT(0xBE) == 0x99) \
  X(flag_capture, BCD(0xEA), 1, AT(0xEB) == 0) \
  X(frogger, BCD(0xCC, 0xCE), AT(0xD0), lives == 255) \
  X(frostbite, BCD(0xC8, 0xC9, 0xCA), LOW(0xCC) + 1, LOW(0xCC) == 0 && HAS_BIT(0xF1, 7)) \
  X(gopher, BCD(0xB0, 0xB1, 0xB2), HAS_BIT(0xB4, 0) + HAS_BIT(0xB4, 1) + HAS_BIT(0xB4, 2), \
    lives == 0) \
  X(gravitar, BCD(0x87, 0x88, 0x89), AT(0x81) == 0 ? 6 : AT(0x84) + 1, AT(0x81) == 1) \
  X(hero, BCD(0xB7, 0xB8, 0xB9), AT(0xB3), lives == 0) \
  X(human_cannonball, BCD(0xB6), 1, score == 7 || AT(0xB7) == 7) \
  X(jamesbond, BCD(0xDE, 0xDD, 0xDC), LOW(0x86) + 1, LOW(0x86) == 0 && AT(0x8C) == 0x68) \
  X(kaboom, BCD(0xA3, 0xA4, 0xA5), 1, AT(0xA1) == 0 || score == 999999) \
  X(kangaroo, 100 * BCD(0xA7, 0xA8), AT(0xAD) % 8 + 1, AT(0xAD) == 0xFF) \
  X(keystone_kapers, BCD(0x9B, 0x9C), AT(0x96), lives == 0 && AT(0x88) == 0) \
  X(king_kong, BCD(0x82, 0x83), AT(0xEE), lives == 0) \
  X(koolaid, 100 * BCD(0x80, 0x81), 0, AT(0xD1) == 0x80) \
  X(krull, BCD(0x9C, 0x9D, 0x9E), AT(0x9F) % 8 + 1, \
    AT(0x9F) == 0 && AT(0xA2) == 3 && AT(0x80) == 0x80) \
  X(kung_fu_master, BCD(0x98, 0x99, 0x9A), AT(0x9D) % 8 + 1, AT(0x9D) == 0xFF) \
  X(laser_gates, BCD(0x80, 0x81, 0x82), 0, AT(0x83) == 0) \
  X(lost_luggage, BCD(0x94, 0x95, 0x96), AT(0xCA), \
    lives == 0 && AT(0xC8) == 0x0A && AT(0xA5) == 0 && AT(0xA9) == 0) \
  X(mario_bros, 100 * BCD(0x89, 0x8A), AT(0x87), lives == 0) \
  X(montezuma_revenge, BCD(0x93, 0x94, 0x95), AT(0xBA) % 8 + 1, AT(0xBA) == 0 && AT(0xFE) == 0x60) \
  X(mr_do, 10 * BCD(0x83, 0x82), AT(0xDB), AT(0xDA) == 0x40) \
  X(ms_pacman, BCD(0xFA, 0xF9, 0xF8), AT(0xFB) % 8 + 1, LOW(0xFB) == 0 && AT(0xA7) == 0x53) \
  X(name_this_game, BCD(0xC4, 0xC5, 0xC6), AT(0xC7) % 8, lives == 0) \
  X(pacman, BCD(0xD0, 0xCE, 0xCC), AT(0x98) + 1, AT(0x98) == 0 && AT(0xE4) == 0x3F) \
  X(phoenix, 100 * BCD(0xC9, 0xC8) + 10 * HIGH(0xC7), AT(0xCB) % 8, AT(0xCC) == 0x80) \
  X(pitfall, BCD(0xD5, 0xD6, 0xD7), HIGH(0x80) == 10 ? 3 : HIGH(0x80) == 8 ? 2 : 1, \
    HIGH(0x80) == 0 && AT(0x9E) != 0) \
  X(pitfall2, BCD(0xC7, 0xC8, 0xC9), 1, score == 199000) \
  X(pong, AT(0x8E) - AT(0x8D), 0, AT(0x8D) == 21 || AT(0x8E) == 21) \
  X(pooyan, BCD(0x88, 0x89, 0x8A), AT(0x96) % 8 + 1, AT(0x96) == 0 && AT(0x98) == 5) \
  X(private_eye, BCD(0xC8, 0xC9, 0xCA), 0, AT(0xC2) > 1) \
  X(road_runner, 100 * BLANKED(0xCC, 0xCB, 0xCA, 0xC9), AT(0xC4) % 8 + 1, \
    lives == 1 && (AT(0xB9) != 0 || AT(0xBD) != 0)) \
  X(robotank, 12 * AT(0xB6) + AT(0xB5), LOW(0xA8) + 1, AT(0xA8) == 0 && AT(0xB4) == 0xFF) \
  X(seaquest, BCD(0xB8, 0xB9, 0xBA), AT(0xBB) + 1, AT(0xA3) != 0) \
  X(sir_lancelot, BCD(0x9E, 0x9F, 0xA0), AT(0xA9), lives == 0 && AT(0xA7) == 0xA0) \
  X(skiing, -(6000 * AT(0xE8) + BCD(0xE9, 0xEA)), 0, AT(0x91) == 0xFF) \
  X(solaris, 10 * BCD(0xDE, 0xDD, 0xDC), LOW(0xD9), AT(0xD9) == 0) \
  X(space_war, BCD(0xA7), 1, score == 10 || AT(0x80) == 0) \
  X(surround, BCD(0xF7) - BCD(0xF6), 1, BCD(0xF6) == 10 || BCD(0xF7) == 10) \
  X(trondead, BCD(0xBD, 0xBE, 0xBF), 5 - AT(0xC8), lives == 0) \
  X(turmoil, 10 * (BCD(0x8A, 0x89) + AT(0xD3)), AT(0xB9), lives == 0 && AT(0xC5) == 1) \
  X(tutankham, BCD(0x9A, 0x9C), AT(0x9E) % 4, AT(0x9E) == 0 && AT(0x81) != 0x84) \
  X(up_n_down, BCD(0x80, 0x81, 0x82), LOW(0x86) + 1, LOW(0x86) == 0 && AT(0x94) > 0x40) \
  X(venture, 100 * BCD(0xC7, 0xC8), AT(0xC6) % 8 + 1, \
    AT(0xC6) == 0 && AT(0xCD) == 0xFF && HAS_BIT(0xBF, 7)) \
  X(video_pinball, BCD(0xB4, 0xB2, 0xB0), 4 + HAS_BIT(0xA8, 0) - AT(0x99) % 8, HAS_BIT(0xAF, 0)) \
  X(yars_revenge, BCD(0xE0, 0xE1, 0xE2), HIGH(0x9E), lives == 0) \
  X(zaxxon, 100 * BCD(0xE8, 0xE9), AT(0xEA) % 8, lives == 0)

#define WRAPPED(at) (change < 0 ? change + (at) : change)
#define NO_LOSS (change < 0 ? 0 : change)

// The same, and the reward for a change in score.
#define CORRECTED_GAMES(X) \
  X(asteroids, 10 * BCD(0xBD, 0xBE), HIGH(0xBC), lives == 0, WRAPPED(100000)) \
  X(centipede, BCD(0xF4, 0xF5, 0xF6), HIGH(0xED) % 8 + 1, HAS_BIT(0xA6, 6), NO_LOSS) \
  X(crazy_climber, 100 * NUMBER(10, whole_byte, 0x85, 0x84, 0x83, 0x82), AT(0xAA), lives == 0, \
    NO_LOSS) \
  X(freeway, BCD(0xE7), 0, AT(0x96) == 1, change > 0) \
  X(galaxian, BCD(0xAC, 0xAD, 0xAE), AT(0xB9) + 1, HAS_BIT(0xBF, 7), WRAPPED(1000000)) \
  X(ice_hockey, BCD(0x8A) - BCD(0x8B), 0, AT(0x87) == 0 && AT(0x86) == 0, change > 1 ? 1 : change) \
  X(journey_escape, BCD(0x90, 0x91, 0x92), 0, AT(0x95) == 0 && AT(0x96) == 0, \
    change == 50000 ? 0 : change) \
  X(space_invaders, BCD(0xE6, 0xE8), AT(0xC9), lives == 0 || HAS_BIT(0x98, 7), WRAPPED(10000)) \
  X(tetris, BCD(0xF2, 0xF1), 0, HAS_BIT(0xF3, 7), NO_LOSS)

#define DEFINE_CORRECTED(game, score_rule, lives_rule, over_rule, reward_rule) \
  static void game(standing *s, const machine *m) { \
    int32_t score = score_rule, lives = lives_rule; \
    set_standing(s, score, lives, over_rule); \
    int32_t change = s->reward; \
    s->reward = reward_rule; \
  }
#define DEFINE_PLAIN(...) DEFINE_CORRECTED(__VA_ARGS__, change)
#define LIST(game, ...) {.name = #game, .judge = game},

PLAIN_GAMES(DEFINE_PLAIN)
CORRECTED_GAMES(DEFINE_CORRECTED)

static const rules formulas[] = {PLAIN_GAMES(LIST) CORRECTED_GAMES(LIST)};
// clang-format on

const rules *atari_find_rules(const char *name) {
  for (size_t i = 0; i < sizeof formulas / sizeof *formulas; i++) {
    if (strcmp(formulas[i].name, name) == 0) return &formulas[i];
  }
  return atari_find_special_rules(name);
}
