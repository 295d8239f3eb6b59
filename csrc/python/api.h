// The one job that needs Python's own C interface. cffi reads this, so it has no preprocessor
// lines.

// Gymnasium's `final_obs`, an object array, and ready-made arrays to put in it.
typedef struct es_final_rows {
  void **objects;      // a Python object per env
  void *const *views;  // of the rows of `store`; an object array holds the only reference to each
  int64_t rows, view_count;
  char *store;
  size_t row_size;
} es_final_rows;

// Gives each restarted env a view with its row of `dense`, and the others None. False if there are
// too few views, or somebody still holds one.
bool es_fill_final_rows(const es_final_rows *finals, const char *dense, const uint8_t *restarted,
                        int64_t rows);
