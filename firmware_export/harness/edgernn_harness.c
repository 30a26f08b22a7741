/* A request writes into the model's memory, runs one action, and reads from that memory. Numbers are little-endian.
 *
 *   request   number:1  action:1  repeats:2  write_at:4  read_at:4  read_count:1  data...  crc32:4
 *   reply     number:1  status:1  figure:4  data...  crc32:4
 *
 * Frames lie between END bytes and are escaped as in SLIP (RFC 1055), so noise costs one frame at most. A request
 * that is sent again, with the same number, is answered again but does not run twice.
 */
#include "edgernn_harness.h"

#include <string.h>

enum { VERSION = 1 };
enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };
enum { HEADER_BYTES = 13, DATA_BYTES = 96, CRC_BYTES = 4 };
enum { MEASURE_STACK = 0x40 }; /* added to an action: the figure is then bytes of stack, and not ticks */
/* No status is also an action, so a console that echoes requests cannot pass for a board. */
enum { DONE = 0x80, NEW_OUTPUT, RESTARTED, REFUSED };
/* Xtensa keeps registers just below the stack pointer, so paint starts a little lower. */
enum { PAINT = 0xA7, UNPAINTED_BYTES = 16 };

#define CRC_START UINT32_C(0xFFFFFFFF)
#define CRC_OF_WHOLE_FRAME UINT32_C(0xDEBB20E3)
#define STACK_BEYOND_PAINT UINT32_C(0xFFFFFFFF)

#if defined(__AVR__)
#define CORE "avr"
#elif defined(__riscv)
#define CORE "rv32"
#elif defined(__ARM_FEATURE_MVE)
#define CORE "cortex-m55"
#elif defined(__ARM_ARCH_6M__)
#define CORE "cortex-m0plus"
#elif defined(__ARM_ARCH_7EM__)
#define CORE "cortex-m4"
#elif defined(__ARM_ARCH_8M_MAIN__)
#define CORE "cortex-m33"
#else
#define CORE "other"
#endif

static const edgernn_board_t *board;
static struct {
    uint8_t bytes[HEADER_BYTES + DATA_BYTES + CRC_BYTES];
    size_t count; /* one more than there is room for marks a frame that was too long */
    bool escaped;
} frame;
static struct {
    bool greeted; /* false after a reset, which is how the computer learns that the state is lost */
    uint8_t number, status;
    uint32_t figure;
} last;
static struct {
    int layer;
    uint32_t since;
} profile;
static uint32_t reply_crc;

static uint32_t crc_with(uint32_t crc, uint8_t byte) {
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (UINT32_C(0xEDB88320) & (0 - (crc & 1)));
    return crc;
}

static uint32_t number_at(size_t at, int bytes) {
    uint32_t number = 0;
    while (bytes--) number = number << 8 | frame.bytes[at + (size_t)bytes];
    return number;
}

static void put(const void *data, size_t count) {
    for (const uint8_t *byte = (const uint8_t *)data; count--; byte++) {
        reply_crc = crc_with(reply_crc, *byte);
        if (*byte == END || *byte == ESCAPE) board->send(ESCAPE);
        board->send(*byte == END ? (uint8_t)ESCAPED_END : *byte == ESCAPE ? (uint8_t)ESCAPED_ESCAPE : *byte);
    }
}

static void put_word(uint32_t word) {
    const uint8_t bytes[4] = {(uint8_t)word, (uint8_t)(word >> 8), (uint8_t)(word >> 16), (uint8_t)(word >> 24)};
    put(bytes, sizeof bytes);
}

static void begin_reply(uint8_t status, uint32_t figure) {
    board->send(END);
    reply_crc = CRC_START;
    put(frame.bytes, 1);
    put(&status, 1);
    put_word(figure);
}

static void end_reply(void) {
    put_word(~reply_crc);
    board->send(END);
}

static uint32_t ticks_since(uint32_t start) {
    const uint32_t now = board->counter();
    return now >= start ? now - start : board->counter_top - start + now + 1;
}

