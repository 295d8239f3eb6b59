// Gymnasium's classic-control tasks.

typedef enum es_classic_task {
  ES_ACROBOT,
  ES_CARTPOLE,
  ES_MOUNTAIN_CAR,
  ES_MOUNTAIN_CAR_CONTINUOUS,
  ES_PENDULUM
} es_classic_task;

// One of NumPy's inner loops.
typedef struct es_numpy_loop {
  void (*run)(char **arrays, const intptr_t *length, const intptr_t *strides, void *data);
  void *data;
} es_numpy_loop;

typedef struct es_classic_constants {
  double default_options[2];
  bool sutton_barto_reward;  // CartPole
  double goal_velocity;      // the mountain cars
  double gravity;            // Pendulum
  // Acrobot's first observation comes from NumPy's own float32 functions, which libm's are not.
  es_numpy_loop float32_sin, float32_cos;
} es_classic_constants;

// `constants` must outlive the pool.
es_family es_classic_family(es_classic_task task, const es_classic_constants *constants);
