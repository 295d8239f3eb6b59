// What a caller reads beside the state: sensors, and the fields of mjData that tasks use.
#ifndef ENVSCALE_LANES_PROBES_H
#define ENVSCALE_LANES_PROBES_H

#include <string.h>

#include "lanes/motors.h"
#include "lanes/pushes.h"

// One pass over the probes, at one state.
typedef struct reader {
  const es_lanes_model *model;
  const workspace *work;
  const es_lanes_job *job;
  const es_lanes_env *envs;
  int count;
  int centered_root;  // whose tree_center that is, or -1
  vec3 tree_center;
} reader;

// Adding zero removes the one trace that neighbours can leave: the sign of a zero.
INLINE void store_lane(const vec *values, int count, int lane, double *to) {
  for (int i = 0; i < count; i++) to[i] = values[i][lane] + 0.0;
}

INLINE double *output_of(const reader *self, const es_lanes_probe *probe, int lane) {
  const es_lanes_output *output = &self->job->outputs[probe->output];
  return output->values + (size_t)self->envs[lane].output_row * output->row_size + probe->offset;
}

INLINE void swap_slides(const es_lanes_model *model, vec *dofs) {
  if (SPACE == 3 || !model->swaps_slides) return;
  vec first = dofs[0];
  dofs[0] = dofs[1], dofs[1] = first;
}

INLINE vec3 in_world(const reader *self, vec3 point) {
  return add3(point, origin_of(&self->work->links[1].frame));
}

INLINE vec3 velocity_at(const reader *self, int link, vec3 point) {
  vec3 arm = sub3(point, base_origin(self->model, self->work, link));
  return motion_at(&self->work->links[link].frame.velocity, arm);
}

// Less gravity, as an accelerometer has it.
static vec3 acceleration_at(const reader *self, int link, vec3 point) {
  const link_state *state = &self->work->links[link];
  vec3 arm = sub3(point, base_origin(self->model, self->work, link));
  vec3 sum = add3(drift_at(&state->frame, arm), motion_at(&state->acceleration, arm));
  if (SPACE == 2) sum.y = -self->work->numbers.world->gravity.y;
  return sum;
}

INLINE vec3 mark_position(const reader *self, int mark) {
  int link = self->model->mark_links[mark];
  return locate(self->model, self->work, link, self->work->numbers.marks[mark].position);
}

static basis mark_axes(const reader *self, int mark) {
  const frame *carrier = &self->work->links[self->model->mark_links[mark]].frame;
  return axes_of(carrier, &self->work->numbers.marks[mark].axes);
}

// Joint by joint, since the axes do not tell which of its two signs MuJoCo's has.
static quaternion mark_orientation(const reader *self, int mark) {
  const es_lanes_link *links = self->model->links;
  quaternion product = self->work->numbers.marks[mark].orientation;
  for (int index = self->model->mark_links[mark]; index; index = links[index].parent) {
    const vec *qpos = &self->work->qpos[links[index].qpos];
    product = compose(turn_of(&links[index], &self->work->numbers.links[index], qpos), product);
  }
  return product;
}

INLINE vec3 body_center(const reader *self, int body) {
  int link = self->model->bodies[body].link;
  return locate(self->model, self->work, link, self->work->numbers.bodies[body].center);
}

// Of the centers' positions, or of their velocities.
static vec3 subtree_mean(const reader *self, int top, bool of_velocities) {
  vec3 sum = ZERO3, first = ZERO3;
  vec mass = ZERO;
  for (int body = top; body < self->model->bodies[top].subtree_end; body++) {
    vec3 each = body_center(self, body);
    if (of_velocities) each = velocity_at(self, self->model->bodies[body].link, each);
    if (body == top && !of_velocities) first = each;
    sum = mul_add3(each, self->work->numbers.bodies[body].mass, sum);
    mass += self->work->numbers.bodies[body].mass;
  }
  mask is_massless = below(mass, splat(1e-15));
  return choose3(is_massless, first, mul3(sum, 1 / mass));
}

// The point about which MuJoCo gives a body's cinert, cvel and cfrc_ext.
static vec3 tree_center(reader *self, int body) {
  int root = self->model->bodies[body].root;
  if (root != self->centered_root) self->tree_center = subtree_mean(self, root, false);
  self->centered_root = root;
  return self->tree_center;
}

