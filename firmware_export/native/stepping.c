/* What Python calls in a model that streams: a loop over steps, and `step` as a built-in function.
 *
 * edgernn/backends/native.py puts the model and the macros that describe it before this.
 */
#if TAKES_TOKENS
typedef int32_t real_input_t;
#else
typedef float real_input_t;
#endif

EXPORTED const size_t native_memory = sizeof(MODEL(_state_t));

EXPORTED void native_reset(MODEL(_state_t) *state)
{
    MODEL(_reset)(state);
}

/* Step over rows of real numbers or of the model's integers, and return how many outputs there were.
 * `y` gets a row for each of them, or only the last. */
EXPORTED size_t native_steps(MODEL(_state_t) *state, const void *x, size_t steps, void *y, bool real, bool every)
{
    size_t outputs = 0;
    for (size_t t = 0; t < steps; t++) {
        const bool wanted = every || steps - t <= OUTPUT_PERIOD;
        const size_t in = t * INPUT_SIZE, out = every ? outputs * OUTPUT_SIZE : 0;
        if (real) {
            outputs += MODEL(_step_f32)(state, (const real_input_t *)x + in, wanted ? (float *)y + out : NULL);
        } else {
            outputs += MODEL(_step)(state, (const MODEL(_input_t) *)x + in, wanted ? (int16_t *)y + out : NULL);
        }
    }
    return outputs;
}

/* A call through ctypes costs more than a small model's step, and Python.h may not be installed. So these declare
 * the little that is needed of CPython's stable ABI, and Python supplies the functions' addresses. */
typedef struct object object_t;

typedef struct { /* Py_buffer */
    void *data;
    object_t *owner;
    ptrdiff_t bytes, item_bytes;
    int read_only, dimensions;
    const char *format;
    ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} buffer_t;

enum { BUFFER_SIMPLE = 0, BUFFER_FORMAT = 0x04, BUFFER_C_CONTIGUOUS = 0x38, TAKES_ONE_OBJECT = 0x08 };

EXPORTED struct {
    int (*PyObject_GetBuffer)(object_t *, buffer_t *, int);
    void (*PyBuffer_Release)(buffer_t *);
    object_t *(*PyObject_CallFunctionObjArgs)(object_t *, ...);
    object_t *(*PyTuple_GetItem)(object_t *, ptrdiff_t);
    void *(*PyLong_AsVoidPtr)(object_t *);
    void (*PyErr_Clear)(void);
    void (*Py_IncRef)(object_t *);
    void (*Py_DecRef)(object_t *);
} native_python;

/* The tuple that a `step` is bound to. */
enum { STATE_ADDRESS, CONVERT_INPUT, NEW_OUTPUT, NO_OUTPUT };

/* Whether `x` is one sample in the form that the model takes. If so, the caller must release the buffer. */
static bool view_as_it_is(object_t *x, buffer_t *view)
{
    if (native_python.PyObject_GetBuffer(x, view, BUFFER_C_CONTIGUOUS | BUFFER_FORMAT)) {
        native_python.PyErr_Clear();
        return false;
    }
    if (view->bytes == INPUT_SIZE * sizeof(float) && view->format[0] == 'f' && !view->format[1]) {
        return true;
    }
    native_python.PyBuffer_Release(view);
    return false;
}

/* Call a Python function that returns an array, and view that. The view then holds the only reference. */
static bool view_result(object_t *function, object_t *argument, buffer_t *view)
{
    object_t *array = native_python.PyObject_CallFunctionObjArgs(function, argument, (object_t *)NULL);
    const bool viewed = array && !native_python.PyObject_GetBuffer(array, view, BUFFER_SIMPLE);
    native_python.Py_DecRef(array);
    return viewed;
}

static object_t *step(object_t *self, object_t *x)
{
    object_t *(*const item)(object_t *, ptrdiff_t) = native_python.PyTuple_GetItem;
    object_t *result = NULL;
    buffer_t input, output;
    if (!(TAKES_ONE_REAL_PORT && view_as_it_is(x, &input)) && !view_result(item(self, CONVERT_INPUT), x, &input)) {
        return NULL;
    }
    if (view_result(item(self, NEW_OUTPUT), NULL, &output)) {
        MODEL(_state_t) *state = native_python.PyLong_AsVoidPtr(item(self, STATE_ADDRESS));
        result = MODEL(_step_f32)(state, input.data, output.data) ? output.owner : item(self, NO_OUTPUT);
        native_python.Py_IncRef(result);
        native_python.PyBuffer_Release(&output);
    }
    native_python.PyBuffer_Release(&input);
    return result;
}

EXPORTED const struct { /* PyMethodDef */
    const char *name;
    object_t *(*function)(object_t *, object_t *);
    int flags;
    const char *documentation;
} native_step = {"step", step, TAKES_ONE_OBJECT, "step($self, x, /)\n--\n\nOne sample in, that step's output out."};
