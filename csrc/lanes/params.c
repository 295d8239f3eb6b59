// Derives an env's parameters from an mjModel, and refuses the values that lanes cannot follow.
// The model of the file and that of each env both come through here.
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef double vec;  // one env
#include "lanes/params.h"

// MuJoCo's constants, under its names.
enum { mjBIAS_AFFINE = 1, mjTRN_TENDON = 3 };
enum { mjJNT_FREE, mjJNT_BALL, mjDYN_INTEGRATOR = 1, mjDYN_FILTEREXACT = 3, mjNDYN = 10 };
enum { mjSAMEFRAME_BODY = 1, mjSAMEFRAME_INERTIA, mjSAMEFRAME_BODYROT, mjSAMEFRAME_INERTIAROT };
enum { mjNREF = 2, mjNIMP = 5, mjNGAIN = 10, mjNBIAS = 10 };
static const double mjMINVAL = 1e-15, mjMINMU = 1e-5, mjMINIMP = 1e-4, mjMAXIMP = 0.9999;

static const double ROUNDING = 1e-14;

typedef struct derivation {
  const es_lanes_model *model;
  es_lanes_fields mj;
  params to, usual;  // the second are the file's, or all NULL while those are derived
  char *message;
} derivation;

// The first refusal stands. The derivation goes on, and its result is dropped.
static void refuse_if(const derivation *self, bool is_refused, const char *feature,
                      const char *field, int row) {
  if (!is_refused || self->message[0]) return;
  snprintf(self->message, ES_LANES_MESSAGE_SIZE, "%s (%s[%d])", feature, field, row);
}

static vec3 load(const double *from) { return (vec3){from[0], from[1], from[2]}; }
static vec3 add(vec3 a, vec3 b) { return (vec3){a.x + b.x, a.y + b.y, a.z + b.z}; }
static vec3 scale(vec3 a, double by) { return (vec3){a.x * by, a.y * by, a.z * by}; }
static double dot(vec3 a, vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static double least(vec3 a) { return fmin(fmin(a.x, a.y), a.z); }
static double along(vec3 a, int axis) { return axis == 0 ? a.x : axis == 1 ? a.y : a.z; }
static vec3 axis_of(basis axes, int i) { return i == 0 ? axes.x : i == 1 ? axes.y : axes.z; }

static vec3 rotate(basis axes, vec3 a) {
  return add(add(scale(axes.x, a.x), scale(axes.y, a.y)), scale(axes.z, a.z));
}

static basis axes_of(quaternion q) {
  double w = q.w, x = q.v.x, y = q.v.y, z = q.v.z;
  return (basis){{w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)},
                 {2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)},
                 {2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z}};
}

typedef struct pose {
  vec3 pos;
  quaternion quat;
} pose;

static const pose UNMOVED = {.quat.w = 1};

static quaternion load_quat(const double *from) { return (quaternion){from[0], load(from + 1)}; }

static quaternion normalized(quaternion q) {
  double length = sqrt(q.w * q.w + dot(q.v, q.v));
  return length < mjMINVAL ? UNMOVED.quat : (quaternion){q.w / length, scale(q.v, 1 / length)};
}

