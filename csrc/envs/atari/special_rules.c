// The games whose rules remember something, or need more than a formula.
#include <string.h>

#include "envs/atari/rules.h"

#define CARTRIDGE_AT(address) (m->cartridge_ram[(address) - 0xF080])

// Stores this frame's value, and returns the last frame's.
static int32_t remember(standing *s, int slot, int32_t value) {
  int32_t previous = s->memory[slot];
  s->memory[slot] = value;
  return previous;
}

static bool has_ever(standing *s, bool condition) { return s->memory[0] |= condition; }
static bool rolls_over(standing *s, int timer) {
  return remember(s, 0, timer) == 255 && timer == 0;
}

static int count_bytes(const machine *m, int first, int last, int value) {
  int count = 0;
  for (int address = first; address <= last; address++) count += AT(address) == value;
  return count;
}

// For games that have a reward but no score.
static void set_outcome(standing *s, int32_t reward, int32_t lives, bool is_over) {
  s->reward = reward;
  s->lives = lives;
  s->is_over = is_over;
}

// For games in which the last frame pays nothing.
static void set_unless_over(standing *s, int32_t score, int32_t lives, bool is_over) {
  set_standing(s, is_over ? s->score : score, lives, is_over);
}

static void adventure(standing *s, const machine *m) {
  bool has_chalice = AT(0xB9) == 0x12;
  set_outcome(s, has_chalice ? 1 : s->reward, 1, has_chalice || AT(0xE0) == 2);
}

static void atlantis(standing *s, const machine *m) {
  set_unless_over(s, 100 * BCD(0xA1, 0xA3, 0xA2), AT(0xF1), AT(0xF1) == 255);
}

static void atlantis2(standing *s, const machine *m) {
  set_unless_over(s, BCD(0xA3, 0xA2, 0xA1), AT(0xF1), AT(0xF1) == 255);
}

// A result counts only while each side's 15 pieces are accounted for.
static void backgammon(standing *s, const machine *m) {
  int my_board = 0, their_board = 0;
  for (int point = 0x81; point <= 0x9B; point++) {
    if (point == 0x8E) continue;
    if (SIGNED(point) < 0) my_board -= SIGNED(point);
    if (SIGNED(point) > 0) their_board += SIGNED(point);
  }
  int mine = (int8_t)-AT(0x80), theirs = SIGNED(0x8E);
  bool is_whole = mine + (int8_t)my_board == 15 && theirs + (int8_t)their_board == 15;
  int32_t reward = is_whole && mine == 15 ? 1 : is_whole && theirs == 15 ? -1 : s->reward;
  set_outcome(s, reward, 1, reward != 0);
}

// A lost life shows only once its animation has begun.
static void beam_rider(standing *s, const machine *m) {
  bool is_pending = AT(0x85) + 2 == s->lives && AT(0x8C) != 1;
  set_standing(s, BCD(0x8B, 0x8A, 0x89), is_pending ? s->lives : AT(0x85) + 1, AT(0x85) == 0xFF);
}

static void blackjack(standing *s, const machine *m) {
  bool is_broke = AT(0x86) == 0x0B && AT(0x89) == 0xBB;
  int chips = is_broke ? 0 : BCD(0x86, 0x89);
  set_standing(s, chips, 1, is_broke || chips >= 1000);
}

static void boxing(standing *s, const machine *m) {
  enum { KNOCK_OUT = 0xC0 };
  int mine = AT(0x92) == KNOCK_OUT ? 100 : BCD(0x92);
  int theirs = AT(0x93) == KNOCK_OUT ? 100 : BCD(0x93);
  bool is_time_up = HIGH(0x90) == 0 && AT(0x91) == 0;
  set_standing(s, mine - theirs, 0, mine == 100 || theirs == 100 || is_time_up);
}

static void breakout(standing *s, const machine *m) {
  int balls = AT(0xB9);
  set_standing(s, 100 * LOW(0xCC) + BCD(0xCD), balls, has_ever(s, balls == 5) && balls == 0);
}

// While input is locked, the last reward is paid again.
static void casino(standing *s, const machine *m) {
  int32_t chips = BCD(0x8C, 0x95), last_reward = s->reward;
  bool is_solitaire = AT(0xD4) == 3, is_locked = HAS_BIT(0xD3, 7);
  bool is_over =
      is_solitaire ? chips > 0 && AT(0x9E) == 0xAA : chips == 0 || (is_locked && AT(0x9E));
  set_standing(s, chips, 1, is_over);
  if (is_locked && !is_solitaire) s->reward = last_reward;
}