void edgernn_harness_mark(int layer) {
    const uint32_t ticks = ticks_since(profile.since);
    if (profile.layer >= 0) { /* each layer has two words: its ticks, and how many times it was entered */
        edgernn_model.layer_ticks[2 * profile.layer] += ticks;
        edgernn_model.layer_ticks[2 * profile.layer + 1]++;
    }
    profile.layer = layer;
    if (board->on_layer) board->on_layer(layer);
    profile.since = board->counter();
}

static void run_timed(bool (*action)(void), uint32_t repeats) {
    bool output;
    const uint32_t start = board->counter();
    do output = action();
    while (--repeats);
    last.figure = ticks_since(start);
    last.status = output ? NEW_OUTPUT : DONE;
}

__attribute__((noinline)) static void *callers_stack_pointer(void) { return __builtin_dwarf_cfa(); }

static void run_on_painted_stack(bool (*action)(void)) {
    volatile uint8_t *const top = (volatile uint8_t *)callers_stack_pointer();
    const size_t room = board->free_stack;
    size_t depth;
    for (depth = UNPAINTED_BYTES + 1; depth <= room; depth++) *(top - depth) = PAINT;
    last.status = action() ? NEW_OUTPUT : DONE;
    for (depth = room; depth > UNPAINTED_BYTES && *(top - depth) == PAINT;) depth--;
    /* A buffer that was left partly unwritten could hide deeper use, so the paint must have room to spare. */
    last.figure = depth + UNPAINTED_BYTES + room / 8 < room ? (uint32_t)depth : STACK_BEYOND_PAINT;
}

static void greet(void) {
    last.greeted = true;
    last.number = frame.bytes[0];
    begin_reply(DONE, VERSION);
    put_word(edgernn_model.fingerprint);
    put_word((uint32_t)edgernn_model.memory_bytes);
    put_word((uint32_t)edgernn_model.state_bytes);
    put_word(board->counter_top);
    put_word(board->counter_hz);
    put(CORE, sizeof CORE - 1);
}

static bool in_memory(uint32_t at, size_t count) {
    return at <= edgernn_model.memory_bytes && count <= edgernn_model.memory_bytes - at;
}

static void answer(size_t write_count) {
    const uint8_t code = frame.bytes[1] & (uint8_t)~MEASURE_STACK, read_count = frame.bytes[12];
    const uint32_t repeats = number_at(2, 2), write_at = number_at(4, 4), read_at = number_at(8, 4);
    bool (*const action)(void) = code < EDGERNN_ACTIONS ? edgernn_model.actions[code] : NULL;
    uint8_t *const memory = (uint8_t *)edgernn_model.memory;

    if (code == EDGERNN_HELLO) {
        greet();
    } else if (!last.greeted) {
        begin_reply(RESTARTED, 0);
    } else if (!action || !repeats || !in_memory(write_at, write_count) || !in_memory(read_at, read_count)) {
        begin_reply(REFUSED, 0);
    } else {
        if (frame.bytes[0] != last.number) {
            last.number = frame.bytes[0];
            memcpy(memory + write_at, frame.bytes + HEADER_BYTES, write_count);
            profile.layer = -1;
            if (frame.bytes[1] & MEASURE_STACK) run_on_painted_stack(action);
            else run_timed(action, repeats);
        }
        begin_reply(last.status, last.figure);
        put(memory + read_at, read_count);
    }
    end_reply();
}

static bool frame_is_whole(void) {
    uint32_t crc = CRC_START;
    if (frame.count < HEADER_BYTES + CRC_BYTES || frame.count > sizeof frame.bytes) return false;
    for (size_t at = 0; at < frame.count; at++) crc = crc_with(crc, frame.bytes[at]);
    return crc == CRC_OF_WHOLE_FRAME;
}

void edgernn_harness_receive(const edgernn_board_t *this_board, uint8_t byte) {
    board = this_board;
    if (byte == END) {
        if (frame_is_whole()) answer(frame.count - HEADER_BYTES - CRC_BYTES);
        frame.count = 0;
    } else if (byte != ESCAPE && frame.count <= sizeof frame.bytes) {
        const uint8_t plain = !frame.escaped ? byte : byte == ESCAPED_END ? (uint8_t)END : (uint8_t)ESCAPE;
        if (frame.count < sizeof frame.bytes) frame.bytes[frame.count] = plain;
        frame.count++;
    }
    frame.escaped = byte == ESCAPE;
}