static void find_cinert(reader *self, int index, vec to[10]) {
  const body_numbers *body = &self->work->numbers.bodies[index];
  basis axes = axes_of(&self->work->links[self->model->bodies[index].link].frame, &body->axes);
  vec3 arm = sub3(body_center(self, index), tree_center(self, index));
  vec3 moment = mul3(arm, body->mass);
  vec diagonal = dot(moment, arm), sum[6] = {diagonal, ZERO, diagonal, ZERO, ZERO, diagonal};
  add_outer(sum, mul3(moment, splat(-1)), arm);
  add_outer(sum, mul3(axes.x, body->moments.x), axes.x);
  add_outer(sum, mul3(axes.y, body->moments.y), axes.y);
  add_outer(sum, mul3(axes.z, body->moments.z), axes.z);
  store3(to, (vec3){sum[entry(0, 0)], sum[entry(1, 1)], sum[entry(2, 2)]});
  store3(to + 3, (vec3){sum[entry(0, 1)], sum[entry(0, 2)], sum[entry(1, 2)]});
  store3(to + 6, moment);
  to[9] = body->mass;
}

INLINE vec3 weigh_about(const basis *axes, vec3 moments, vec3 turning) {
  vec3 own = rotate_back(axes, turning);
  return rotate(axes, (vec3){own.x * moments.x, own.y * moments.y, own.z * moments.z});
}

// What a body's parent exerts on it: the torque about a point, or else the force.
static vec3 interaction(const reader *self, int top, vec3 about, bool is_torque) {
  vec3 force = ZERO3, torque = ZERO3;
  int end = self->model->bodies[top].subtree_end;
  for (int index = top; index < end; index++) {
    const body_numbers *body = &self->work->numbers.bodies[index];
    int link = self->model->bodies[index].link;
    const link_state *state = &self->work->links[link];
    basis axes = axes_of(&state->frame, &body->axes);
    vec3 center = body_center(self, index), spin = angular(&state->frame.velocity);
    vec3 spin_rate = add3(angular_drift(&state->frame), angular(&state->acceleration));
    vec3 own = mul3(acceleration_at(self, link, center), body->mass);
    force = add3(force, own);
    torque = add3(torque, weigh_about(&axes, body->moments, spin_rate));
    torque = cross_add(spin, weigh_about(&axes, body->moments, spin), torque);
    torque = cross_add(sub3(center, about), own, torque);
  }
  for (int number = 0; number < push_count(self->work); number++) {
    push each = push_number(self->model, self->work, number);
    for (int side = 0; side < 2; side++) {
      if (each.bodies[side] < top || each.bodies[side] >= end) continue;
      force = sub3(force, force_on(&each, side));
      torque = cross_add(force_on(&each, side), sub3(each.point, about), torque);
    }
  }
  return is_torque ? torque : force;
}

static void write_contact_forces(reader *self, const es_lanes_probe *probe) {
  for (int lane = 0; lane < self->count; lane++) {
    memset(output_of(self, probe, lane), 0, sizeof(double) * 6 * (size_t)self->model->body_count);
  }
  for (int number = 0; number < push_count(self->work); number++) {
    push each = push_number(self->model, self->work, number);
    for (int side = 0; side < 2; side++) {
      int body = each.bodies[side];
      if (body == 0) continue;
      vec wrench[6];
      store3(wrench, cross(sub3(each.point, tree_center(self, body)), force_on(&each, side)));
      store3(wrench + 3, force_on(&each, side));
      for (int lane = 0; lane < self->count; lane++) {
        if (!has_lane(each.is_there, lane)) continue;
        double *to = output_of(self, probe, lane) + 6 * body;
        for (int i = 0; i < 6; i++) to[i] += wrench[i][lane];
      }
    }
  }
}

INLINE int give3(vec *to, vec3 values) { return store3(to, values), 3; }
INLINE int give1(vec *to, vec value) { return *to = value, 1; }

INLINE vec3 seen_from(const reader *self, int mark, vec3 direction) {
  if (mark < 0) return direction;
  basis axes = mark_axes(self, mark);
  return rotate_back(&axes, direction);
}

