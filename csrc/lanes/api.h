// The lanes engine's model, which Python derives from a compiled mjModel. This is its structure,
// which all envs share. Its parameters, which they need not, are laid out in params.h.
//
// A link is one joint and all that is rigidly attached to it. Its frame has its origin at the
// joint. Link 0 is the world, and the order is depth first. In a spatial model a link's
// z axis is its joint's axis. In a planar model every frame starts out parallel to the world's,
// with its origin at y = 0, and hinges turn about y.
//
// A ball joint is three links of one dof each, which share the frame of its body. After the links
// that move comes one for each mocap body: it has a frame, and is the world to all forces.

enum {
  ES_LANES_MAX_LINKS = 65,
  ES_LANES_MAX_DOFS = 64,
  ES_LANES_MAX_MOCAP = 64,
  ES_LANES_MAX_ACTUATORS = 128,
  ES_LANES_MAX_CHAINS = 32,
  ES_LANES_MAX_FLOOR_POINTS = 256,
  ES_LANES_MAX_GEOMS = 512,
  ES_LANES_SHAPE_SIZE = 25,
  ES_LANES_MAX_JOINT_ROWS = 64,  // of equalities, and of tendons' and ball joints' limits
  ES_LANES_MAX_OUTPUTS = 48,
  ES_LANES_MESSAGE_SIZE = 160
};

// A planar model's free joint is three of MuJoCo's: a slide along x, one along z, a hinge about y.
typedef enum es_lanes_joint {
  ES_LANES_HINGE,
  ES_LANES_SLIDE,
  ES_LANES_FREE,
  ES_LANES_BALL
} es_lanes_joint;

typedef struct es_lanes_link {
  es_lanes_joint joint;
  int32_t parent;
  int32_t base;       // itself if only slides lie above it, else its parent's base
  int32_t qpos, dof;  // where its joint starts in qpos and qvel
  int32_t first_floor_point, floor_point_count;
  int32_t excess_count;
  bool is_limited, has_friction;
  bool has_implicit_spin;  // implicitfast, on a free body with no joint below it
  double axis_sign;        // planar: 1 or -1, the hinge axis's y
  int32_t carrier;         // the link in whose frame it stands: its parent, or a mocap body's
  int32_t ball_axis;
} es_lanes_link;

// A run of consecutive links, each the only child of the one before.
typedef struct es_lanes_branch {
  int32_t first_link, last_link;
  int32_t first_child, next_sibling;  // branches, or -1
  uint64_t subtree;                   // bit i - 1 is set if link i is in it or below it
} es_lanes_branch;

// Two geoms that can touch.
typedef struct es_lanes_contact {
  int32_t geoms[2], pair;  // in the mjModel, and in MuJoCo's order; the pair is -1 if not listed
  int32_t dim;
} es_lanes_contact;

// What can touch the floor: a sphere, one end of a capsule, or a corner of a box.
typedef struct es_lanes_floor_point {
  int32_t body;
  bool is_corner;
  double signs[3];  // which corner; else the first says which end, and is 0 for a sphere
  es_lanes_contact contact;
} es_lanes_floor_point;

// One that can touch another, or a bound around the `member_count` geoms that follow it.
typedef struct es_lanes_geom {
  int32_t carrier, id, member_count;
  bool has_box_bound;  // in place of a capsule; it is static
} es_lanes_geom;

typedef enum es_lanes_method {
  ES_LANES_BY_TYPES,
  ES_LANES_WITH_PLANE,
  ES_LANES_WITH_STATIC,
  ES_LANES_WITH_TERRAIN  // both its geoms are the moving one. An outer pair has one for each kind
} es_lanes_method;

typedef struct es_lanes_pair {
  int32_t geoms[2];  // among those
  es_lanes_method method;
  int32_t inner_count;   // above 0 for two bounds: the pairs that follow, and need those to touch
  int32_t terrain_side;  // on which its contact has a kind of terrain for a geom
  int32_t links[2], types[2];
  es_lanes_contact contact;
} es_lanes_pair;

