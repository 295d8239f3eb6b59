// The TIA's picture and collisions, made from the CPU's log of writes.
//
// Each object is a mask of 160 bits for the current line. A write splices a new mask in from its
// pixel on, and collisions and pixels are then worked out for a whole line at once.
#ifndef ENVSCALE_ATARI_VIDEO_H
#define ENVSCALE_ATARI_VIDEO_H

#include "common/simd.h"
#include "envs/atari/mask.h"
#include "envs/atari/tia.h"

enum { COPY_MODES = 8, COLLISION_BITS = 16 };

// Where a frame is drawn: rows of WIDTH bytes, each a colour's entry in the palette.
typedef struct canvas {
  uint8_t *pixels;
  const uint8_t *palette;
} canvas;

typedef struct video_tables {
  mask from[WIDTH + 1];                 // the pixels from this one on
  mask players[COPY_MODES][2][WIDTH];   // by NUSIZ, first copy hidden, and position
  mask missiles[COPY_MODES][4][WIDTH];  // by NUSIZ, size and position; the ball is mode 0
  mask playfield[2][3][256];            // by reflection, register and value
  uint32_t patterns[3][2][256];         // a player's graphics by scale and reflection, repeated
  uint64_t spread[256];                 // each bit as a byte
  int8_t moves[LINE_CYCLES][16];        // to the right, by HMOVE's cycle and the motion register
  uint8_t delays[TIA_EVENTS][4];        // in colour clocks, by the write's cycle modulo 4
} video_tables;

void atari_video_tables_init(video_tables *tables);

// The distance of each copy from the first, in bits that stand for 16 pixels, and the scale.
static const uint8_t copies_of_mode[COPY_MODES] = {0x01, 0x03, 0x05, 0x07, 0x11, 0x01, 0x15, 0x01};
static const uint8_t scale_of_mode[COPY_MODES] = {0, 0, 0, 0, 0, 1, 0, 2};  // as a logarithm

// What a video standard and a cartridge decide.
typedef struct video_format {
  int32_t first_line, height;
  uint32_t line_limit;  // a TIA write on this line or later ends the frame
  bool loses_colour;    // after a frame with an odd number of lines
  bool has_hmove_blanks;
} video_format;

// The state of the drawing during one frame.
typedef struct beam {
  mask line[OBJECTS];             // this line: final before `x`, and as things stand from there on
  mask now[OBJECTS];              // a whole line, as things stand
  mask overlaps[COLLISION_BITS];  // since video_state.collisions was last brought up to date
  const mask *windows[MOVABLES];  // where each object would be if it were solid
  const uint32_t *patterns[2];
  uint32_t rotations[2];
  uint8_t colours[4];  // from COLUP0 on, through the palette

  const video_tables *tables;
  video_state state;  // its registers are only those that the log holds
  uint8_t shown[DELAYABLES];
  const uint8_t *palette;
  uint8_t *row;                  // NULL if nobody will see this frame
  int32_t line_end, window_end;  // colour clocks
  int32_t x, painted, collided;  // pixels of this line
  bool is_uneven;                // the next line may differ from this one even with no write
  bool has_line_end_work;
  bool has_hmove_blanks;
} beam;

typedef struct video_functions {
  // Takes up the frame from `state->drawn`.
  void (*begin)(beam *b, const video_tables *tables, const video_format *format,
                const video_state *state, canvas target);
  void (*replay)(beam *b, const tia_entry *log, const tia_entry *end);
  // These two draw up to an access that the log need not hold.
  uint8_t (*read_collisions)(beam *b, tia_event access, unsigned reg);
  void (*finish)(beam *b, tia_event access);
} video_functions;

ES_SIMD_DECLARE(const video_functions, atari_video);

static inline int32_t window_start(const video_format *format) {
  return format->first_line * LINE_CLOCKS;
}

static inline int32_t window_end(const video_format *format) {
  return (format->first_line + format->height) * LINE_CLOCKS;
}

#endif
