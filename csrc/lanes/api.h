// The lanes engine's model, which Python derives from a compiled mjModel. This is its structure,
// which all envs share. Its numbers, which they need not, are laid out in numbers.h.
//
// A link is one joint and all that is rigidly attached to it. Its frame has its origin at the
// joint. Link 0 is the world, and the order is depth first. In a spatial model a link's
// z axis is its joint's axis. In a planar model every frame starts out parallel to the world's,
// with its origin at y = 0, and hinges turn about y.

enum {
  ES_LANES_MAX_LINKS = 65,
  ES_LANES_MAX_DOFS = 64,
  ES_LANES_MAX_MOTORS = 128,
  ES_LANES_MAX_BALLS = 256,
  ES_LANES_MAX_SHAPES = 128,
  ES_LANES_MAX_OUTPUTS = 48
};

// A planar model's free joint is three of MuJoCo's: a slide along x, one along z, a hinge about y.
typedef enum es_lanes_joint { ES_LANES_HINGE, ES_LANES_SLIDE, ES_LANES_FREE } es_lanes_joint;

typedef struct es_lanes_link {
  es_lanes_joint joint;
  int32_t parent;
  int32_t base;       // itself if only slides lie above it, else its parent's base
  int32_t qpos, dof;  // where its joint starts in qpos and qvel
  int32_t first_ball, ball_count;
  int32_t excess_count;
  bool is_limited, has_friction;
  double sense;  // planar: 1 or -1, the hinge axis's y
} es_lanes_link;

// A run of consecutive links, each the only child of the one before.
typedef struct es_lanes_limb {
  int32_t first_link, last_link;
  int32_t first_child, next_sibling;  // limbs, or -1
  uint64_t subtree;                   // bit i - 1 is set if link i is in it or below it
} es_lanes_limb;

// What is watched only bounds a shape. When it touches, MuJoCo must take the env's step.
typedef enum es_lanes_contact_kind {
  ES_LANES_ROUND,
  ES_LANES_CORNER,
  ES_LANES_SLIPPERY,
  ES_LANES_WATCHED
} es_lanes_contact_kind;

// What can touch the floor: a sphere, one end of a capsule, or a corner of a box.
typedef struct es_lanes_ball {
  es_lanes_contact_kind kind;
  int32_t geom, floor, body;  // in the mjModel
} es_lanes_ball;

// A capsule or a sphere that can touch another.
typedef struct es_lanes_shape {
  int32_t link, geom, body;
} es_lanes_shape;

typedef struct es_lanes_pair {
  es_lanes_contact_kind kind;
  int32_t shapes[2];
} es_lanes_pair;

// One joint's part in the length of a fixed tendon, or of an actuator.
typedef struct es_lanes_term {
  int32_t qpos, dof;
} es_lanes_term;

// The first control_count are the actuators. The others are the tendons' springs and dampers.
typedef struct es_lanes_motor {
  int32_t first_term, term_end;
} es_lanes_motor;

typedef struct es_lanes_body {
  int32_t link;
  int32_t root, subtree_end;  // bodies
} es_lanes_body;

// Named after the sensor, or the field of mjData, that it gives.
typedef enum es_lanes_reading {
  // Of mark `subject`: a frame fixed to a link. The first three may be relative to mark `other`.
  ES_LANES_FRAMEPOS,
  ES_LANES_FRAMEQUAT,
  ES_LANES_FRAMEAXIS,  // number `detail`
  ES_LANES_XMAT,
  ES_LANES_FRAMELINVEL,
  ES_LANES_FRAMEANGVEL,
  ES_LANES_VELOCIMETER,
  ES_LANES_GYRO,
  ES_LANES_ACCELEROMETER,
  // Of that mark on body `other`
  ES_LANES_FORCE,
  ES_LANES_TORQUE,
  ES_LANES_TOUCH,  // in a sphere, or in a box if `detail`
  // Of body `subject`
  ES_LANES_SUBTREECOM,
  ES_LANES_SUBTREELINVEL,
  ES_LANES_CINERT,
  ES_LANES_CVEL,
  // Of the terms from `subject` up to `other`
  ES_LANES_TENDONPOS,
  ES_LANES_TENDONVEL,
  ES_LANES_CONTACT,  // how many there are between geoms `subject` and `other`
  // Element `subject`
  ES_LANES_JOINTPOS,
  ES_LANES_JOINTVEL,
  ES_LANES_ACTUATORFRC,
  // Whole arrays
  ES_LANES_QACC,
  ES_LANES_QFRC_ACTUATOR,
  ES_LANES_QFRC_CONSTRAINT,
  ES_LANES_CFRC_EXT
} es_lanes_reading;

// As mjtStage.
typedef enum es_lanes_stage {
  ES_LANES_NO_STAGE,
  ES_LANES_POSITIONS,
  ES_LANES_VELOCITIES,
  ES_LANES_FORCES
} es_lanes_stage;