// `inner` is given in `outer`.
static pose within(pose outer, pose inner) {
  vec3 a = outer.quat.v, b = inner.quat.v;
  vec3 cross = {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
  return (pose){add(outer.pos, rotate(axes_of(outer.quat), inner.pos)),
                {outer.quat.w * inner.quat.w - dot(a, b),
                 add(add(scale(b, outer.quat.w), scale(a, inner.quat.w)), cross)}};
}

// A spatial link's frame, in its body's.
static pose joint_pose(const es_lanes_fields *mj, int joint) {
  if (mj->jnt_type[joint] == mjJNT_FREE) return UNMOVED;
  vec3 anchor = load(mj->jnt_pos + 3 * joint), z = load(mj->jnt_axis + 3 * joint);
  if (mj->jnt_type[joint] == mjJNT_BALL) return (pose){anchor, UNMOVED.quat};
  // Each turns the z axis into the joint's, and is sound on its side of the equator.
  quaternion north = {1 + z.z, {-z.y, z.x, 0}}, south = {-z.y, {1 - z.z, 0, z.x}};
  return (pose){anchor, normalized(z.z < 0 ? south : north)};
}

static pose in_parent(const es_lanes_fields *mj, int body) {
  return (pose){load(mj->body_pos + 3 * body), normalized(load_quat(mj->body_quat + 4 * body))};
}

// A body's frame at qpos0, in that of the link which carries it after so many of its own joints.
static pose body_pose(const derivation *self, int body, int joint_count) {
  const es_lanes_fields *mj = &self->mj;
  int parent = mj->body_parentid[body], last = mj->body_jntadr[body] + joint_count - 1;
  if (body == 0 || mj->body_mocapid[body] >= 0) return UNMOVED;
  if (joint_count && !self->model->is_planar) {
    pose link = joint_pose(mj, last);
    quaternion back = {link.quat.w, scale(link.quat.v, -1)};
    return (pose){rotate(axes_of(back), scale(link.pos, -1)), back};
  }
  pose frame = within(body_pose(self, parent, mj->body_jntnum[parent]), in_parent(mj, body));
  if (joint_count) {
    vec3 arm = rotate(axes_of(frame.quat), load(mj->jnt_pos + 3 * last));
    frame.pos.x = -arm.x, frame.pos.z = -arm.z;
  }
  return frame;
}

// A frame that is given in a body's, in that of the body's carrier. As in MuJoCo, `sameframe` may
// put the body's own frame, or its inertial one, in place of `pos` and `quat`.
static site_params in_link(const derivation *self, int body, int sameframe, const double *pos,
                           const double *quat) {
  static const double origin[3] = {0, 0, 0}, identity[4] = {1, 0, 0, 0};
  if (sameframe == mjSAMEFRAME_BODY) pos = origin;
  if (sameframe == mjSAMEFRAME_INERTIA) pos = self->mj.body_ipos + 3 * body;
  if (sameframe == mjSAMEFRAME_BODY || sameframe == mjSAMEFRAME_BODYROT) quat = identity;
  if (sameframe == mjSAMEFRAME_INERTIA || sameframe == mjSAMEFRAME_INERTIAROT) {
    quat = self->mj.body_iquat + 4 * body;
  }
  pose frame =
      within(body_pose(self, body, self->mj.body_jntnum[body]), (pose){load(pos), load_quat(quat)});
  return (site_params){
      .position = frame.pos, .axes = axes_of(frame.quat), .orientation = frame.quat};
}

static site_params require_unit(const derivation *self, site_params frame, const char *field,
                                int row) {
  bool is_unit = fabs(dot(frame.axes.x, frame.axes.x) - 1) < 1e-6;
  refuse_if(self, !is_unit, "a quaternion that is not of unit length", field, row);
  return frame;
}

static site_params geom_frame(const derivation *self, int id) {
  const es_lanes_fields *mj = &self->mj;
  site_params frame = in_link(self, mj->geom_bodyid[id], mj->geom_sameframe[id],
                              mj->geom_pos + 3 * id, mj->geom_quat + 4 * id);
  return require_unit(self, frame, "geom_quat", id);
}

static void derive_range(const derivation *self, bool is_limited, const double *ranges,
                         const char *field, int row, double to[2]) {
  to[0] = is_limited ? ranges[2 * row] : -INFINITY;
  to[1] = is_limited ? ranges[2 * row + 1] : INFINITY;
  refuse_if(self, to[0] > to[1], "a range whose ends have crossed", field, row);
}

static double clip_impedance(double d) { return fmin(fmax(d, mjMINIMP), mjMAXIMP); }

// `field` and `row` say where the solref is from.
static solver_params derive_solver(const derivation *self, double margin, const double *solref,
                                   const double *solimp, double diag_approx, const char *field,
                                   int row) {
  bool is_direct = solref[0] <= 0, is_flat = solimp[2] <= mjMINVAL;
  refuse_if(self, is_direct != (solref[1] <= 0), "a solref of mixed signs", field, row);
  double dmin = clip_impedance(solimp[0]), dmax = clip_impedance(solimp[1]);
  double midpoint = clip_impedance(solimp[3]), power = fmax(1, solimp[4]);
  bool is_usual = midpoint == 0.5 && power == 2;  // which spares each reset many calls of pow
  double timeconst = fmax(solref[0], self->model->least_timeconst);
  return (solver_params){
      .margin = margin,
      .K = (is_direct ? -solref[0] : pow(timeconst * solref[1], -2)) / (dmax * dmax),
      .B = (is_direct ? -solref[1] : 2 / timeconst) / dmax,
      .dmin = is_flat ? (dmin + dmax) / 2 : dmin,
      .dspan = is_flat ? 0 : dmax - dmin,
      .inverse_width = is_flat ? 1 : 1 / solimp[2],
      .midpoint = midpoint,
      .power = power,
      .lower_scale = is_usual ? 2 : pow(midpoint, 1 - power),
      .upper_scale = is_usual ? 2 : pow(1 - midpoint, 1 - power),
      .inverse_A = 1 / fmax(diag_approx, mjMINVAL),
  };
}

// In MuJoCo's inertia model of a fluid, a body is the box that has its mass and moments.
static void derive_fluid(const es_lanes_model *model, body_params *body) {
  double box[3], force[3], torque[3], sum = body->moments.x + body->moments.y + body->moments.z;
  for (int i = 0; i < 3; i++) {
    box[i] = sqrt(6 * fmax(sum - 2 * along(body->moments, i), mjMINVAL) / body->mass);
  }
  for (int i = 0; i < 3; i++) {
    double second = box[(i + 2) % 3], third = box[(i + 1) % 3];
    force[i] = second * third / 2;
    torque[i] = box[i] * (pow(second, 4) + pow(third, 4)) / 64;
  }
  double diameter = (box[0] + box[1] + box[2]) / 3;
  body->viscous_force = M_PI * model->viscosity * (3 * diameter);
  body->viscous_torque = M_PI * model->viscosity * pow(diameter, 3);
  body->drag_force = scale(load(force), model->density);
  body->drag_torque = scale(load(torque), model->density);
}

static void derive_body(const derivation *self, int id) {
  const es_lanes_fields *mj = &self->mj;
  site_params frame = in_link(self, id, mjSAMEFRAME_INERTIA, NULL, NULL);
  require_unit(self, frame, "body_iquat", id);
  body_params *body = &self->to.bodies[id];
  body->mass = mj->body_mass[id];
  body->compensated_mass = body->mass * mj->body_gravcomp[id];
  body->center = frame.position;
  body->axes = frame.axes;
  body->moments = load(mj->body_inertia + 3 * id);
  refuse_if(self, body->mass < 0, "a negative mass", "body_mass", id);
  // MuJoCo follows it only if some other body has a positive one.
  refuse_if(self, mj->body_gravcomp[id] < 0, "negative gravity compensation", "body_gravcomp", id);
  refuse_if(self, least(body->moments) < 0, "a negative inertia", "body_inertia", id);
  if (self->model->has_fluid && body->mass >= mjMINVAL) derive_fluid(self->model, body);
  if (mj->body_mocapid[id] < 0) return;
  link_params *link = &self->to.links[self->model->bodies[id].carrier];
  link->offset = in_parent(mj, id).pos, link->orientation = in_parent(mj, id).quat;
}

// Jacobi's method. It leaves the eigenvalues on the diagonal, and rotates `axes` to their vectors.
static void diagonalize(double a[3][3], vec3 axes[3]) {
  for (int step = 0; step < 3 * 8; step++) {
    int p = step % 3, q = (p + 1) % 3, r = (p + 2) % 3;
    if (fabs(a[p][q]) <= 1e-18 * (a[p][p] + a[q][q])) continue;
    double theta = (a[q][q] - a[p][p]) / (2 * a[p][q]);
    double t = copysign(1, theta) / (fabs(theta) + hypot(theta, 1)), c = 1 / hypot(t, 1), s = t * c;
    double rp = a[r][p], rq = a[r][q];
    a[p][p] -= t * a[p][q];
    a[q][q] += t * a[p][q];
    a[p][q] = a[q][p] = 0;
    a[r][p] = a[p][r] = c * rp - s * rq;
    a[r][q] = a[q][r] = s * rp + c * rq;
    vec3 first = axes[p];
    axes[p] = add(scale(first, c), scale(axes[q], -s));
    axes[q] = add(scale(first, s), scale(axes[q], c));
  }
}

// Around the middle moment, a capsule has one excess and a sphere has none.
static void split_inertia(double inertia[3][3], link_params *link) {
  vec3 axes[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  diagonalize(inertia, axes);
  int ends[2] = {0, 2};  // the least moment and the greatest
  for (int i = 0; i < 3; i++) {
    if (inertia[i][i] < inertia[ends[0]][ends[0]]) ends[0] = i;
    if (inertia[i][i] > inertia[ends[1]][ends[1]]) ends[1] = i;
  }
  int middle = 3 - ends[0] - ends[1], count = 0;
  link->moment = inertia[middle][middle];
  for (int i = 0; i < 2; i++) {
    double excess = inertia[ends[i]][ends[i]] - link->moment;
    if (fabs(excess) <= ROUNDING * link->moment) continue;
    link->excess[count] = excess;
    link->excess_axes[count++] = axes[ends[i]];
  }
}

// A link of one body has that body's principal axes, whatever its mass.
static bool reuses_inertia(const derivation *self, int index, int body) {
  if (!self->usual.bodies) return false;
  const body_params *own = &self->to.bodies[body], *usual = &self->usual.bodies[body];
  if (memcmp(&own->axes, &usual->axes, sizeof own->axes) != 0) return false;
  if (memcmp(&own->moments, &usual->moments, sizeof own->moments) != 0) return false;
  const link_params *from = &self->usual.links[index];
  link_params *to = &self->to.links[index];
  to->moment = from->moment;
  memcpy(to->excess, from->excess, sizeof to->excess);
  memcpy(to->excess_axes, from->excess_axes, sizeof to->excess_axes);
  return true;
}

static void derive_inertia(const derivation *self, int index) {
  const es_lanes_model *model = self->model;
  link_params *link = &self->to.links[index];
  vec3 sum = {0};
  int body_count = 0, last_body = 0;
  for (int id = 0; id < model->nbody; id++) {
    if (model->bodies[id].link != index) continue;
    body_count++, last_body = id;
    link->mass += self->to.bodies[id].mass;
    sum = add(sum, scale(self->to.bodies[id].center, self->to.bodies[id].mass));
  }
  if (link->mass) link->center = (vec3){sum.x / link->mass, sum.y / link->mass, sum.z / link->mass};
  if (body_count == 1 && reuses_inertia(self, index, last_body)) return;
  double inertia[3][3] = {0};
  for (int id = 0; id < model->nbody; id++) {
    if (model->bodies[id].link != index) continue;
    const body_params *body = &self->to.bodies[id];
    vec3 arm = add(body->center, scale(link->center, -1));
    for (int i = 0; i < 3; i++) {
      for (int j = 0; j < 3; j++) {
        double own = 0;
        for (int k = 0; k < 3; k++) {
          vec3 axis = axis_of(body->axes, k);
          own += along(body->moments, k) * (along(axis, i) * along(axis, j));
        }
        inertia[i][j] += own;
        inertia[i][j] += body->mass * ((i == j) * dot(arm, arm) - along(arm, i) * along(arm, j));
      }
    }
  }
  if (model->is_planar) {
    link->moment = inertia[1][1];
  } else {
    split_inertia(inertia, link);
  }
}

// Where MuJoCo has that element of lanes' qpos or qvel.
static int in_mujoco(const es_lanes_model *model, int index) {
  return model->swaps_slides && index < 2 ? 1 - index : index;
}

static void derive_free_joint(const derivation *self, const es_lanes_link *link, link_params *to) {
  const es_lanes_fields *mj = &self->mj;
  for (int dof = link->dof; dof < link->dof + (self->model->is_planar ? 3 : 6); dof++) {
    int joint = mj->dof_jntid[dof];
    refuse_if(self, mj->jnt_stiffness[joint], "a spring on a free root", "jnt_stiffness", joint);
    refuse_if(self, mj->dof_frictionloss[dof], "friction loss on a free root", "dof_frictionloss",
              dof);
  }
  if (!self->model->is_planar) return;
  to->offset.x -= mj->qpos0[in_mujoco(self->model, 0)];
  to->offset.z -= mj->qpos0[in_mujoco(self->model, 1)];
  to->qpos0 = mj->qpos0[2];
}

// In its carrier's frame, at qpos0.
static pose link_pose(const derivation *self, const es_lanes_link *link) {
  const es_lanes_fields *mj = &self->mj;
  int joint = mj->dof_jntid[link->dof], body = mj->jnt_bodyid[joint];
  if (link->ball_axis > 0) return UNMOVED;
  pose frame = body_pose(self, body, joint - mj->body_jntadr[body]);
  if (!self->model->is_planar) return within(frame, joint_pose(mj, joint));
  vec3 anchor = within(frame, joint_pose(mj, link->joint == ES_LANES_FREE ? 2 : joint)).pos;
  return (pose){{anchor.x, 0, anchor.z}, UNMOVED.quat};
}

static void derive_joint(const derivation *self, int index) {
  const es_lanes_fields *mj = &self->mj;
  const es_lanes_link *link = &self->model->links[index];
  pose frame = link_pose(self, link);
  link_params *to = &self->to.links[index];
  to->offset = frame.pos;
  to->orientation = frame.quat;
  to->x_axis = axes_of(frame.quat).x;
  to->z_axis = axes_of(frame.quat).z;
  if (link->joint == ES_LANES_FREE) {
    derive_free_joint(self, link, to);
    return;
  }
  int joint = mj->dof_jntid[link->dof];
  if (link->joint == ES_LANES_BALL) {
    to->ball_stiffness = mj->jnt_stiffness[joint];
    to->ball_spring = load_quat(mj->qpos_spring + link->qpos);
    return;
  }
  to->qpos0 = mj->qpos0[link->qpos];
  to->stiffness = mj->jnt_stiffness[joint];
  to->qpos_spring = mj->qpos_spring[link->qpos];
  if (!link->is_limited) return;
  derive_range(self, true, mj->jnt_range, "jnt_range", joint, to->range);
  refuse_if(self, to->range[1] - to->range[0] < 2 * mj->jnt_margin[joint],
            "a joint whose jnt_margin reaches both its limits at once", "jnt_range", joint);
  to->limit = derive_solver(self, mj->jnt_margin[joint], mj->jnt_solref + mjNREF * joint,
                            mj->jnt_solimp + mjNIMP * joint, mj->dof_invweight0[link->dof],
                            "jnt_solref", joint);
}

static void derive_dof(const derivation *self, int index) {
  const es_lanes_fields *mj = &self->mj;
  int dof = in_mujoco(self->model, index), joint = mj->dof_jntid[dof];
  dof_params *to = &self->to.dofs[index];
  to->armature = mj->dof_armature[dof];
  to->damping = mj->dof_damping[dof];
  refuse_if(self, to->armature < 0, "a negative armature", "dof_armature", dof);
  refuse_if(self, to->damping < 0, "negative damping", "dof_damping", dof);
  refuse_if(self, mj->dof_frictionloss[dof] < 0, "negative friction loss", "dof_frictionloss", dof);
  // MuJoCo bounds only the first dof of a ball or a free joint.
  bool is_first = dof == 0 || mj->dof_jntid[dof - 1] != joint;
  derive_range(self, is_first && mj->jnt_actfrclimited[joint], mj->jnt_actfrcrange,
               "jnt_actfrcrange", joint, to->forcerange);
  if (!self->model->enables_frictionloss || !mj->dof_frictionloss[dof]) return;
  solver_params solver =
      derive_solver(self, 0, mj->dof_solref + mjNREF * dof, mj->dof_solimp + mjNIMP * dof,
                    mj->dof_invweight0[dof], "dof_solref", dof);
  to->frictionloss = mj->dof_frictionloss[dof];
  to->friction_D = solver.inverse_A * solver.dmin / (1 - solver.dmin);
  to->friction_B = solver.B;
}

static void derive_activation(const derivation *self, int id, activation_params *to) {
  const es_lanes_fields *mj = &self->mj;
  double tau = fmax(mj->actuator_dynprm[mjNDYN * id], mjMINVAL), timestep = self->model->timestep;
  bool is_filter = mj->actuator_dyntype[id] != mjDYN_INTEGRATOR;
  bool is_exact = mj->actuator_dyntype[id] == mjDYN_FILTEREXACT;
  to->leak = is_filter;
  to->rate = is_filter ? 1 / tau : 1;
  to->timestep = is_exact ? tau * (1 - exp(-timestep / tau)) : timestep;
  derive_range(self, mj->actuator_actlimited[id], mj->actuator_actrange, "actuator_actrange", id,
               to->range);
}

// Whether implicitfast takes such damping implicitly depends on how MuJoCo stores its matrices.
static void require_plain_damping(const derivation *self, int index, const char *field, int row) {
  const es_lanes_actuator *own = &self->model->actuators[index];
  if (!self->model->uses_implicitfast || !self->to.actuators[index].bias[2]) return;
  for (int t = own->first_wrap; t < own->wrap_end && own->wrap_end - own->first_wrap > 1; t++) {
    bool is_simple = own->is_on_chain && self->mj.dof_simplenum[self->model->wraps[t].dof];
    refuse_if(self, is_simple, "implicit damping between the joints of one simple body", field,
              row);
    refuse_if(self, !self->to.wrap_prm[t], "implicit damping and a zero wrap_prm", field, row);
  }
}

static void derive_actuator(const derivation *self, int id) {
  const es_lanes_fields *mj = &self->mj;
  actuator_params *to = &self->to.actuators[id];
  derive_range(self, self->model->enables_clampctrl && mj->actuator_ctrllimited[id],
               mj->actuator_ctrlrange, "actuator_ctrlrange", id, to->ctrlrange);
  derive_range(self, mj->actuator_forcelimited[id], mj->actuator_forcerange, "actuator_forcerange",
               id, to->forcerange);
  to->gain = mj->actuator_gainprm[mjNGAIN * id];
  to->gear = mj->actuator_gear[6 * id];
  const es_lanes_actuator *own = &self->model->actuators[id];
  int wrap_count = own->wrap_end - own->first_wrap;
  if (mj->actuator_trntype[id] != mjTRN_TENDON && wrap_count > 1) {  // a ball or a free joint
    memcpy(self->to.wrap_prm + own->first_wrap, mj->actuator_gear + 6 * id,
           sizeof(double) * (size_t)wrap_count);
    to->gear = 1;
  }
  if (own->act >= 0) derive_activation(self, id, &self->to.activations[own->act]);
  if (mj->actuator_biastype[id] != mjBIAS_AFFINE) return;
  memcpy(to->bias, mj->actuator_biasprm + mjNBIAS * id, sizeof to->bias);
  require_plain_damping(self, id, "actuator_biasprm", id);
}

// Its spring and damper are an actuator without a control.
static void derive_tendon(const derivation *self, int id) {
  double stiffness = self->mj.tendon_stiffness[id], damping = self->mj.tendon_damping[id];
  const double *rest = self->mj.tendon_lengthspring + 2 * id;
  refuse_if(self, stiffness && rest[0] != rest[1], "a tendon's spring with a dead band",
            "tendon_lengthspring", id);
  self->to.actuators[self->model->nu + id] =
      (actuator_params){.bias = {stiffness * rest[0], -stiffness, -damping},
                        .forcerange = {-INFINITY, INFINITY},
                        .gear = 1};
  require_plain_damping(self, self->model->nu + id, "tendon_damping", id);
}

#include "lanes/collision/derive.h"

static void derive_limit(const derivation *self, const es_lanes_constraint *limit,
                         constraint_params *to) {
  const es_lanes_fields *mj = &self->mj;
  int id = limit->id;
  if (limit->type == ES_LANES_BALL_LIMIT) {
    to->range[1] = fmax(mj->jnt_range[2 * id], mj->jnt_range[2 * id + 1]);
    to->solver = derive_solver(
        self, mj->jnt_margin[id], mj->jnt_solref + mjNREF * id, mj->jnt_solimp + mjNIMP * id,
        mj->dof_invweight0[self->model->links[limit->links[0]].dof], "jnt_solref", id);
    return;
  }
  derive_range(self, true, mj->tendon_range, "tendon_range", id, to->range);
  refuse_if(self, to->range[1] - to->range[0] < 2 * mj->tendon_margin[id],
            "a tendon whose tendon_margin reaches both its limits at once", "tendon_range", id);
  to->solver = derive_solver(self, mj->tendon_margin[id], mj->tendon_solref_lim + mjNREF * id,
                             mj->tendon_solimp_lim + mjNIMP * id, mj->tendon_invweight0[id],
                             "tendon_solref_lim", id);
}

static site_params anchor_frame(const derivation *self, const es_lanes_constraint *equality,
                                int side) {
  const es_lanes_fields *mj = &self->mj;
  int body = equality->bodies[side], site = equality->objects[side];
  if (equality->has_sites) {
    const double *pos = mj->site_pos + 3 * site, *quat = mj->site_quat + 4 * site;
    site_params frame = require_unit(self, in_link(self, body, 0, pos, quat), "site_quat", site);
    frame.position = in_link(self, body, mj->site_sameframe[site], pos, quat).position;
    return frame;
  }
  // A weld has its anchors the other way round, and then the first body's rotation.
  const double *data = mj->eq_data + self->model->neqdata * equality->id;
  bool is_weld = equality->type == ES_LANES_WELD;
  int sameframe = is_weld && side == 0 ? 0 : mjSAMEFRAME_BODYROT;
  site_params frame = in_link(self, body, sameframe, data + 3 * (side ^ is_weld), data + 6);
  return require_unit(self, frame, "eq_data", equality->id);
}

static void derive_equality(const derivation *self, const es_lanes_constraint *equality,
                            constraint_params *to) {
  const es_lanes_fields *mj = &self->mj;
  int id = equality->id;
  double invweight = 0, rotation_invweight = 0;
  for (int side = 0; side < 2 && equality->objects[side] >= 0; side++) {
    if (equality->type == ES_LANES_TENDON) {
      to->length0[side] = mj->tendon_length0[equality->objects[side]];
      invweight += mj->tendon_invweight0[equality->objects[side]];
    } else if (equality->type == ES_LANES_JOINT) {
      const es_lanes_wrap *joint = &self->model->wraps[equality->wraps[side][0]];
      to->length0[side] = mj->qpos0[joint->qpos];
      invweight += mj->dof_invweight0[joint->dof];
    } else {
      site_params anchor = anchor_frame(self, equality, side);
      to->anchors[side] = anchor.position;
      to->orientations[side] = anchor.orientation;
      invweight += mj->body_invweight0[2 * equality->bodies[side]];
      rotation_invweight += mj->body_invweight0[2 * equality->bodies[side] + 1];
    }
  }
  const double *data = mj->eq_data + self->model->neqdata * id;
  memcpy(to->polycoef, data, sizeof to->polycoef);
  to->torquescale = data[10];
  to->rotation_inverse_A = 1 / fmax(rotation_invweight, mjMINVAL);
  to->solver = derive_solver(self, 0, mj->eq_solref + mjNREF * id, mj->eq_solimp + mjNIMP * id,
                             invweight, "eq_solref", id);
}

static site_params derive_site(const derivation *self, es_lanes_site site) {
  const es_lanes_fields *mj = &self->mj;
  int id = site.id;
  if (site.objtype == ES_LANES_XBODY) return in_link(self, id, mjSAMEFRAME_BODY, NULL, NULL);
  if (site.objtype == ES_LANES_BODY) return in_link(self, id, mjSAMEFRAME_INERTIA, NULL, NULL);
  if (site.objtype == ES_LANES_GEOM) return geom_frame(self, id);
  site_params frame = in_link(self, site.body, mj->site_sameframe[id], mj->site_pos + 3 * id,
                              mj->site_quat + 4 * id);
  frame.size = load(mj->site_size + 3 * id);
  refuse_if(self, least(frame.size) < 0, "a negative size", "site_size", id);
  return require_unit(self, frame, "site_quat", id);
}

static void derive_world(const derivation *self) {
  int geom = self->model->floor;
  self->to.world->gravity = scale(load(self->mj.opt_gravity), self->model->enables_gravity);
  self->to.world->wind = load(self->mj.opt_wind);
  self->to.world->magnetic = load(self->mj.opt_magnetic);
  if (geom < 0) return;
  site_params floor = geom_frame(self, geom);
  self->to.world->floor_height = floor.position.z;
  bool is_tilted = floor.orientation.v.x || floor.orientation.v.y;
  refuse_if(self, is_tilted, "a floor that is not level", "geom_quat", geom);
}

static es_lanes_fields fields_of(const es_lanes_model *model, const char *mj_model) {
  const void *addresses[sizeof(es_lanes_fields) / sizeof(void *)];
  for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
    const void *member = mj_model + model->places[i].offset;
    addresses[i] = model->places[i].is_pointer ? *(const void *const *)member : member;
  }
  es_lanes_fields fields;
  memcpy(&fields, addresses, sizeof fields);
  return fields;
}

int32_t es_lanes_param_count(const es_lanes_model *model) {
  return (int32_t)lay_out(model, NULL, &(params){0});
}

void es_lanes_shape_terrain(es_lanes_model *model, const void *mj_model) {
  char message[ES_LANES_MESSAGE_SIZE] = "";  // es_lanes_derive refuses the same
  derivation self = {.model = model, .mj = fields_of(model, mj_model), .message = message};
  for (int i = 0; i < model->terrain.geom_count; i++) {
    shape own = derive_shape(&self, model->terrain.geoms[i].id);
    memcpy(model->terrain.geoms[i].shape, &own, sizeof own);
  }
}

bool es_lanes_derive(const es_lanes_model *model, const void *mj_model, double *values,
                     char message[ES_LANES_MESSAGE_SIZE]) {
  derivation self = {.model = model, .mj = fields_of(model, mj_model), .message = message};
  memset(values, 0, sizeof *values * lay_out(model, values, &self.to));
  lay_out(model, (double *)model->params, &self.usual);
  message[0] = 0;
  derive_world(&self);
  for (int i = 0; i < model->nbody; i++) derive_body(&self, i);
  for (int i = 0; i < model->nv; i++) derive_dof(&self, i);
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    derive_joint(&self, index);
    derive_inertia(&self, index);
    self.to.links[index].rbound = -INFINITY;
    for (int i = 0; i < link->floor_point_count; i++) {
      derive_floor_point(&self, link->first_floor_point + i, &self.to.links[index]);
    }
  }
  derive_collisions(&self);
  for (int i = 0; i < model->wrap_count; i++) {
    self.to.wrap_prm[i] = i < model->nwrap ? self.mj.wrap_prm[i] : 1;
  }
  for (int i = 0; i < model->nu; i++) derive_actuator(&self, i);
  for (int i = 0; i < model->actuator_count - model->nu; i++) derive_tendon(&self, i);
  for (int i = 0; i < model->constraint_count; i++) {
    const es_lanes_constraint *each = &model->constraints[i];
    (each->type <= ES_LANES_TENDON ? derive_equality : derive_limit)(&self, each,
                                                                     &self.to.constraints[i]);
  }
  for (int i = 0; i < model->site_count; i++)
    self.to.sites[i] = derive_site(&self, model->sites[i]);
  return !message[0];
}
