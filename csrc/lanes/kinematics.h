// Where each link is and how it moves, from qpos and qvel; and how qpos follows a velocity.
#ifndef ENVSCALE_LANES_KINEMATICS_H
#define ENVSCALE_LANES_KINEMATICS_H

#include "lanes/workspace.h"

INLINE void link_rotation(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  joint_rotation(link, &work->params.links[index], &work->links[link->carrier].frame,
                 &work->qpos[link->qpos], &work->links[index].frame);
}

#if SPACE == 3
// The first of a ball joint's links takes its whole motion, and the others have the same frame.
static void ball_link_kinematics(const es_lanes_link *link, int index, workspace *work) {
  link_state *state = &work->links[index];
  const frame *parent = &work->links[link->carrier].frame;
  if (link->ball_axis == 0) {
    ball_kinematics(&work->params.links[index], link->base == index, parent,
                    &work->qpos[link->qpos], &work->qvel[link->dof], &state->frame);
  } else {
    state->frame = *parent;
  }
  const basis *axes = &state->frame.axes;
  vec3 axis = (vec3[]){axes->x, axes->y, axes->z}[link->ball_axis];
  state->S = screw_of(axis, cross(state->frame.position, axis));
}
#endif

INLINE void link_kinematics(const es_lanes_model *model, int index, workspace *work) {
  const es_lanes_link *link = &model->links[index];
  const link_params *own = &work->params.links[index];
  link_state *state = &work->links[index];
  const frame *parent = &work->links[link->carrier].frame;
  const vec *qpos = &work->qpos[link->qpos], *qvel = &work->qvel[link->dof];
  if (link->joint == ES_LANES_FREE) {
    free_kinematics(own, parent, qpos, qvel, &state->frame);
#if SPACE == 3
  } else if (RARELY(link->joint == ES_LANES_BALL)) {
    ball_link_kinematics(link, index, work);
#endif
  } else {
    state->S = joint_kinematics(link, own, link->base == index, parent, *qpos - own->qpos0, *qvel,
                                &state->frame);
  }
}

static void kinematics(const es_lanes_model *model, workspace *work) {
  for (int index = 1; index < model->link_count; index++) link_rotation(model, index, work);
  for (int index = 1; index < model->link_count; index++) link_kinematics(model, index, work);
}

// A rotation that is given in a link's frame, in the world's. It goes joint by joint, since the
// axes do not tell which of its two signs MuJoCo's has.
static quaternion orient(const es_lanes_model *model, const workspace *work, int link,
                         quaternion own) {
  for (; link; link = model->links[link].carrier) {
    const vec *qpos = &work->qpos[model->links[link].qpos];
    own = compose(joint_quat(&model->links[link], &work->params.links[link], qpos), own);
  }
  return own;
}

// They stand still through a run.
static void mocap_kinematics(const es_lanes_model *model, workspace *work) {
  const vec at_rest[DIM] = {ZERO};
  for (int index = model->link_count; index < model->link_count + model->nmocap; index++) {
    free_kinematics(&work->params.links[index], &work->links[0].frame,
                    &work->qpos[model->links[index].qpos], at_rest, &work->links[index].frame);
  }
}

// From a wrench on each link, which it sums toward the roots, to the force on each dof.
static void project_on_dofs(const es_lanes_model *model, const workspace *work, screw *wrenches,
                            vec *forces) {
  for (int index = model->link_count - 1; index > 0; index--) {
    const es_lanes_link *link = &model->links[index];
    const link_state *state = &work->links[index];
    add_screw(&wrenches[link->parent], &wrenches[index]);
    if (link->joint == ES_LANES_FREE) {
      to_free_dofs(&state->frame, &wrenches[index], &forces[link->dof]);
    } else {
      forces[link->dof] = screw_dot_add(&state->S, &wrenches[index], ZERO);
    }
  }
}

// Sets qpos to `from` moved by `time * velocity`. See integrate_quat for `rate`.
static void integrate_pos(const es_lanes_model *model, const vec *from, const vec *velocity,
                          double time, vec *qpos, vec *rate) {
  for (int index = 1; index < model->link_count; index++) {
    const es_lanes_link *link = &model->links[index];
    int q = link->qpos, dof = link->dof;
    if (link->joint == ES_LANES_FREE) {
      integrate_free(from + q, velocity + dof, splat(time), qpos + q, rate ? rate + dof : NULL);
#if SPACE == 3
    } else if (RARELY(link->joint == ES_LANES_BALL)) {
      if (link->ball_axis > 0) continue;
      integrate_quat(from + q, velocity + dof, splat(time), qpos + q, rate ? rate + dof : NULL);
#endif
    } else {
      qpos[q] = mul_add(velocity[dof], splat(time), from[q]);
    }
  }
}

#endif
