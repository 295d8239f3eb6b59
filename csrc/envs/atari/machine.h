// Everything that an Atari 2600 remembers from one frame to the next, apart from its screen.
//
// Times are CPU cycles since the start of the frame's line 0, and wrap around. A colour clock is
// a third of a cycle. Flags are bytes, not bools, because any byte may come from a saved state.
#ifndef ENVSCALE_ATARI_MACHINE_H
#define ENVSCALE_ATARI_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum {
  LINE_CYCLES = 76,
  LINE_CLOCKS = 228,
  BLANK_CLOCKS = 68,  // before a line's first pixel
  WIDTH = 160,
  MAX_HEIGHT = 250,
  RAM_SIZE = 128,
  FRAME_INSTRUCTIONS = 25000,  // a frame that takes more is cut, and goes on in the next one
};

typedef struct cpu_state {
  uint16_t pc;
  uint16_t nz;  // Z is set if the low byte is 0, and N if bit 7 or bit 8 is 1
  uint8_t a, x, y, s;
  uint8_t carry, overflow, decimal, interrupt;  // 0 or 1
} cpu_state;

typedef struct timer_state {
  uint32_t loaded_at;
  uint32_t lateness;  // how long after running out it was first read; 0 until then
  uint16_t count;
  uint16_t shift;  // the interval's logarithm
} timer_state;

enum { PLAYER0, PLAYER1, MISSILE0, MISSILE1, BALL, MOVABLES, PLAYFIELD = MOVABLES, OBJECTS };
enum { DELAYED_BALL = 2, DELAYABLES };  // after the players

// The part of the TIA that draws.
typedef struct video_state {
  int32_t drawn;  // the colour clock up to which this frame has been drawn
  uint32_t last_hmove;
  uint16_t collisions;  // bits 2r + 1 and 2r are bits 7 and 6 of collision register r
  uint8_t registers[64];
  uint8_t position[MOVABLES];
  uint8_t old_graphics[DELAYABLES];  // what vertical delay shows
  uint8_t hides_first_copy[2];
  uint8_t is_reflected;
  uint8_t has_pending_blank;
  uint8_t has_stars, star_phase, star_shape;
  uint8_t colour_loss;  // bit 0 of every colour
  uint8_t unused[2];
} video_state;

// The part of the TIA that the CPU feels at once.
typedef struct sync_state {
  uint32_t frame_began_at;
  uint32_t vsync_deadline;
  uint32_t dump_released_at;
  uint8_t is_vsync_armed;
  uint8_t is_dumping;  // the paddles' capacitors
  uint8_t is_cut;
  uint8_t is_jammed;  // by an opcode with no stable meaning
} sync_state;

enum { NEVER_CHARGED = -1, ALWAYS_CHARGED = 0 };

// The switches and controllers, which hold still for a frame.
typedef struct input_state {
  int32_t charge_cycles[4];  // of each paddle input
  uint8_t directions, switches;
  uint8_t triggers[2];
} input_state;

// The data fetchers of Pitfall II's cartridge.
typedef struct dpc_state {
  double music_fraction;
  uint32_t music_time;
  uint16_t counts[8];
  uint8_t tops[8], bottoms[8], flags[8];
  uint8_t in_music_mode[3];
  uint8_t random;
} dpc_state;

typedef struct machine {
  uint8_t ram[RAM_SIZE];
  cpu_state cpu;
  uint32_t time;
  timer_state timer;
  uint8_t slices[4];  // which kilobytes of the ROM the CPU sees
  sync_state sync;
  input_state input;
  video_state video;
  uint8_t port_directions;
  uint8_t unused[3];
  dpc_state dpc;
  uint8_t cartridge_ram[RAM_SIZE];
} machine;

#endif
