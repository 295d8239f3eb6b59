// What a caller reads beside the state: sensors, and the fields of mjData that tasks use.
#ifndef ENVSCALE_LANES_SENSOR_H
#define ENVSCALE_LANES_SENSOR_H

#include "lanes/contact_sensor.h"

INLINE quaternion site_xquat(const sensor_pass *self, int site) {
  quaternion own = self->work->params.sites[site].orientation;
  return orient(self->model, self->work, self->model->sites[site].link, own);
}

INLINE vec3 body_xipos(const sensor_pass *self, int body) {
  int link = self->model->bodies[body].carrier;
  return locate(self->model, self->work, link, self->work->params.bodies[body].center);
}

// Of the centers' positions, or of their velocities.
static vec3 subtree_mean(const sensor_pass *self, int top, bool of_velocities) {
  vec3 sum = ZERO3, first = ZERO3;
  vec mass = ZERO;
  for (int body = top; body < self->model->bodies[top].subtree_end; body++) {
    vec3 each = body_xipos(self, body);
    if (of_velocities) each = velocity_at(self, self->model->bodies[body].carrier, each);
    if (body == top && !of_velocities) first = each;
    sum = mul_add3(each, self->work->params.bodies[body].mass, sum);
    mass += self->work->params.bodies[body].mass;
  }
  mask is_massless = below(mass, splat(1e-15));
  return choose3(is_massless, first, mul3(sum, 1 / mass));
}

// The point about which MuJoCo gives a body's cinert, cvel and cfrc_ext.
static vec3 tree_com(sensor_pass *self, int body) {
  int root = self->model->bodies[body].root;
  if (root != self->com_root) self->tree_com = subtree_mean(self, root, false);
  self->com_root = root;
  return self->tree_com;
}

