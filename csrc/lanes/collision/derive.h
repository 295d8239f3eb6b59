// The part of params.c that derives geoms' shapes and bounds, and mixes their contact parameters
// ("Contact parameters" under "Modeling" in MuJoCo's manual).
#ifndef ENVSCALE_LANES_COLLISION_DERIVE_H
#define ENVSCALE_LANES_COLLISION_DERIVE_H

#include "lanes/collision/narrow.h"

enum { mjFRICMIX_GEOMETRIC = 1, mjFRICMIX_MIN = 2, mjSOLMIX_SERIES = 1 };

// So that rounding in a quick test never lets a neighbour decide whether a lane has a contact.
static const double SPARE = 1e-6;
// A contact's D, over the mass that it moves, grows as 1 / friction^2. Past this, rounding decides
// the sixth digit of the accelerations, and only MuJoCo itself gives MuJoCo's.
static const double STIFFEST_CONTACT = 1e7;

_Static_assert(sizeof(shape) == ES_LANES_SHAPE_SIZE * sizeof(vec), "the terrain keeps shapes");

static shape derive_shape(const derivation *self, int id) {
  const es_lanes_fields *mj = &self->mj;
  site_params frame = geom_frame(self, id);
  vec3 size = load(mj->geom_size + 3 * id);
  refuse_if(self, least(size) < 0, "a negative size", "geom_size", id);
  refuse_if(self, mj->geom_type[id] == mjGEOM_BOX && least(size) == 0, "a flat box", "geom_size",
            id);
  shape to = {.position = frame.position,
              .axes = frame.axes,
              .size = size,
              .box_size = size,
              .rbound = mj->geom_rbound[id],
              .id = id,
              .body = mj->geom_bodyid[id]};
  int type = mj->geom_type[id];
  if (type == mjGEOM_SPHERE || type == mjGEOM_CAPSULE) {
    to.box_size = (vec3){0, 0, type == mjGEOM_CAPSULE ? size.y : 0};
    to.box_radius = size.x;
  } else if (type == mjGEOM_CYLINDER) {
    to.box_size = (vec3){size.x, size.x, size.y};
  } else if (type == mjGEOM_MESH || type == mjGEOM_HFIELD) {
    to.box_center = load(mj->geom_aabb + 6 * id);
    to.box_size = load(mj->geom_aabb + 6 * id + 3);
  }
  return to;
}

static geom_params derive_geom(const derivation *self, int id) {
  shape own = derive_shape(self, id);
  int type = self->mj.geom_type[id], axis = 2;
  if (type == mjGEOM_PLANE) {
    return (geom_params){.center = own.position, .half = own.axes.z, .shape = own};
  }
  double radius = own.size.x;
  if (type != mjGEOM_SPHERE && type != mjGEOM_CAPSULE && type != mjGEOM_CYLINDER) {
    axis = own.box_size.y > own.box_size.x;
    if (own.box_size.z > along(own.box_size, axis)) axis = 2;
    radius = hypot(along(own.box_size, (axis + 1) % 3), along(own.box_size, (axis + 2) % 3));
  }
  vec3 half = scale(axis_of(own.axes, axis), along(own.box_size, axis));
  double square = dot(half, half);
  return (geom_params){.center = add(own.position, rotate(own.axes, own.box_center)),
                       .half = half,
                       .radius = radius,
                       .reach = radius + SPARE,
                       .inverse_square = square ? 1 / square : 0,
                       .shape = own};
}

static void bound_by_box(geom_params *geom) {
  geom->half = (vec3){0};
  for (int i = 0; i < 3; i++) {
    vec3 arm = scale(axis_of(geom->shape.axes, i), along(geom->shape.box_size, i));
    geom->half = add(geom->half, (vec3){fabs(arm.x), fabs(arm.y), fabs(arm.z)});
  }
  geom->radius = 0;
  geom->reach = SPARE;
}

static double harmonic_mean(double a, double b) { return a && b ? 2 * a * b / (a + b) : 0; }

// As two springs, one after the other.
static void mix_solref_in_series(const double *first, const double *second, double to[mjNREF]) {
  double k[2], b[2];
  for (int i = 0; i < 2; i++) {
    const double *solref = i ? second : first;
    k[i] = solref[0] > 0 ? pow(solref[0] * solref[1], -2) : -solref[0];
    b[i] = solref[0] > 0 ? 2 / solref[0] : -solref[1];
  }
  double stiffness = harmonic_mean(k[0], k[1]);
  double damping = k[0] ? b[1] : k[1] ? b[0] : harmonic_mean(b[0], b[1]);
  if (stiffness) {
    damping =
        sqrt(stiffness) * (k[1] * b[0] / sqrt(k[0]) + k[0] * b[1] / sqrt(k[1])) / (k[0] + k[1]);
  }
  bool is_direct = first[0] <= 0 || second[0] <= 0 || !stiffness || !damping;
  to[0] = is_direct ? -stiffness : 2 / damping;
  to[1] = is_direct ? -damping : damping / (2 * sqrt(stiffness));
}

