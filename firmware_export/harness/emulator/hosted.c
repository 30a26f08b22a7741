/* The board under an operating system: standard input and output. */
#include <stdio.h>

#include "board.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>

__attribute__((constructor)) static void keep_bytes_as_they_are(void) {
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
}
#endif

size_t board_read(void *bytes, size_t count) { return fread(bytes, 1, count, stdin); }

void board_write(const void *bytes, size_t count) { fwrite(bytes, 1, count, stdout); }