static void find_cinert(sensor_pass *self, int index, vec to[10]) {
  const body_params *body = &self->work->params.bodies[index];
  basis axes = axes_of(&self->work->links[self->model->bodies[index].carrier].frame, &body->axes);
  vec3 arm = sub3(body_xipos(self, index), tree_com(self, index));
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

INLINE vec3 apply_inertia(const basis *axes, vec3 moments, vec3 angular_motion) {
  vec3 own = rotate_back(axes, angular_motion);
  return rotate(axes, (vec3){own.x * moments.x, own.y * moments.y, own.z * moments.z});
}

// About the subtree's center of mass.
static vec3 subtree_angmom(const sensor_pass *self, int top) {
  vec3 sum = ZERO3, about = subtree_mean(self, top, false);
  for (int index = top; index < self->model->bodies[top].subtree_end; index++) {
    const body_params *body = &self->work->params.bodies[index];
    int link = self->model->bodies[index].carrier;
    const frame *carrier = &self->work->links[link].frame;
    basis axes = axes_of(carrier, &body->axes);
    vec3 center = body_xipos(self, index);
    sum = add3(sum, apply_inertia(&axes, body->moments, angular(&carrier->velocity)));
    sum = cross_add(sub3(center, about), mul3(velocity_at(self, link, center), body->mass), sum);
  }
  return sum;
}

INLINE vec3 angular_acceleration(const link_state *state) {
  return add3(angular_bias(&state->frame), angular(&state->acceleration));
}

// What a body's parent exerts on it: the torque about a point, or else the force.
static vec3 interaction(const sensor_pass *self, int top, vec3 about, bool is_torque) {
  vec3 force = ZERO3, torque = ZERO3;
  int end = self->model->bodies[top].subtree_end;
  for (int index = top; index < end; index++) {
    const body_params *body = &self->work->params.bodies[index];
    int link = self->model->bodies[index].carrier;
    const link_state *state = &self->work->links[link];
    basis axes = axes_of(&state->frame, &body->axes);
    vec3 center = body_xipos(self, index), omega = angular(&state->frame.velocity);
    vec3 own = mul3(acceleration_at(self, link, center), body->mass);
    if (index < self->work->pushed_end) {
      applied_wrench applied = xfrc_applied(self->work, index);
      own = sub3(own, applied.force), torque = sub3(torque, applied.torque);
    }
    force = add3(force, own);
    torque = add3(torque, apply_inertia(&axes, body->moments, angular_acceleration(state)));
    torque = cross_add(omega, apply_inertia(&axes, body->moments, omega), torque);
    torque = cross_add(sub3(center, about), own, torque);
  }
  for (int number = 0; number < ncon(self->work); number++) {
    solved_contact each = get_contact(self->model, self->work, number);
    vec sign = -sign_for_bodies(&each, top, end);
    force = mul_add3(each.force, sign, force);
    torque = mul_add3(torque_about(&each, about), sign, torque);
  }
  for (int index = 0; index < self->model->constraint_count; index++) {
    const es_lanes_constraint *each = &self->model->constraints[index];
    for (int side = 0; side < 2 && has_anchors(each); side++) {
      if (each->bodies[side] < top || each->bodies[side] >= end) continue;
      applied_wrench own = anchor_wrench(self->model, self->work, index, side, about);
      force = sub3(force, own.force);
      torque = sub3(torque, own.torque);
    }
  }
  return is_torque ? torque : force;
}

static void write_contact_forces(sensor_pass *self, const es_lanes_sensor *sensor) {
  for (int lane = 0; lane < self->count; lane++) {
    memset(output_of(self, sensor, lane), 0, sizeof(double) * 6 * (size_t)self->model->nbody);
  }
  for (int body = self->work->first_pushed; body < self->work->pushed_end; body++) {
    applied_wrench own = xfrc_applied(self->work, body);
    vec3 arm = sub3(body_xipos(self, body), tree_com(self, body));
    vec wrench[6];
    store3(wrench, cross_add(arm, own.force, own.torque)), store3(wrench + 3, own.force);
    for (int lane = 0; lane < self->count; lane++) {
      store_lane(wrench, 6, lane, output_of(self, sensor, lane) + 6 * body);
    }
  }
  for (int index = 0; index < self->model->constraint_count; index++) {
    const es_lanes_constraint *each = &self->model->constraints[index];
    for (int side = 0; side < 2 && has_anchors(each); side++) {
      int body = each->bodies[side];
      if (body == 0) continue;
      applied_wrench own =
          anchor_wrench(self->model, self->work, index, side, tree_com(self, body));
      vec wrench[6];
      store3(wrench, own.torque), store3(wrench + 3, own.force);
      for (int lane = 0; lane < self->count; lane++) {
        double *to = output_of(self, sensor, lane) + 6 * body;
        for (int i = 0; i < 6; i++) to[i] += wrench[i][lane];
      }
    }
  }
  for (int number = 0; number < ncon(self->work); number++) {
    solved_contact each = get_contact(self->model, self->work, number);
    for (int side = 0; side < 2; side++) {
      vec wrench[6] = {0};
      for (int lane = 0, last_body = 0; lane < self->count; lane++) {
        int body = (int)each.bodies[side][lane];
        if (!body || !has_lane(each.exists, lane)) continue;
        if (body != last_body) {
          store3(wrench, torque_about(&each, tree_com(self, last_body = body)));
          store3(wrench + 3, each.force);
        }
        double *to = output_of(self, sensor, lane) + 6 * body;
        for (int i = 0; i < 6; i++) to[i] += side ? wrench[i][lane] : -wrench[i][lane];
      }
    }
  }
}

INLINE int put3(vec *to, vec3 values) { return store3(to, values), 3; }
INLINE int put1(vec *to, vec value) { return *to = value, 1; }

INLINE vec3 seen_from(const sensor_pass *self, int site, vec3 direction) {
  if (site < 0) return direction;
  basis axes = site_xmat(self, site);
  return rotate_back(&axes, direction);
}

// Like all that follow, it returns how many values it has put in `to`.
static int read_site(const sensor_pass *self, const es_lanes_sensor *sensor, vec *to) {
  int site = sensor->objid, refid = sensor->refid, link = self->model->sites[site].link;
  vec3 position = site_xpos(self, site);
  vec3 omega = angular(&self->work->links[link].frame.velocity);
  switch (sensor->type) {
    case ES_LANES_FRAMEPOS:
      if (refid < 0) return put3(to, in_world(self, position));
      return put3(to, seen_from(self, refid, sub3(position, site_xpos(self, refid))));
    case ES_LANES_FRAMEQUAT: {
      quaternion own = site_xquat(self, site);
      if (refid >= 0) own = compose(conjugate(site_xquat(self, refid)), own);
      return put1(to, own.w) + put3(to + 1, own.v);
    }
    case ES_LANES_FRAMELINVEL: {
      vec3 own = velocity_at(self, link, position);
      if (refid >= 0) own = sub3(own, velocity_at(self, self->model->sites[refid].link, position));
      return put3(to, seen_from(self, refid, own));
    }
    case ES_LANES_FRAMEANGVEL:
      if (refid >= 0) {
        omega =
            sub3(omega, angular(&self->work->links[self->model->sites[refid].link].frame.velocity));
      }
      return put3(to, seen_from(self, refid, omega));
    case ES_LANES_FRAMELINACC:
      return put3(to, acceleration_at(self, link, position));
    case ES_LANES_FRAMEANGACC:
      return put3(to, angular_acceleration(&self->work->links[link]));
    case ES_LANES_MAGNETOMETER:
      return put3(to, seen_from(self, site, self->work->params.world->magnetic));
    case ES_LANES_VELOCIMETER:
      return put3(to, seen_from(self, site, velocity_at(self, link, position)));
    case ES_LANES_GYRO:
      return put3(to, seen_from(self, site, omega));
    case ES_LANES_ACCELEROMETER:
      return put3(to, seen_from(self, site, acceleration_at(self, link, position)));
    case ES_LANES_TOUCH:
      return put1(to, sense_touch(self, site));
    case ES_LANES_FORCE:
    case ES_LANES_TORQUE: {
      int body = self->model->sites[site].body;
      vec3 load = interaction(self, body, position, sensor->type == ES_LANES_TORQUE);
      return put3(to, seen_from(self, site, load));
    }
    default:
      break;
  }
  basis axes = site_xmat(self, site);
  if (sensor->type == ES_LANES_FRAMEAXIS) {
    return put3(to, seen_from(self, refid, (vec3[]){axes.x, axes.y, axes.z}[sensor->intprm]));
  }
  return put3(to, (vec3){axes.x.x, axes.y.x, axes.z.x}) +
         put3(to + 3, (vec3){axes.x.y, axes.y.y, axes.z.y}) +
         put3(to + 6, (vec3){axes.x.z, axes.y.z, axes.z.z});
}

static int put_dofs(const es_lanes_model *model, const vec *values, vec *to) {
  if (to != values) memcpy(to, values, sizeof(vec) * (size_t)model->nv);
  swap_slides(model, to);
  return model->nv;
}

typedef struct limit_state {
  vec depth;  // of its margin; positive where it has a row
  vec speed, force;
} limit_state;

INLINE limit_state limit_of(vec position, vec speed, const vec range[2], vec margin, vec force) {
  vec above = position - range[0], under = range[1] - position;
  return (limit_state){margin - lesser(above, under), choose(below(above, under), speed, -speed),
                       force};
}

// All zero if the model has no such limit.
static limit_state find_limit_state(const es_lanes_model *model, const workspace *work, int type,
                                    int id) {
  if (!type && model->links[id].is_limited) {
    const link_params *own = &work->params.links[id];
    return limit_of(work->qpos[model->links[id].qpos], work->qvel[model->links[id].dof], own->range,
                    own->limit.margin, force_of(&work->links[id].limit));
  }
  for (int index = 0; type && index < model->constraint_count; index++) {
    const es_lanes_constraint *each = &model->constraints[index];
    if ((int)each->type != type || each->id != id) continue;
    const constraint_params *own = &work->params.constraints[index];
    int first_row = work->first_rows[index];
    vec force =
        first_row < work->first_rows[index + 1] ? force_of(&work->coupled[first_row].row) : ZERO;
    if (type == ES_LANES_TENDON_LIMIT) {
      const int32_t *wraps = each->wraps[0];
      return limit_of(tendon_length(model, work, wraps[0], wraps[1]),
                      tendon_velocity(model, work, wraps[0], wraps[1]), own->range,
                      own->solver.margin, force);
    }
    const es_lanes_link *link = &model->links[each->links[0]];
    vec3 rotation = rotation_vector(unit_quaternion(&work->qpos[link->qpos]));
    vec angle = square_root(dot(rotation, rotation));
    vec speed = dot(rotation, load3(&work->qvel[link->dof])) / greater(angle, splat(1e-15));
    return (limit_state){own->solver.margin - (own->range[1] - angle), -speed, force};
  }
  return (limit_state){ZERO, ZERO, ZERO};
}

static vec read_actuator(const sensor_pass *self, es_lanes_sensor_type type, int index) {
  int first = self->model->actuators[index].first_wrap,
      end = self->model->actuators[index].wrap_end;
  vec value = type == ES_LANES_ACTUATORPOS ? tendon_length(self->model, self->work, first, end)
                                           : tendon_velocity(self->model, self->work, first, end);
  return value * self->work->params.actuators[index].gear;
}

static vec force_on_tendon(const sensor_pass *self, int first_wrap) {
  vec sum = ZERO;
  for (int i = 0; i < self->model->nu; i++) {
    if (self->model->actuators[i].first_wrap == first_wrap) sum += self->work->actuator_force[i];
  }
  return sum;
}

static int read_sensor(sensor_pass *self, const es_lanes_sensor *sensor, vec *to) {
  const es_lanes_model *model = self->model;
  const workspace *work = self->work;
  int objid = sensor->objid, refid = sensor->refid;
  switch (sensor->type) {
    case ES_LANES_SUBTREECOM:
      return put3(to, in_world(self, subtree_mean(self, objid, false)));
    case ES_LANES_SUBTREELINVEL:
      return put3(to, subtree_mean(self, objid, true));
    case ES_LANES_SUBTREEANGMOM:
      return put3(to, subtree_angmom(self, objid));
    case ES_LANES_CINERT:
      return find_cinert(self, objid, to), 10;
    case ES_LANES_CVEL: {
      int link = model->bodies[objid].carrier;
      return put3(to, angular(&work->links[link].frame.velocity)) +
             put3(to + 3, velocity_at(self, link, tree_com(self, objid)));
    }
    case ES_LANES_TENDONPOS:
      return put1(to, tendon_length(model, work, objid, refid));
    case ES_LANES_TENDONVEL:
      return put1(to, tendon_velocity(model, work, objid, refid));
    case ES_LANES_CONTACT:
      return write_contact_sensor(self, sensor), 0;
    case ES_LANES_JOINTPOS:
      return put1(to, work->qpos[objid]);
    case ES_LANES_JOINTVEL:
      return put1(to, work->qvel[objid]);
    case ES_LANES_JOINTACTFRC:
      return put1(to, work->qfrc_actuator[objid]);
    case ES_LANES_LIMITPOS:
    case ES_LANES_LIMITVEL:
    case ES_LANES_LIMITFRC: {
      limit_state limit = find_limit_state(model, work, sensor->intprm, objid);
      vec values[] = {-limit.depth, limit.speed, limit.force};
      return put1(to, only(is_positive(limit.depth), values[sensor->type - ES_LANES_LIMITPOS]));
    }
    case ES_LANES_BALLQUAT: {
      quaternion own = unit_quaternion(&work->qpos[objid]);
      return put1(to, own.w) + put3(to + 1, own.v);
    }
    case ES_LANES_BALLANGVEL:
      return put3(to, load3(&work->qvel[objid]));
    case ES_LANES_TENDONACTFRC:
      return put1(to, force_on_tendon(self, objid));
    case ES_LANES_ACTUATORPOS:
    case ES_LANES_ACTUATORVEL:
      return put1(to, read_actuator(self, sensor->type, objid));
    case ES_LANES_ACTUATORFRC:
      return put1(to, work->actuator_force[objid]);
    case ES_LANES_QACC:
      return put_dofs(model,
                      model->uses_rk4 && self->job->fresh_stage < ES_LANES_STAGE_ACC
                          ? work->rk4.mean_qacc
                          : work->qacc,
                      to);
    case ES_LANES_QFRC_ACTUATOR:
      return put_dofs(model, work->qfrc_actuator, to);
    case ES_LANES_QFRC_CONSTRAINT:
      return find_constraint_forces(model, work, to), put_dofs(model, to, to);
    case ES_LANES_CFRC_EXT:
      return write_contact_forces(self, sensor), 0;
    default:
      return read_site(self, sensor, to);
  }
}

// When a sensor is read: at the first or the last evaluation of the last step, or after it.
enum { AT_FIRST = 1, AT_LAST = 2, AFTERWARDS = 4 };

INLINE int moment_of(const es_lanes_sensor *sensor, const es_lanes_job *job) {
  if (sensor->type == ES_LANES_QFRC_ACTUATOR && job->has_fresh_actuation) return AFTERWARDS;
  return sensor->stage <= job->fresh_stage ? AFTERWARDS
         : sensor->in_sensordata           ? AT_FIRST
                                           : AT_LAST;
}

// Counting contacts takes the search for them, which is part of finding the forces.
static bool reads_forces_afterwards(const es_lanes_model *model, const es_lanes_job *job) {
  for (int index = 0; index < model->sensor_count; index++) {
    const es_lanes_sensor *sensor = &model->sensors[index];
    if (sensor->type == ES_LANES_CONTACT && moment_of(sensor, job) == AFTERWARDS) return true;
  }
  return job->fresh_stage == ES_LANES_STAGE_ACC;
}

static void read_sensors(sensor_pass *self, int moments) {
  self->com_root = -1;
  list_contacts(self->work);
  for (int index = 0; index < self->model->sensor_count; index++) {
    const es_lanes_sensor *sensor = &self->model->sensors[index];
    if (!(moment_of(sensor, self->job) & moments)) continue;
    vec values[ES_LANES_MAX_DOFS];
    int count = read_sensor(self, sensor, values);
    for (int i = 0; RARELY(sensor->cutoff > 0) && i < count; i++) {
      values[i] = clamp(values[i], (vec[]){splat(-sensor->cutoff), splat(sensor->cutoff)});
    }
    for (int lane = 0; lane < self->count; lane++) {
      store_lane(values, count, lane, output_of(self, sensor, lane));
    }
  }
}

#endif
