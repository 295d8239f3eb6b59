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

static bool fill(const es_final_rows *finals, const char *dense, const uint8_t *restarted,
                 int64_t rows) {
  for (void **place = finals->objects, **end = place + finals->rows; place < end; place++) {
    if (*place != Py_None) put(place, Py_None);
  }
  int64_t used = 0;
  const uint8_t *end = restarted + rows;
  for (const uint8_t *next = restarted; (next = memchr(next, 1, (size_t)(end - next))); next++) {
    if (used == finals->view_count || Py_REFCNT(finals->views[used]) != 1) return false;
    size_t row = (size_t)(next - restarted), size = finals->row_size;
    memcpy(finals->store + (size_t)used * size, dense + row * size, size);
    put(&finals->objects[row], finals->views[used++]);
  }
  return true;
}

bool es_fill_final_rows(const es_final_rows *finals, const char *dense, const uint8_t *restarted,
                        int64_t rows) {
  PyGILState_STATE lock = PyGILState_Ensure();  // cffi has let go of it
  bool is_filled = fill(finals, dense, restarted, rows);
  PyGILState_Release(lock);
  return is_filled;
}
