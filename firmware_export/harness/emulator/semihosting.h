/* The board on bare metal: two files in QEMU's working directory. A startup file supplies `semihost`. */
#include <stdint.h>

#include "board.h"

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ = 1, MODE_WRITE = 5, APPLICATION_EXIT = 0x20026 };
enum { FAULT_STATUS = 99 }; /* device/programs.py knows this one */

static uintptr_t semihost(uintptr_t operation, const uintptr_t *arguments);
int main(void);

static uintptr_t input_file, output_file;

static uintptr_t call(uintptr_t operation, uintptr_t first, uintptr_t second, uintptr_t third) {
    const uintptr_t arguments[3] = {first, second, third};
    return semihost(operation, arguments);
}

size_t board_read(void *bytes, size_t count) { return count - call(SYS_READ, input_file, (uintptr_t)bytes, count); }

void board_write(const void *bytes, size_t count) { call(SYS_WRITE, output_file, (uintptr_t)bytes, count); }

static void leave(int status) {
    for (;;) call(SYS_EXIT_EXTENDED, APPLICATION_EXIT, (uintptr_t)status, 0);
}

__attribute__((aligned(4))) static void fault(void) { leave(FAULT_STATUS); }

static void run_main(void) {
    input_file = call(SYS_OPEN, (uintptr_t) "input", MODE_READ, 5);
    output_file = call(SYS_OPEN, (uintptr_t) "output", MODE_WRITE, 6);
    leave(main());
}
