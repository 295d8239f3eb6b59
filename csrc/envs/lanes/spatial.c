// The stepper for any robot, with the readings that only it gives.
#include "envs/lanes/spatial.h"

#include <string.h>

#include "envs/lanes/group.h"

INLINE vec3 origin_of(const es_lanes_model *model, const workspace *work, int index) {
  return work->links[model->links[index].base].frame.origin;
}

static void report_position(const es_lanes_model *model, const workspace *work, es_lanes_env *envs,
                            int count) {
  const frame *self = &work->links[model->tracked_link].frame;
  vec position[3];
  store3(position, add3(rotate_add(&self->axes, splat3(model->tracked_point), self->position),
                        origin_of(model, work, model->tracked_link)));
  for (int lane = 0; lane < count; lane++) {
    store_lane(position, 3, lane, envs[lane].tracked_position);
  }
}

// The center of mass of a link's tree, from the origin of that link's base.
static vec3 tree_center(const es_lanes_model *model, const workspace *work, int index) {
  int tree = model->links[index].tree;
  vec3 origin = origin_of(model, work, index);
  vec3 moment = mul_add3(origin, splat(-model->trees[tree].fixed_mass),
                         splat3(model->trees[tree].fixed_moment));
  for (int other = 1; other < model->link_count; other++) {
    if (model->links[other].tree != tree) continue;
    moment = mul_add3(sub3(origin_of(model, work, other), origin), splat(model->links[other].mass),
                      add3(moment, work->links[other].body.first_moment));
  }
  return mul3(moment, splat(1 / model->trees[tree].mass));
}

static void add_contact_force(const contact *self, int body, vec3 center, es_lanes_env *envs,
                              int count) {
  vec pushes[EDGES];
  UNROLLED for (int e = 0; e < EDGES; e++) pushes[e] = force_of(&self->edges[e]);
  vec3 force = sum_of_edges(&self->touch, pushes);
  screw wrench = screw_of(cross(sub3(self->touch.point, center), force), force);
  for (int lane = 0; lane < count; lane++) {
    if (force.z[lane] == 0) continue;
    for (int i = 0; i < DIM; i++) envs[lane].contact_forces[DIM * body + i] += wrench.at[i][lane];
  }
}

static void clear_contact_forces(const es_lanes_model *model, es_lanes_env *envs, int count) {
  for (int lane = 0; lane < count; lane++) {
    memset(envs[lane].contact_forces, 0, sizeof(double) * DIM * (size_t)model->body_count);
  }
}

// MuJoCo's cfrc_ext: for each body, the torque about its tree's center of mass, then the force.
static void report_contact_forces(const es_lanes_model *model, const workspace *work,
                                  es_lanes_env *envs, int count) {
  clear_contact_forces(model, envs, count);
  int centered_base = -1;
  vec3 center = ZERO3;
  for (int index = 1; index < model->link_count; index++) {
    const link_constraints *found = &work->constraints[index];
    for (int c = found->first_contact; c < found->contact_end; c++) {
      if (centered_base != model->links[index].base) center = tree_center(model, work, index);
      centered_base = model->links[index].base;
      int ball = work->touching[c];
      add_contact_force(&work->contacts[ball], model->balls[ball].body, center, envs, count);
    }
  }
}

static void advance(const es_lanes_model *model, void *scratch, es_lanes_env *envs, int32_t count,
                    int32_t steps) {
  advance_group(model, scratch, envs, count, steps);
  report_position(model, scratch, envs, count);
  report_contact_forces(model, scratch, envs, count);
}

static void locate(const es_lanes_model *model, void *scratch, es_lanes_env *envs, int32_t count) {
  load_state(model, envs, count, scratch);
  for (int index = 1; index <= model->tracked_link; index++) {
    turn_link(model, index, scratch);
    place_link(model, index, scratch);
  }
  report_position(model, scratch, envs, count);
  clear_contact_forces(model, envs, count);
}

const es_lanes_stepper ES_SIMD_NAME(es_lanes_spatial) = {
    .width = WIDTH,
    .scratch_size = sizeof(workspace),
    .advance = advance,
    .locate = locate,
};
