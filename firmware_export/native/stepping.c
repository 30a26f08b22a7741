/* What Python calls in a model that streams: a loop over steps, and `step` as a built-in function. */
EXPORTED const size_t native_memory = sizeof(MODEL(_state_t)) + ROOM_TO_ALIGN;

EXPORTED void native_reset(void *memory)
{
    MODEL(_reset)(aligned(memory));
}

/* Returns how many rows `y` got: one for each output, or only the last of a sequence that has `left` more steps. */
static size_t integer_steps(MODEL(_state_t) *state, const MODEL(_input_t) *x, size_t steps, size_t left, int16_t *y,
                            bool every)
{
    size_t outputs = 0;
    for (size_t t = 0; t < steps; t++, x += INPUT_SIZE) {
        int16_t *row = every ? y + outputs * OUTPUT_SIZE : left - t <= OUTPUT_PERIOD ? y : NULL;
        outputs += MODEL(_step)(state, x, row) && row;
    }
    return outputs;
}

/* Both run from a fresh state. This one takes and gives the model's integers. */
EXPORTED size_t native_run_raw(void *memory, const MODEL(_input_t) *x, size_t steps, int16_t *y, bool every)
{
    native_reset(memory);
    return integer_steps(aligned(memory), x, steps, steps, y, every);
}

/* Rows are converted a batch at a time. A vector load must wait if its values were only just stored one by one. */
EXPORTED size_t native_run(void *memory, const void *x, size_t steps, float *y, bool every)
{
    enum { BATCH = 1 + 1024 / (INPUT_SIZE + OUTPUT_SIZE) };
    int16_t results[BATCH * OUTPUT_SIZE];
    size_t outputs = 0;
    native_reset(memory);
    for (size_t start = 0; start < steps; start += BATCH) {
        const size_t count = steps - start < BATCH ? steps - start : BATCH;
#if TAKES_TOKENS
        const int32_t *rows = (const int32_t *)x + start * INPUT_SIZE;
#else
        MODEL(_input_t) rows[BATCH * INPUT_SIZE];
        for (size_t t = 0; t < count; t++) {
            MODEL(_input_from_f32)((const float *)x + (start + t) * INPUT_SIZE, rows + t * INPUT_SIZE);
        }
#endif
        const size_t new_outputs = integer_steps(aligned(memory), rows, count, steps - start, results, every);
        for (size_t t = 0; t < new_outputs; t++, outputs++) {
            MODEL(_output_to_f32)(results + t * OUTPUT_SIZE, y + outputs * OUTPUT_SIZE);
        }
    }
    return outputs;
}

/* A call through ctypes costs more than a small model's step, and Python.h may not be installed. So these declare
 * the little that is needed of CPython's stable ABI and of NumPy's, and Python supplies the addresses. */
typedef struct object object_t;

typedef struct { /* the last field of every object's header, and then the start of PyArrayObject_fields */
    const object_t *type;
    void *data;
    int dimensions;
    const ptrdiff_t *shape, *strides;
    const object_t *base, *dtype;
    int flags;
} array_t;

enum { C_CONTIGUOUS_AND_ALIGNED = 0x101, TAKES_ONE_OBJECT = 0x08 };

EXPORTED struct {
    size_t header_bytes;
    const object_t *ndarray, *float32;
    object_t *(*PyObject_CallFunctionObjArgs)(object_t *, ...);
    object_t *(*PyTuple_GetItem)(object_t *, ptrdiff_t);
    void *(*PyLong_AsVoidPtr)(object_t *);
    void (*Py_IncRef)(object_t *);
    void (*Py_DecRef)(object_t *);
} native_python;

/* The tuple that a `step` is bound to. */
enum { STATE_ADDRESS, CONVERT_INPUT, NEW_OUTPUT, NO_OUTPUT };

static const array_t *as_array(const object_t *x)
{
    return (const array_t *)((const char *)x + native_python.header_bytes - sizeof(object_t *));
}

static bool is_float32_sample(const array_t *x)
{
    size_t size = 1;
    if (x->type != native_python.ndarray || x->dtype != native_python.float32 || ~x->flags & C_CONTIGUOUS_AND_ALIGNED) {
        return false;
    }
    for (int axis = 0; axis < x->dimensions; axis++) {
        size *= (size_t)x->shape[axis];
    }
    return size == INPUT_SIZE;
}

static object_t *step(object_t *self, object_t *x)
{
    object_t *(*const item)(object_t *, ptrdiff_t) = native_python.PyTuple_GetItem;
    object_t *(*const call)(object_t *, ...) = native_python.PyObject_CallFunctionObjArgs;
    /* The output comes first, so that no Python code can change the sample once it has been checked. */
    object_t *y = call(item(self, NEW_OUTPUT), (object_t *)NULL), *converted = NULL;
    if (y && !(TAKES_ONE_REAL_PORT && is_float32_sample(as_array(x)))) {
        x = converted = call(item(self, CONVERT_INPUT), x, (object_t *)NULL);
    }
    if (!x || !y) {
        native_python.Py_DecRef(y);
        return NULL;
    }
    MODEL(_state_t) *state = aligned(native_python.PyLong_AsVoidPtr(item(self, STATE_ADDRESS)));
    if (!MODEL(_step_f32)(state, as_array(x)->data, as_array(y)->data)) {
        native_python.Py_DecRef(y);
        native_python.Py_IncRef(y = item(self, NO_OUTPUT));
    }
    native_python.Py_DecRef(converted);
    return y;
}

EXPORTED const struct { /* PyMethodDef */
    const char *name;
    object_t *(*function)(object_t *, object_t *);
    int flags;
    const char *documentation;
} native_step = {"step", step, TAKES_ONE_OBJECT, "step($self, x, /)\n--\n\nOne sample in, that step's output out."};
