// Like every api.h, this is also read by cffi, so it has no preprocessor lines.

typedef enum es_mujoco_kind {
  ES_MUJOCO_ANT,
  ES_MUJOCO_HALF_CHEETAH,
  ES_MUJOCO_HOPPER,
  ES_MUJOCO_WALKER,
  ES_MUJOCO_SWIMMER,
  ES_MUJOCO_HUMANOID,
  ES_MUJOCO_HUMANOID_STANDUP,
  ES_MUJOCO_INVERTED_PENDULUM,
  ES_MUJOCO_INVERTED_DOUBLE_PENDULUM,
  ES_MUJOCO_REACHER,
  ES_MUJOCO_PUSHER,
  ES_MUJOCO_CHEETAH_RUN
} es_mujoco_kind;

typedef struct es_mujoco_range {
  double low, high;
} es_mujoco_range;

// A task with its model and keyword arguments. A task reads only the fields that it has.
typedef struct es_mujoco_rules {
  es_mujoco_kind kind;
  int32_t nq, nv, nu, nbody, ntendon;
  int32_t state_count, observation_count, info_count;  // in doubles
  int32_t frame_skip;
  double timestep;
  const double *initial_state;  // as mj_resetData leaves it
  const double *body_mass;
  double total_mass;
  const es_mujoco_range *joint_ranges;  // empty where a joint has no limits

  double reset_noise;
  double forward_weight, control_weight, contact_weight, near_weight, distance_weight;
  double healthy_reward;
  bool ends_when_unhealthy;
  es_mujoco_range healthy_z, healthy_angle, healthy_state, contact_force, contact_cost;
  int32_t main_body, tip_body, object_body, goal_body;

  int32_t skipped_positions;  // how many leading entries of qpos the observation leaves out
  bool observes_cinert, observes_cvel, observes_qfrc_actuator, observes_cfrc_ext;

  // How this installation of NumPy rounds and draws.
  bool weighs_in_float32;  // control_weight times a float32 is a float32
  bool dot_is_fused, einsum_is_fused;
  double (*standard_normal)(void *bit_generator);
} es_mujoco_rules;

// What the physics computed beside the state, named and laid out as in mjData. An engine may leave
// NULL what its task does not read: Ant reads the main body's x and y in xpos, and cfrc_ext;
// HalfCheetah, Hopper, Walker2d and Swimmer read nothing.
typedef struct es_mujoco_outputs {
  const double *xpos, *xipos, *site_xpos;
  const double *cinert, *cvel, *cfrc_ext;
  const double *qfrc_actuator, *qfrc_constraint;
  const double *ten_length, *ten_velocity;
  const double *subtree_linvel;
} es_mujoco_outputs;

// The functions of the installed libmujoco, under their own names. Models and data are opaque.
typedef struct es_mujoco_library {
  void (*mj_step)(const void *model, void *data);
  void (*mj_step2)(const void *model, void *data);
  void (*mj_forward)(const void *model, void *data);
  void (*mj_resetData)(const void *model, void *data);
  void (*mj_rnePostConstraint)(const void *model, void *data);
  void (*mj_kinematics)(const void *model, void *data);
  void (*mj_comPos)(const void *model, void *data);
  void (*mj_comVel)(const void *model, void *data);
  void (*mj_subtreeVel)(const void *model, void *data);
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

// One thread's mjData, which serves all the envs that the thread steps.
typedef struct es_mujoco_workspace {
  void *data;
  double *qpos, *ctrl, *qfrc_applied, *cfrc_ext;
  const int32_t *warnings;  // mjData.warning: lastinfo and number, for each kind
  es_mujoco_outputs outputs;
} es_mujoco_workspace;

typedef struct es_mujoco_motor {
  int32_t dof;
  double gear;
  es_mujoco_range controls;
} es_mujoco_motor;

typedef struct es_mujoco_engine {
  es_mujoco_rules rules;
  const es_mujoco_library *library;
  const void *model;
  const es_mujoco_motor *motors;  // one per control, or NULL where MuJoCo computes their forces
  const es_mujoco_workspace *workspaces;  // one per thread
  int32_t state_parts;                    // mjtState bits
  int32_t warning_kinds;
  bool keeps_replay;
} es_mujoco_engine;

// Returns the size of an env.
size_t es_mujoco_fill_family(es_family *family, const es_mujoco_engine *engine, int32_t step_ns);

// Steps one env outside any pool, or resets it if `controls` is NULL. `results` gets the reward,
// whether it terminated, and the info row. Returns false if the env failed.
bool es_mujoco_run_alone(const es_family *family, void *env, const double *controls,
                         bool was_float32, double *results);
