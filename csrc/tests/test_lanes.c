// Every stepper on random robots up to the largest size, with each array exactly as long as it
// must be. That they agree with MuJoCo is tested from Python.
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "lanes/vec3.h"
#include "tests/check.h"

enum { ENVS = 11, BROKEN_ENV = 3, STEPS = 6, POINTS_PER_LINK = 4, MOST_ARRAYS = 128 };
enum { SENSOR_TYPES = ES_LANES_CFRC_EXT + 1 };

// Builds that use the line search from the second Newton step on, and AVX-512's logic in plain C.
extern const es_lanes_stepper es_lanes_planar_searching, es_lanes_spatial_searching;
extern const es_lanes_stepper es_lanes_planar_emulated, es_lanes_spatial_emulated;
#define STEPPER(model, suffix) \
  ((model)->is_planar ? &es_lanes_planar_##suffix : &es_lanes_spatial_##suffix)

static double draw(uint64_t *random, double low, double high) {
  *random = *random * 6364136223846793005u + 1442695040888963407u;
  return low + (high - low) * (double)(*random >> 11) * 0x1p-53;
}

typedef struct arrays {
  int count;
  void *all[MOST_ARRAYS];
} arrays;

static void *allocate(arrays *owner, int count, size_t size) {
  void *memory = calloc((size_t)count, size);
  CHECK(memory && owner->count < MOST_ARRAYS);
  return owner->all[owner->count++] = memory;
}

static void free_all(arrays *owner) {
  while (owner->count) free(owner->all[--owner->count]);
}

#define NEW(owner, pointer, count) allocate(owner, count, sizeof *(pointer))

// A free link, from which `legs` chains of `length` links hang. Each link is a body with a site and
// a geom, which can touch that of the same link in the next leg. A long leg starts with a ball
// joint, and the world's site is on a mocap body.
static es_lanes_model new_structure(arrays *owner, bool is_planar, int legs, int length) {
  int joints = legs * length, root_dofs = is_planar ? 3 : 6, root_qpos = is_planar ? 3 : 7;
  int pair_count = (legs < 5 ? legs - 1 : 4) * (length < 3 ? length : 3), count = joints + 2;
  int has_ball = !is_planar && length > 3, nmocap = !is_planar, nq = root_qpos + joints + has_ball;
  es_lanes_link *links = NEW(owner, links, count + nmocap);
  es_lanes_body *bodies = NEW(owner, bodies, count);
  es_lanes_site *sites = NEW(owner, sites, count);
  es_lanes_floor_point *floor_points = NEW(owner, floor_points, POINTS_PER_LINK * (joints + 1));
  es_lanes_branch *branches = NEW(owner, branches, legs + 1);
  es_lanes_wrap *wraps = NEW(owner, wraps, joints);
  es_lanes_actuator *actuators = NEW(owner, actuators, joints);
  es_lanes_geom *geoms = NEW(owner, geoms, joints);
  es_lanes_pair *pairs = NEW(owner, pairs, pair_count);
  es_lanes_sensor *sensors = NEW(owner, sensors, SENSOR_TYPES);

  for (int index = 1; index < count; index++) {
    int joint = index - 2, first_floor_point = POINTS_PER_LINK * (index - 1);
    int end = joint < 0 ? count : 2 + (joint / length + 1) * length;
    links[index] = (es_lanes_link){ES_LANES_FREE, 0, 1, 0, 0, first_floor_point, POINTS_PER_LINK, 2,
                                   .axis_sign = 1};
    bodies[index] = (es_lanes_body){index, 1, end, index};
    sites[index].link = sites[index].body = index;
    for (int i = 0; i < POINTS_PER_LINK; i++) {
      floor_points[first_floor_point + i] =
          (es_lanes_floor_point){.body = index, .is_corner = i == 2, .contact.geoms = {0, index}};
    }
    if (joint < 0) continue;
    es_lanes_link *link = &links[index];
    link->joint = !is_planar && joint % 5 == 4 ? ES_LANES_SLIDE : ES_LANES_HINGE;
    link->parent = link->carrier = joint % length ? index - 1 : 1;
    link->qpos = root_qpos + joint + has_ball, link->dof = root_dofs + joint;
    link->is_limited = true, link->has_friction = joint % 2;
    if (has_ball && joint < 3) {
      link->joint = ES_LANES_BALL, link->ball_axis = joint;
      link->qpos = root_qpos, link->is_limited = false;
    }
    wraps[joint] = (es_lanes_wrap){link->qpos, link->dof};
    actuators[joint] = (es_lanes_actuator){joint, joint + 1, .act = joint ? -1 : 0};
    geoms[joint] = (es_lanes_geom){.carrier = index, .id = index};
  }
  actuators[joints - 1].first_wrap--, actuators[joints - 1].is_on_chain = true;
  if (nmocap) {
    links[count] = (es_lanes_link){.joint = ES_LANES_FREE, .base = count, .qpos = nq};
    sites[0].link = count;
  }
  for (int i = 0; i < pair_count; i++) {
    pairs[i] = (es_lanes_pair){.geoms = {i, i + length}, .links = {i + 2, i + 2 + length}};
  }
  branches[0] = (es_lanes_branch){1, 1, 1, -1, UINT64_MAX};
  for (int leg = 1; leg <= legs; leg++) {
    int first = 2 + (leg - 1) * length;
    branches[leg] = (es_lanes_branch){first, first + length - 1, -1, leg < legs ? leg + 1 : -1,
                                      ((UINT64_C(1) << length) - 1) << (first - 1)};
  }
  for (int i = 0; i < SENSOR_TYPES; i++) {
    sensors[i] = (es_lanes_sensor){.type = (es_lanes_sensor_type)i,
                                   .stage = ES_LANES_STAGE_ACC,
                                   .in_sensordata = i % 2,
                                   .objid = 2,
                                   .refid = 3,
                                   .offset = i * (root_dofs + joints + 10)};
  }
  sensors[ES_LANES_FRAMEQUAT].refid = 0;
  es_lanes_sensor *nearest = &sensors[ES_LANES_CONTACT];  // found, force and pos, by mindist
  nearest->sides[0].end = nearest->sides[1].end = count;
  nearest->intprm = 0x13, nearest->reduce = 1, nearest->slot_count = 2;
  return (es_lanes_model){.is_planar = is_planar,
                          .nq = nq,
                          .na = 1,
                          .nmocap = nmocap,
                          .nv = root_dofs + joints,
                          .nu = joints - 1,
                          .link_count = count,
                          .branch_count = legs + 1,
                          .floor_point_count = POINTS_PER_LINK * (joints + 1),
                          .geom_count = joints,
                          .pair_count = pair_count,
                          .capsule_pair_count = pair_count,
                          .wrap_count = joints,
                          .actuator_count = joints,
                          .nbody = count,
                          .site_count = count,
                          .sensor_count = SENSOR_TYPES,
                          .links = links,
                          .branches = branches,
                          .floor_points = floor_points,
                          .geoms = geoms,
                          .pairs = pairs,
                          .wraps = wraps,
                          .actuators = actuators,
                          .bodies = bodies,
                          .sites = sites,
                          .sensors = sensors,
                          .timestep = 0.004,
                          .has_damped_chains = true,
                          .has_gravcomp = true,
                          .has_ball_springs = has_ball,
                          .has_implicit_damping = true,
                          .has_implicit_servos = true,
                          .has_feedback = true,
                          .has_friction = true,
                          .has_fluid = true};
}

static vec3 point(double x, double y, double z) { return (vec3){splat(x), splat(y), splat(z)}; }
static vec3 near_zero(uint64_t *random, double size) {
  double x = draw(random, -size, size), y = draw(random, -size, size);
  return point(x, y, draw(random, -size, size));
}

static void fill_params(const es_lanes_model *model, params *to) {
  uint64_t random = (uint64_t)model->link_count;
  const solver_params soft = {splat(0.01), splat(2500), splat(100), splat(0.9),
                              splat(0.05), splat(20),   splat(0.5), splat(2),
                              splat(2),    splat(2),    splat(1)};
  const basis upright = {point(1, 0, 0), point(0, 1, 0), point(0, 0, 1)};
  const quaternion unturned = {splat(1), ZERO3};
  const vec one = splat(1);
  *to->world = (world_params){point(0, 0, -9.81), point(1, 0, 0), ZERO, point(0, 1, 0)};
  for (int i = 0; i < model->link_count; i++) {
    double tilt = draw(&random, -3, 3);
    vec3 offset = near_zero(&random, 0.2), axis = point(0, -sin(tilt), cos(tilt));
    vec mass = splat(draw(&random, 0.5, 2));
    vec3 center = point(0.1, 0, 0.05);
    to->links[i] = (link_params){ZERO,
                                 offset,
                                 upright.x,
                                 axis,
                                 mass,
                                 center,
                                 0.02 * one,
                                 {-0.01 * one, 0.005 * one},
                                 {upright.x, axis},
                                 3 * one,
                                 ZERO,
                                 0.5 * one,
                                 {-0.3 * one, 0.3 * one},
                                 soft,
                                 unturned,
                                 one,
                                 unturned};
    to->bodies[i] = (body_params){mass,      center,     upright,        point(0.01, 0.02, 0.02),
                                  0.1 * one, 0.01 * one, point(1, 2, 1), ZERO3,
                                  0.1 * mass};
    to->sites[i] = (site_params){center, upright, unturned, point(1, 1, 1)};
  }
  if (model->nmocap) to->links[model->link_count] = to->links[0];
  *to->activations = (activation_params){one, 20 * one, 0.004 * one, {-one, one}};
  for (int i = 0; i < model->nv; i++) {
    to->dofs[i] = (dof_params){0.1 * one, 0.5 * one, {-15 * one, 15 * one}, one, one, 100 * one};
  }
  for (int i = 0; i < model->floor_point_count; i++) {
    vec friction = splat(draw(&random, 0, 2));
    to->floor_points[i] = (floor_point_params){point(0.1 * (i % POINTS_PER_LINK), 0, 0),
                                               0.05 * one,
                                               {{friction, friction}, ZERO, soft},
                                               point(i % 2, 0, 0),
                                               ZERO3};
  }
  for (int i = 0; i < model->actuator_count; i++) {
    vec3 half = near_zero(&random, 0.1);
    to->geoms[i] = (geom_params){.half = half,
                                 .reach = 0.126 * one,
                                 .extent = 0.3 * one,
                                 .radius = 0.12 * one,
                                 .inverse_square = 1 / dot(half, half),
                                 .shape = {.id = splat(i + 2), .body = splat(i + 2)}};
    to->wrap_prm[i] = one;
    to->actuators[i] = (actuator_params){
        {-one, one}, one, {ZERO, -0.1 * one, -0.001 * one}, {-0.9 * one, 0.9 * one}, 20 * one};
  }
  for (int i = 0; i < model->pair_count; i++) {
    to->pairs[i] =
        (pair_params){0.011 * one, 0.01 * one, {{one * (i % 2), one * (i % 2)}, ZERO, soft}};
  }
}

// Each env has its own gravity.
static es_lanes_model new_robot(arrays *owner, bool is_planar, int legs, int length) {
  static int32_t gravity_z = 2;
  es_lanes_model model = new_structure(owner, is_planar, legs, length);
  params laid_out;
  model.param_count = (int32_t)lay_out(&model, NULL, &laid_out);
  vec *values = aligned_alloc(sizeof(vec), sizeof(vec) * (size_t)model.param_count);
  double *shared = NEW(owner, shared, model.param_count), *own = NEW(owner, own, ENVS);
  CHECK(values);
  lay_out(&model, values, &laid_out);
  fill_params(&model, &laid_out);
  for (int i = 0; i < model.param_count; i++) shared[i] = values[i][0];
  for (int i = 0; i < ENVS; i++) own[i] = -5 - i;
  free(values);
  model.params = shared, model.env_params = own, model.varied = &gravity_z;
  model.varied_count = 1;
  return model;
}

static double *random_array(arrays *owner, uint64_t *random, int count, double scale) {
  double *values = NEW(owner, values, count);
  for (int i = 0; i < count; i++) values[i] = draw(random, -scale, scale);
  return values;
}

typedef struct run {
  const es_lanes_model *model;
  const es_lanes_stepper *stepper;
  int group_size;
  es_lanes_env envs[ENVS];
  es_lanes_output output;
  arrays owned;
} run;

static void *play(void *argument) {
  run *self = argument;
  const es_lanes_model *model = self->model;
  uint64_t random = 1;
  for (int i = 0; i < ENVS; i++) {
    es_lanes_env *env = &self->envs[i];
    env->qpos = random_array(&self->owned, &random, model->nq, 0.4);
    env->qvel = random_array(&self->owned, &random, model->nv, 3);
    env->qacc_warmstart = random_array(&self->owned, &random, model->nv, 3);
    env->act = random_array(&self->owned, &random, model->na, 1);
    env->xfrc_applied = random_array(&self->owned, &random, 6 * model->nbody, i % 3 == 0);
    env->ctrl = random_array(&self->owned, &random, model->nu, 1.2);
    env->id = env->output_row = i;
  }
  self->envs[BROKEN_ENV].qvel[1] = NAN;
  int row_size = model->sensors[ES_LANES_CFRC_EXT].offset + 6 * model->nbody;
  self->output =
      (es_lanes_output){allocate(&self->owned, ENVS * row_size, sizeof(double)), (size_t)row_size};

  size_t size = (self->stepper->scratch_size(model) + 63) / 64 * 64;
  void *scratch = aligned_alloc(64, size);
  CHECK(size && scratch);
  memset(scratch, 0, size);
  for (int first = 0; first < ENVS; first += self->group_size) {
    int count = ENVS - first < self->group_size ? ENVS - first : self->group_size;
    const es_lanes_job jobs[] = {{0, ES_LANES_STAGE_ACC, .outputs = &self->output},
                                 {STEPS, .outputs = &self->output}};
    for (int i = 0; i < 2; i++)
      self->stepper->run(model, scratch, &jobs[i], self->envs + first, count);
  }
  free(scratch);
  return NULL;
}

static void check_close(const double *a, const double *b, size_t count, double tolerance) {
  if (tolerance == 0) CHECK(memcmp(a, b, sizeof *a * count) == 0);
  for (size_t i = 0; i < count; i++) CHECK(fabs(a[i] - b[i]) <= tolerance * (1 + fabs(a[i])));
}

// Plays both at once, on threads that share the model. A tolerance of 0 asks for equal bits.
static void compare(run first, run second, double tolerance) {
  const es_lanes_model *model = first.model;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, play, &first) == 0);
  play(&second);
  CHECK(pthread_join(thread, NULL) == 0);
  for (size_t i = 0, size = first.output.row_size; i < ENVS; i++) {
    const es_lanes_env *a = &first.envs[i], *b = &second.envs[i];
    CHECK(a->outcome == b->outcome &&
          a->outcome == (i == BROKEN_ENV ? ES_LANES_DIVERGED : ES_LANES_DONE));
    if (i == BROKEN_ENV) continue;
    check_close(a->qpos, b->qpos, (size_t)model->nq, tolerance);
    check_close(a->qvel, b->qvel, (size_t)model->nv, tolerance);
    check_close(first.output.values + i * size, second.output.values + i * size, size,
                100 * tolerance);
  }
  free_all(&first.owned);
  free_all(&second.owned);
}

