/* Reset code for QEMU's MPS2 and MPS3 boards. */
#include "semihosting.h"

#define CCR (*(volatile uint32_t *)0xE000ED14u)
#define CPACR (*(volatile uint32_t *)0xE000ED88u)

void reset(void);
extern char stack_top[];

static uintptr_t semihost(uintptr_t operation, const uintptr_t *arguments) {
    register uintptr_t r0 __asm__("r0") = operation;
    register const uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

void reset(void) {
#ifdef __ARM_ARCH_6M__
    CCR |= 1u << 3; /* UNALIGN_TRP, which a real M0+ has always set */
#else
    CPACR |= 0xFu << 20; /* the FPU, and Helium with it */
#endif
    __asm__ volatile("dsb\n\tisb" ::: "memory");
    run_main();
}

/* The other faults are disabled at reset, so all of them arrive as a HardFault. */
__attribute__((section(".entry"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, fault, fault};
