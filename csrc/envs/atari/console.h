// The console, a frame at a time, with its two screen buffers.
//
// A frame that covers the whole screen follows from the machine before it. So such a frame is
// drawn only if someone will look, straight into the thread's own memory, and the console keeps
// that machine as a recipe instead of the pixels. Only a frame that stops short needs the pixels
// of the one beneath it, and only then are they stored.
#ifndef ENVSCALE_ATARI_CONSOLE_H
#define ENVSCALE_ATARI_CONSOLE_H

#include "common/mt19937.h"
#include "envs/atari/predecoded.h"
#include "envs/atari/translate.h"

enum { SCREEN_SIZE = WIDTH * MAX_HEIGHT };

// What all consoles with one cartridge share.
typedef struct console_model {
  video_tables tables;
  cartridge cart;
  video_format format;
  const video_functions *video;
  es_atari_engine engine;
  predecoded program;
  translation native;
  uint8_t colour_numbers[256];  // the palette that changes nothing
} console_model;

enum { BLANK_PICTURE, RECIPE_PICTURE, STORED_PICTURE };

typedef struct picture {
  uint64_t kind;
  machine recipe;
  uint8_t pixels[SCREEN_SIZE];
} picture;

typedef struct console {
  machine m;
  uint64_t front;  // which picture is the screen
  picture pictures[2];
  es_mt19937 noise;  // for what is undefined at power-on
  uint32_t unused;
} console;

bool atari_model_init(console_model *model, const es_atari_cartridge *description, es_simd simd,
                      es_atari_engine engine);
void atari_model_release(console_model *model);

// Leaves the console as ale-py has it after finding out the ROM's video standard.
void atari_power_on(const console_model *model, console *c, run *r, input_state input);
void atari_console_reset(const console_model *model, console *c);
// Draws the new screen on `target`, unless that has no pixels.
void atari_run_frame(const console_model *model, console *c, run *r, canvas target);
bool atari_console_is_valid(const console_model *model, const console *c);

void atari_draw_picture(const console_model *model, const picture *p, run *r, canvas target);
void atari_copy_picture(const console_model *model, picture *to, const picture *from);
bool atari_picture_is_valid(const console_model *model, const picture *p);

static inline const picture *screen_of(const console *c) { return &c->pictures[c->front]; }

static inline size_t screen_size(const console_model *model) {
  return (size_t)model->format.height * WIDTH;
}

static const canvas unseen = {NULL, NULL};

#endif