static void chopper_command(standing *s, const machine *m) {
  bool has_begun = has_ever(s, HAS_BIT(0xC2, 0));
  set_standing(s, 100 * BCD(0xEC, 0xEE), LOW(0xE4), has_begun && LOW(0xE4) == 0);
}

// It ends when the level or the score goes backwards, or health is gone.
static void darkchambers(standing *s, const machine *m) {
  bool went_back = AT(0xD5) < s->memory[0];
  if (!went_back) s->memory[0] = AT(0xD5);
  int32_t shown = 10 * BCD(0xCF, 0xCC);
  bool has_restarted = went_back || shown < s->score;
  set_standing(s, has_restarted ? s->score : shown, 1,
               s->is_over || has_restarted || AT(0xCA) % 32 == 0);
}

static void hangman(standing *s, const machine *m) {
  int32_t score = BCD(0xEB) - BCD(0xEC);
  set_standing(s, score, 1, rolls_over(s, AT(0xF1)) || score != s->score);
}

static void haunted_house(standing *s, const machine *m) {
  bool has_escaped = AT(0x99) == 0x44, struck_match = remember(s, 0, BCD(0x82)) != BCD(0x82);
  set_outcome(s, 100 * has_escaped - struck_match, AT(0x96), AT(0x96) == 0 || has_escaped);
}

static void klax(standing *s, const machine *m) {
  static const uint8_t vacancies[] = {0, 2, 6, 10, 14};
  bool is_full = true;
  for (size_t i = 0; i < sizeof vacancies; i++)
    is_full &= !count_bytes(m, 0xB3, 0xCB, vacancies[i]);
  int32_t score = 0;
  for (int at = 0xF0B6; at >= 0xF0B4; at--) score = 100 * score + two_digits(CARTRIDGE_AT(at));
  bool dropped_too_many = CARTRIDGE_AT(0xF0E9) > 0 && CARTRIDGE_AT(0xF0EE) == CARTRIDGE_AT(0xF0E9);
  set_standing(s, score, 1,
               dropped_too_many || (AT(0xA8) == 4 && is_full) || CARTRIDGE_AT(0xF09D) == 0x99);
}

// Each hole pays par minus strokes. The display shows par, or else a stroke total that wraps.
static void miniature_golf(standing *s, const machine *m) {
  enum { HOLE, PAR, TOTAL, EARLIER_STROKES };  // the last: the total at this hole's tee, less wraps
  int32_t *memory = s->memory, hole = BCD(0xAF);
  bool is_new = remember(s, HOLE, hole) != hole;
  int32_t strokes = minus(memory[TOTAL], memory[EARLIER_STROKES]);
  set_outcome(s, is_new && strokes > 0 ? minus(memory[PAR], strokes) : 0, 1,
              s->is_over || (is_new && hole == 0));
  if (is_new) memory[EARLIER_STROKES] = memory[TOTAL];
  if (AT(0x88)) {
    memory[PAR] = BCD(0x88);
    return;
  }
  int32_t last_total = remember(s, TOTAL, BCD(0x87));
  if (BCD(0x87) < last_total) memory[EARLIER_STROKES] = minus(memory[EARLIER_STROKES], last_total);
}

static void othello(standing *s, const machine *m) {
  int32_t idle_frames = s->memory[0] = AT(0xC0) == 0 ? minus(s->memory[0], -1) : 0;
  set_standing(s, BCD(0xCE) - BCD(0xD0), 1, idle_frames > 50);
}

static void qbert(standing *s, const machine *m) {
  int32_t spare = SIGNED(0x88), before = remember(s, 0, spare);
  set_unless_over(s, BCD(0xD9, 0xDA, 0xDB), minus(s->lives, spare + 1 == before),
                  spare == -2 || (before == -1 && spare == 2));
}

static int riverraid_digit(int byte) { return byte % 8 == 0 && byte <= 72 ? byte / 8 : 0; }

static void riverraid(standing *s, const machine *m) {
  int32_t glyph = AT(0xC0), before = remember(s, 0, glyph);
  set_standing(s, NUMBER(10, riverraid_digit, 0xCD, 0xCF, 0xD1, 0xD3, 0xD5, 0xD7),
               glyph == 0x58   ? 4
               : glyph == 0x59 ? 1
                               : glyph / 8 + 1,
               before == 0x59 && glyph == 0x58);
}

static void star_gunner(standing *s, const machine *m) {
  int lives = has_ever(s, AT(0x87) == 5) ? LOW(0x87) : 5;
  set_standing(s, 100 * BLANKED(0x86, 0x85, 0x84, 0x83), lives, AT(0x87) == 0);
}

// The only reward is the time left out of 99:59.
static void superman(standing *s, const machine *m) {
  bool is_over = HAS_BIT(0x9F, 6) && AT(0x80) == 0xAC && AT(0x81) == 0xF2;
  set_outcome(s, is_over ? 5999 - 60 * BCD(0xE3) - BCD(0xE2) : 0, 1, is_over);
}

