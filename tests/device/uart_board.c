/* Firmware as a user would write it, for the first UART of QEMU's MPS2 boards. */
#include "edgernn_cycles.h"
#include "edgernn_harness.h"

#define UART ((volatile uint32_t *)0x40004000u)
#define NVIC_ENABLE (*(volatile uint32_t *)0xE000E100u)
#define NVIC_CLEAR (*(volatile uint32_t *)0xE000E280u)
enum { DATA, STATE, CONTROL, INTERRUPT_CLEAR, DIVIDER };
enum { TX_FULL = 1, RX_FULL = 2 };

#ifndef COUNTER_HZ
#define COUNTER_HZ 25000000
#endif
#ifndef FREE_STACK
#define FREE_STACK 2048
#endif

static void send(uint8_t byte) {
    while (UART[STATE] & TX_FULL) {}
    UART[DATA] = byte;
}

/* It sleeps between bytes, so that the emulator leaves the processor to other tests. */
static uint8_t receive(void) {
    for (;;) {
        UART[INTERRUPT_CLEAR] = RX_FULL;
        NVIC_CLEAR = 1;
        if (UART[STATE] & RX_FULL) return (uint8_t)UART[DATA];
        __asm__ volatile("wfi");
    }
}

#ifdef COUNTER
static uint32_t other_counter(void) { return COUNTER; }
#endif

int main(void) {
    static edgernn_board_t board = {.send = send, .counter_hz = COUNTER_HZ, .free_stack = FREE_STACK};
    __asm__ volatile("cpsid i");
    NVIC_ENABLE = 1;
    UART[DIVIDER] = 16;
    UART[CONTROL] = 11; /* send, receive, and wake on a byte */
    for (const char *text = "boot: v1.2 \xC0\xDB ok\r\n"; *text; text++) send((uint8_t)*text);
    if (!edgernn_use_cycle_counter(&board)) return 1;
#ifdef COUNTER
    board.counter = other_counter;
    board.counter_top = COUNTER_TOP;
#endif
    for (;;) edgernn_harness_receive(&board, receive());
}
