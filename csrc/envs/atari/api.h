// The Atari 2600 family. Like every api.h, this is also read by cffi.

typedef enum es_atari_mapper {
  ES_ATARI_FLAT,  // 2 KB or 4 KB
  ES_ATARI_F8,
  ES_ATARI_F6,
  ES_ATARI_F8SC,
  ES_ATARI_F6SC,
  ES_ATARI_E0,
  ES_ATARI_FE,
  ES_ATARI_DPC
} es_atari_mapper;

typedef enum es_atari_controller {
  ES_ATARI_LEFT_JOYSTICK,
  ES_ATARI_RIGHT_JOYSTICK,
  ES_ATARI_FIRST_PADDLE,  // of a pair in the left port
  ES_ATARI_SECOND_PADDLE  // with another pair in the right port
} es_atari_controller;

// What runs the 6507's code. All give the same bytes, and each falls back on the one before.
typedef enum es_atari_engine {
  ES_ATARI_PLAIN,
  ES_ATARI_PREDECODED,
  ES_ATARI_TRANSLATED
} es_atari_engine;

typedef struct es_atari_cartridge {
  const char *name;  // ale-py's, such as "ms_pacman": it selects the rules and the menu
  const uint8_t *rom;
  size_t rom_size;
  es_atari_mapper mapper;
  es_atari_controller controller;
  int32_t first_line, height;
  int32_t paddle_limit;    // the highest resistance
  uint8_t probe_switches;  // the difficulty switches while the ROM is being loaded
  bool is_pal, has_hmove_blanks, ignores_fire;
} es_atari_cartridge;

typedef enum es_atari_observation {
  ES_ATARI_GREY,
  ES_ATARI_RGB,
  ES_ATARI_RAM
} es_atari_observation;

typedef struct es_atari_options {
  bool follows_envpool;  // in the many small ways in which it differs from AtariVectorEnv
  uint8_t actions[18];   // the console's action for each of the agent's
  int32_t action_count;
  bool is_continuous;  // the controls are the console's action, the paddle's strength, and 0
  float sticky_probability;
  int32_t frame_skip, noop_max;
  int32_t episode_limit;  // in frames; for EnvPool, in steps
  bool fires_on_reset, ends_on_life_loss, reports_life_loss, clips_reward, max_pools;
  es_atari_observation observation;
  int32_t stack_size, image_height, image_width;
  uint8_t palettes[4][256];  // grey, red, green and blue
  es_simd simd;
  es_atari_engine engine;
} es_atari_options;

// What the envs of one game share.
typedef struct es_atari es_atari;

// Copies its arguments. NULL if they are out of range, or memory is short.
es_atari *es_atari_create(const es_atari_cartridge *cartridge, const es_atari_options *options);
void es_atari_destroy(es_atari *atari);
const es_family *es_atari_family(const es_atari *atari);
es_atari_engine es_atari_engine_in_use(const es_atari *atari);

// One env, frame by frame and with no preprocessing, as ale-py's ALEInterface drives it.
// `env` and `scratch` are as the family describes them.
typedef struct es_atari_status {
  int32_t lives, episode_frame;
  bool is_over, has_failed;
} es_atari_status;

size_t es_atari_env_size(const es_atari *atari);
size_t es_atari_scratch_size(void);
void es_atari_load(const es_atari *atari, void *env, void *scratch, uint32_t seed);
void es_atari_reset(const es_atari *atari, void *env, void *scratch);
int32_t es_atari_act(const es_atari *atari, void *env, void *scratch, int32_t action);
es_atari_status es_atari_status_of(const es_atari *atari, const void *env);
uint8_t *es_atari_ram(void *env);
// Writes `height` rows of 160 colour numbers.
void es_atari_screen(const es_atari *atari, const void *env, void *scratch, uint8_t *screen);