static run in_full_groups(const es_lanes_model *model, const es_lanes_stepper *stepper) {
  return (run){.model = model, .stepper = stepper, .group_size = stepper->width};
}

static void check_stepper(const es_lanes_model *model, const es_lanes_stepper *stepper) {
  run grouped = in_full_groups(model, stepper), alone = grouped;
  alone.group_size = 1;
  compare(grouped, alone, 0);
  compare(grouped, in_full_groups(model, STEPPER(model, portable)), 1e-8);
}

static void check_robot(bool is_planar, bool uses_rk4, int legs, int length) {
  arrays owned = {0};
  es_lanes_model model = new_robot(&owned, is_planar, legs, length);
  model.uses_rk4 = uses_rk4;
  check_stepper(&model, STEPPER(&model, portable));
  check_stepper(&model, STEPPER(&model, searching));
#ifdef __x86_64__
  const es_lanes_stepper *emulated = STEPPER(&model, emulated);
  CHECK(emulated->width == 8);
  check_stepper(&model, emulated);
  const es_lanes_stepper *fused[] = {STEPPER(&model, avx2), STEPPER(&model, avx512)};
  for (int i = 0; ES_SIMD_AVX2 + i <= (int)es_best_simd(); i++) {
    check_stepper(&model, fused[i]);
    compare(in_full_groups(&model, fused[i]), in_full_groups(&model, emulated), 0);
  }
#endif
  free_all(&owned);
}

int main(void) {
  for (int uses_rk4 = 0; uses_rk4 < 2; uses_rk4++) {
    check_robot(true, uses_rk4, 2, 3);
    check_robot(false, uses_rk4, 4, 2);
  }
  check_robot(true, false, ES_LANES_MAX_DOFS - 3, 1);
  check_robot(false, false, 2, (ES_LANES_MAX_DOFS - 6) / 2);
  return 0;
}