typedef struct es_lanes_terrain_geom {
  double low[3], high[3];
  int32_t id, kind;  // which is the first geom that has the same contacts
  double shape[ES_LANES_SHAPE_SIZE];
} es_lanes_terrain_geom;

// Static geoms that all envs share, in a level grid. Cell y * cells[0] + x has those that
// `cell_geoms` lists from its start to the next cell's.
typedef struct es_lanes_terrain {
  int32_t geom_count;
  es_lanes_terrain_geom *geoms;
  double origin[2], inverse_cell;
  int32_t cells[2];
  const int32_t *cell_starts, *cell_geoms;
} es_lanes_terrain;

// As mjPreContact.
typedef struct es_lanes_precontact {
  double dist, pos[3], normal[3], tangent[3];
} es_lanes_precontact;

typedef struct es_lanes_narrow_phase {
  const void *model;  // an mjModel; NULL if no pair needs any of this
  const es_mujoco_library *library;
  const void *functions;  // mjCOLLISIONFUNC
  int32_t type_count, ngeom;
  size_t model_size, data_size, arena_size;
  int32_t geom_size, geom_rbound, geom_xpos, geom_xmat, arena, narena;  // offsets in those two

  bool has_hfield_forms, has_multiccd;
  double least_cosine;  // from opt.ccd_tolerance
  const int32_t *geom_dataid, *hfield_nrow, *hfield_ncol, *hfield_adr;
  const double *hfield_size;
  const float *hfield_data;
} es_lanes_narrow_phase;

// One joint's part in the length of a fixed tendon, or of an actuator.
typedef struct es_lanes_wrap {
  int32_t qpos, dof;
} es_lanes_wrap;

// The first nu are the actuators. The others are each tendon's spring and damper.
typedef struct es_lanes_actuator {
  int32_t first_wrap, wrap_end;
  int32_t act;  // where its activation is, or -1
  bool acts_early;
  bool is_on_chain;  // implicitfast, and it has several joints, each below the last
} es_lanes_actuator;

// The first four are equalities, numbered as mjtEq.
typedef enum es_lanes_constraint_type {
  ES_LANES_CONNECT,
  ES_LANES_WELD,
  ES_LANES_JOINT,
  ES_LANES_TENDON,
  ES_LANES_TENDON_LIMIT,
  ES_LANES_BALL_LIMIT
} es_lanes_constraint_type;

// One that is no contact, and acts on more than one dof.
typedef struct es_lanes_constraint {
  es_lanes_constraint_type type;
  int32_t id;                   // of the equality, the tendon or the joint
  int32_t objects[2];           // eq_obj1id and eq_obj2id
  int32_t bodies[2], links[2];  // of a connect or weld; a ball joint's first link
  int32_t wraps[2][2];          // the first and the end, of each joint or tendon
  bool has_sites, starts_active;
} es_lanes_constraint;

typedef struct es_lanes_body {
  int32_t link;
  int32_t root, subtree_end;  // bodies
  int32_t carrier;            // the link in whose frame it stands: `link`, or a mocap body's
} es_lanes_body;

// As mjtObj: a body's inertial frame, its own frame, a geom's or a site's.
typedef enum es_lanes_objtype {
  ES_LANES_BODY = 1,
  ES_LANES_XBODY = 2,
  ES_LANES_GEOM = 5,
  ES_LANES_SITE = 6
} es_lanes_objtype;

// Any frame that is fixed to a body, and that a sensor reads.
typedef struct es_lanes_site {
  es_lanes_objtype objtype;
  int32_t id, body, link;  // its body's carrier
  int32_t shape;           // a true site's mjtGeom
} es_lanes_site;

