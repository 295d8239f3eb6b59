// What all sensors share: where their values go, and the motion of points and sites.
#ifndef ENVSCALE_LANES_SENSOR_PASS_H
#define ENVSCALE_LANES_SENSOR_PASS_H

#include <string.h>

#include "lanes/contact_forces.h"
#include "lanes/forces.h"

// One pass over the sensors, at one state.
typedef struct sensor_pass {
  const es_lanes_model *model;
  workspace *work;
  const es_lanes_job *job;
  const es_lanes_env *envs;
  int count;
  int com_root;  // whose tree_center that is, or -1
  vec3 tree_com;
} sensor_pass;

// Adding zero removes the one trace that neighbours can leave: the sign of a zero.
INLINE void store_lane(const vec *values, int count, int lane, double *to) {
  for (int i = 0; i < count; i++) to[i] = values[i][lane] + 0.0;
}

INLINE double *output_of(const sensor_pass *self, const es_lanes_sensor *sensor, int lane) {
  const es_lanes_output *output = &self->job->outputs[sensor->output];
  return output->values + (size_t)self->envs[lane].output_row * output->row_size + sensor->offset;
}

INLINE void swap_slides(const es_lanes_model *model, vec *dofs) {
  if (SPACE == 3 || !model->swaps_slides) return;
  vec first = dofs[0];
  dofs[0] = dofs[1], dofs[1] = first;
}

INLINE vec3 in_world(const sensor_pass *self, vec3 point) {
  return add3(point, origin_of(&self->work->links[1].frame));
}

INLINE vec3 velocity_at(const sensor_pass *self, int link, vec3 point) {
  vec3 arm = sub3(point, base_origin(self->model, self->work, link));
  return motion_at(&self->work->links[link].frame.velocity, arm);
}

// Less gravity, as an accelerometer has it.
static vec3 acceleration_at(const sensor_pass *self, int link, vec3 point) {
  const link_state *state = &self->work->links[link];
  vec3 arm = sub3(point, base_origin(self->model, self->work, link));
  vec3 sum = add3(bias_at(&state->frame, arm), motion_at(&state->acceleration, arm));
  if (SPACE == 2) sum.y = -self->work->params.world->gravity.y;
  return sum;
}

INLINE vec3 site_xpos(const sensor_pass *self, int site) {
  int link = self->model->sites[site].link;
  return locate(self->model, self->work, link, self->work->params.sites[site].position);
}

static basis site_xmat(const sensor_pass *self, int site) {
  const frame *carrier = &self->work->links[self->model->sites[site].link].frame;
  return axes_of(carrier, &self->work->params.sites[site].axes);
}

#endif
