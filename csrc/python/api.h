// What needs Python's own C interface. cffi reads this, so it has no preprocessor lines.

// A batch, which may be written again once the user has let go of its memory.
typedef struct es_outputs {
  struct es_batch *batch;
  void *blocks[3];     // the arrays that own that memory
  int64_t references;  // to them, while the user has none
} es_outputs;

// Appends the function `step_array(form, actions, slots)` to a Python list. It steps a pool into
// the first of two slots, swaps them, and returns the es_status. That is ES_BAD_ARGUMENT if the
// actions need converting, or the user still holds that slot's memory.
// - form: the handle, ndarray, "dtype", the es_type by dtype, the shape's bytes, and whether a good
//   step returns its results instead, with an empty info.
// - A slot: observations, rewards, terminated, truncated, and the address of their es_outputs.
void es_add_step_array(void *list);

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