static double mix_friction(int fricmix, double a, double b) {
  if (fricmix == mjFRICMIX_GEOMETRIC) return sqrt(a * b);
  return fricmix == mjFRICMIX_MIN ? fmin(a, b) : fmax(a, b);
}

// As in mjContact.
typedef struct contact_values {
  double margin, gap, friction[5], solref[mjNREF], solimp[mjNIMP];
} contact_values;

static bool has_contact_sensor(const es_lanes_model *model) {
  for (int i = 0; i < model->sensor_count; i++) {
    if (model->sensors[i].type == ES_LANES_CONTACT) return true;
  }
  return false;
}

// With a gap or a negative margin, MuJoCo has contacts without a force, which lanes leaves out. A
// contact sensor would count them.
static void check_gap(const derivation *self, const contact_values *values, const char *gap_field,
                      const char *margin_field, int row) {
  refuse_if(self, values->gap < 0, "a negative gap", gap_field, row);
  refuse_if(self, values->gap > 0 && has_contact_sensor(self->model),
            "a contact sensor, and contacts with a gap", gap_field, row);
  refuse_if(self, values->margin < 0 && has_contact_sensor(self->model),
            "a contact sensor, and a negative margin", margin_field, row);
}

static contact_values listed_values(const derivation *self, int pair) {
  const es_lanes_fields *mj = &self->mj;
  contact_values to = {.margin = mj->pair_margin[pair], .gap = mj->pair_gap[pair]};
  memcpy(to.friction, mj->pair_friction + 5 * pair, sizeof to.friction);
  memcpy(to.solref, mj->pair_solref + mjNREF * pair, sizeof to.solref);
  memcpy(to.solimp, mj->pair_solimp + mjNIMP * pair, sizeof to.solimp);
  check_gap(self, &to, "pair_gap", "pair_margin", pair);
  return to;
}

static contact_values geom_values(const derivation *self, int id) {
  const es_lanes_fields *mj = &self->mj;
  const double *friction = mj->geom_friction + 3 * id;
  contact_values to = {
      .margin = mj->geom_margin[id],
      .gap = mj->geom_gap[id],
      .friction = {friction[0], friction[0], friction[1], friction[2], friction[2]}};
  memcpy(to.solref, mj->geom_solref + mjNREF * id, sizeof to.solref);
  memcpy(to.solimp, mj->geom_solimp + mjNIMP * id, sizeof to.solimp);
  check_gap(self, &to, "geom_gap", "geom_margin", id);
  refuse_if(self, least(load(friction)) < 0, "negative friction", "geom_friction", id);
  refuse_if(self, (to.solref[0] > 0) != (to.solref[1] > 0), "a solref of mixed signs",
            "geom_solref", id);
  return to;
}

static contact_values mixed_values(const derivation *self, const int32_t geoms[2]) {
  contact_values a = geom_values(self, geoms[0]), b = geom_values(self, geoms[1]);
  int32_t first = self->mj.geom_priority[geoms[0]], second = self->mj.geom_priority[geoms[1]];
  contact_values to = first > second ? a : b;
  to.margin = a.margin + b.margin;
  to.gap = a.gap + b.gap;
  if (first != second) return to;
  for (int i = 0; i < 5; i++) {
    to.friction[i] = mix_friction(self->model->fricmix, a.friction[i], b.friction[i]);
  }
  bool is_direct = a.solref[0] <= 0 || b.solref[0] <= 0;
  for (int i = 0; i < mjNREF; i++) {
    to.solref[i] = is_direct ? fmin(a.solref[i], b.solref[i]) : (a.solref[i] + b.solref[i]) / 2;
  }
  for (int i = 0; i < mjNIMP; i++) to.solimp[i] = (a.solimp[i] + b.solimp[i]) / 2;
  if (self->model->solmix != mjSOLMIX_SERIES) return to;
  mix_solref_in_series(a.solref, b.solref, to.solref);
  for (int i = 0; i < 2; i++)
    to.solimp[i] = harmonic_mean(fmax(a.solimp[i], 0), fmax(b.solimp[i], 0));
  return to;
}

// A contact without friction has that many `rows`, which share its force.
static pair_params derive_contact(const derivation *self, const es_lanes_contact *contact,
                                  int rows) {
  const int32_t *bodies = self->mj.geom_bodyid, *geoms = contact->geoms;
  bool is_listed = contact->pair >= 0;
  contact_values values =
      is_listed ? listed_values(self, contact->pair) : mixed_values(self, geoms);
  double invweight = self->mj.body_invweight0[2 * bodies[geoms[0]]] +
                     self->mj.body_invweight0[2 * bodies[geoms[1]]];
  contact_params to = {0};
  for (int k = 0; k < contact->dim - 1; k++) to.friction[k] = fmax(values.friction[k], mjMINMU);
  double mu = self->model->is_elliptic ? 0 : to.friction[0];
  double softening = mu ? (1 + mu * mu) * 2 * (mu * mu) / self->model->impratio : rows;
  to.solver = derive_solver(self, values.margin, values.solref, values.solimp,
                            invweight * softening, is_listed ? "pair_solref" : "geom_solref",
                            is_listed ? contact->pair : geoms[1]);
  double d = to.solver.dmin + fmax(to.solver.dspan, 0);
  to.falls_back = d / (1 - d) > STIFFEST_CONTACT * softening;
  return (pair_params){fmax(values.margin, 0) + SPARE, values.margin + values.gap, to};
}