// Named after the sensor, or the field of mjData, that it gives.
typedef enum es_lanes_sensor_type {
  // Of site `objid`. The first five may be relative to site `refid`.
  ES_LANES_FRAMEPOS,
  ES_LANES_FRAMEQUAT,
  ES_LANES_FRAMEAXIS,  // number `intprm`
  ES_LANES_FRAMELINVEL,
  ES_LANES_FRAMEANGVEL,
  ES_LANES_FRAMELINACC,
  ES_LANES_FRAMEANGACC,
  ES_LANES_XMAT,
  ES_LANES_MAGNETOMETER,
  ES_LANES_VELOCIMETER,
  ES_LANES_GYRO,
  ES_LANES_ACCELEROMETER,
  ES_LANES_FORCE,
  ES_LANES_TORQUE,
  ES_LANES_TOUCH,
  // Of body `objid`
  ES_LANES_SUBTREECOM,
  ES_LANES_SUBTREELINVEL,
  ES_LANES_SUBTREEANGMOM,
  ES_LANES_CINERT,
  ES_LANES_CVEL,
  // Of the wraps from `objid` up to `refid`
  ES_LANES_TENDONPOS,
  ES_LANES_TENDONVEL,
  ES_LANES_TENDONACTFRC,
  // Of the contacts inside site `objid`, or anywhere for -1. `intprm` has MuJoCo's bits of data.
  // They are all on link `refid`, if that is above 0.
  ES_LANES_CONTACT,
  // Of link `objid`; or of the constraint with that id, if `intprm` is the type of a limit
  ES_LANES_LIMITPOS,
  ES_LANES_LIMITVEL,
  ES_LANES_LIMITFRC,
  // From element `objid` on
  ES_LANES_JOINTPOS,
  ES_LANES_JOINTVEL,
  ES_LANES_JOINTACTFRC,
  ES_LANES_BALLQUAT,
  ES_LANES_BALLANGVEL,
  ES_LANES_ACTUATORPOS,
  ES_LANES_ACTUATORVEL,
  ES_LANES_ACTUATORFRC,
  // Whole arrays
  ES_LANES_QACC,
  ES_LANES_QFRC_ACTUATOR,
  ES_LANES_QFRC_CONSTRAINT,
  ES_LANES_CFRC_EXT
} es_lanes_sensor_type;

// As mjtStage.
typedef enum es_lanes_stage {
  ES_LANES_STAGE_NONE,
  ES_LANES_STAGE_POS,
  ES_LANES_STAGE_VEL,
  ES_LANES_STAGE_ACC
} es_lanes_stage;

typedef struct es_lanes_sensor {
  es_lanes_sensor_type type;
  es_lanes_stage stage;
  bool in_sensordata;  // RK4 reads those at its first evaluation, and the rest at its last
  int32_t objid, refid, intprm;
  int32_t output, offset;  // where its values go
  double cutoff;           // of their magnitudes, or 0
  // A contact sensor's.
  es_mujoco_contact_side sides[2];
  int32_t reduce, slot_count;
} es_lanes_sensor;

// The fields of mjModel that params.c reads, with opt_ for "opt.". Python takes the list from here,
// and finds where each is. Those of doubles may differ between envs.
typedef struct es_lanes_fields {
  const double *opt_gravity, *opt_wind, *opt_magnetic, *qpos0, *qpos_spring;
  const double *body_mass, *body_inertia, *body_ipos, *body_iquat, *body_invweight0;
  const double *body_pos, *body_quat, *body_gravcomp, *jnt_pos, *jnt_axis;
  const double *jnt_stiffness, *jnt_range, *jnt_margin, *jnt_solref, *jnt_solimp, *jnt_actfrcrange;
  const double *dof_armature, *dof_damping, *dof_invweight0;
  const double *dof_frictionloss, *dof_solref, *dof_solimp;
  const double *geom_size, *geom_pos, *geom_quat, *geom_aabb, *geom_rbound;
  const double *geom_friction, *geom_solref, *geom_solimp, *geom_margin, *geom_gap;
  const double *pair_friction, *pair_solref, *pair_solimp, *pair_margin, *pair_gap;
  const double *site_size, *site_pos, *site_quat;
  const double *tendon_stiffness, *tendon_damping, *tendon_lengthspring, *wrap_prm;
  const double *tendon_range, *tendon_margin, *tendon_solref_lim, *tendon_solimp_lim;
  const double *tendon_length0, *tendon_invweight0, *eq_data, *eq_solref, *eq_solimp;
  const double *actuator_gear, *actuator_gainprm, *actuator_biasprm;
  const double *actuator_ctrlrange, *actuator_forcerange, *actuator_dynprm, *actuator_actrange;
  const int32_t *body_parentid, *body_mocapid, *body_jntadr, *body_jntnum, *jnt_bodyid, *jnt_type;
  const int32_t *actuator_dyntype, *dof_simplenum;
  const int32_t *dof_jntid, *geom_type, *geom_bodyid, *geom_priority;
  const int32_t *actuator_biastype, *actuator_trntype;
  const uint8_t *geom_sameframe, *site_sameframe;
  const bool *jnt_actfrclimited, *actuator_ctrllimited, *actuator_forcelimited,
      *actuator_actlimited;
} es_lanes_fields;

