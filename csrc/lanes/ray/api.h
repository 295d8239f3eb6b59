// What rays can hit, for tasks on lanes and for Batch. Like every api.h, cffi reads this, so it has
// no preprocessor lines.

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

typedef struct es_ray_rangefinder {
  int32_t site, body, adr;
  double least, most;  // by its cutoff
} es_ray_rangefinder;

// The visible geoms, as trees of bounding boxes. The static planes and height fields come first and
// need no bounds. The other static geoms follow, and then those that move.
typedef struct es_ray_scene {
  const es_ray_node *nodes;
  int32_t unbounded_count, static_count, node_count;  // each includes those before
  uint32_t moving_groups;
  bool statics_differ;  // between simulations, perhaps

  const es_ray_rangefinder *rangefinders;
  int32_t rangefinder_count;
  es_simd simd;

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

// An array that may be broadcast. Its strides count bytes.
typedef struct es_ray_strided {
  const void *values;
  ptrdiff_t row_stride, stride, axis_stride;
} es_ray_strided;

typedef struct es_rays {
  int32_t ray_count;           // in each row
  es_ray_strided pnt, vec;     // of three doubles
  es_ray_strided bodyexclude;  // of int32_t
  uint32_t groups;             // as a node's
  double *dist, *normal;       // the normals are NULL, or zero at first
  int32_t *geomid;
} es_rays;