static void derive_floor_point(const derivation *self, int index, link_params *link) {
  const es_lanes_floor_point *point = &self->model->floor_points[index];
  floor_point_params *to = &self->to.floor_points[index];
  int id = point->contact.geoms[1];
  geom_params geom = derive_geom(self, id);
  to->contact = derive_contact(self, &point->contact, 4).contact;
  refuse_if(self, to->contact.friction[0] != to->contact.friction[1],
            "anisotropic friction on the floor in one env alone", "pair_friction",
            point->contact.pair);
  if (point->is_corner) {
    vec3 size = geom.shape.size, signs = load(point->signs);
    vec3 corner = {size.x * signs.x, size.y * signs.y, size.z * signs.z};
    to->center = add(geom.center, rotate(geom.shape.axes, corner));
    to->middle = geom.center;
  } else {
    to->center = add(geom.center, scale(geom.half, point->signs[0]));
    to->radius = geom.radius;
    to->axis = scale(geom.shape.axes.z, self->mj.geom_type[id] == mjGEOM_CAPSULE);
    refuse_if(self, self->model->is_planar && fabs(to->axis.y) > 100 * ROUNDING,
              "a capsule that leans out of its robot's plane", "geom_quat", id);
  }
  double distance = sqrt(dot(to->center, to->center));
  link->rbound = fmax(link->rbound, distance + to->radius + to->contact.solver.margin + SPARE);
}

// A sphere around the geoms that follow it.
static void derive_bound(geom_params *bound, int member_count) {
  const geom_params *end = bound + 1 + member_count;
  for (const geom_params *member = bound + 1; member < end; member++) {
    bound->center = add(bound->center, scale(member->center, 1.0 / member_count));
  }
  for (const geom_params *member = bound + 1; member < end; member++) {
    for (int sign = -1; sign <= 1; sign += 2) {
      vec3 arm = add(add(member->center, scale(member->half, sign)), scale(bound->center, -1));
      bound->reach = fmax(bound->reach, sqrt(dot(arm, arm)) + member->reach);
    }
  }
}

static bool are_close(const void *first, const void *second, size_t size) {
  const double *a = first, *b = second;
  for (size_t i = 0; i < size / sizeof(double); i++) {
    if (!(fabs(a[i] - b[i]) < 1e-12)) return false;
  }
  return true;
}

static void require_shared_terrain(const derivation *self) {
  const es_lanes_terrain *terrain = &self->model->terrain;
  for (const es_lanes_terrain_geom *geom = terrain->geoms;
       geom < terrain->geoms + terrain->geom_count; geom++) {
    shape own = derive_shape(self, geom->id);
    refuse_if(self, !are_close(&own, geom->shape, offsetof(shape, box_center)),
              "a body_pos, body_quat, geom_pos, geom_quat or geom_size of its own in the terrain "
              "that all envs share",
              "geom", geom->id);
    contact_values values = geom_values(self, geom->id), usual = geom_values(self, geom->kind);
    refuse_if(self, !are_close(&values, &usual, sizeof values),
              "a geom_friction, geom_solref, geom_solimp, geom_margin or geom_gap unlike the rest "
              "of the terrain that all envs share",
              "geom", geom->id);
  }
}

static void derive_collisions(const derivation *self) {
  const es_lanes_model *model = self->model;
  geom_params *geoms = self->to.geoms;
  for (int i = 0; i < model->geom_count; i++) {
    if (!model->geoms[i].member_count) geoms[i] = derive_geom(self, model->geoms[i].id);
    if (model->geoms[i].has_box_bound) bound_by_box(&geoms[i]);
  }
  pair_params *outer = NULL;
  for (int i = 0; i < model->pair_count; i++) {
    const es_lanes_pair *pair = &model->pairs[i];
    pair_params *to = &self->to.pairs[i];
    if (pair->inner_count) {
      outer = to;
      continue;
    }
    *to = derive_contact(self, &pair->contact, 1);
    if (pair->method == ES_LANES_WITH_TERRAIN) outer->reach = fmax(outer->reach, to->reach);
    // MuJoCo finds a listed contact between geoms that move as one, and gives it no force.
    if (pair->links[0] == pair->links[1]) to->contact.falls_back = 1;
    for (int side = 0; side < 2; side++) {
      geom_params *geom = &geoms[pair->geoms[side]];
      geom->reach = fmax(geom->reach, geom->radius + to->reach / 2);
    }
  }
  for (int i = 0; i < model->geom_count; i++) {
    if (model->geoms[i].member_count) derive_bound(&geoms[i], model->geoms[i].member_count);
    geoms[i].extent = geoms[i].reach + sqrt(dot(geoms[i].half, geoms[i].half));
  }
  require_shared_terrain(self);
}

#endif