typedef struct es_lanes_probe {
  es_lanes_reading reading;
  es_lanes_stage stage;
  bool is_sensor;  // RK4 reads those at its first evaluation, and the rest at its last
  int32_t subject, other, detail;
  int32_t output, offset;  // where its values go
} es_lanes_probe;

// A number that an env keeps among its own bytes.
typedef struct es_lanes_tap {
  int32_t number, offset;
} es_lanes_tap;

typedef struct es_lanes_model {
  bool is_planar;
  bool swaps_slides;  // MuJoCo's first slide is along z. Indices here have x first regardless
  int32_t qpos_count, dof_count, control_count;
  int32_t link_count, limb_count, ball_count, shape_count, pair_count;
  int32_t term_count, motor_count, body_count, mark_count, probe_count;
  const es_lanes_link *links;
  const es_lanes_limb *limbs;
  const es_lanes_ball *balls;
  const es_lanes_shape *shapes;
  const es_lanes_pair *pairs;
  const es_lanes_term *terms;
  const es_lanes_motor *motors;
  const es_lanes_body *bodies;
  const int32_t *mark_links;
  const es_lanes_probe *probes;

  double floor_height, timestep;
  bool uses_rk4;
  bool corrects_rotation;     // RK4: with the Munthe-Kaas correction
  bool has_implicit_damping;  // of the joints' dampers
  bool has_implicit_servos;   // implicitfast: of the actuators' too
  bool has_feedback;          // some motor's force depends on the state
  bool has_friction, has_fluid;
  bool normalizes_at_reset;  // the quaternions in qpos

  uint64_t version;  // from 1; raise it with every change to `numbers` or `varied`
  int32_t number_count, varied_count, tap_count;
  const double *numbers;
  const int32_t *varied;  // which numbers each env has for itself, in its row of `own_numbers`
  const double *own_numbers;
  const es_lanes_tap *taps;
} es_lanes_model;

typedef enum es_lanes_outcome {
  ES_LANES_DONE,
  // For these, the env is left as it was and its outputs are void.
  ES_LANES_DEFERRED,  // it met something that only MuJoCo can do
  ES_LANES_DIVERGED
} es_lanes_outcome;

// One env's arrays, laid out as mjData's.
typedef struct es_lanes_env {
  double *qpos, *qvel, *qacc_warmstart;
  const double *controls, *qfrc_applied;  // each may be NULL in all envs, for zeros
  const double *memory;                   // for the taps
  int32_t id, output_row;
  es_lanes_outcome outcome;
} es_lanes_env;

typedef struct es_lanes_output {
  double *values;
  size_t row_size;
} es_lanes_output;

// `steps` of mj_step. The probes up to `fresh_stage` are then read at the new state; the others are
// as mj_step leaves them, and with no steps are not written. Without outputs, none is read.
typedef struct es_lanes_job {
  int32_t steps;
  es_lanes_stage fresh_stage;
  const es_lanes_output *outputs;
} es_lanes_job;

// A thread's scratch is 64-byte aligned and zero at first. 0 if number_count does not fit
// numbers.h.
size_t es_lanes_scratch_size(const es_lanes_model *model, es_simd simd);

// Simulations in the rows of one array, each in the order of mjSTATE_INTEGRATION.
typedef struct es_lanes_rows {
  const es_lanes_model *model;
  es_simd simd;
  es_lanes_job job;
  double *states;
  size_t state_size;
  int32_t qpos, qvel, qacc_warmstart, ctrl, qfrc_applied, xfrc_applied;  // where a row has them
  const int32_t *ids;
  uint8_t *outcomes;  // one for each id
  int32_t count;
  int64_t taken;  // 0 at first
} es_lanes_rows;

// Takes simulations until none is left. Several threads may call it at once.
void es_lanes_run_rows(es_lanes_rows *rows, void *scratch);

// Where a task's programs find one of the arrays that they request.
typedef struct es_lanes_source {
  size_t output_size;  // for a field of mjData, which is the output of the same number; else 0
  bool is_zero_at_reset;
  const double *values;  // for a field of the model
  size_t row_size;       // 0 if all envs share it
} es_lanes_source;

// A task on this engine. It must outlive its family.
typedef struct es_lanes_task {
  const void *exact;  // an es_mujoco_engine with the task's rules, for what lanes defers
  const es_lanes_model *model;
  es_simd simd;
  es_lanes_source sources[ES_LANES_MAX_OUTPUTS];
  int32_t action_repeat;
  es_lanes_stage step_stage, reset_stage;
  bool starts_in_mujoco;   // the start program asks for physics
  int32_t settling_steps;  // of those, how many are left for lanes to take afterwards
} es_lanes_task;

// NULL if memory ran out.
es_family *es_lanes_new_family(const es_lanes_task *task);
void es_lanes_free_family(es_family *family);
