// The usual `step`, from the user's array to the results. Through cffi and NumPy's Python
// attributes, the same would take as long again as the rest of a cheap step.
#include <Python.h>
#include <stdbool.h>
#include <string.h>

#include "envscale/family.h"
#include "pool/api.h"
#include "python/api.h"

enum { HANDLE, ARRAY_TYPE, DTYPE_NAME, TYPES, SHAPE, GIVES_RESULTS };  // in a form
enum { RESULT_ARRAYS = 4, OUTPUTS = RESULT_ARRAYS };                   // in a slot

static bool is_free(const es_outputs *outputs) {
  int64_t references = 0;
  for (size_t i = 0; i < 3; i++) references += Py_REFCNT((PyObject *)outputs->blocks[i]);
  return references == outputs->references;
}

// False, with no exception set, for anything but an array that the pool can read as it is.
static bool read_actions(PyObject *form, PyObject *actions, Py_buffer *view, es_type *type) {
  if ((PyObject *)Py_TYPE(actions) != PyTuple_GetItem(form, ARRAY_TYPE)) return false;
  PyObject *dtype = PyObject_GetAttr(actions, PyTuple_GetItem(form, DTYPE_NAME));
  PyObject *found = dtype ? PyDict_GetItem(PyTuple_GetItem(form, TYPES), dtype) : NULL;
  Py_XDECREF(dtype);
  if (!found || PyObject_GetBuffer(actions, view, PyBUF_ND) < 0) {
    PyErr_Clear();
    return false;
  }
  *type = (es_type)PyLong_AsLong(found);
  PyObject *shape = PyTuple_GetItem(form, SHAPE);
  size_t size = (size_t)view->ndim * sizeof *view->shape;
  if (size == (size_t)PyBytes_Size(shape) && !memcmp(view->shape, PyBytes_AsString(shape), size)) {
    return true;
  }
  PyBuffer_Release(view);
  return false;
}

// New views, since a user may change an array's shape or flags in place.
static PyObject *results_of(PyObject *slot) {
  PyObject *results = PyTuple_New(RESULT_ARRAYS + 1);
  for (Py_ssize_t i = 0; results && i <= RESULT_ARRAYS; i++) {
    PyObject *part =
        i < RESULT_ARRAYS ? PyObject_GetItem(PyTuple_GetItem(slot, i), Py_Ellipsis) : PyDict_New();
    if (!part || PyTuple_SetItem(results, i, part) < 0) Py_CLEAR(results);
  }
  return results;
}

static PyObject *step_array(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  if (count != 3) return PyErr_Format(PyExc_TypeError, "step_array(form, actions, slots)");
  PyObject *form = arguments[0], *slots = arguments[2], *slot = PyList_GetItem(slots, 0);
  const es_outputs *outputs = PyLong_AsVoidPtr(PyTuple_GetItem(slot, OUTPUTS));
  Py_buffer view;
  es_type type;
  if (!is_free(outputs) || !read_actions(form, arguments[1], &view, &type)) {
    return PyLong_FromLong(ES_BAD_ARGUMENT);
  }
  es_handle handle = PyLong_AsUnsignedLongLong(PyTuple_GetItem(form, HANDLE));
  PyThreadState *thread = PyEval_SaveThread();
  es_status status = es_pool_step(handle, view.buf, type, outputs->batch);
  PyEval_RestoreThread(thread);
  PyBuffer_Release(&view);
  if (status <= ES_ENV_FAILED) PyList_Reverse(slots);
  if (status || PyTuple_GetItem(form, GIVES_RESULTS) != Py_True) return PyLong_FromLong(status);
  return results_of(slot);
}

void es_add_step_array(void *list) {
  static PyMethodDef definition = {"step_array", (PyCFunction)(void (*)(void))step_array,
                                   METH_FASTCALL, NULL};
  PyGILState_STATE lock = PyGILState_Ensure();  // cffi has let go of it
  PyObject *function = PyCFunction_New(&definition, NULL);
  if (!function || PyList_Append(list, function) < 0) PyErr_Clear();
  Py_XDECREF(function);
  PyGILState_Release(lock);
}
