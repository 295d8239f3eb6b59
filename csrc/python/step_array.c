// The claim on a pool, and the usual `step`, from the user's array to the results. Through cffi and
// NumPy's Python attributes, that would take as long again as the rest of a cheap step.
#include <Python.h>
#include <stdbool.h>
#include <string.h>

#include "envscale/family.h"
#include "pool/api.h"
#include "python/api.h"

enum { HANDLE, CLAIM, ARRAY_TYPE, DTYPE_NAME, TYPES, SHAPE, FINISH, NEEDS_FINISH };  // in a form
enum { RESULT_ARRAYS = 4, ADDRESS = RESULT_ARRAYS, OUTPUTS };                        // in a slot

static bool is_claimed(PyObject *claim) { return PyList_GetItem(claim, 0) != Py_None; }

static bool take(PyObject *claim) {
  PyObject *thread = PyLong_FromUnsignedLong(PyThread_get_thread_ident());
  return thread && PyList_SetItem(claim, 0, thread) == 0;
}

static PyObject *give_back(PyObject *claim, PyObject *result) {
  PyList_SetItem(claim, 0, Py_NewRef(Py_None));
  return result;
}

static PyObject *call_claimed(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  if (count != 4) return PyErr_Format(PyExc_TypeError, "call_claimed takes four arguments");
  PyObject *claim = arguments[0];
  if (is_claimed(claim)) return Py_NewRef(Py_NotImplemented);
  if (!take(claim)) return NULL;
  return give_back(claim, PyObject_Call(arguments[1], arguments[2], arguments[3]));
}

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

static PyObject *step(PyObject *form, PyObject *actions, PyObject *slots, PyObject *pool) {
  PyObject *slot = PyList_GetItem(slots, 0);
  const es_outputs *outputs = PyLong_AsVoidPtr(PyTuple_GetItem(slot, ADDRESS));
  Py_buffer view;
  es_type type;
  if (!is_free(outputs) || !read_actions(form, actions, &view, &type)) return Py_NewRef(Py_None);
  es_handle handle = PyLong_AsUnsignedLongLong(PyTuple_GetItem(form, HANDLE));
  PyThreadState *thread = PyEval_SaveThread();
  es_status status = es_pool_step(handle, view.buf, type, outputs->batch);
  PyEval_RestoreThread(thread);
  PyBuffer_Release(&view);
  // Another try would meet each refusal again, but that of a commit.
  if (status > ES_ENV_FAILED && status != ES_COMMIT_REFUSED) return Py_NewRef(Py_None);
  PyList_Reverse(slots);
  if (status == ES_OK && PyTuple_GetItem(form, NEEDS_FINISH) == Py_False) return results_of(slot);
  PyObject *finish = PyTuple_GetItem(form, FINISH);
  return PyObject_CallFunction(finish, "OOi", pool, PyTuple_GetItem(slot, OUTPUTS), (int)status);
}

static PyObject *step_array(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  if (count != 4) return PyErr_Format(PyExc_TypeError, "step_array takes four arguments");
  PyObject *form = arguments[0], *claim = PyTuple_GetItem(form, CLAIM);
  if (is_claimed(claim)) return Py_NewRef(Py_None);
  if (!take(claim)) return NULL;
  return give_back(claim, step(form, arguments[1], arguments[2], arguments[3]));
}

void es_add_python_functions(void *list) {
  static PyMethodDef definitions[] = {
      {"call_claimed", (PyCFunction)(void (*)(void))call_claimed, METH_FASTCALL, NULL},
      {"step_array", (PyCFunction)(void (*)(void))step_array, METH_FASTCALL, NULL}};
  PyGILState_STATE lock = PyGILState_Ensure();  // cffi has let go of it
  for (size_t i = 0; i < sizeof definitions / sizeof *definitions; i++) {
    PyObject *function = PyCFunction_New(&definitions[i], NULL);
    if (!function || PyList_Append(list, function) < 0) PyErr_Clear();
    Py_XDECREF(function);
  }
  PyGILState_Release(lock);
}