// Like all that follow, it returns how many values it has put in `to`.
static int read_mark(const reader *self, const es_lanes_probe *probe, vec *to) {
  int mark = probe->subject, other = probe->other, link = self->model->mark_links[mark];
  vec3 position = mark_position(self, mark);
  vec3 spin = angular(&self->work->links[link].frame.velocity);
  switch (probe->reading) {
    case ES_LANES_FRAMEPOS:
      if (other < 0) return give3(to, in_world(self, position));
      return give3(to, seen_from(self, other, sub3(position, mark_position(self, other))));
    case ES_LANES_FRAMEQUAT: {
      quaternion own = mark_orientation(self, mark);
      if (other >= 0) own = compose(conjugate(mark_orientation(self, other)), own);
      return give1(to, own.w) + give3(to + 1, own.v);
    }
    case ES_LANES_FRAMELINVEL:
      return give3(to, velocity_at(self, link, position));
    case ES_LANES_FRAMEANGVEL:
      return give3(to, spin);
    case ES_LANES_VELOCIMETER:
      return give3(to, seen_from(self, mark, velocity_at(self, link, position)));
    case ES_LANES_GYRO:
      return give3(to, seen_from(self, mark, spin));
    case ES_LANES_ACCELEROMETER:
      return give3(to, seen_from(self, mark, acceleration_at(self, link, position)));
    case ES_LANES_FORCE:
    case ES_LANES_TORQUE: {
      vec3 load = interaction(self, other, position, probe->reading == ES_LANES_TORQUE);
      return give3(to, seen_from(self, mark, load));
    }
    default:
      break;
  }
  basis axes = mark_axes(self, mark);
  if (probe->reading == ES_LANES_TOUCH) {
    vec3 size = self->work->numbers.marks[mark].size;
    return give1(to,
                 sense_touch(self->model, self->work, other, position, &axes, size, probe->detail));
  }
  if (probe->reading == ES_LANES_FRAMEAXIS) {
    return give3(to, seen_from(self, other, (vec3[]){axes.x, axes.y, axes.z}[probe->detail]));
  }
  return give3(to, (vec3){axes.x.x, axes.y.x, axes.z.x}) +
         give3(to + 3, (vec3){axes.x.y, axes.y.y, axes.z.y}) +
         give3(to + 6, (vec3){axes.x.z, axes.y.z, axes.z.z});
}

static int give_dofs(const es_lanes_model *model, const vec *values, vec *to) {
  if (to != values) memcpy(to, values, sizeof(vec) * (size_t)model->dof_count);
  swap_slides(model, to);
  return model->dof_count;
}

static int read_probe(reader *self, const es_lanes_probe *probe, vec *to) {
  const es_lanes_model *model = self->model;
  const workspace *work = self->work;
  int subject = probe->subject, other = probe->other;
  switch (probe->reading) {
    case ES_LANES_SUBTREECOM:
      return give3(to, in_world(self, subtree_mean(self, subject, false)));
    case ES_LANES_SUBTREELINVEL:
      return give3(to, subtree_mean(self, subject, true));
    case ES_LANES_CINERT:
      return find_cinert(self, subject, to), 10;
    case ES_LANES_CVEL: {
      int link = model->bodies[subject].link;
      return give3(to, angular(&work->links[link].frame.velocity)) +
             give3(to + 3, velocity_at(self, link, tree_center(self, subject)));
    }
    case ES_LANES_TENDONPOS:
      return give1(to, tendon_length(model, work, subject, other));
    case ES_LANES_TENDONVEL:
      return give1(to, tendon_velocity(model, work, subject, other));
    case ES_LANES_CONTACT:
      return give1(to, count_contacts(model, work, subject, other));
    case ES_LANES_JOINTPOS:
      return give1(to, work->qpos[subject]);
    case ES_LANES_JOINTVEL:
      return give1(to, work->qvel[subject]);
    case ES_LANES_ACTUATORFRC:
      return give1(to, work->efforts[subject]);
    case ES_LANES_QACC:
      return give_dofs(model,
                       model->uses_rk4 && self->job->fresh_stage < ES_LANES_FORCES
                           ? work->rk4.mean_qacc
                           : work->qacc,
                       to);
    case ES_LANES_QFRC_ACTUATOR:
      return give_dofs(model, work->actuator_force, to);
    case ES_LANES_QFRC_CONSTRAINT:
      return find_constraint_forces(model, work, to), give_dofs(model, to, to);
    case ES_LANES_CFRC_EXT:
      return write_contact_forces(self, probe), 0;
    default:
      return read_mark(self, probe, to);
  }
}

// When a probe is read: at the first or the last evaluation of the last step, or after it.
enum { AT_FIRST = 1, AT_LAST = 2, AFTERWARDS = 4 };

INLINE int moment_of(const es_lanes_probe *probe, const es_lanes_job *job) {
  return probe->stage <= job->fresh_stage ? AFTERWARDS : probe->is_sensor ? AT_FIRST : AT_LAST;
}

// Counting contacts takes the search for them, which is part of finding the forces.
static bool reads_forces_afterwards(const es_lanes_model *model, const es_lanes_job *job) {
  for (int index = 0; index < model->probe_count; index++) {
    const es_lanes_probe *probe = &model->probes[index];
    if (probe->reading == ES_LANES_CONTACT && moment_of(probe, job) == AFTERWARDS) return true;
  }
  return job->fresh_stage == ES_LANES_FORCES;
}

static void read_probes(reader *self, int moments) {
  self->centered_root = -1;
  for (int index = 0; index < self->model->probe_count; index++) {
    const es_lanes_probe *probe = &self->model->probes[index];
    if (!(moment_of(probe, self->job) & moments)) continue;
    vec values[ES_LANES_MAX_DOFS];
    int count = read_probe(self, probe, values);
    for (int lane = 0; lane < self->count; lane++) {
      store_lane(values, count, lane, output_of(self, probe, lane));
    }
  }
}

#endif
