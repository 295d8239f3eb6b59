// Every stepper on random robots up to the largest size, with each array exactly as long as it
// must be. That they agree with MuJoCo is tested from Python.
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "envs/lanes/stepper.h"
#include "tests/check.h"

enum { ENVS = 11, BROKEN_ENV = 3, STEPS = 6, MOST_BALLS_PER_LINK = 4 };

// Builds that use the line search from the second Newton step on, and AVX-512's logic in plain C.
extern const es_lanes_stepper es_lanes_planar_searching, es_lanes_spatial_searching;
extern const es_lanes_stepper es_lanes_planar_emulated, es_lanes_spatial_emulated;
#define STEPPER(model, suffix) \
  ((model)->is_planar ? &es_lanes_planar_##suffix : &es_lanes_spatial_##suffix)

static double draw(uint64_t *random, double low, double high) {
  *random = *random * 6364136223846793005u + 1442695040888963407u;
  return low + (high - low) * (double)(*random >> 11) * 0x1p-53;
}

static void *allocate(int count, size_t size) {
  void *memory = calloc((size_t)count, size);
  CHECK(memory);
  return memory;
}

static const es_lanes_softness SOFTNESS = {.margin = 0.01,
                                           .stiffness = 2500,
                                           .damping = 100,
                                           .least_impedance = 0.9,
                                           .impedance_span = 0.05,
                                           .inverse_width = 20,
                                           .midpoint = 0.5,
                                           .power = 2,
                                           .lower_scale = 2,
                                           .upper_scale = 2,
                                           .mass = 1};

static es_lanes_link random_link(uint64_t *random) {
  double tilt = draw(random, -3, 3), c = cos(tilt), s = sin(tilt);
  return (es_lanes_link){
      .base = 1,
      .reach = 0.5,
      .offset = {draw(random, -0.2, 0.2), draw(random, -0.2, 0.2), draw(random, -0.1, 0.1)},
      .axes = {{1, 0, 0}, {0, c, s}, {0, -s, c}},
      .turn = tilt < 0 ? -1 : 1,
      .mass = draw(random, 0.5, 2),
      .center = {0.1, 0, 0.05},
      .moment = 0.02,
      .excess = {-0.01, 0.005},
      .excess_axes = {{1, 0, 0}, {0, c, s}},
      .excess_count = 2,
      .range = {-0.3, 0.3},
      .limit = SOFTNESS};
}

// A free link, from which `legs` chains of `length` links hang.
static es_lanes_model new_robot(bool is_planar, bool uses_rk4, int legs, int length) {
  uint64_t random = (uint64_t)legs;
  int joints = legs * length, root_dofs = is_planar ? 3 : 6, root_qpos = is_planar ? 3 : 7;
  es_lanes_link *links = allocate(joints + 2, sizeof *links);
  es_lanes_ball *balls = allocate(MOST_BALLS_PER_LINK * (joints + 1), sizeof *balls);
  es_lanes_limb *limbs = allocate(legs + 1, sizeof *limbs);
  es_lanes_dof *dofs = allocate(root_dofs + joints, sizeof *dofs);
  es_lanes_motor *motors = allocate(joints, sizeof *motors);
  static const es_lanes_tree tree = {.mass = 10};

  for (int index = 1, ball = 0; index < joints + 2; index++) {
    es_lanes_link *link = &links[index];
    *link = random_link(&random);
    link->first_ball = ball;
    link->ball_count = MOST_BALLS_PER_LINK;
    for (int i = 0; i < MOST_BALLS_PER_LINK; i++) {
      balls[ball++] = (es_lanes_ball){{0.1 * i, 0, 0},     0.05,     {i % 2, 0, 0},
                                      draw(&random, 0, 2), SOFTNESS, index};
    }
    int joint = index - 2;
    if (joint < 0) {
      link->joint = ES_LANES_FREE;
      continue;
    }
    link->joint = !is_planar && joint % 5 == 4 ? ES_LANES_SLIDE : ES_LANES_HINGE;
    link->parent = joint % length ? index - 1 : 1;
    link->qpos = root_qpos + joint;
    link->dof = root_dofs + joint;
    link->is_limited = true;
    link->spring_stiffness = 3;
    dofs[link->dof] = (es_lanes_dof){.armature = 0.1, .damping = 0.5};
    motors[joint] = (es_lanes_motor){link->dof, {-1, 1}, 1, {-0.9, 0.9}, 20};
  }
  limbs[0] = (es_lanes_limb){1, 1, 1, -1, UINT64_MAX};
  for (int leg = 1; leg <= legs; leg++) {
    int first = 2 + (leg - 1) * length;
    limbs[leg] = (es_lanes_limb){first, first + length - 1, -1, leg < legs ? leg + 1 : -1,
                                 ((UINT64_C(1) << length) - 1) << (first - 1)};
  }
  return (es_lanes_model){.is_planar = is_planar,
                          .qpos_count = root_qpos + joints,
                          .dof_count = root_dofs + joints,
                          .link_count = joints + 2,
                          .limb_count = legs + 1,
                          .motor_count = joints,
                          .body_count = joints + 2,
                          .links = links,
                          .limbs = limbs,
                          .balls = balls,
                          .dofs = dofs,
                          .motors = motors,
                          .trees = &tree,
                          .gravity = {0, 0, -9.81},
                          .timestep = 0.004,
                          .uses_rk4 = uses_rk4,
                          .corrects_rotation = true,
                          .has_implicit_damping = true,
                          .tracked_link = joints + 1};
}

static void free_robot(const es_lanes_model *model) {
  const void *arrays[] = {model->links, model->limbs, model->balls, model->dofs, model->motors};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free((void *)arrays[i]);
}

static double *random_array(uint64_t *random, int count, double scale) {
  double *values = allocate(count, sizeof *values);
  for (int i = 0; i < count; i++) values[i] = draw(random, -scale, scale);
  return values;
}

typedef struct run {
  const es_lanes_model *model;
  const es_lanes_stepper *stepper;
  int group_size;
  es_lanes_env envs[ENVS];
} run;

static void *play(void *argument) {
  run *self = argument;
  const es_lanes_model *model = self->model;
  uint64_t random = 1;
  for (es_lanes_env *env = self->envs; env < self->envs + ENVS; env++) {
    env->qpos = random_array(&random, model->qpos_count, 0.4);
    env->qvel = random_array(&random, model->dof_count, 3);
    env->controls = random_array(&random, model->motor_count, 1.2);
    env->qacc = allocate(model->dof_count, sizeof(double));
    env->tracked_position = allocate(3, sizeof(double));
    env->contact_forces = allocate(6 * model->body_count, sizeof(double));
  }
  self->envs[BROKEN_ENV].qvel[1] = NAN;

  size_t size = (self->stepper->scratch_size + 63) / 64 * 64;
  void *scratch = aligned_alloc(64, size);
  CHECK(scratch);
  memset(scratch, 0, size);
  for (int first = 0; first < ENVS; first += self->group_size) {
    int count = ENVS - first < self->group_size ? ENVS - first : self->group_size;
    if (self->stepper->locate) self->stepper->locate(model, scratch, self->envs + first, count);
    self->stepper->advance(model, scratch, self->envs + first, count, STEPS);
  }
  free(scratch);
  return NULL;
}

static void free_envs(run *self) {
  for (es_lanes_env *env = self->envs; env < self->envs + ENVS; env++) {
    const void *arrays[] = {
        env->qpos, env->qvel, env->controls, env->qacc, env->tracked_position, env->contact_forces};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free((void *)arrays[i]);
  }
}

static void check_close(const double *a, const double *b, int count, double tolerance) {
  if (tolerance == 0) CHECK(memcmp(a, b, sizeof *a * (size_t)count) == 0);
  for (int i = 0; i < count; i++) CHECK(fabs(a[i] - b[i]) <= tolerance * (1 + fabs(a[i])));
}

// Plays both at once, on threads that share the model. A tolerance of 0 asks for equal bits.
static void compare(run first, run second, double tolerance) {
  const es_lanes_model *model = first.model;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, play, &first) == 0);
  play(&second);
  CHECK(pthread_join(thread, NULL) == 0);
  for (int i = 0; i < ENVS; i++) {
    const es_lanes_env *a = &first.envs[i], *b = &second.envs[i];
    CHECK((a->failure != NULL) == (i == BROKEN_ENV) && (b->failure != NULL) == (i == BROKEN_ENV));
    if (i == BROKEN_ENV) continue;
    check_close(a->qpos, b->qpos, model->qpos_count, tolerance);
    check_close(a->qvel, b->qvel, model->dof_count, tolerance);
    check_close(a->tracked_position, b->tracked_position, 3, tolerance);
    check_close(a->contact_forces, b->contact_forces, 6 * model->body_count, 100 * tolerance);
  }
  free_envs(&first);
  free_envs(&second);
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

static void check_robot(es_lanes_model model) {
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
  free_robot(&model);
}

int main(void) {
  for (int uses_rk4 = 0; uses_rk4 < 2; uses_rk4++) {
    check_robot(new_robot(true, uses_rk4, 2, 3));
    check_robot(new_robot(false, uses_rk4, 4, 2));
  }
  check_robot(new_robot(true, false, ES_LANES_MAX_DOFS - 3, 1));
  check_robot(new_robot(false, false, 2, (ES_LANES_MAX_DOFS - 6) / 2));
  return 0;
}
