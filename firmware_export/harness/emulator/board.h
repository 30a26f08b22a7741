/* All that a program needs in order to run on any target: bytes in and bytes out. Its entry is `int main(void)`. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>

/* Returns how many bytes were read: fewer than `count` only at the end of the input. */
size_t board_read(void *bytes, size_t count);
void board_write(const void *bytes, size_t count);

#endif
