/* Reset code for QEMU's RISC-V `virt` board. */
#include "semihosting.h"

/* The three instructions are the signal, so they must be uncompressed and in one page. */
static uintptr_t semihost(uintptr_t operation, const uintptr_t *arguments) {
    register uintptr_t a0 __asm__("a0") = operation;
    register const uintptr_t *a1 __asm__("a1") = arguments;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 0x1f\nebreak\nsrai zero, zero, 7\n.option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}

__attribute__((used)) static void start(void) {
    __asm__ volatile(".option push\n.option arch, +zicsr\ncsrw mtvec, %0\n.option pop" : : "r"(fault));
    run_main();
}

__asm__(".pushsection .entry, \"ax\"\n.globl reset\nreset:\nla sp, stack_top\nj start\n.popsection");
