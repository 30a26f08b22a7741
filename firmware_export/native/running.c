/* What Python calls in a model that needs the whole sequence. */
EXPORTED const size_t native_memory = sizeof(MODEL(_work_t)) + ROOM_TO_ALIGN;
EXPORTED const size_t native_most_steps = MAX_STEPS;

/* A pointer for each port, and a length for each axis of time. */
EXPORTED bool native_run(void *memory, void *const *ports, const size_t *steps)
{
    (void)steps;
    return MODEL(_run)(aligned(memory), RUN_ARGUMENTS);
}
