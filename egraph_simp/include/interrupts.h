// setup.py puts this before mypyc's arithmetic on big integers, which takes every failure for a
// lack of memory and aborts the process. But a long multiplication runs signal handlers, so Ctrl-C
// is such a failure, and so is a comparison at the recursion limit.
//
// Here the operation is done again, and the exception is raised at the next line of Python.

#include <Python.h>

#define SPARE_DEPTH 50

static int raise_now(void *error) {
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)error), error);
    Py_DECREF(error);
    return -1;
}

static PyObject *completed(binaryfunc operation, PyObject *a, PyObject *b) {
    PyObject *result = operation(a, b);
    if (result || PyErr_ExceptionMatches(PyExc_MemoryError)) return result;

    int is_too_deep = PyErr_ExceptionMatches(PyExc_RecursionError), limit = Py_GetRecursionLimit();
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    Py_SetRecursionLimit(limit + SPARE_DEPTH);
    PyErr_NormalizeException(&type, &error, &traceback);
    result = completed(operation, a, b);
    Py_SetRecursionLimit(limit);
    if (is_too_deep || Py_AddPendingCall(raise_now, error) < 0) Py_DECREF(error);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return result;
}

static PyObject *negative(PyObject *a, PyObject *unused) { return PyNumber_Negative(a); }
static PyObject *absolute(PyObject *a, PyObject *unused) { return PyNumber_Absolute(a); }
static PyObject *equal(PyObject *a, PyObject *b) { return PyObject_RichCompare(a, b, Py_EQ); }
static PyObject *less(PyObject *a, PyObject *b) { return PyObject_RichCompare(a, b, Py_LT); }

static int compared(PyObject *a, PyObject *b, int relation) {
    assert(relation == Py_EQ || relation == Py_LT);
    PyObject *result = completed(relation == Py_EQ ? equal : less, a, b);
    Py_XDECREF(result);  // True and False outlive this reference.
    return result ? result == Py_True : -1;
}

#define PyNumber_Add(a, b) completed(PyNumber_Add, a, b)
#define PyNumber_Subtract(a, b) completed(PyNumber_Subtract, a, b)
#define PyNumber_Multiply(a, b) completed(PyNumber_Multiply, a, b)
#define PyNumber_Negative(a) completed(negative, a, NULL)
#define PyNumber_Absolute(a) completed(absolute, a, NULL)
#define PyObject_RichCompareBool compared
