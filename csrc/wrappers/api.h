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

// NormalizeReward's arrays, with an entry per env, and its running moments.
typedef struct es_returns {
  int32_t num_envs;
  bool same_step;
  float *discounted;
  float *ended;  // 1 or 0
  double mean, variance, count;
} es_returns;

typedef struct es_wrapper_kernels {
  // Adds a step, and returns how many episodes it ended.
  int32_t (*add_step)(const es_episodes *episodes, const double *rewards, const uint8_t *terminated,
                      const uint8_t *truncated, double now);
  // `report` gets three rows, of returns, lengths (int64) and seconds. Each has an entry per env,
  // zero where it goes on, and then one for each of the `endings` alone.
  void (*report_episodes)(const es_episodes *episodes, double now, int32_t endings, void *report);

  // `rounds_product` says that `gamma` does not widen a float.
  void (*normalize_rewards)(es_returns *returns, double gamma, bool rounds_product, bool updates,
                            double epsilon, const double *rewards, const uint8_t *terminated,
                            const uint8_t *truncated, double *normalized);
  void (*clip)(const double *values, int64_t count, double low, double high, double *clipped);
  // `bounds` holds a low for each value, then a high for each. None is zero.
  void (*clip_each)(const float *values, int64_t count, const float *bounds, float *clipped);

  // For a batch of `rows` by `width`, at least 2 wide, of floats or else doubles like the moments
  // of its `count` earlier rows. `work` has room for four rows. The first two get the means and
  // variances, with the batch's added if `updates`.
  void (*normalize)(bool doubles, const void *batch, int64_t rows, int64_t width, const void *means,
                    const void *variances, double count, bool updates, double epsilon, void *work,
                    float *normalized);

  void (*to_gray)(const uint8_t *rgb, int64_t pixels, uint8_t *gray);
} es_wrapper_kernels;

const es_wrapper_kernels *es_wrapper_kernels_for(es_simd simd);
