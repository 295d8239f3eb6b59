// The inverse weights of bodies and dofs, which are most of what lanes needs of mj_setConst, and
// most of its time. They take two passes over the dofs here, where it solves with M for each.
//
// All spatial vectors are as in cdof: angular first, and about their tree's centre of mass.
#include "lanes/stepper.h"

typedef double matrix[6][6];

typedef struct dof {
  // The articulated inertia on the way up. On the way down, the inverse of the inertia that a force
  // on this dof's frame meets.
  matrix inertia;
  double UDinv[6], Dinv;
} dof;

static double dot(const double *a, const double *b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4] + a[5] * b[5];
}

static void multiply(matrix a, const double *b, double *to) {
  for (int i = 0; i < 6; i++) to[i] = dot(a[i], b);
}

static void add_cinert(const double *c, matrix to) {
  const matrix own = {{c[0], c[3], c[4], 0, -c[8], c[7]}, {c[3], c[1], c[5], c[8], 0, -c[6]},
                      {c[4], c[5], c[2], -c[7], c[6], 0}, {0, c[8], -c[7], c[9], 0, 0},
                      {-c[8], 0, c[6], 0, c[9], 0},       {c[7], -c[6], 0, 0, 0, c[9]}};
  for (int i = 0; i < 6; i++) {
    for (int j = 0; j < 6; j++) to[i][j] += own[i][j];
  }
}

// `parent` is NULL for the world, in both passes.
static void eliminate(dof *self, const double *S, double armature, dof *parent) {
  double U[6];
  multiply(self->inertia, S, U);
  self->Dinv = 1 / (dot(S, U) + armature);
  for (int i = 0; i < 6; i++) self->UDinv[i] = U[i] * self->Dinv;
  for (int i = 0; parent && i < 6; i++) {
    for (int j = 0; j < 6; j++)
      parent->inertia[i][j] += self->inertia[i][j] - U[i] * self->UDinv[j];
  }
}

// Returns the dof's own element of the inverse of M.
static double invert(dof *self, const double *S, dof *parent) {
  double w[6] = {0};
  if (parent) multiply(parent->inertia, self->UDinv, w);
  double own = self->Dinv + dot(self->UDinv, w);
  for (int i = 0; i < 6; i++) {
    for (int j = 0; j < 6; j++) {
      double above = parent ? parent->inertia[i][j] : 0;
      self->inertia[i][j] = above + S[i] * (own * S[j] - w[j]) - w[i] * S[j];
    }
  }
  return own;
}

// The means over the three axes, for a force at `r` and for a torque.
static void weigh_body(matrix inverse, const double r[3], double to[2]) {
  const double forces[3][6] = {
      {0, r[2], -r[1], 1, 0, 0}, {-r[2], 0, r[0], 0, 1, 0}, {r[1], -r[0], 0, 0, 0, 1}};
  to[0] = to[1] = 0;
  for (int axis = 0; axis < 3; axis++) {
    double response[6];
    multiply(inverse, forces[axis], response);
    to[0] += dot(forces[axis], response) / 3;
    to[1] += inverse[axis][axis] / 3;
  }
}

// The three dofs of a rotation, or of a free joint's translation, share their mean.
static void share_means(const es_lanes_model *model, double *weights) {
  for (const es_lanes_link *link = model->links + 1; link < model->links + model->link_count;
       link++) {
    int count = link->joint == ES_LANES_BALL && link->ball_axis == 0 ? 3 : 0;
    if (link->joint == ES_LANES_FREE && !model->is_planar) count = 6;
    for (double *at = weights + link->dof; at < weights + link->dof + count; at += 3) {
      at[0] = at[1] = at[2] = (at[0] + at[1] + at[2]) / 3;
    }
  }
}

static void sum_masses(const es_lanes_model *model, const es_mujoco_workspace *both) {
  const es_lanes_invweights *own = &model->invweights;
  const int32_t *parents = es_mujoco_field(both, own->body_parentid);
  double *sums = es_mujoco_field(both, own->body_subtreemass);
  memcpy(sums, es_mujoco_field(both, own->body_mass), sizeof *sums * (size_t)model->nbody);
  for (int body = model->nbody - 1; body > 0; body--) sums[parents[body]] += sums[body];
}

void es_lanes_set_invweights(const es_lanes_model *model, void *mj_model, void *mj_data) {
  const es_lanes_invweights *own = &model->invweights;
  const es_mujoco_workspace *both = &(es_mujoco_workspace){.model = mj_model, .data = mj_data};
  sum_masses(model, both);
  own->library->mj_setState(mj_model, mj_data, es_mujoco_field(both, own->qpos0),
                            ES_MUJOCO_STATE_QPOS);
  own->library->mj_kinematics(mj_model, mj_data);
  own->library->mj_comPos(mj_model, mj_data);
  const double *cinert = es_mujoco_field(both, own->cinert),
               *cdof = es_mujoco_field(both, own->cdof);
  const double *armature = es_mujoco_field(both, own->dof_armature);
  const int32_t *parents = es_mujoco_field(both, own->dof_parentid);

  dof dofs[ES_LANES_MAX_DOFS];
  memset(dofs, 0, sizeof *dofs * (size_t)model->nv);
  for (int body = 1; body < model->nbody; body++) {
    if (own->last_dofs[body] >= 0)
      add_cinert(cinert + 10 * body, dofs[own->last_dofs[body]].inertia);
  }
  for (int i = model->nv - 1; i >= 0; i--) {
    eliminate(&dofs[i], cdof + 6 * i, armature[i], parents[i] < 0 ? NULL : &dofs[parents[i]]);
  }
  double *of_dofs = es_mujoco_field(both, own->dof_invweight0);
  for (int i = 0; i < model->nv; i++) {
    of_dofs[i] = invert(&dofs[i], cdof + 6 * i, parents[i] < 0 ? NULL : &dofs[parents[i]]);
  }
  share_means(model, of_dofs);

  const double *xipos = es_mujoco_field(both, own->xipos);
  const double *centers = es_mujoco_field(both, own->subtree_com);
  double *of_bodies = es_mujoco_field(both, own->body_invweight0);
  for (int body = 1; body < model->nbody; body++) {
    if (own->last_dofs[body] < 0) continue;
    const double *at = xipos + 3 * body, *center = centers + 3 * model->bodies[body].root;
    double r[3] = {at[0] - center[0], at[1] - center[1], at[2] - center[2]};
    weigh_body(dofs[own->last_dofs[body]].inertia, r, of_bodies + 2 * body);
  }
}
