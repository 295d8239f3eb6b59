// What a thread knows about the group of envs that it is stepping. Include a geometry first.
#ifndef ENVSCALE_LANES_WORKSPACE_H
#define ENVSCALE_LANES_WORKSPACE_H

#include "lanes/rows.h"

#define MAXVAL 1e10  // MuJoCo's bound on positions, velocities and accelerations
#define MAX_QPOS (ES_LANES_MAX_DOFS + ES_LANES_MAX_DOFS / 3)

typedef struct link_state {
  rigid body;
  screw S;  // its motion per unit of its joint's
  // In Featherstone's symbols, the joint accelerates by Dinv * u - UDinv . parent's acceleration.
  screw UDinv;
  screw acceleration;  // beyond its frame's a_bias

  row limit;
  vec limit_side;  // 1 at the lower end of the range, -1 at the upper
  frame frame;
} link_state;

// Which of a link's constraints some lane has. The others cost nothing.
typedef struct link_constraints {
  bool has_limit;
  int32_t first_contact, contact_end;  // in workspace.touching
  uint64_t limit_seen;                 // the last evaluation that had it
  const articulated *with_world;       // the sum of its other contacts with the world, or NULL
} link_constraints;

typedef struct workspace {
  params params;  // all NULL until the first group

  vec qpos[MAX_QPOS + 7 * ES_LANES_MAX_MOCAP];  // the mocap bodies' poses follow the joints'
  vec qvel[ES_LANES_MAX_DOFS], qacc[ES_LANES_MAX_DOFS];
  vec qfrc_input[ES_LANES_MAX_DOFS];  // qfrc_actuator, qfrc_applied and the tendons' own
  vec tau[ES_LANES_MAX_DOFS];         // that, and the joints' springs and dampers
  vec Dinv_u[ES_LANES_MAX_DOFS];
  vec Dinv[ES_LANES_MAX_DOFS];  // 1 / (S' IA S): how much Dinv_u grows with a unit force
  vec implicit_damping[ES_LANES_MAX_DOFS];  // timestep * damping
  vec last_qacc[ES_LANES_MAX_DOFS];         // of the last step, in MuJoCo's order
  mask fallback;

  link_state links[ES_LANES_MAX_LINKS + ES_LANES_MAX_MOCAP];
  articulated branches[ES_LANES_MAX_LINKS];                 // each one's IA, as its parent has it
  articulated roots[ES_LANES_MAX_DOFS / DIM];               // each free joint's, eliminated
  floor_contact floor_contacts[ES_LANES_MAX_FLOOR_POINTS];  // one per floor point
  friction_loss frictions[ES_LANES_MAX_LINKS];
  bool searches;  // the solver has turned to its line search

  uint64_t evaluation;  // counts evaluations of the dynamics
  link_constraints constraints[ES_LANES_MAX_LINKS];
  int32_t touching_count, touching[ES_LANES_MAX_FLOOR_POINTS];  // those that touch in some lane
  uint64_t contact_seen[ES_LANES_MAX_FLOOR_POINTS];

  struct {
    vec qpos[MAX_QPOS], qvel[ES_LANES_MAX_DOFS];  // at the start of the step
    vec rates[2][ES_LANES_MAX_DOFS];              // of qpos, at this stage and the next
    vec mean_rate[ES_LANES_MAX_DOFS], mean_qacc[ES_LANES_MAX_DOFS];
    vec act[ES_LANES_MAX_ACTUATORS], mean_act_dot[ES_LANES_MAX_ACTUATORS];
  } rk4;

  vec ctrl[ES_LANES_MAX_ACTUATORS], actuator_force[ES_LANES_MAX_ACTUATORS];
  vec qfrc_actuator[ES_LANES_MAX_DOFS], qfrc_applied[ES_LANES_MAX_DOFS];
  vec act[ES_LANES_MAX_ACTUATORS], act_dot[ES_LANES_MAX_ACTUATORS];
  const double *xfrc_applied[WIDTH];  // each lane's own array
  int32_t first_pushed, pushed_end;   // it is zero outside these bodies

  int32_t contact_count, link_pair_count, coupled_count;
  mask eq_active[ES_LANES_MAX_JOINT_ROWS];          // for each es_lanes_constraint
  int32_t first_rows[ES_LANES_MAX_JOINT_ROWS + 1];  // and where it has its coupled rows
  vec contacts_in_lane, contact_rows_in_lane;
  vec coupled_Dinv_u[ES_LANES_MAX_DOFS];
  pair_hessian pair_hessian;
  link_pair *link_pairs[MAX_CONTACTS];  // sorted
  const contact *solved[MAX_CONTACTS];  // the slots in that order, for the sensors

  // A model touches only as much of these as it needs.
  link_pair link_pair_pool[MAX_CONTACTS];
  contact contacts[MAX_CONTACTS];
  coupled_row coupled[MAX_COUPLED];
  vec AR[MAX_COUPLED * (MAX_COUPLED + 1) / 2];  // among those; index it with `entry`
  search_row search[MAX_ROWS];

  struct world_capsule {
    vec3 center, half;
    vec reach, extent;
  } geoms[ES_LANES_MAX_GEOMS];

  vec values[];  // of the parameters; the narrow phase's scratch follows
} workspace;

INLINE basis axes_of(const frame *self, const basis *own) {
  return (basis){direction_of(self, own->x), direction_of(self, own->y),
                 direction_of(self, own->z)};
}

// Places that involve several links are taken from the first link's origin, which is never far off.
INLINE vec3 base_origin(const es_lanes_model *model, const workspace *work, int link) {
  int base = model->links[link].base;
  if (base == 1) return ZERO3;
  return sub3(origin_of(&work->links[base].frame), origin_of(&work->links[1].frame));
}

INLINE vec3 locate(const es_lanes_model *model, const workspace *work, int link, vec3 point) {
  vec3 from_base = point_of(&work->links[link].frame, point);
  return model->links[link].base == 1 ? from_base : add3(from_base, base_origin(model, work, link));
}

#endif
