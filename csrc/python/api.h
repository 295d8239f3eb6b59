// What needs Python's own C interface. cffi reads this, so it has no preprocessor lines.

// A batch, which may be written again once the user has let go of its memory.
typedef struct es_outputs {
  struct es_batch *batch;
  void *blocks[3];     // the arrays that own that memory
  int64_t references;  // to them, while the user has none
} es_outputs;

// Appends two functions to a Python list. Each holds a claim while it runs. A claim is a list of
// one item: the id of the thread that holds it, or None.
//
// `call_claimed(claim, function, args, kwargs)` returns NotImplemented if the claim is not free.
//
// `step_array(form, actions, slots, pool)` steps into the first of two slots, swaps them, and
// returns the results. It returns None if no step happened: the claim is not free, the actions need
// converting, the user still holds that slot's memory, or the C pool refused.
// - form: the handle, the claim, ndarray, "dtype", the es_type by dtype, the shape's bytes, the
//   function `finish(pool, outputs, status)` that makes the results, and whether a good step needs
//   it. Otherwise the results are the slot's arrays and an empty info.
// - A slot: observations, rewards, terminated, truncated, the address of their es_outputs, outputs.
void es_add_python_functions(void *list);

// Gymnasium's `final_obs`, an object array, and ready-made arrays to put in it.
typedef struct es_final_rows {
  void **objects;      // a Python object per env
  void *const *views;  // of the rows of `store`; an object array holds the only reference to each
  int64_t rows, view_count;
  char *store;
  size_t row_size;
  int64_t *filled, filled_count;  // the rows that last got a view; room for view_count
} es_final_rows;

// Gives each restarted env a view with its row of `dense`, and the others None. False if there are
// too few views, or somebody still holds one.
bool es_fill_final_rows(es_final_rows *finals, const char *dense, const uint8_t *restarted,
                        int64_t rows);
