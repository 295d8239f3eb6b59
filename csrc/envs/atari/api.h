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

// Whose resets and steps to follow.
typedef enum es_atari_protocol {
  ES_ATARI_ALE,  // AtariVectorEnv
  ES_ATARI_ENVPOOL,
  ES_ATARI_GYMNASIUM,  // AtariPreprocessing
  ES_ATARI_SB3         // AtariWrapper
} es_atari_protocol;

typedef enum es_atari_info {
  ES_ATARI_INFO_LIVES,
  ES_ATARI_INFO_FRAME,
  ES_ATARI_INFO_EPISODE_FRAME,
  ES_ATARI_INFO_AGE,
  ES_ATARI_INFO_IS_OVER,
  ES_ATARI_INFO_DISCOUNT,
  ES_ATARI_INFO_RAW_REWARD,
  ES_ATARI_INFO_GAME_RETURN,
  ES_ATARI_INFO_ENDS_GAME,
  ES_ATARI_INFO_RAM,
  // For a preset. These are 0 but in the step in which the single env's episode ends.
  ES_ATARI_INFO_EPISODE_RETURN,
  ES_ATARI_INFO_EPISODE_LENGTH,
  ES_ATARI_INFO_EPISODE_SECONDS
} es_atari_info;

typedef struct es_atari_options {
  es_atari_protocol protocol;
  int32_t mode_offset;  // ale-py's number of the mode, less that of the default one
  uint8_t difficulty;
  uint8_t actions[18];  // the console's action for each of the agent's
  int32_t action_count;
  bool is_continuous;  // the controls are the console's action, the paddle's strength, and 0
  float sticky_probability;
  double wrapper_sticky_probability;
  int32_t frame_skip, noop_max;
  int32_t episode_limit;  // in frames; for EnvPool, in steps
  bool fires_on_reset, ends_on_life_loss, reports_life_loss, clips_reward, max_pools;
  bool discounts_life_loss;
  es_atari_observation observation;
  int32_t stack_size, image_height, image_width;
  bool interpolates;  // bilinear resizing, in place of the area filter
  bool pads_with_zeros, stacks_last;
  bool scales;                            // to floats from 0 to 1
  uint8_t palettes[4][256];               // grey, red, green and blue
  bool times_episodes, times_from_start;  // the second as Stable-Baselines3's Monitor does
  es_atari_info infos[12];
  int32_t info_count;
  int32_t step_only_infos;  // so many of the first, which are numbers, stay 0 at a reset
  es_simd simd;
  es_atari_engine engine;
} es_atari_options;

// What the envs of one game share.
typedef struct es_atari es_atari;

// Copies its arguments. NULL if they are out of range, or memory is short.
es_atari *es_atari_create(const es_atari_cartridge *cartridge, const es_atari_options *options);
void es_atari_destroy(es_atari *atari);
// Makes `atari`'s family play games[id % count] in env `id`. They must have its spaces and infos,
// and they and the array must outlive it.
void es_atari_mix(es_atari *atari, const es_atari *const *games, int32_t count);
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
uint32_t es_atari_game_index(const void *env);  // in a mix
int32_t es_atari_game_return(const void *env);  // `env` need not be aligned
uint8_t *es_atari_ram(void *env);
// Plays the start of a game, and returns a checksum of all that the vector code made of it.
uint64_t es_atari_checksum_of_start(const es_atari *atari, void *env, void *scratch);
// Writes `height` rows of 160 colour numbers.
void es_atari_screen(const es_atari *atari, const void *env, void *scratch, uint8_t *screen);
