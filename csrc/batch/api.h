// envscale.Batch: simulations outside any task, on lanes and on a pool's threads. Like every api.h,
// cffi reads this, so it has no preprocessor lines.

// A geom, or else the parent of the nodes that follow it up to `end`.
typedef struct es_ray_node {
  int32_t end;
  uint32_t groups;     // a bit for each geom group within, and six more for those of static geoms
  int32_t geom;        // -1 for a parent
  int32_t type, body;  // of the geom
  int32_t nrow, ncol;  // of its height field
  const float *heights;
  const double *hfield_size;
} es_ray_node;

typedef struct es_ray_bounds {
  double low[3], high[3];
} es_ray_bounds;

// The visible geoms, as trees of bounding boxes. The static planes and height fields come first and
// need no bounds. The other static geoms follow, and then those that move.
typedef struct es_ray_scene {
  const es_ray_node *nodes;
  int32_t unbounded_count, static_count, node_count;  // each includes those before
  uint32_t moving_groups;
  bool statics_differ;  // between simulations, perhaps

  // At rest, for the static geoms of all simulations.
  void *model, *data;
  es_ray_bounds *bounds;

  es_mujoco_place geom_xpos, geom_xmat, geom_size, geom_aabb, site_xpos, site_xmat;
  // As they are in MuJoCo 4.
  double (*mju_rayGeom)(const double *pos, const double *mat, const double *size, const double *pnt,
                        const double *vec, int type, double *normal);
  double (*mj_rayMesh)(const void *model, const void *data, int geom, const double *pnt,
                       const double *vec, double *normal);
  double (*mj_rayHfield)(const void *model, const void *data, int geom, const double *pnt,
                         const double *vec, double *normal);
} es_ray_scene;

void es_ray_fit_at_rest(es_ray_scene *scene);

typedef struct es_ray_rangefinder {
  int32_t site, body, adr;
  double least, most;  // by its cutoff
} es_ray_rangefinder;

typedef struct es_sims {
  es_handle threads;  // a pool; 0 leaves all work to the caller
  const es_lanes_model *lanes;
  es_simd simd;
  es_mujoco_models *models;  // for the steps that lanes cannot take; NULL leaves them untaken
  es_mujoco_place disableflags;
  int32_t usual_flags, flags_without_sensors;
  char *scratch;  // es_sims_scratch_size bytes a thread; 64-byte aligned, zero at first

  double *states;  // a row for each simulation, of `state_parts`: mjSTATE_INTEGRATION
  size_t state_size;
  int32_t state_parts;
  int32_t qpos, qvel, act, qacc_warmstart;  // where a row has them
  int32_t ctrl, qfrc_applied, xfrc_applied, mocap_pos, mocap_quat, eq_active;

  // Fields of mjData, with a row for each simulation.
  const es_lanes_output *outputs;
  const es_mujoco_place *output_places;
  int32_t output_count;

  // A workspace of `models` has room for the scene's bounds.
  const es_ray_scene *ray_scene;
  const es_ray_rangefinder *rangefinders;
  int32_t rangefinder_count;
  es_lanes_output sensordata;  // if there are any

  es_lanes_counts counts;
  double group_step_ns, jac_ns, ray_ns;  // what the threads have measured
} es_sims;

size_t es_sims_scratch_size(const es_sims *sims);

// The simulations of one call. Each is taken only if its outcome is ES_LANES_DONE beforehand. One
// that has another outcome afterwards met a warning or an error, which are MuJoCo's own to report.
typedef struct es_sims_choice {
  const int32_t *ids;
  uint8_t *outcomes;  // es_lanes_outcome
  int32_t count;
} es_sims_choice;

// `size` values of each simulation's row, and an array with those values for each simulation of a
// call and each substep. Both strides count doubles.
typedef struct es_sims_series {
  double *rows, *values;
  size_t row_stride, value_stride, size;
} es_sims_series;

// For each substep: sets the controls, takes `steps` of mj_step, computes up to `stage`, and
// records. A simulation that fails stays as it was before that substep's steps.
typedef struct es_sims_plan {
  int32_t substeps, steps;
  es_lanes_stage stage;
  const es_sims_series *controls, *records;
  int32_t control_count, record_count;
  bool controls_more;  // than ctrl
  bool records_outputs;
} es_sims_plan;

es_status es_sims_step(es_sims *sims, const es_sims_choice *choice, const es_sims_plan *plan);

// The arguments of mj_jac and of mj_ray, with a row for each simulation of the call.
typedef struct es_sims_jacobians {
  const int32_t *body;
  const double *point;
  double *jacp, *jacr;
} es_sims_jacobians;

// An array that may be broadcast. Its strides count bytes.
typedef struct es_sims_strided {
  const void *values;
  ptrdiff_t row_stride, stride, axis_stride;
} es_sims_strided;

typedef struct es_sims_rays {
  int32_t ray_count;            // in each row
  es_sims_strided pnt, vec;     // of three doubles
  es_sims_strided bodyexclude;  // of int32_t
  uint32_t groups;              // as a node's
  double *dist, *normal;        // the normals are NULL, or zero at first
  int32_t *geomid;
} es_sims_rays;

es_status es_sims_jac(es_sims *sims, const es_sims_choice *choice, const es_sims_jacobians *query);
es_status es_sims_ray(es_sims *sims, const es_sims_choice *choice, const es_sims_rays *query);
