// Tasks on the installed MuJoCo. Like every api.h, cffi reads this, so it has no preprocessor
// lines.

typedef void (*es_mujoco_stage)(const void *model, void *data);

// The functions of the installed libmujoco, under their own names. Models and data are opaque.
typedef struct es_mujoco_library {
  es_mujoco_stage mj_step, mj_step2, mj_forward, mj_resetData, mj_kinematics, mj_collision;
  es_mujoco_stage mj_comPos, mj_fwdPosition, mj_sensorPos, mj_fwdVelocity, mj_sensorVel;
  void (*mj_setConst)(void *model, void *data);
  void *(*mj_copyModel)(void *destination, const void *model);
  void *(*mj_makeData)(const void *model);
  void (*mj_deleteModel)(void *model);
  void (*mj_deleteData)(void *data);
  void (*mj_getState)(const void *model, const void *data, double *state, int parts);
  void (*mj_setState)(const void *model, void *data, const double *state, int parts);
  void (*mj_jac)(const void *model, const void *data, double *jacp, double *jacr,
                 const double *point, int body);
  // Older releases lack the last argument, and ignore it.
  double (*mj_ray)(const void *model, const void *data, const double *pnt, const double *vec,
                   const uint8_t *geomgroup, uint8_t flg_static, int bodyexclude, int *geomid,
                   double *normal);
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

enum { ES_MUJOCO_MESSAGE_SIZE = 512, ES_MUJOCO_MAX_EXPANSIONS = 128 };

typedef enum es_mujoco_bound {
  ES_MUJOCO_ANY_SIGN,
  ES_MUJOCO_NOT_NEGATIVE,
  ES_MUJOCO_POSITIVE,  // where the model's own value is; else not negative
  // Of each row that is not the model's own
  ES_MUJOCO_UNIT_LENGTH,
  ES_MUJOCO_ORDERED,
  ES_MUJOCO_ONE_SIGN
} es_mujoco_bound;

// A field of the model that has a row for each env: one that the user or the task writes, or one
// that mj_setConst derives from those.
typedef struct es_mujoco_expansion {
  es_mujoco_place place;
  size_t size;          // of a row, in bytes
  char *rows;           // what steps use
  const void *initial;  // the model's own row

  // Only for a field that is written, which is of doubles.
  const char *name;
  es_mujoco_bound bound;
  int32_t columns;  // 0 if the model's array has one dimension

  // Only for one that the user writes.
  char *written;   // by the user, at any time
  char *accepted;  // by es_mujoco_set_const; with one more row, for es_mujoco_check_values
  char *previous;  // what a refusal goes back to
} es_mujoco_expansion;

// Consecutive values of an expansion that a task writes. Each env has them in its memory.
typedef struct es_mujoco_drawn {
  int32_t expansion, index, offset, count;
} es_mujoco_drawn;

// Whether an env's `rows` are yet to be derived from its accepted values.
typedef enum es_mujoco_freshness {
  ES_MUJOCO_FRESH,
  ES_MUJOCO_STALE,
  ES_MUJOCO_ON_TRIAL  // stale, and with `previous` values
} es_mujoco_freshness;

// One mjModel for each env, kept as the fields in which they differ. A pool and a Batch have one.
typedef struct es_mujoco_models {
  const es_mujoco_library *library;
  const void *model;
  // One per thread, then one for the calling thread's single envs, and one for mj_setConst. Each is
  // NULL at first, and has its own copy of the model.
  void **workspaces;
  int32_t thread_count;
  size_t scratch_size;  // of each
  es_mujoco_place warning;
  int32_t warning_kinds;

  // The rest may change between steps.
  int32_t env_count, expansion_count;
  es_mujoco_expansion expansions[ES_MUJOCO_MAX_EXPANSIONS];
  uint8_t *freshness;  // per env
  const char *noun;    // for an env, in `refusal`
  char refusal[2 * ES_MUJOCO_MESSAGE_SIZE];

  const es_mujoco_drawn *drawn;
  int32_t drawn_count;
  bool sets_const;  // whether constants follow those values. dm_control's do not
  // For each env, bits of es_mujoco_uptake, and then the drawn values that they speak of.
  uint64_t *taken_up;
  size_t taken_up_size;

  // The pairs of geoms that exact/tuning.py listed, whose parameters follow the geoms'.
  int32_t listed_pair_count;
  es_mujoco_place pair_geom1, pair_geom2, pair_friction, geom_friction;
  es_mujoco_place pair_solref, geom_solref, pair_solimp, geom_solimp;

  // In an env that keeps no mocap_pos, the mocap bodies stand at their own body_pos.
  int32_t nmocap;
  const int32_t *mocap_bodies;
  es_mujoco_place body_pos, mocap_pos;

  // If lanes steps these envs: its model, and es_lanes_set_env.
  struct es_lanes_model *lanes;
  bool (*set_lanes_env)(struct es_lanes_model *lanes, const void *model, int32_t env,
                        int32_t env_count, char *message);
} es_mujoco_models;

// These two are a pool's es_commit, for an es_mujoco_models. The first is safe during steps.
bool es_mujoco_has_changes(const void *models);
// Checks what was written, and derives each changed env's constants. Returns NULL, or why a value
// was refused: then all that was written is undone.
const char *es_mujoco_set_const(void *models);
// The same checks for the extra row of accepted values, which belongs to no env.
const char *es_mujoco_check_values(es_mujoco_models *models);
// It is made again on its next use.
void es_mujoco_free_workspace(const es_mujoco_models *models, int32_t index);

typedef struct es_mujoco_motor {
  int32_t dof, gear, gain;  // indices in qfrc_applied, actuator_gear and actuator_gainprm
} es_mujoco_motor;

// mjOption.disableflags, in turn.
typedef struct es_mujoco_flags {
  int32_t reset, early_substeps, last_substep, outputs;
} es_mujoco_flags;

// Geoms, or bodies, from `first` up to `end`: one side of a contact that is looked for.
typedef struct es_mujoco_contact_side {
  bool has_geoms;
  int32_t first, end;
} es_mujoco_contact_side;

// The request that has 1 for each of these pairs that is in contact, and else 0.
typedef struct es_mujoco_touching {
  int32_t request, pair_count;
  const es_mujoco_contact_side *sides;  // two for each pair
  es_mujoco_place contact;
  size_t contact_size, geom_offset;  // of mjContact
} es_mujoco_touching;

typedef struct es_mujoco_engine {
  es_mujoco_rules rules;
  const es_mujoco_models *models;

  const es_mujoco_place *requests;
  es_mujoco_place ctrl, qfrc_applied, cfrc_ext, ncon;
  es_mujoco_place disableflags, actuator_gear, actuator_gainprm, actuator_ctrlrange;
  es_mujoco_place geom_bodyid, geom_group;
  int32_t nbody, ngeom;
  const uint32_t *ray_groups;  // each geom's bit among the `groups` of es_mujoco_rays
  es_mujoco_touching touching;

  es_mujoco_flags flags;
  const es_mujoco_stage *output_stages;  // what the task reads and mj_step does not leave; to NULL
  const es_mujoco_stage *reset_stages;   // the same for a reset's mj_forward
  const es_mujoco_motor *motors;  // one per control, or NULL where MuJoCo computes their forces
  bool actuates_in_reset;
  bool reads_derived;  // the task reads a constant that follows what it draws
  int32_t action_repeat;
  bool keeps_replay;
} es_mujoco_engine;

// Of the scratch that the engine needs in each workspace.
size_t es_mujoco_scratch_size(const es_mujoco_rules *rules, int32_t pair_count);
void es_mujoco_fill_family(es_family *family, const es_mujoco_engine *engine, int32_t step_ns);

// Brings an env's bytes up to date with a state that the user has changed. False if that failed.
bool es_mujoco_observe_moved(const es_mujoco_engine *engine, int32_t id, void *bytes, double *info,
                             char message[ES_MUJOCO_MESSAGE_SIZE]);
