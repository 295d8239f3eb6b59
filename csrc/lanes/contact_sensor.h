// Touch sensors and contact sensors.
#ifndef ENVSCALE_LANES_CONTACT_SENSOR_H
#define ENVSCALE_LANES_CONTACT_SENSOR_H

#include "lanes/sensor_pass.h"

// MuJoCo's numbers: of a site's shape, of a contact sensor's reductions, and of its data's bits.
enum { SITE_SPHERE = 2, SITE_CAPSULE, SITE_ELLIPSOID, SITE_CYLINDER };
enum { REDUCE_NONE, REDUCE_MINDIST, REDUCE_MAXFORCE, REDUCE_NETFORCE };
enum { FOUND, FORCE, TORQUE, DIST, POS, NORMAL, TANGENT, LINVEL, ANGVEL, CONTACT_FIELDS };

// The points start + t * way. It is empty where `last` is below `first`.
typedef struct segment {
  vec3 start, way;
  vec first, last;  // of t
} segment;

INLINE segment within_slab(segment self, vec start, vec way, vec half_width) {
  vec slope = choose(below(magnitude(way), splat(1e-15)), splat(1e-15), way);
  vec one = (half_width - start) / slope, other = (-half_width - start) / slope;
  self.first = greater(self.first, lesser(one, other));
  self.last = lesser(self.last, greater(one, other));
  return self;
}

// Centered on the z axis, at `height`. A radius of zero makes `room` NaN, and the segment empty.
static segment within_ellipsoid(segment self, vec height, vec3 radii) {
  vec3 start = {self.start.x / radii.x, self.start.y / radii.y, (self.start.z - height) / radii.z};
  vec3 way = {self.way.x / radii.x, self.way.y / radii.y, self.way.z / radii.z};
  vec square = greater(dot(way, way), splat(1e-30)), nearest = -dot(start, way) / square;
  vec3 closest = mul_add3(way, nearest, start);
  vec room = 1 - dot(closest, closest), half = square_root(greater(room, ZERO) / square);
  mask meets = is_positive(room);
  self.first = only(meets, greater(self.first, nearest - half));
  self.last = choose(meets, lesser(self.last, nearest + half), splat(-1));
  return self;
}

INLINE mask has_points(segment self) { return ~below(self.last, self.first); }

// Whether the ray from a point meets a site's volume before `length`, which may be 0.
static mask meets_site(const sensor_pass *self, int site, vec3 point, vec3 way, double length) {
  basis axes = site_xmat(self, site);
  vec3 size = self->work->params.sites[site].size, round = {size.x, size.x, size.x};
  vec3 start = rotate_back(&axes, sub3(point, site_xpos(self, site)));
  segment ray = {start, rotate_back(&axes, way), ZERO, splat(length)};
  int type = self->model->sites[site].shape;
  if (type == SITE_SPHERE || type == SITE_ELLIPSOID) {
    return has_points(within_ellipsoid(ray, ZERO, type == SITE_SPHERE ? round : size));
  }
  if (type == SITE_CAPSULE || type == SITE_CYLINDER) {
    segment tube = within_ellipsoid(ray, ZERO, (vec3){size.x, size.x, splat(INFINITY)});
    mask meets = has_points(within_slab(tube, start.z, ray.way.z, size.y));
    if (type == SITE_CYLINDER) return meets;
    return meets | has_points(within_ellipsoid(ray, size.y, round)) |
           has_points(within_ellipsoid(ray, -size.y, round));
  }
  ray = within_slab(ray, start.x, ray.way.x, size.x);
  ray = within_slab(ray, start.y, ray.way.y, size.y);
  return has_points(within_slab(ray, start.z, ray.way.z, size.z));
}

// The normal forces of the contacts of a site's body whose outward ray meets the site.
static vec sense_touch(const sensor_pass *self, int site) {
  int body = self->model->sites[site].body;
  vec sum = ZERO;
  for (int number = 0; number < ncon(self->work); number++) {
    if (!is_on_link(self->model, self->work, number, self->model->bodies[body].link)) continue;
    solved_contact each = get_contact(self->model, self->work, number);
    vec sign = sign_for_bodies(&each, body, body + 1);
    mask counts = each.exists & is_positive(magnitude(sign)) &
                  meets_site(self, site, each.point, mul3(each.normal, -sign), INFINITY);
    sum += only(counts, dot(each.force, each.normal));
  }
  return sum;
}

