/* The harness on the host and on emulated targets: all requests come from the input, and replies go to the output. */
#include "board.h"
#include "edgernn_harness.h"

#ifdef EDGERNN_HOST
#include <time.h>

static uint32_t read_counter(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (uint32_t)now.tv_sec * 1000000000u + (uint32_t)now.tv_nsec;
}
#else
/* Emulated time means nothing. The trace is cut where this is called instead. */
static uint32_t read_counter(void) { return 0; }
#endif

enum { FREE_STACK = 0x80000 }; /* link.ld leaves room for it */

static uint8_t input[4096], output[4096];
static size_t output_count;

/* A trace shows calls but not their arguments, so the order of the layers follows the last reply. */
static int16_t layers[1 << 18];
static size_t layer_count;

static void record_layer(int layer) {
    if (layer_count < sizeof layers / sizeof *layers) layers[layer_count++] = (int16_t)layer;
}

static void flush(void) {
    board_write(output, output_count);
    output_count = 0;
}

static void send(uint8_t byte) {
    output[output_count++] = byte;
    if (output_count == sizeof output) flush();
}

int main(void) {
    static const edgernn_board_t board = {send, read_counter, 0xFFFFFFFFu, 1000000000u, FREE_STACK, record_layer};
    for (size_t count; (count = board_read(input, sizeof input)) > 0;)
        for (size_t at = 0; at < count; at++) edgernn_harness_receive(&board, input[at]);
    flush();
    board_write(layers, layer_count * sizeof *layers);
    return 0;
}