// A change in the lead in games takes the place of the change in the lead in points.
static void tennis(standing *s, const machine *m) {
  int32_t mine = AT(0xC7), theirs = AT(0xC8), lead = mine - theirs, before = remember(s, 0, lead);
  set_standing(s, AT(0xC5) - AT(0xC6), 0,
               (mine >= 6 && lead >= 2) || (theirs >= 6 && lead <= -2) || mine == 7 || theirs == 7);
  if (lead != before) s->reward = minus(lead, before);
}

// A win shows as a return address on the stack.
static void tic_tac_toe_3d(standing *s, const machine *m) {
  bool is_won = AT(0xFF) == 0xF3 && AT(0xFE) == 0x10;
  int32_t result = AT(0xE1) == 8 ? 1 : -1;
  set_outcome(s, is_won ? result : 0, 1, s->is_over || is_won || !count_bytes(m, 0x9A, 0xD9, 0));
}

static void time_pilot(standing *s, const machine *m) {
  int32_t lives = LOW(0x80) == 2 ? AT(0x8B) % 8 + 1 : s->lives;
  set_standing(s, 100 * BCD(0x8F, 0x8D), lives, AT(0xA0) != 0);
}

static bool has_checkers(const machine *m, int man, int king) {
  for (int row = 0x80; row <= 0x9B; row += 9) {
    if (count_bytes(m, row, row + 7, man) || count_bytes(m, row, row + 7, king)) return true;
  }
  return false;
}

static void video_checkers(standing *s, const machine *m) {
  int32_t reward = !has_checkers(m, 0x10, 0x20) ? -1 : !has_checkers(m, 0x90, 0xA0) ? 1 : s->reward;
  set_outcome(s, reward, 1, reward != 0);
}

static void video_chess(standing *s, const machine *m) {
  bool is_my_turn = AT(0xE1) == 0x82;
  int32_t reward = is_my_turn ? (AT(0xEE) == 0) - (AT(0xEE) == 1) : 0;
  set_outcome(s, reward, 1, s->is_over || reward != 0);
}

static void video_cube(standing *s, const machine *m) {
  int solved = 0;
  for (int face = 0xA0; face <= 0xCD; face += 9)
    solved += count_bytes(m, face, face + 8, AT(face)) == 9;
  bool is_late = rolls_over(s, AT(0xDB));
  set_standing(s, solved, 1, is_late || solved == 6);
  if (is_late) s->reward = -1;
}

static void wizard_of_wor(standing *s, const machine *m) {
  int32_t shown = BCD(0x88, 0x86), lives = HAS_BIT(0xD7, 0) ? s->lives : LOW(0x8D);
  set_standing(s, 100 * (shown >= 8000 ? shown - 8000 : shown), lives,
               LOW(0x8D) == 0 && AT(0xF4) == 0xF8);
}

// Between rounds everything keeps its value, the reward included.
static void word_zapper(standing *s, const machine *m) {
  int32_t rounds = 2 - SIGNED(0xDC);
  if (AT(0xCF)) set_standing(s, rounds, 1, rounds == 3 || AT(0xDE) == 0);
}

#define GAME(game) .name = #game, .judge = game

static const rules special[] = {
    {GAME(adventure), .keeps_lives = true},
    {GAME(atlantis)},
    {GAME(atlantis2)},
    {GAME(backgammon)},
    {GAME(beam_rider), .start.lives = 3},
    {GAME(blackjack)},
    {GAME(boxing)},
    {GAME(breakout)},
    {GAME(casino)},
    {GAME(chopper_command)},
    {GAME(darkchambers)},
    {GAME(hangman)},
    {GAME(haunted_house)},
    {GAME(klax)},
    {GAME(miniature_golf)},
    {GAME(othello)},
    {GAME(qbert), .start = {.lives = 4, .memory = {2}}},
    {GAME(riverraid), .start.memory = {0x58}},
    {GAME(star_gunner)},
    {GAME(superman)},
    {GAME(tennis)},
    {GAME(tic_tac_toe_3d)},
    {GAME(time_pilot), .start.lives = 5},
    {GAME(video_checkers)},
    {GAME(video_chess)},
    {GAME(video_cube)},
    {GAME(wizard_of_wor), .start.lives = 3},
    {GAME(word_zapper), .start.lives = 1},
};

const rules *atari_find_special_rules(const char *name) {
  for (size_t i = 0; i < sizeof special / sizeof *special; i++) {
    if (strcmp(special[i].name, name) == 0) return &special[i];
  }
  return NULL;
}
