/* The core's own cycle counter, for edgernn_board_t. It needs privileged mode. */
#ifndef EDGERNN_CYCLES_H
#define EDGERNN_CYCLES_H

#include "edgernn_harness.h"

/* Not every chip has every counter that its architecture allows, so each is tried before it is trusted. */
static inline bool edgernn_try_counter(edgernn_board_t *board, uint32_t (*counter)(void), uint32_t top) {
    const uint32_t first = counter();
    for (long tries = 0; tries < 100000; tries++) {
        if (counter() == first) continue;
        board->counter = counter;
        board->counter_top = top;
        return true;
    }
    return false;
}

#if defined(ESP_PLATFORM) && defined(__has_include)
#if __has_include("esp_cpu.h")
#include "esp_cpu.h"
#include "esp_idf_version.h"
#if ESP_IDF_VERSION_MAJOR >= 5
#define EDGERNN_ESP_COUNTER
#endif
#endif
#endif

#if defined(EDGERNN_ESP_COUNTER)

static inline uint32_t edgernn_esp_cycles(void) { return (uint32_t)esp_cpu_get_cycle_count(); }

static inline bool edgernn_use_cycle_counter(edgernn_board_t *board) {
    return edgernn_try_counter(board, edgernn_esp_cycles, 0xFFFFFFFFu);
}

#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'

#define EDGERNN_REGISTER(address) (*(volatile uint32_t *)(address))
#define EDGERNN_DEMCR EDGERNN_REGISTER(0xE000EDFCu)
#define EDGERNN_DWT_CTRL EDGERNN_REGISTER(0xE0001000u)
#define EDGERNN_DWT_CYCCNT EDGERNN_REGISTER(0xE0001004u)
#define EDGERNN_DWT_LAR EDGERNN_REGISTER(0xE0001FB0u)
#define EDGERNN_PMU_CCNTR EDGERNN_REGISTER(0xE000307Cu)
#define EDGERNN_PMU_CNTENSET EDGERNN_REGISTER(0xE0003C00u)
#define EDGERNN_PMU_CTRL EDGERNN_REGISTER(0xE0003E04u)
#define EDGERNN_SYST_CSR EDGERNN_REGISTER(0xE000E010u)
#define EDGERNN_SYST_RVR EDGERNN_REGISTER(0xE000E014u)
#define EDGERNN_SYST_CVR EDGERNN_REGISTER(0xE000E018u)
#define EDGERNN_SYSTICK_TOP 0xFFFFFFu

static inline uint32_t edgernn_dwt_cycles(void) { return EDGERNN_DWT_CYCCNT; }
static inline uint32_t edgernn_pmu_cycles(void) { return EDGERNN_PMU_CCNTR; }
static inline uint32_t edgernn_systick_cycles(void) { return EDGERNN_SYSTICK_TOP - EDGERNN_SYST_CVR; }

static inline bool edgernn_use_cycle_counter(edgernn_board_t *board) {
#if __ARM_ARCH_ISA_THUMB >= 2 /* the M0, M0+ and M23 have SysTick alone */
    EDGERNN_DEMCR |= 1u << 24; /* TRCENA */
#ifdef __ARM_FEATURE_MVE
    EDGERNN_PMU_CTRL |= 1u;
    EDGERNN_PMU_CNTENSET = 1u << 31;
    if (edgernn_try_counter(board, edgernn_pmu_cycles, 0xFFFFFFFFu)) return true;
#endif
    EDGERNN_DWT_LAR = 0xC5ACCE55u; /* the M7 ignores writes to the DWT until it is unlocked */
    EDGERNN_DWT_CTRL |= 1u;
    if (edgernn_try_counter(board, edgernn_dwt_cycles, 0xFFFFFFFFu)) return true;
#endif
    if (EDGERNN_SYST_CSR & 1u) return false; /* it already keeps someone's time */
    EDGERNN_SYST_RVR = EDGERNN_SYSTICK_TOP;
    EDGERNN_SYST_CVR = 0;
    EDGERNN_SYST_CSR = 5u; /* enabled, on the core's clock, with no interrupt */
    return edgernn_try_counter(board, edgernn_systick_cycles, EDGERNN_SYSTICK_TOP);
}

#elif defined(__riscv) && !defined(__linux__) && !defined(ESP_PLATFORM)

static inline uint32_t edgernn_mcycle(void) {
    unsigned long cycles;
    /* csrr cycles, mcycle: spelt out, since -march may lack Zicsr. 0xB00 is -1280 as a signed field. */
    __asm__ volatile(".insn i 0x73, 2, %0, x0, -1280" : "=r"(cycles));
    return (uint32_t)cycles;
}

static inline bool edgernn_use_cycle_counter(edgernn_board_t *board) {
    if (edgernn_try_counter(board, edgernn_mcycle, 0xFFFFFFFFu)) return true;
    /* csrci mcountinhibit, 1: an RP2350 starts with the counter stopped. Older cores count, and lack this register. */
    __asm__ volatile(".insn i 0x73, 7, x0, x1, 0x320");
    return edgernn_try_counter(board, edgernn_mcycle, 0xFFFFFFFFu);
}

#else

static inline bool edgernn_use_cycle_counter(edgernn_board_t *board) {
    (void)board;
    return false;
}

#endif

#endif
