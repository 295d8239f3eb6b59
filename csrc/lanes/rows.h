// The constraints of one evaluation of the dynamics. Include a geometry first.
#ifndef ENVSCALE_LANES_ROWS_H
#define ENVSCALE_LANES_ROWS_H

// The limits are each lane's, so that neighbours do not matter. An env with more contacts, beside
// those with a level floor, falls back.
#define MAX_CONTACTS_IN_A_LANE 96
#define MAX_CONTACTS (WIDTH * MAX_CONTACTS_IN_A_LANE)
// So many frictionless contacts between links are coupled rows, which cost less while they are few.
#define MAX_CONTACT_ROWS_IN_A_LANE 12
#define MAX_COUPLED (WIDTH * MAX_CONTACT_ROWS_IN_A_LANE + ES_LANES_MAX_JOINT_ROWS)
#define MAX_CONDIM 6
#define MAX_EDGES (2 * (MAX_CONDIM - 1))
#define MAX_ROWS                                                                           \
  (2 * ES_LANES_MAX_LINKS + EDGES * ES_LANES_MAX_FLOOR_POINTS + MAX_EDGES * MAX_CONTACTS + \
   MAX_COUPLED)

typedef uint64_t link_set;  // as in es_lanes_branch
typedef uint64_t dof_set;
#define ALL_LINKS UINT64_MAX

#define FOR_EACH_BIT(bit, set)                                         \
  for (uint64_t left_##bit = (set), bit;                               \
       left_##bit && (bit = (uint64_t)__builtin_ctzll(left_##bit), 1); \
       left_##bit &= left_##bit - 1)

#define FOR_EACH_BIT_DOWN(bit, set)                                         \
  for (uint64_t left_##bit = (set), bit;                                    \
       left_##bit && (bit = 63 ^ (uint64_t)__builtin_clzll(left_##bit), 1); \
       left_##bit ^= UINT64_C(1) << bit)

INLINE link_set link_bit(int link) { return UINT64_C(1) << (link - 1); }

// A one-sided soft constraint: a joint limit, or an edge of a friction pyramid. Where the
// acceleration along it is below aref, it is active and its force is -D * jar. The names are those
// of mjData's efc_D and efc_aref, and of MuJoCo's solvers.
typedef struct row {
  vec D;  // zero in the lanes that do not have this constraint
  vec aref;
  vec jar;       // J * qacc - aref. The next solve takes the row as active where it is negative.
  vec active_D;  // D where the last solve took it as active, else zero
} row;

INLINE vec activate(row *self) { return self->active_D = only(is_negative(self->jar), self->D); }

// The lanes in which the row has left or entered the active set.
INLINE mask has_flipped(const row *self) {
  return (is_negative(self->jar) & is_positive(self->D)) ^ is_positive(self->active_D);
}

INLINE mask update_row(row *self, vec acceleration) {
  self->jar = acceleration - self->aref;
  return has_flipped(self);
}

INLINE vec force_of(const row *self) { return -(self->active_D * self->jar); }

// A joint's friction loss. Its row acts either way, but with no more than that loss.
typedef struct friction_loss {
  row row;
  vec sliding;  // the force, where the last solve assumed it to be at its bound
} friction_loss;

INLINE vec friction_force(const friction_loss *self) {
  return force_of(&self->row) + self->sliding;
}

// Of a floor point. Its normal is known, which spares a third of a general contact's work.
typedef struct floor_contact {
  pyramid pyramid;
  row edges[EDGES];
} floor_contact;

// A row that acts on two links or on several joints, and so fits in no pass over the tree.
typedef struct coupled_row {
  row row;
  bool is_equality;  // it is always active
  int32_t links[2];  // 0 for none
  link_set joints;
  dof_set path;
  screw wrenches[2];  // of a unit force, on those links
  // What the backward pass makes of that force at each degree of freedom in `path`.
  vec J_reduced[ES_LANES_MAX_DOFS];
  vec J[ES_LANES_MAX_DOFS];  // that force on each of `joints`, by its bit
} coupled_row;

// Where two geoms touch, as in mjContact.
typedef struct contact_point {
  vec geoms[2], bodies[2];  // their ids
  vec dist;
  vec3 pos;      // as `locate` has it
  vec3 normal;   // from the first geom to the second
  vec3 tangent;  // turns the friction pyramid; of any length, and zero for MuJoCo's default
} contact_point;

// How an elliptic cone's force changes near one jar. The force is -H * jar, where H is
// normal * outer(1, -lean * t) + tangential * identity(t) + radial * outer(t), and t is jar[1:].
typedef struct cone_hessian {
  vec normal, lean, tangential, radial;
} cone_hessian;

typedef struct elliptic_cone {
  vec mu, sliding_D;
  vec assumed[MAX_CONDIM];  // the jar around which the next solve takes the force as linear
  cone_hessian H;           // there
  vec forces[MAX_CONDIM];   // by that assumption, at the last solve
  vec tangents[DIM * (DIM + 1) / 2];  // the sum of outer(J[k]) for k > 0
} elliptic_cone;

// A slot, in which each lane has a contact of its own between the same two links, or none.
typedef struct contact {
  struct contact *next;
  const struct link_pair *pair;
  int32_t dim;           // the greatest condim, and at least 2
  coupled_row *coupled;  // if it is no more than that
  mask exists;
  vec side;  // 1 where the second geom is on the second link, else -1
  contact_point point;
  contact_params params;
  // Along the normal and the tangents, then about them. A pyramid's edges are J[0] +- J[k]. An
  // elliptic cone's rows are J[k], scaled so that they all have the same D.
  screw J[MAX_CONDIM];
  row rows[MAX_EDGES];
  elliptic_cone cone;
} contact;

// The contacts between two links, of which the first may be the world. Their screws are about the
// origin of the second's base.
typedef struct link_pair {
  int32_t links[2];  // in rising order
  bool has_rows;     // each contact is a coupled row
  bool has_changed;  // some assumption, since `sum` was found
  contact *first;
  articulated sum;  // what they add to the links' relative motion, by those assumptions
} link_pair;

// What the contacts between moving links add to the Hessian, and then its factors.
typedef struct pair_hessian {
  dof_set dofs;
  dof_set later[ES_LANES_MAX_DOFS];  // which entries a column has below its diagonal
  vec entries[ES_LANES_MAX_DOFS * ES_LANES_MAX_DOFS];
} pair_hessian;

// Where some row has left or entered the active set.
typedef struct flips {
  mask lanes;
  link_set links;
} flips;

// A row during the line search.
typedef struct search_row {
  row *row;
  friction_loss *friction;   // if it is one's
  const vec *cone_force;     // or an elliptic cone's
  vec least, most;           // of its force
  vec jar, force;            // at the best point so far
  vec jar_step, force_step;  // from there to the last solve
} search_row;

#endif