// What es_lanes_set_invweights reads and writes.
typedef struct es_lanes_invweights {
  const es_mujoco_library *library;
  const int32_t *last_dofs;  // of those that move each body, or -1
  es_mujoco_place qpos0, body_mass, body_parentid, dof_armature, dof_parentid, cinert, cdof, xipos,
      subtree_com;
  es_mujoco_place body_subtreemass, body_invweight0, dof_invweight0;
} es_lanes_invweights;

typedef struct es_lanes_model {
  bool is_planar;
  bool swaps_slides;  // MuJoCo's first slide is along z. Indices here have x first regardless
  int32_t nq, nv, nu, na, nbody, nmocap;
  int32_t nwrap;    // the tendons' wraps, which come first
  int32_t neqdata;  // mjNEQDATA, which differs between releases
  int32_t floor;    // a geom, or -1
  int32_t link_count, branch_count, floor_point_count, geom_count, pair_count;
  int32_t wrap_count, actuator_count, constraint_count, site_count, sensor_count;
  es_lanes_link *links;
  const es_lanes_branch *branches;
  const es_lanes_floor_point *floor_points;
  const es_lanes_geom *geoms;
  const es_lanes_pair *pairs;
  const es_lanes_wrap *wraps;
  const es_lanes_actuator *actuators;
  const es_lanes_constraint *constraints;
  const es_lanes_body *bodies;
  const es_lanes_site *sites;
  const es_lanes_sensor *sensors;
  int32_t capsule_pair_count;  // the first pairs, which are of spheres and capsules alone
  es_lanes_terrain terrain;
  es_lanes_narrow_phase narrow_phase;
  es_lanes_invweights invweights;
  const es_mujoco_place *places;  // of each of es_lanes_fields

  // From mjOption.
  double timestep, least_timeconst, impratio, density, viscosity;
  int32_t fricmix, solmix;
  bool is_elliptic;
  bool uses_rk4, uses_implicitfast, damps_implicitly, has_fluid;
  bool enables_gravity, enables_frictionloss, enables_clampctrl;
  uint64_t actgravcomp;  // a bit for each dof

  // Whether it acts in any env. In the others it then adds exact zeros.
  bool has_implicit_damping;  // of the joints' dampers
  bool has_implicit_servos;   // implicitfast: of the actuators' too
  bool has_feedback;          // qfrc_input depends on the state
  bool has_damped_chains, has_gravcomp, has_ball_springs;
  bool has_friction;

  int32_t param_count, varied_count;
  const double *params;  // the file's
  int32_t *varied;       // those that each env has in its row of env_params; with room for all
  bool *is_varied;       // for each
  double *env_params;
} es_lanes_model;

int32_t es_lanes_param_count(const es_lanes_model *model);
// Writes the shapes of the terrain's geoms. It comes before the first es_lanes_derive.
void es_lanes_shape_terrain(es_lanes_model *model, const void *mj_model);
// Writes the parameters of an mjModel of this structure. False if lanes cannot follow its values:
// `message` then names one, as in "a negative mass (body_mass[2])".
bool es_lanes_derive(const es_lanes_model *model, const void *mj_model, double *params,
                     char message[ES_LANES_MESSAGE_SIZE]);
