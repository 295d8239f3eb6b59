// The lanes engine's model, which Python derives from a compiled mjModel.
//
// A link is one joint and all that is rigidly attached to it. Its frame has its origin at the
// joint. Link 0 is the world, and the order is depth first. In a spatial model a link's
// z axis is its joint's axis. In a planar model every frame starts out parallel to the world's,
// hinges turn about y, and y components are ignored.

enum { ES_LANES_MAX_LINKS = 65, ES_LANES_MAX_DOFS = 64, ES_LANES_MAX_BALLS = 256 };

// A planar model's free joint is three of MuJoCo's: a slide along x, one along z, a hinge about y.
typedef enum es_lanes_joint { ES_LANES_HINGE, ES_LANES_SLIDE, ES_LANES_FREE } es_lanes_joint;

// How a constraint yields: MuJoCo's margin, solref and solimp.
typedef struct es_lanes_softness {
  double margin;
  double stiffness, damping;  // of the reference acceleration
  double least_impedance, impedance_span;
  double inverse_width, midpoint, power;
  double lower_scale, upper_scale;  // of the curve's two halves
  double mass;                      // what the constraint is reckoned to move
} es_lanes_softness;

// A sphere, or one end of a capsule, that can touch the floor.
typedef struct es_lanes_ball {
  double center[3], radius;
  double axis[3];  // the capsule's, which turns the friction pyramid; zero for a sphere
  double friction;
  es_lanes_softness softness;
  int32_t body;  // in the mjModel
} es_lanes_ball;

typedef struct es_lanes_link {
  es_lanes_joint joint;
  int32_t parent;
  int32_t base;  // itself if only slides lie above it, else its parent's base
  int32_t tree;
  int32_t qpos, dof;  // where its joint starts in qpos and qvel
  int32_t first_ball, ball_count;
  double reach;  // no ball touches the floor while the joint is higher than this

  double offset[3];   // in the parent's frame
  double axes[3][3];  // spatial: this frame's axes in the parent's, with the joint at `reference`
  double turn;        // planar: 1 or -1, the hinge axis's y
  double reference;

  double mass, center[3];
  // About the center: moment * identity + the sum of excess[i] * outer(excess_axes[i]).
  double moment, excess[2], excess_axes[2][3];
  int32_t excess_count;

  double spring_stiffness, spring_rest;
  bool is_limited;
  double range[2];
  es_lanes_softness limit;
} es_lanes_link;

// A run of consecutive links, each the only child of the one before.
typedef struct es_lanes_limb {
  int32_t first_link, last_link;
  int32_t first_child, next_sibling;  // limbs, or -1
  uint64_t subtree;                   // bit i - 1 is set if link i is in it or below it
} es_lanes_limb;

typedef struct es_lanes_dof {
  double armature, damping;
} es_lanes_dof;

typedef struct es_lanes_motor {
  int32_t dof;
  double control_range[2], gain, force_range[2], gear;
} es_lanes_motor;

// All that hangs from one child of MuJoCo's world body.
typedef struct es_lanes_tree {
  double mass;
  double fixed_mass, fixed_moment[3];  // mass, and mass times position, of what cannot move
} es_lanes_tree;

typedef struct es_lanes_model {
  bool is_planar;
  int32_t qpos_count, dof_count, link_count, limb_count, motor_count, body_count;
  const es_lanes_link *links;
  const es_lanes_limb *limbs;
  const es_lanes_ball *balls;
  const es_lanes_dof *dofs;
  const es_lanes_motor *motors;
  const es_lanes_tree *trees;

  double gravity[3], floor_height;
  double timestep;
  bool uses_rk4;
  bool corrects_rotation;     // RK4: with the Munthe-Kaas correction
  bool has_implicit_damping;  // Euler
  bool normalizes_at_reset;   // the quaternions in qpos

  // The point whose position is reported, in a spatial model.
  int32_t tracked_link;
  double tracked_point[3];
} es_lanes_model;

// One env's arrays, laid out as mjData's.
typedef struct es_lanes_env {
  double *qpos, *qvel;
  const double *controls;
  // Results. Like MuJoCo's, they are of the last evaluation of the
  // dynamics, which comes before the last update of qpos. Planar models give only the first.
  double *qacc, *tracked_position, *contact_forces;
  const char *failure;  // NULL, or why qpos and qvel were left alone and the results are void
} es_lanes_env;

// MuJoCo's mj_step, `steps` times, for any number of envs. False if memory ran out.
bool es_lanes_simulate(const es_lanes_model *model, es_simd simd, es_lanes_env *envs, int32_t count,
                       int32_t steps);

// What a task may ask of this engine: one body's row of xpos, and cfrc_ext.
typedef struct es_lanes_request {
  int32_t xpos, cfrc_ext;  // their numbers among the programs' arrays
  int32_t tracked_body;
} es_lanes_request;

// A task on this engine. `rules` is an es_mujoco_rules, and is copied; `model` must outlive the
// family. NULL if memory ran out.
es_family *es_lanes_new_family(const void *rules, es_lanes_request request,
                               const es_lanes_model *model, es_simd simd);
void es_lanes_free_family(es_family *family);
