#include "envs/atari/controls.h"

#include <math.h>

enum { GOES_UP = 1, GOES_DOWN = 2, GOES_LEFT = 4, GOES_RIGHT = 8 };  // a port's pins
enum { IDLE_SWITCHES = 0x3F, PADDLE_STEP = 23000 };

static unsigned directions_of(action a) {
  // clang-format off
  static const uint8_t pins[] = {
      [UP] = GOES_UP, [RIGHT] = GOES_RIGHT, [LEFT] = GOES_LEFT, [DOWN] = GOES_DOWN,
      [UPRIGHT] = GOES_UP | GOES_RIGHT, [UPLEFT] = GOES_UP | GOES_LEFT,
      [DOWNRIGHT] = GOES_DOWN | GOES_RIGHT, [DOWNLEFT] = GOES_DOWN | GOES_LEFT};
  // clang-format on
  if (a >= AGENT_ACTIONS) return 0;
  return pins[a >= UPFIRE ? a - UPFIRE + UP : a];
}

int32_t atari_turn_paddle(const es_atari_cartridge *description, int32_t resistance, action a,
                          float strength) {
  float distance = PADDLE_STEP * fabsf(strength);
  int32_t step =
      distance < (float)description->paddle_limit ? (int32_t)distance : description->paddle_limit;
  if (directions_of(a) & GOES_LEFT) resistance += step;
  if (directions_of(a) & GOES_RIGHT) resistance -= step;
  if (resistance < LOWEST_RESISTANCE) return LOWEST_RESISTANCE;
  return resistance < description->paddle_limit ? resistance : description->paddle_limit;
}

static int32_t cycles_to_charge(int32_t resistance) {
  return (int32_t)(1.6 * resistance * 0.01e-6 * 1.19e6);
}

input_state atari_input(const es_atari_cartridge *description, action a, int32_t resistance) {
  input_state input = {
      .charge_cycles = {NEVER_CHARGED, NEVER_CHARGED, NEVER_CHARGED, NEVER_CHARGED},
      .directions = 0xFF,
      .switches = IDLE_SWITCHES & ~(a == RESET    ? 1
                                    : a == SELECT ? 2
                                                  : 0),
      .triggers = {0x80, 0x80},
  };
  es_atari_controller controller = description->controller;
  if (controller == ES_ATARI_LEFT_JOYSTICK || controller == ES_ATARI_RIGHT_JOYSTICK) {
    bool is_right = controller == ES_ATARI_RIGHT_JOYSTICK;
    input.directions ^= directions_of(a) << (is_right ? 0 : 4);
    if (fires(a)) input.triggers[is_right] = 0;
    return input;
  }
  bool is_second = controller == ES_ATARI_SECOND_PADDLE;
  input.charge_cycles[is_second] = cycles_to_charge(resistance);
  input.charge_cycles[!is_second] = cycles_to_charge(centred_paddle(description));
  if (is_second) input.charge_cycles[2] = input.charge_cycles[3] = ALWAYS_CHARGED;
  if (fires(a)) input.directions ^= 0x80 >> is_second;
  return input;
}

input_state atari_power_on_input(const es_atari_cartridge *description) {
  input_state input = atari_input(description, NOOP, 0);
  for (int i = 0; i < 4; i++) {
    if (input.charge_cycles[i] != NEVER_CHARGED) input.charge_cycles[i] = ALWAYS_CHARGED;
  }
  input.switches |= description->probe_switches;
  return input;
}
