// Like every api.h, this is also read by cffi, so it has no preprocessor lines.
//
// A task is written in Python (mujoco/language), and arrives here as a few programs. They load
// doubles from an env's arrays into registers, compute, and store. A register has a lane for each
// env of a group. Nothing in C knows one task from another.

enum {
  ES_MUJOCO_MAX_LANES = 8,  // the doubles of scratch that a register takes
  ES_MUJOCO_RAY_SIZE = 7    // and a ray
};

// What a program asks of the physics or the model follows these.
typedef enum es_mujoco_array {
  ES_MUJOCO_SCRATCH,  // the registers, which no instruction addresses as an array
  ES_MUJOCO_CONSTANTS,
  ES_MUJOCO_STATE,
  ES_MUJOCO_TRACKED,
  ES_MUJOCO_OBSERVATION,
  ES_MUJOCO_MEMORY,
  ES_MUJOCO_CONTROLS,
  ES_MUJOCO_INFO,
  ES_MUJOCO_REQUESTED,
  ES_MUJOCO_MAX_ARRAYS = 96
} es_mujoco_array;

// `to`, `a`, `b` and `c` are registers, unless they index an array. A truth is 1 or 0.
typedef enum es_mujoco_operation {
  ES_MUJOCO_CONSTANT,  // to = constants[a]
  ES_MUJOCO_LOAD,      // to = arrays[detail][a]
  ES_MUJOCO_STORE,     // arrays[detail][to] = a
  ES_MUJOCO_COPY,      // the number b of values, to arrays[detail][to] from arrays[other][a]
  ES_MUJOCO_LOOKUP,    // to = value a of the table at constants[b], whose length is the number c
  // to, from a
  ES_MUJOCO_NEGATE,
  ES_MUJOCO_ABSOLUTE,
  ES_MUJOCO_SQRT,
  ES_MUJOCO_TO_FLOAT32,
  // to, from a and b
  ES_MUJOCO_ADD,
  ES_MUJOCO_SUBTRACT,
  ES_MUJOCO_MULTIPLY,
  ES_MUJOCO_DIVIDE,
  ES_MUJOCO_MINIMUM,  // NaN if either is
  ES_MUJOCO_MAXIMUM,
  ES_MUJOCO_LESS,
  ES_MUJOCO_LESS_EQUAL,
  ES_MUJOCO_EQUAL,
  ES_MUJOCO_NOT_EQUAL,
  ES_MUJOCO_UFUNC,  // ufuncs[detail]; no input may be a result of the same instruction
  // to, from a, b and c
  ES_MUJOCO_SELECT,  // b where a, else c
  ES_MUJOCO_FMA,     // a * b + c, rounded once
  // to, from the env
  ES_MUJOCO_RANDOM,   // from 0 to 1
  ES_MUJOCO_NORMAL,   // a Mersenne Twister keeps a spare value at memory[detail], then whether so
  ES_MUJOCO_INTEGER,  // from 0 to `detail`; Mersenne Twister only
  ES_MUJOCO_WAS_FLOAT32,     // the action, as the user gave it
  ES_MUJOCO_REQUIRE_FINITE,  // if a is not, the env fails with messages[b], and stores no more
  ES_MUJOCO_FINISH,          // a is the reward, and b whether the episode has terminated
  // A ray takes two sets of operands: its point, then its direction. The first `to` is the
  // distance. `detail` and `other` are the groups and the bodyexclude of es_mujoco_rays.
  ES_MUJOCO_CAST,
  // The rest have one set of operands, and are only for `start`.
  ES_MUJOCO_JUMP,  // to the instruction number `detail`, if a
  // The physics, at the env's state. `to` is the number of contacts.
  ES_MUJOCO_FORWARD,
  ES_MUJOCO_COLLIDE,  // finds the contacts and no more
  ES_MUJOCO_SETTLE    // `detail` steps; the first takes its forces from the last FORWARD's pose
} es_mujoco_operation;

typedef struct es_mujoco_operands {
  int32_t to, a, b, c;
} es_mujoco_operands;

// One operation, done in turn on `count` sets of operands.
typedef struct es_mujoco_instruction {
  int32_t operation;
  int32_t first, count;
  int32_t detail, other;
} es_mujoco_instruction;

typedef struct es_mujoco_program {
  const es_mujoco_instruction *instructions;
  const es_mujoco_operands *operands;
  int32_t length, operand_count, register_count;
  bool jumps;  // it then runs for one env at a time
} es_mujoco_program;

// The inner loop of one of NumPy's functions.
typedef struct es_mujoco_ufunc {
  void (*loop)(char **arrays, const intptr_t *count, const intptr_t *strides, void *data);
  void *data;
  int32_t inputs;
  bool is_float32;
} es_mujoco_ufunc;

typedef struct es_mujoco_request {
  int32_t size;
  bool is_output;  // of the physics, and so another env's until that has run
} es_mujoco_request;

// A task with its model and keyword arguments applied.
typedef struct es_mujoco_rules {
  es_mujoco_program start;    // draws the first state
  es_mujoco_program observe;  // writes a first observation and infos
  es_mujoco_program step;     // writes the observation, infos, reward and ending after a step
  es_mujoco_program before;   // turns the action into the state's controls and forces
  const double *constants;
  const es_mujoco_ufunc *ufuncs;
  const char *const *messages;
  const es_mujoco_request *requests;
  const double *initial_memory;  // as a seed leaves it
  const double *choices;         // each value of a Discrete action

  int32_t nq, nv, nu, action_count;
  int32_t state_parts;  // mjtState bits
  // Where the state has each, or 0 if it has none. Without ctrl, the action is the controls.
  int32_t qacc_warmstart, ctrl, qfrc_applied, xfrc_applied, eq_active, mocap_pos, mocap_quat;
  int32_t state_count, observation_count, memory_count, info_count, scratch_count;
  int32_t constant_count, ufunc_count, message_count, request_count, choice_count;
  int32_t parameter_count;  // at the end of the memory; a seed leaves them alone
  bool observes_float32;    // in the pool's rows; an env's bytes have doubles
  es_simd simd;             // every path gives the same bits
  int32_t frame_skip;
  double timestep;

  // Generator.standard_normal, for envs that draw from PCG64. NULL: they draw from a RandomState.
  double (*standard_normal)(void *bit_generator);
} es_mujoco_rules;

// NULL if the programs stay within their own env's values and come to an end, or else why not.
const char *es_mujoco_verify(const es_mujoco_rules *rules);