typedef struct match {
  mask lanes;
  vec sign;  // -1 where the sensor's first side is the contact's second, else 1
} match;

INLINE mask is_on_side(const es_mujoco_contact_side *side, const solved_contact *each, int i) {
  return is_between(side->has_geoms ? each->geoms[i] : each->bodies[i], side->first, side->end);
}

// A quick test, before the contact is read.
INLINE bool may_match(const sensor_pass *self, const es_lanes_sensor *sensor, int number) {
  return sensor->refid <= 0 || is_on_link(self->model, self->work, number, sensor->refid);
}

INLINE match match_contact(const sensor_pass *self, const es_lanes_sensor *sensor,
                           const solved_contact *each) {
  const es_mujoco_contact_side *sides = sensor->sides;
  mask is_regular = is_on_side(&sides[0], each, 0) & is_on_side(&sides[1], each, 1);
  mask is_reversed = is_on_side(&sides[0], each, 1) & is_on_side(&sides[1], each, 0);
  mask lanes = each->exists & (is_regular | is_reversed);
  if (sensor->objid >= 0 && any(lanes)) {
    lanes &= meets_site(self, sensor->objid, each->point, ZERO3, 0);
  }
  return (match){lanes, choose(is_regular, splat(1), splat(-1))};
}

// What one slot of a sensor may hold. FOUND and DIST are only their x.
typedef struct contact_data {
  vec3 at[CONTACT_FIELDS];
} contact_data;

// Seen from the other side, the frame has turned half way about its last axis.
INLINE vec3 in_contact_frame(const basis *axes, vec3 a, vec sign) {
  vec3 own = rotate_back(axes, a);
  return (vec3){own.x, own.y, own.z * sign};
}

static contact_data describe(const sensor_pass *self, int number, const solved_contact *each,
                             vec sign) {
  const workspace *work = self->work;
  const int32_t *links = each->links;
  vec3 pos = in_world(self, each->point);
  contact_point point = {.normal = each->normal};
  if (each->slot) {
    point = each->slot->point;
  } else {
    point.dist = 2 * (pos.z - work->params.world->floor_height);
    point.tangent = direction_of(&work->links[links[1]].frame,
                                 work->params.floor_points[work->touching[number]].axis);
  }
  basis axes = contact_frame(&point);
  vec3 linvel =
      sub3(velocity_at(self, links[1], each->point), velocity_at(self, links[0], each->point));
  vec3 angvel = sub3(angular(&work->links[links[1]].frame.velocity),
                     angular(&work->links[links[0]].frame.velocity));
  return (contact_data){{
      [FORCE] = in_contact_frame(&axes, each->force, sign),
      [TORQUE] = in_contact_frame(&axes, each->torque, sign),
      [DIST] = {point.dist, ZERO, ZERO},
      [POS] = pos,
      [NORMAL] = mul3(axes.x, sign),
      [TANGENT] = mul3(axes.y, sign),
      [LINVEL] = in_contact_frame(&axes, mul3(linvel, each->side), sign),
      [ANGVEL] = in_contact_frame(&axes, mul3(angvel, each->side), sign),
  }};
}

// The sum in the world's axes, about the contacts' mean point, weighted by their forces.
static contact_data net_force(const sensor_pass *self, const es_lanes_sensor *sensor) {
  vec3 force = ZERO3, torque = ZERO3, center = ZERO3;
  vec weight = ZERO;
  for (int number = 0; number < ncon(self->work); number++) {
    if (!may_match(self, sensor, number)) continue;
    solved_contact each = get_contact(self->model, self->work, number);
    match found = match_contact(self, sensor, &each);
    if (!any(found.lanes)) continue;
    vec sign = only(found.lanes, found.sign);
    vec size = only(found.lanes, square_root(dot(each.force, each.force)));
    force = mul_add3(each.force, sign, force);
    torque = mul_add3(torque_about(&each, ZERO3), sign, torque);
    center = mul_add3(each.point, size, center);
    weight += size;
  }
  center = mul3(center, 1 / greater(weight, splat(1e-15)));
  return (contact_data){{
      [FORCE] = force,
      [TORQUE] = cross_add(force, center, torque),
      [POS] = choose3(is_positive(weight), in_world(self, center), ZERO3),
      [NORMAL] = {splat(1), ZERO, ZERO},
      [TANGENT] = {ZERO, splat(1), ZERO},
  }};
}

