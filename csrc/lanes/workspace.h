// What a thread knows about the group of envs that it is stepping. Include a geometry first.
#ifndef ENVSCALE_LANES_WORKSPACE_H
#define ENVSCALE_LANES_WORKSPACE_H

#define MAX_QPOS (ES_LANES_MAX_DOFS + ES_LANES_MAX_DOFS / 6)
// An env with more falls back. The limit is each lane's, so that neighbours do not matter.
#define MAX_COUPLED_IN_A_LANE 24
#define MAX_COUPLED (WIDTH * MAX_COUPLED_IN_A_LANE)
#define MAX_ROWS (2 * ES_LANES_MAX_LINKS + EDGES * ES_LANES_MAX_FLOOR_POINTS + MAX_COUPLED)

// A one-sided soft constraint: a joint limit, or an edge of a friction pyramid. Where the
// acceleration along it is below aref, it is active and its force is -D * jar. The names are those
// of mjData's efc_D and efc_aref, and of MuJoCo's solvers.
typedef struct row {
  vec D;  // zero in the lanes that do not have this constraint
  vec aref;
  vec jar;       // J * qacc - aref. The next solve takes the row as active where it is negative.
  vec active_D;  // D where the last solve took it as active, else zero
} row;

// A joint's friction loss. Its row acts either way, but with no more than that loss.
typedef struct friction {
  row row;
  vec sliding;  // the force, where the last solve assumed it to be at its bound
} friction;

// With the floor.
typedef struct contact {
  pyramid pyramid;
  row edges[EDGES];
} contact;

// A row that acts on two links, and so fits in no pass over the tree.
typedef struct coupled_row {
  row row;
  vec3 direction;  // of its force on the second link
  int32_t links[2];
  screw wrenches[2];  // of a unit force
  // What the backward pass makes of that force at each degree of freedom in `path`.
  uint64_t path;
  vec J_reduced[ES_LANES_MAX_DOFS];
} coupled_row;

// A contact between two geoms.
typedef struct collision {
  int32_t pair, first_row, row_end;
  vec3 point, normal;
} collision;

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
} link_constraints;

typedef struct workspace {
  params params;  // all NULL until the first group

  vec qpos[MAX_QPOS], qvel[ES_LANES_MAX_DOFS], qacc[ES_LANES_MAX_DOFS];
  vec qfrc_input[ES_LANES_MAX_DOFS];  // qfrc_actuator, qfrc_applied and the tendons' own
  vec tau[ES_LANES_MAX_DOFS];         // that, and the joints' springs and dampers
  vec Dinv_u[ES_LANES_MAX_DOFS];
  vec Dinv[ES_LANES_MAX_DOFS];  // 1 / (S' IA S): how much Dinv_u grows with a unit force
  vec implicit_damping[ES_LANES_MAX_DOFS];  // timestep * damping
  vec last_qacc[ES_LANES_MAX_DOFS];         // of the last step, in MuJoCo's order
  mask fallback;

  link_state links[ES_LANES_MAX_LINKS];
  articulated branches[ES_LANES_MAX_LINKS];     // each one's IA, as its parent has it
  articulated roots[ES_LANES_MAX_DOFS / DIM];   // each free joint's, eliminated
  contact contacts[ES_LANES_MAX_FLOOR_POINTS];  // one per floor point
  friction frictions[ES_LANES_MAX_LINKS];
  bool searches;  // the solver has turned to its line search

  uint64_t evaluation;  // counts evaluations of the dynamics
  link_constraints constraints[ES_LANES_MAX_LINKS];
  int32_t touching_count, touching[ES_LANES_MAX_FLOOR_POINTS];  // those that touch in some lane
  uint64_t contact_seen[ES_LANES_MAX_FLOOR_POINTS];

  struct {
    vec qpos[MAX_QPOS], qvel[ES_LANES_MAX_DOFS];  // at the start of the step
    vec rates[2][ES_LANES_MAX_DOFS];              // of qpos, at this stage and the next
    vec mean_rate[ES_LANES_MAX_DOFS], mean_qacc[ES_LANES_MAX_DOFS];
  } rk4;

  vec ctrl[ES_LANES_MAX_ACTUATORS], actuator_force[ES_LANES_MAX_ACTUATORS];
  vec qfrc_actuator[ES_LANES_MAX_DOFS], qfrc_applied[ES_LANES_MAX_DOFS];

  struct world_capsule {
    vec3 center, half;
  } geoms[ES_LANES_MAX_GEOMS];
  int32_t collision_count, coupled_count;
  collision collisions[MAX_COUPLED];
  vec coupled_Dinv_u[ES_LANES_MAX_DOFS];
  coupled_row coupled[MAX_COUPLED];
  vec AR[MAX_COUPLED * (MAX_COUPLED + 1) / 2];  // among those; index it with `entry`

  struct search_row {
    row *row;
    friction *friction;  // if it is one's
    vec least, most;     // of its force
    vec jar, force;      // at the best point so far
  } search[MAX_ROWS];

  vec values[];  // of the parameters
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
