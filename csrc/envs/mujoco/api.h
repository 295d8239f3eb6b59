// Tasks on the installed MuJoCo. Like every api.h, cffi reads this, so it has no preprocessor
// lines.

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

  // This thread's handlers, in newer releases
  void *(*swap_log_handler)(void *handler);
  void (*log)(const void *message);
  int32_t level_offset, subject_offset;  // in mjLogMessage
  int32_t error_level;
  // and in older ones.
  void *(*get_error_handler)(void);
  void *(*get_warning_handler)(void);
  void (*set_error_handler)(void *handler);
  void (*set_warning_handler)(void *handler);
} es_mujoco_library;

typedef struct es_mujoco_handlers {
  void *log, *error, *warning;
} es_mujoco_handlers;

// Drops MuJoCo's warnings on this thread, until the handlers that it returns are restored.
es_mujoco_handlers es_mujoco_silence(const es_mujoco_library *library);
void es_mujoco_restore_handlers(const es_mujoco_library *library, es_mujoco_handlers handlers);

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
