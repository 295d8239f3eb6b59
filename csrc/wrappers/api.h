// The arithmetic of Gymnasium's vector wrappers over a whole batch. Each result has NumPy's bytes:
// sums keep NumPy's order, and every operation rounds in the type that NumPy would choose.

// RecordEpisodeStatistics' arrays, with an entry per env.
typedef struct es_episodes {
  int32_t num_envs;
  bool same_step;
  double *returns, *start_times;
  int64_t *lengths;
  uint8_t *ended;  // in the latest step
} es_episodes;

typedef struct es_return_moments {
  int32_t count;
  float mean, variance;
} es_return_moments;

typedef struct es_wrapper_kernels {
  // Adds a step, and returns how many episodes it ended.
  int32_t (*add_step)(const es_episodes *episodes, const double *rewards, const uint8_t *terminated,
                      const uint8_t *truncated, double now);
  // Fills three arrays, with zeros for the envs that go on, and lists the others' ids.
  void (*report_episodes)(const es_episodes *episodes, double now, double *returns,
                          int64_t *lengths, double *seconds, int64_t *ids);

  // Adds a step to the discounted `returns`, and gives the moments of those that it changed.
  // `ended` is 1 or 0 per env. `scratch` has room for a float per env.
  es_return_moments (*discount)(int32_t num_envs, bool same_step, double gamma, bool rounds_product,
                                float *returns, float *ended, const double *rewards,
                                const uint8_t *terminated, const uint8_t *truncated,
                                float *scratch);

  // For a batch of `rows` by `width`, at least 2 wide, of floats or else doubles like its
  // statistics. `moments` holds the means, then the variances, of `count` earlier rows, and is
  // brought up to date if `updates`. `scratch` has room for two rows.
  void (*normalize)(bool doubles, const void *batch, int64_t rows, int64_t width, void *moments,
                    double count, bool updates, double epsilon, void *scratch, float *normalized);

  void (*to_gray)(const uint8_t *rgb, int64_t pixels, uint8_t *gray);
} es_wrapper_kernels;

const es_wrapper_kernels *es_wrapper_kernels_for(es_simd simd);
