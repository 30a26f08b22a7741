/* What every instruction set shares: compiler attributes, reading constants, and rounding.
 *
 * All of it assumes a little-endian core whose >> keeps the sign. An int may have only 16 bits.
 */
#ifndef ERNN_COMMON_H
#define ERNN_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if (defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) || defined(__ARM_BIG_ENDIAN)
#error "The weights are stored for a little-endian core."
#endif

#define ERNN_PRAGMA(text) _Pragma(#text)

/* Kernels are fast because their sizes and shifts are constants wherever they are inlined. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define ERNN_INLINE static inline __attribute__((always_inline, unused))
#elif defined(__GNUC__)
#define ERNN_INLINE static inline __attribute__((unused))
#else
#define ERNN_INLINE static inline
#endif

/* For what is too large to repeat at every use. */
#ifdef __GNUC__
#define ERNN_SHARED static __attribute__((noinline, unused))
#else
#define ERNN_SHARED static
#endif

#if defined(__clang__) && defined(__OPTIMIZE__)
#define ERNN_UNROLL(times) ERNN_PRAGMA(clang loop unroll_count(times))
#elif defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#define ERNN_UNROLL(times) ERNN_PRAGMA(GCC unroll times)
#else
#define ERNN_UNROLL(times)
#endif

/* Stands before the loop over a large layer's lanes. */
#ifdef ERNN_LANE_PASSES
#define ERNN_UNROLL_LANES ERNN_UNROLL(ERNN_LANE_PASSES)
#else
#define ERNN_UNROLL_LANES
#endif

/* On a 32-bit core: the value is complete here, in a register. This stops a compiler from starting so much work at
 * once that it runs out of registers, and from turning a loop into a call of a C library that copies byte by byte. */
#if defined(__GNUC__) && __SIZEOF_POINTER__ == 4
#define ERNN_SETTLE(value) __asm__ volatile("" : "+r"(value))
#else
#define ERNN_SETTLE(value) (void)0
#endif

#if defined(__ARM_ARCH_6M__) || defined(__ARM_ARCH_8M_BASE__) || defined(__riscv)
#define ERNN_PLAIN_CORE /* no saturating instruction, and large constants take several */
#endif

/* Thumb assembly that calls a routine, and at its first use defines it in a section of its own. A compiler cannot
 * tell how long repeated assembly is, and adds stack checks and counters even to a naked function. */
#define ERNN_THUMB_CALL(name, routine)                                         \
    ".ifndef " name "\n"                                                       \
    ".pushsection .text." name ", \"ax\", %%progbits\n"                        \
    ".syntax unified\n .balign 4\n .type " name ", %%function\n .thumb_func\n" \
    name ":\n" routine ".size " name ", . - " name "\n"                        \
    ".popsection\n"                                                            \
    ".endif\n"                                                                 \
    "bl " name

#ifdef __GNUC__
#define ERNN_ALIGNED_TO(bytes) __attribute__((aligned(bytes)))
#else
#define ERNN_ALIGNED_TO(bytes)
#endif
#define ERNN_ALIGNED ERNN_ALIGNED_TO(ERNN_ALIGNMENT)

#define ERNN_ROUND_UP(count, multiple) (((count) + (multiple) - 1) / (multiple) * (multiple))
/* The room that one part of a matrix product's operands takes, at either precision. */
#define ERNN_COLUMNS_8(size) ERNN_ROUND_UP(size, ERNN_TILE_COLUMNS_8)
#define ERNN_COLUMNS_16(size) ERNN_ROUND_UP(size, ERNN_TILE_COLUMNS_16)
/* How much of its last part a dense product reads. A kernel that can stop within a tile says in what steps. */
#ifdef ERNN_LAST_TILE_COLUMNS
#define ERNN_LAST_COLUMNS_8(size) ERNN_ROUND_UP(size, ERNN_LAST_TILE_COLUMNS)
#define ERNN_LAST_COLUMNS_16(size) ERNN_ROUND_UP(size, ERNN_LAST_TILE_COLUMNS)
#else
#define ERNN_LAST_COLUMNS_8(size) ERNN_COLUMNS_8(size)
#define ERNN_LAST_COLUMNS_16(size) ERNN_COLUMNS_16(size)
#endif
/* The units in a block, for a layer that can spare the stack for `wanted`: a multiple of ERNN_BLOCK. */
#define ERNN_BLOCK_OF(wanted) (ERNN_BLOCK > (wanted) ? ERNN_BLOCK : (wanted) / ERNN_BLOCK * ERNN_BLOCK)
/* The room for the results of `gates` products over one block of a layer's `units`. */
#define ERNN_BLOCK_ROWS(gates, units, block) \
    ERNN_ROUND_UP((gates) * ((units) < (block) ? (units) : (block)), ERNN_TILE_ROWS)