// Slots are filled by rising criterion, and then in the contacts' order.
typedef struct rank {
  vec criterion, number;
} rank;

INLINE mask precedes(rank a, rank b) {
  return below(a.criterion, b.criterion) |
         (~below(b.criterion, a.criterion) & below(a.number, b.number));
}

// The contact that follows `last`, whose rank it then takes. Lanes has MuJoCo's order only among
// those of the same two geoms, so a step falls back if any other tie decides what is read.
static contact_data next_contact(const sensor_pass *self, const es_lanes_sensor *sensor,
                                 rank *last) {
  contact_data best = {0};
  rank best_rank = {splat(INFINITY), ZERO};
  vec best_geoms = ZERO;
  mask is_undecided = NO_LANES;
  for (int number = 0; number < ncon(self->work); number++) {
    if (!may_match(self, sensor, number)) continue;
    solved_contact each = get_contact(self->model, self->work, number);
    match found = match_contact(self, sensor, &each);
    if (!any(found.lanes)) continue;
    contact_data own = describe(self, number, &each, found.sign);
    rank own_rank = {ZERO, splat(number)};
    if (sensor->reduce == REDUCE_MINDIST) own_rank.criterion = own.at[DIST].x;
    if (sensor->reduce == REDUCE_MAXFORCE) own_rank.criterion = -dot(each.force, each.force);
    mask is_left = found.lanes & precedes(*last, own_rank);
    mask is_better = is_left & precedes(own_rank, best_rank), differs = NO_LANES;
    for (int field = 0; field < CONTACT_FIELDS; field++) {
      if (!(sensor->intprm >> field & 1)) continue;
      vec3 gap = sub3(own.at[field], best.at[field]);
      differs |= is_positive(dot(gap, gap));
      best.at[field] = choose3(is_better, own.at[field], best.at[field]);
    }
    vec geoms = mul_add(each.geoms[0], splat(0x1p26), each.geoms[1]);
    mask is_tied = is_left & ~below(best_rank.criterion, own_rank.criterion);
    is_undecided |= is_tied & differs & is_positive(magnitude(geoms - best_geoms));
    is_undecided &= ~is_better;
    best_geoms = choose(is_better, geoms, best_geoms);
    best_rank.criterion = choose(is_better, own_rank.criterion, best_rank.criterion);
    best_rank.number = choose(is_better, own_rank.number, best_rank.number);
  }
  self->work->fallback |= is_undecided;
  *last = best_rank;
  return best;
}

static void write_contact_sensor(const sensor_pass *self, const es_lanes_sensor *sensor) {
  vec count = ZERO;
  for (int number = 0; number < ncon(self->work); number++) {
    if (!may_match(self, sensor, number)) continue;
    solved_contact each = get_contact(self->model, self->work, number);
    count += only(match_contact(self, sensor, &each).lanes, splat(1));
  }
  if (sensor->cutoff > 0) count = lesser(count, splat(sensor->cutoff));
  bool sums = sensor->reduce == REDUCE_NETFORCE;
  rank last = {splat(-INFINITY), ZERO};
  contact_data data;
  for (int slot = 0, at = 0; slot < sensor->slot_count; slot++) {
    mask is_filled = sums && slot > 0 ? NO_LANES : below(splat(slot), count);
    bool has_data = sensor->intprm != 1 << FOUND && any(is_filled);
    if (has_data) data = sums ? net_force(self, sensor) : next_contact(self, sensor, &last);
    for (int field = 0; field < CONTACT_FIELDS; field++) {
      if (!(sensor->intprm >> field & 1)) continue;
      vec values[3] = {count, ZERO, ZERO};
      if (field != FOUND && has_data) store3(values, data.at[field]);
      int size = field == FOUND || field == DIST ? 1 : 3;
      for (int i = 0; i < size; i++) values[i] = only(is_filled, values[i]);
      for (int lane = 0; lane < self->count; lane++) {
        store_lane(values, size, lane, output_of(self, sensor, lane) + at);
      }
      at += size;
    }
  }
}

#endif
