// The damping that Euler and implicitfast take implicitly, as a correction to the solved qacc.
#ifndef ENVSCALE_LANES_DAMPING_H
#define ENVSCALE_LANES_DAMPING_H

#include "lanes/forces.h"
#include "lanes/tree.h"

INLINE mask is_inside(vec x, const vec range[2]) { return below(range[0], x) & below(x, range[1]); }

// The timestep times its damping. At the end of its force range it resists no change of speed.
INLINE vec servo_damping(const es_lanes_model *model, const workspace *work, int index) {
  const actuator_params *actuator = &work->params.actuators[index];
  vec damping = -actuator->bias[2] * actuator->gear * actuator->gear;
  return only(is_inside(work->actuator_force[index], actuator->forcerange),
              damping * model->timestep);
}

// Of those that move one dof. One on a joint also gives way at the end of the joint's force range.
static void add_servo_damping(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->actuator_count; i++) {
    int wrap = model->actuators[i].first_wrap, dof = model->wraps[wrap].dof;
    if (model->actuators[i].wrap_end != wrap + 1) continue;
    vec coef = work->params.wrap_prm[wrap], damping = servo_damping(model, work, i) * coef * coef;
    if (wrap >= model->nwrap) {
      damping =
          only(is_inside(work->qfrc_actuator[dof], work->params.dofs[dof].forcerange), damping);
    }
    work->implicit_damping[dof] += damping;
  }
}

#if SPACE == 3
// How a free body's bias force changes with its angular velocity, applied to `change`.
INLINE screw gyroscopic_derivative(const link_state *state, vec3 change) {
  const vec *m = state->body.moments;
  basis inertia = {{m[entry(0, 0)], m[entry(0, 1)], m[entry(0, 2)]},
                   {m[entry(1, 0)], m[entry(1, 1)], m[entry(1, 2)]},
                   {m[entry(2, 0)], m[entry(2, 1)], m[entry(2, 2)]}};
  vec3 omega = angular(&state->frame.velocity), h = state->body.first_moment;
  return screw_of(
      cross_add(change, rotate(&inertia, omega), cross(omega, rotate(&inertia, change))),
      cross_add(change, cross(omega, h), cross(omega, cross(change, h))));
}

// implicitfast also takes that derivative into the step of a free body with no joint below it. It
// is not symmetric, so it joins the DAMPED solve afterwards, by Woodbury's identity.
static void add_implicit_spin(const es_lanes_model *model, int index, const workspace *work,
                              vec *correction) {
  int dof = model->links[index].dof;
  const link_state *state = &work->links[index];
  const articulated *root = &work->roots[dof / DIM];
  screw responses[3];
  vec3 columns[3];
  for (int k = 0; k < 3; k++) {
    vec3 unit = {splat(k == 0), splat(k == 1), splat(k == 2)};
    screw force = gyroscopic_derivative(state, mul3(unit, splat(model->timestep)));
    eliminate_again(root, &force);
    for (int i = 0; i < DIM; i++) force.at[i] *= work->Dinv[dof + i];
    responses[k] = substitute(root, force.at);
    columns[k] = add3(unit, angular(&responses[k]));
  }
  screw qacc = from_free_dofs(&state->frame, &work->qacc[dof]), sum = state->acceleration;
  vec3 rest = sub3(angular(&qacc), angular(&sum));
  for (int k = 0; k < 3; k++) {  // Cramer's rule
    vec3 normal = cross(columns[(k + 1) % 3], columns[(k + 2) % 3]);
    sum = screw_mul_add(&responses[k], dot(normal, rest) / dot(normal, columns[k]), &sum);
  }
  to_free_dofs(&state->frame, &sum, &correction[dof]);
}
#endif

// From tau to the accelerations that it gives, in its place.
static void solve_damped(const es_lanes_model *model, workspace *work) {
  backward_pass(model, DAMPED, ALL_LINKS, work);
  forward_pass(model, DAMPED, work, work->Dinv_u, work->tau);
}

// Each tendon along a chain adds a term of rank one, by the formula of Sherman and Morrison. Across
// branches it would not fit MuJoCo's sparse matrix, and stays explicit. The correction is in tau.
static void add_chain_damping(const es_lanes_model *model, workspace *work) {
  struct chain {
    int first, end;
    vec share, response[ES_LANES_MAX_DOFS];
  } chains[ES_LANES_MAX_CHAINS], *own = chains;
  vec correction[ES_LANES_MAX_DOFS];
  size_t size = sizeof(vec) * (size_t)model->nv;
  memcpy(correction, work->tau, size);
  for (int index = 0; index < model->actuator_count; index++) {
    const es_lanes_actuator *actuator = &model->actuators[index];
    vec damping = servo_damping(model, work, index);
    if (!actuator->is_on_chain || !any(is_positive(magnitude(damping)))) continue;
    own->first = actuator->first_wrap, own->end = actuator->wrap_end;
    memset(work->tau, 0, size);
    for (int t = own->first; t < own->end; t++) {
      work->tau[model->wraps[t].dof] += work->params.wrap_prm[t];
    }
    solve_damped(model, work);
    memcpy(own->response, work->tau, size);
    for (const struct chain *last = chains; last < own; last++) {
      vec part = last->share * along_wraps(model, work, last->first, last->end, own->response);
      for (int i = 0; i < model->nv; i++) own->response[i] -= part * last->response[i];
    }
    vec inverse_mass = along_wraps(model, work, own->first, own->end, own->response);
    own->share = damping / mul_add(damping, inverse_mass, splat(1));
    vec force = own->share * (along_wraps(model, work, own->first, own->end, work->qacc) -
                              along_wraps(model, work, own->first, own->end, correction));
    for (int i = 0; i < model->nv; i++) correction[i] += force * own->response[i];
    own++;
  }
  memcpy(work->tau, correction, size);
}

// The dampers also resist this step's change of speed. implicitfast differs only in which do.
static void damp_implicitly(const es_lanes_model *model, workspace *work) {
  for (int i = 0; i < model->nv; i++) {
    work->implicit_damping[i] = model->timestep * work->params.dofs[i].damping;
  }
  if (model->has_implicit_servos) add_servo_damping(model, work);
  vec *correction = work->tau;
  for (int i = 0; i < model->nv; i++) correction[i] = work->qacc[i] * work->implicit_damping[i];
  solve_damped(model, work);
#if SPACE == 3
  for (int index = 1; model->uses_implicitfast && index < model->link_count; index++) {
    if (model->links[index].has_implicit_spin) add_implicit_spin(model, index, work, correction);
  }
#endif
  if (RARELY(model->has_damped_chains)) add_chain_damping(model, work);
  for (int i = 0; i < model->nv; i++) {
    work->qvel[i] = mul_add(correction[i], splat(-model->timestep), work->qvel[i]);
  }
}

#endif
