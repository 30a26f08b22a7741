/* Buffers that end where memory does, so that reading or writing past one is a fault. */
#ifndef GUARDED_H
#define GUARDED_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "board.h"

enum { SLOTS = 4, GUARD_BYTES = 65536, SLOT_BYTES = 3 * GUARD_BYTES };

static uint8_t memory[SLOTS * SLOT_BYTES + GUARD_BYTES];

static uint8_t *guard(int slot)
{
    return memory + -(uintptr_t)memory % GUARD_BYTES + (slot + 1) * SLOT_BYTES - GUARD_BYTES;
}

#if defined(__unix__) || defined(__APPLE__)
#include <sys/mman.h>

/* The leak checker would walk into the guards. */
int __lsan_is_turned_off(void)
{
    return 1;
}

static int forbid(int slot)
{
    return mprotect(guard(slot), GUARD_BYTES, PROT_NONE);
}
#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
static int forbid(int slot)
{
    volatile uint32_t *const mpu = (volatile uint32_t *)0xE000ED90;
    enum { TYPE, CONTROL, NUMBER, BASE, EXTENT, ON_OVER_DEFAULT_MAP = 5, SIZE_64K = 15 << 1 };
    const uint32_t base = (uint32_t)guard(slot);
    /* Armv8-M cannot deny a privileged read, but it faults where two regions overlap. */
    for (int twin = 0; twin < 2; twin++) {
        mpu[NUMBER] = (uint32_t)(2 * slot + twin);
        mpu[BASE] = base;
        mpu[EXTENT] = (__ARM_ARCH >= 8 ? base + GUARD_BYTES - 32 : SIZE_64K) | 1;
    }
    mpu[CONTROL] = ON_OVER_DEFAULT_MAP;
    __asm__ volatile("dsb\n isb" ::: "memory");
    return (mpu[TYPE] >> 8 & 255) < 2 * SLOTS;
}
#elif defined(__riscv)
/* Locked entries bind machine mode too. */
static int forbid(int slot)
{
    const uintptr_t range = ((uintptr_t)guard(slot) + GUARD_BYTES / 2 - 1) >> 2, locked_range = 0x98;
#define CSR(instruction, value) __asm__ volatile(instruction : : "r"(value) : "memory")
#define WRITE_CSR(number) ".insn i 0x73, 1, x0, %0, " #number
    switch (slot) {
    case 0: CSR(WRITE_CSR(0x3B0), range); break;
    case 1: CSR(WRITE_CSR(0x3B1), range); break;
    case 2: CSR(WRITE_CSR(0x3B2), range); break;
    default: CSR(WRITE_CSR(0x3B3), range); CSR(WRITE_CSR(0x3A0), locked_range * 0x01010101u);
    }
    return 0;
}
#endif

/* Full of rubbish, and as near to the guard as its alignment allows. */
__attribute__((noinline)) static void *room(int slot, size_t bytes, size_t alignment)
{
    const size_t whole = (bytes + alignment - 1) / alignment * alignment;
    return memset(guard(slot) - whole, 0xA5, whole);
}

__attribute__((noinline)) static void *received(int slot, size_t bytes, size_t alignment)
{
    void *buffer = room(slot, bytes, alignment);
    board_read(buffer, bytes);
    return buffer;
}

#endif
