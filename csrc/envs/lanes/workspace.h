// What a thread knows about the group of envs that it is stepping. Include a geometry first.
#ifndef ENVSCALE_LANES_WORKSPACE_H
#define ENVSCALE_LANES_WORKSPACE_H

#define MAX_QPOS (ES_LANES_MAX_DOFS + ES_LANES_MAX_DOFS / 6)
#define MAX_ROWS (ES_LANES_MAX_LINKS + EDGES * ES_LANES_MAX_BALLS)

// A one-sided soft constraint: a joint limit, or an edge of a friction pyramid. Where the
// acceleration along it falls short of the target, it pushes with weight * shortfall.
typedef struct row {
  vec weight;  // zero in the lanes that do not have this constraint
  vec target;
  vec surplus;  // acceleration - target. The next solve assumes a push where it is negative.
  vec pushing;  // the weight where the last solve assumed a push, else zero
} row;

typedef struct contact {
  touch touch;
  row edges[EDGES];
} contact;

typedef struct link_state {
  rigid body;
  screw axis;  // its motion per unit of its joint's
  // The joint accelerates by `unheld - response . parent's acceleration`.
  screw response;
  vec unheld;
  screw acceleration;  // beyond its frame's drift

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
  vec qpos[MAX_QPOS], qvel[ES_LANES_MAX_DOFS], qacc[ES_LANES_MAX_DOFS];
  vec motor_force[ES_LANES_MAX_DOFS];
  vec joint_force[ES_LANES_MAX_DOFS];  // of motors, springs and dampers
  mask unsolved;                       // the lanes in which the solver gave up

  link_state links[ES_LANES_MAX_LINKS];
  articulated limbs[ES_LANES_MAX_LINKS];  // as their parents feel them
  contact contacts[ES_LANES_MAX_BALLS];   // one per ball

  uint64_t evaluation;  // counts evaluations of the dynamics
  link_constraints constraints[ES_LANES_MAX_LINKS];
  int32_t touching[ES_LANES_MAX_BALLS];  // the balls that touch in some lane
  uint64_t contact_seen[ES_LANES_MAX_BALLS];

  struct {
    vec qpos[MAX_QPOS], qvel[ES_LANES_MAX_DOFS];  // at the start of the step
    vec rates[2][ES_LANES_MAX_DOFS];              // of qpos, at this stage and the next
    vec mean_rate[ES_LANES_MAX_DOFS], mean_qacc[ES_LANES_MAX_DOFS];
  } rk4;

  struct search_row {
    row *row;
    vec surplus, force;  // at the best point so far
  } search[MAX_ROWS];
} workspace;

#endif
