/* What Python calls in a model that needs the whole sequence.
 *
 * edgernn/backends/native.py puts the model and the macros that describe it before this.
 */
EXPORTED const size_t native_memory = sizeof(MODEL(_work_t));
EXPORTED const size_t native_most_steps = MAX_STEPS;

/* A pointer for each port, and a length for each axis of time. */
EXPORTED bool native_run(MODEL(_work_t) *work, void *const *ports, const size_t *steps)
{
    (void)steps;
    return MODEL(_run)(work, RUN_ARGUMENTS);
}
