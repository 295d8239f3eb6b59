// The joystick, the paddles and the console's switches.
#ifndef ENVSCALE_ATARI_CONTROLS_H
#define ENVSCALE_ATARI_CONTROLS_H

#include "envs/atari/cartridge.h"

// ale-py's numbers, and after them the console's switches.
// clang-format off
typedef enum action {
  NOOP, FIRE, UP, RIGHT, LEFT, DOWN, UPRIGHT, UPLEFT, DOWNRIGHT, DOWNLEFT, UPFIRE, RIGHTFIRE,
  LEFTFIRE, DOWNFIRE, UPRIGHTFIRE, UPLEFTFIRE, DOWNRIGHTFIRE, DOWNLEFTFIRE, AGENT_ACTIONS,
  RESET = AGENT_ACTIONS, SELECT,
} action;
// clang-format on

enum { LOWEST_RESISTANCE = 27450 };

static inline bool fires(action a) { return a == FIRE || (a >= UPFIRE && a < AGENT_ACTIONS); }

static inline int32_t centred_paddle(const es_atari_cartridge *description) {
  return (LOWEST_RESISTANCE + description->paddle_limit) / 2;
}

// The paddle's resistance after a frame of this action.
int32_t atari_turn_paddle(const es_atari_cartridge *description, int32_t resistance, action a,
                          float strength);
input_state atari_input(const es_atari_cartridge *description, action a, int32_t resistance);
// Nothing pressed, and no paddle set up yet.
input_state atari_power_on_input(const es_atari_cartridge *description);

#endif
