// In NumPy's own calls, this would take a third as long as a step of cheap envs.
#include <Python.h>
#include <stdbool.h>
#include <string.h>

#include "python/api.h"

static void put(void **place, PyObject *object) {
  PyObject *earlier = *place;
  *place = Py_NewRef(object);
  Py_XDECREF(earlier);
}

static void clear(const es_final_rows *finals) {
  for (int64_t i = 0; i < finals->filled_count; i++) {
    put(&finals->objects[finals->filled[i]], Py_None);
  }
  // The user may have written to others. A search without branches finds out quickest.
  uintptr_t others = 0;
  for (int64_t row = 0; row < finals->rows; row++) {
    others |= (uintptr_t)finals->objects[row] ^ (uintptr_t)Py_None;
  }
  for (int64_t row = 0; others && row < finals->rows; row++) put(&finals->objects[row], Py_None);
}

static bool fill(es_final_rows *finals, const char *dense, const uint8_t *restarted, int64_t rows) {
  clear(finals);
  size_t size = finals->row_size;
  int64_t count = finals->filled_count = 0;
  const uint8_t *end = restarted + rows;
  for (const uint8_t *next = restarted; (next = memchr(next, 1, (size_t)(end - next))); next++) {
    if (count == finals->view_count) return false;
    finals->filled[count++] = next - restarted;
    __builtin_prefetch(dense + (size_t)(next - restarted) * size);  // another CPU may have it
  }
  finals->filled_count = count;
  for (int64_t i = 0; i < count; i++) {
    if (Py_REFCNT(finals->views[i]) != 1) return false;
    put(&finals->objects[finals->filled[i]], finals->views[i]);
  }
  for (int64_t i = 0; i < count; i++) {
    memcpy(finals->store + (size_t)i * size, dense + (size_t)finals->filled[i] * size, size);
  }
  return true;
}

bool es_fill_final_rows(es_final_rows *finals, const char *dense, const uint8_t *restarted,
                        int64_t rows) {
  PyGILState_STATE lock = PyGILState_Ensure();  // cffi has let go of it
  bool is_filled = fill(finals, dense, restarted, rows);
  PyGILState_Release(lock);
  return is_filled;
}
