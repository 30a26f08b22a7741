/* What every native library needs. edgernn/backends/native.py puts the model, and macros about it, before this. */
#ifdef _WIN32
#define EXPORTED __declspec(dllexport)

/* It is linked without a C runtime, so there is nothing to set up. */
int DllMainCRTStartup(void *module, unsigned reason, void *reserved)
{
    (void)module, (void)reason, (void)reserved;
    return 1;
}
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

enum { ROOM_TO_ALIGN = 63 };

/* Python's memory may start anywhere, and vectors are slow where they straddle cache lines. */
static void *aligned(void *memory)
{
    return (char *)memory + (-(uintptr_t)memory & ROOM_TO_ALIGN);
}
