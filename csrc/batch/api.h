// envscale.Batch: simulations outside any task, on lanes and on a pool's threads. Like every api.h,
// cffi reads this, so it has no preprocessor lines.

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
  es_lanes_output sensordata;  // NULL unless the scene's rangefinders are read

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

es_status es_sims_jac(es_sims *sims, const es_sims_choice *choice, const es_sims_jacobians *query);
es_status es_sims_ray(es_sims *sims, const es_sims_choice *choice, const es_rays *query);
