// Like every api.h, this is also read by cffi, so it has no preprocessor lines.
//
// A task is described in Python (mujoco), and arrives here as a few short programs over
// arrays of doubles. Nothing in C knows one task from another.

// The arrays that a program addresses. What it asks of the physics follows these.
typedef enum es_mujoco_array {
  ES_MUJOCO_SCRATCH,  // a step leaves its reward and whether it terminated in the first two
  ES_MUJOCO_CONSTANTS,
  ES_MUJOCO_STATE,
  ES_MUJOCO_TRACKED,
  ES_MUJOCO_OBSERVATION,
  ES_MUJOCO_MEMORY,
  ES_MUJOCO_CONTROLS,
  ES_MUJOCO_INFO,
  ES_MUJOCO_REQUESTED,
  ES_MUJOCO_MAX_ARRAYS = 48
} es_mujoco_array;

// All round as NumPy does. A truth is 1 or 0.
typedef enum es_mujoco_operation {
  // to[i] from a[i], b[i] and c[i]
  ES_MUJOCO_COPY,
  ES_MUJOCO_NEGATE,
  ES_MUJOCO_ABSOLUTE,
  ES_MUJOCO_SQRT,
  ES_MUJOCO_ADD,
  ES_MUJOCO_SUBTRACT,
  ES_MUJOCO_MULTIPLY,
  ES_MUJOCO_DIVIDE,
  ES_MUJOCO_POWER,
  ES_MUJOCO_LESS,
  ES_MUJOCO_LESS_EQUAL,
  ES_MUJOCO_SELECT,  // b where a, else c
  ES_MUJOCO_CLIP,    // a, between b[0] and c[0]
  ES_MUJOCO_UFUNC,   // NumPy's function number `detail`
  // to[0] from all of a, and of b
  ES_MUJOCO_DOT,
  ES_MUJOCO_FUSED_DOT,
  // to[0] from all of a, which is contiguous
  ES_MUJOCO_SUM_OF_SQUARES,  // of a, clipped between b[0] and c[0]
  ES_MUJOCO_ALL_INSIDE,      // whether all are strictly between b[0] and c[0]
  ES_MUJOCO_ACTION_COST,     // b[0] times the sum of squares, in the action's precision;
                             // `detail` says whether b times a float32 is a float32
  // to[i] from the env's generator
  ES_MUJOCO_RANDOM,   // from 0 to 1
  ES_MUJOCO_NORMAL,   // the Mersenne Twister keeps a spare value in a[0], and in a[1] whether so
  ES_MUJOCO_INTEGER,  // from 0 to `detail`; Mersenne Twister only
  // To the instruction number `detail`, if a[0]
  ES_MUJOCO_JUMP,
  // The physics, at the env's state. to[0] is the number of contacts.
  ES_MUJOCO_FORWARD,
  ES_MUJOCO_COLLIDE,  // finds the contacts and no more
  ES_MUJOCO_SETTLE    // `detail` steps; the first takes its forces from the last FORWARD's pose
} es_mujoco_operation;

typedef struct es_mujoco_operand {
  int32_t start;
  int16_t array, stride;
} es_mujoco_operand;

typedef struct es_mujoco_instruction {
  int16_t operation;
  int32_t count, detail;
  es_mujoco_operand to, a, b, c;
} es_mujoco_instruction;

typedef struct es_mujoco_program {
  const es_mujoco_instruction *instructions;
  int32_t length;
} es_mujoco_program;

// The inner loop of one of NumPy's functions, for doubles.
typedef struct es_mujoco_ufunc {
  void (*loop)(char **arrays, const intptr_t *count, const intptr_t *strides, void *data);
  void *data;
  int32_t inputs;
} es_mujoco_ufunc;

// A task with its model and keyword arguments applied.
typedef struct es_mujoco_rules {
  es_mujoco_program start;    // draws the first state
  es_mujoco_program observe;  // writes a first observation and infos
  es_mujoco_program step;     // writes the observation, infos, reward and ending after a step
  es_mujoco_program before;   // turns the action into the state's controls and forces
  const double *constants;
  const es_mujoco_ufunc *ufuncs;
  const double *initial_memory;  // as a seed leaves it

  int32_t nq, nv, nu, action_count;
  int32_t state_parts;  // mjtState bits
  // Where the state has each, or 0 if it has none. Without ctrl, the action is the controls.
  int32_t qacc_warmstart, ctrl, qfrc_applied, xfrc_applied, eq_active, mocap_pos, mocap_quat;
  int32_t state_count, observation_count, memory_count, info_count, scratch_count;
  int32_t request_count;
  int32_t frame_skip;
  double timestep;

  // Generator.standard_normal, for envs that draw from PCG64. NULL: they draw from a RandomState.
  double (*standard_normal)(void *bit_generator);
} es_mujoco_rules;