// Gives those that differ from the file's by rounding alone the file's values.
void es_lanes_drop_rounding(const es_lanes_model *model, double *params);
// Writes the subtrees' masses and the inverse weights as mj_setConst does, to rounding. It spoils
// the mjData.
void es_lanes_set_invweights(const es_lanes_model *model, void *mj_model, void *mj_data);
// Turns on what acts with these parameters.
void es_lanes_enable(es_lanes_model *model, double *params);
// Derives them and makes them one env's; with `env` below 0, only checks. A refused env stays as it
// was. No step, and no other such call, may be running.
bool es_lanes_set_env(es_lanes_model *model, const void *mj_model, int32_t env, int32_t env_count,
                      char message[ES_LANES_MESSAGE_SIZE]);
// Gives each env a value of its own wherever these differ from the file's. False if memory ran out.
bool es_lanes_widen(es_lanes_model *model, const double *params, int32_t env_count);
// As es_lanes_set_env, but safe while other envs step, since it changes nothing that they share.
// False if the env would need that, or is refused.
bool es_lanes_update_env(const es_lanes_model *model, const void *mj_model, int32_t env,
                         bool drops_rounding);
// Leaves all envs with the file's parameters.
void es_lanes_free_envs(es_lanes_model *model);

typedef enum es_lanes_outcome {
  ES_LANES_DONE,
  // For these, the env is left as it was and its outputs are void.
  ES_LANES_FALLBACK,  // it met something that only MuJoCo can do
  ES_LANES_DIVERGED
} es_lanes_outcome;

// One env's arrays, laid out as mjData's.
typedef struct es_lanes_env {
  double *qpos, *qvel, *act, *qacc_warmstart;
  const double *ctrl, *qfrc_applied, *xfrc_applied;  // each may be NULL in all envs, for zeros
  const double *mocap_pos, *mocap_quat, *eq_active;  // or NULL in all, for the model's
  double *earlier_qpos;  // gets qpos before the last step; may be NULL in all envs
  int32_t id, output_row;
  es_lanes_outcome outcome;
} es_lanes_env;

typedef struct es_lanes_output {
  double *values;
  size_t row_size;
} es_lanes_output;

// `steps` of mj_step. The sensors up to `fresh_stage` are then read at the new state; the others
// are as mj_step leaves them, and with no steps are not written. Without outputs, none is read.
typedef struct es_lanes_job {
  int32_t steps;
  es_lanes_stage fresh_stage;
  const es_lanes_output *outputs;
  bool has_fresh_actuation;  // qfrc_actuator is read at the new state too, which takes no solve
  bool continues;            // the same envs as in the last run, in the same lanes
  bool keeps_states;         // and all of their states but ctrl is as that run left them
} es_lanes_job;

// Physics steps of single envs: all of them, and those that MuJoCo took.
typedef struct es_lanes_counts {
  int64_t steps, fallback_steps;
} es_lanes_counts;

// Several threads may add to one at once.
void es_lanes_count(es_lanes_counts *counts, int64_t steps, int64_t fallback_steps);

// Where a task's programs find one of the arrays that they request.
typedef struct es_lanes_source {
  bool is_zero_at_reset;
  const double *values;  // for a field of the model; one of mjData is the output of the same number
  size_t row_size;       // 0 if all envs share it
} es_lanes_source;

// A task on this engine. It must outlive its family.
typedef struct es_lanes_task {
  const es_mujoco_engine *exact;  // with the task's rules, for the steps that fall back
  const es_lanes_model *model;
  es_simd simd;
  es_lanes_source sources[ES_LANES_MAX_OUTPUTS];
  size_t output_sizes[ES_LANES_MAX_OUTPUTS];  // 0 for a field of the model
  const es_ray_scene *ray_scene;              // NULL without rays and rangefinders
  int32_t sensordata;                         // the output that has the rangefinders
  int32_t action_repeat;
  es_lanes_stage step_stage, reset_stage;  // the second is none if a reset needs no physics
  bool needs_only_invweights;              // of all that mj_setConst derives from the drawn values
  bool starts_in_mujoco;                   // the start program asks for physics
  int32_t settling_steps;  // of those, how many are left for lanes to take afterwards
  es_lanes_counts counts;
} es_lanes_task;

// NULL if memory ran out.
es_family *es_lanes_new_family(es_lanes_task *task);
void es_lanes_free_family(es_family *family);
