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
  es_mujoco_program vary;     // writes the model values that the env has drawn for itself
  const double *constants;
  const es_mujoco_ufunc *ufuncs;
  const double *initial_memory;  // as a seed leaves it

  int32_t nq, nv, nu;
  int32_t state_count, observation_count, memory_count, info_count, scratch_count;
  int32_t request_count;
  int32_t frame_skip;
  double timestep;

  // Generator.standard_normal, for envs that draw from PCG64. NULL: they draw from a RandomState.
  double (*standard_normal)(void *bit_generator);
} es_mujoco_rules;

typedef void (*es_mujoco_stage)(const void *model, void *data);

// The functions of the installed libmujoco, under their own names. Models and data are opaque.
typedef struct es_mujoco_library {
  es_mujoco_stage mj_step, mj_step2, mj_forward, mj_resetData, mj_kinematics, mj_collision;
  void *(*mj_copyModel)(void *destination, const void *model);
  void *(*mj_makeData)(const void *model);
  void (*mj_deleteModel)(void *model);
  void (*mj_deleteData)(void *data);
  void (*mj_getState)(const void *model, const void *data, double *state, int parts);
  void (*mj_setState)(const void *model, void *data, const double *state, int parts);
  const char *(*mju_warningText)(int warning, size_t info);

  // This thread's handlers. Newer releases have the first function, older ones the other four.
  void *(*swap_log_handler)(void *handler);
  void *(*get_error_handler)(void);
  void *(*get_warning_handler)(void);
  void (*set_error_handler)(void *handler);
  void (*set_warning_handler)(void *handler);
} es_mujoco_library;

// Where the installed release keeps a field of mjModel or mjData.
typedef struct es_mujoco_place {
  int32_t offset;  // in the struct, of the field or of the pointer to it
  bool in_model, is_pointer;
} es_mujoco_place;

typedef struct es_mujoco_motor {
  int32_t dof, gear, gain;  // indices in qfrc_applied, actuator_gear and actuator_gainprm
  double low, high;         // of its control
} es_mujoco_motor;

// A field of the model that has a value for each env.
typedef struct es_mujoco_expansion {
  es_mujoco_place place;
  size_t size;  // of a row, in bytes
  const char *rows;
} es_mujoco_expansion;

// mjOption.disableflags, in turn.
typedef struct es_mujoco_flags {
  int32_t reset, early_substeps, last_substep, outputs;
} es_mujoco_flags;

typedef struct es_mujoco_engine {
  es_mujoco_rules rules;
  const es_mujoco_library *library;
  const void *model;  // each thread makes its own copy
  void **workspaces;  // one per thread and one to spare, NULL at first
  int32_t thread_count;

  const es_mujoco_place *requests;
  es_mujoco_place ctrl, qfrc_applied, cfrc_ext, ncon, warning;
  es_mujoco_place disableflags, actuator_gear, actuator_gainprm;
  int32_t nbody, warning_kinds;
  int32_t state_parts;  // mjtState bits

  es_mujoco_flags flags;
  const es_mujoco_stage *output_stages;  // what the task reads and mj_step does not leave; to NULL
  const es_mujoco_motor *motors;  // one per control, or NULL where MuJoCo computes their forces
  bool actuates_in_reset;
  int32_t action_repeat;
  bool keeps_replay;

  // These two may change between steps.
  const es_mujoco_expansion *expansions;
  int32_t expansion_count;
} es_mujoco_engine;

// Returns the size of an env.
size_t es_mujoco_fill_family(es_family *family, const es_mujoco_engine *engine, int32_t step_ns);
// The pool frees those of its threads. The spare one is number `thread_count`.
void es_mujoco_free_workspace(const es_mujoco_engine *engine, int32_t thread);

// One env outside any pool, on the spare workspace. `id` chooses its expanded values.
typedef enum es_mujoco_errand {
  ES_MUJOCO_RESET_ENV,
  ES_MUJOCO_START_ENV,  // a reset without its observation
  ES_MUJOCO_STEP_ENV,
  ES_MUJOCO_OBSERVE_ENV  // after a change to its state
} es_mujoco_errand;

typedef struct es_mujoco_lone_env {
  void *bytes;
  int32_t id;
  const double *controls;
  bool was_float32;
  double reward, *info;
  bool terminated;
  char failure[512];
} es_mujoco_lone_env;

// `generator` holds the four words of PCG64's state and increment.
void es_mujoco_seed_alone(const es_mujoco_rules *rules, void *env, uint32_t seed,
                          const uint64_t *generator);
// Returns false if the env failed.
bool es_mujoco_run_alone(const es_mujoco_engine *engine, es_mujoco_errand errand,
                         es_mujoco_lone_env *env);
// The same on a pool thread's workspace, for another engine.
bool es_mujoco_run_on(const es_mujoco_engine *engine, int32_t thread, es_mujoco_errand errand,
                      es_mujoco_lone_env *env);