/* The arrays of a block's results. As one object, they let a loop over single lanes walk them with one pointer. */
#if defined(ERNN_LANES) && ERNN_LANES == 1
#define ERNN_RESULTS(arrays) struct { arrays } results;
#define ERNN_RESULT(array) results.array
#else
#define ERNN_RESULTS(arrays) arrays
#define ERNN_RESULT(array) array
#endif

/* How many of `size` elements lie in the run of `step` that starts `at`: a constant wherever it can be. */
ERNN_INLINE size_t ernn_span(size_t size, size_t at, size_t step)
{
    if (size <= step) {
        return size;
    }
    return size % step == 0 || size - at >= step ? step : size - at;
}

/* An AVR reads flash with its own instructions, so every constant array is read through these. */
#ifdef __AVR__
#include <avr/pgmspace.h>
#define ERNN_FLASH PROGMEM
#define ernn_read8(address) ((int8_t)pgm_read_byte(address))
#define ernn_read16(address) ((int16_t)pgm_read_word(address))
#define ernn_read32(address) ((uint32_t)pgm_read_dword(address))
#define ernn_read_float(address) pgm_read_float(address)
#define ernn_copy_flash(to, from, bytes) memcpy_P(to, from, bytes)
#else
#define ERNN_FLASH
#define ernn_read8(address) (*(const int8_t *)(address))
#define ernn_read16(address) (*(address))
#define ernn_read32(address) (*(address))
#define ernn_read_float(address) (*(address))
#define ernn_copy_flash(to, from, bytes) memcpy(to, from, bytes)
#endif

/* At any alignment. */
ERNN_INLINE int32_t ernn_four_bytes(const int8_t *from)
{
    int32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

/* The builtin came with gcc 10. Arduino's cores for Arm ship gcc 7. */
#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 10)
#define ERNN_SSAT(x, bits) x = (int32_t)__builtin_arm_ssat(x, bits)
#else
#define ERNN_SSAT(x, bits) __asm__("ssat %0, #" #bits ", %1" : "=r"(x) : "r"(x))
#endif

ERNN_INLINE int32_t ernn_saturate(int32_t x, int bits)
{
    const int32_t highest = (INT32_C(1) << (bits - 1)) - 1;
#if defined(__ARM_FEATURE_SAT) && defined(__GNUC__) && !defined(__aarch64__)
    /* The instruction's width must be a literal, even when nothing is inlined. */
    switch (bits) {
    case 8: ERNN_SSAT(x, 8); return x;
    case 15: ERNN_SSAT(x, 15); return x;
    case 16: ERNN_SSAT(x, 16); return x;
    default: break;
    }
#endif
#ifdef ERNN_PLAIN_CORE
    const int32_t extended = (int32_t)((uint32_t)x << (32 - bits)) >> (32 - bits);
    const int32_t kept = bits == 16 ? (int16_t)x : bits == 8 ? (int8_t)x : extended;
    return kept == x ? x : (x >> 31) ^ highest;
#else
    return x > highest ? highest : x < -highest - 1 ? -highest - 1 : x;
#endif
}

/* x / 2^bits, with a half rounded upwards. */
ERNN_INLINE int32_t ernn_round_shift(int32_t x, int bits)
{
#if defined(ERNN_PLAIN_CORE) && !defined(__riscv)
    if (bits > 8) {
        return ((x >> (bits - 1)) + 1) >> 1;
    }
#endif
    return (x + ((INT32_C(1) << bits) >> 1)) >> bits;
}

/* x / 2^bits rounded down, or a product that is known to fit if `bits` is negative. */
ERNN_INLINE int32_t ernn_floor_shift(int32_t x, int bits)
{
    return bits >= 0 ? x >> bits : x * (INT32_C(1) << -bits);
}

/* One value as an operand of a matrix product. */
ERNN_INLINE int32_t ernn_narrow_one(int32_t x, int32_t multiplier, int shift, int bits)
{
    return ernn_saturate(ernn_round_shift(x * multiplier, shift), bits);
}

/* A table has a function's value at every 256th input from -32768 to 32768, and is straight between them. */
ERNN_INLINE int32_t ernn_interpolate(const int16_t *table, int32_t x)
{
    const int16_t *knot = table + 128 + (int8_t)(x >> 8);
    const int32_t below = ernn_read16(knot);
    return below + (((ernn_read16(knot + 1) - below) * (x & 255)) >> 8);
}

#endif
