/* Cortex-M0, M0+ and M23: one 32-bit multiply a cycle, and loads that take two.
 *
 * A word holds one column of four rows, each weight plus 128. An operand multiplies the whole word, and the word
 * shifted down by one, two and three bytes. Each sum then holds its own row and 256 times the next sum, which come
 * apart exactly modulo 2^32. No byte is ever loaded or masked alone: eight multiplies take 27 cycles.
 *
 * Operands are made unsigned too, which the export allows for in the bias. Their sum is the `term`, and 128 times it
 * comes off each row.
 *
 * A tile of 8 rows is stored as the first values of its sums, 8 bytes for each column, and 8 multipliers of 16 bits.
 * The last may have 4 rows. In a sparse tile, each 4 columns follow their operands' offset in bytes, and a negative
 * word ends them.
 */
#ifndef ERNN_THUMB1_H
#define ERNN_THUMB1_H

#define ERNN_LANES 1
#define ERNN_BLOCK 8
#define ERNN_TILE_ROWS 4
#define ERNN_TILE_COLUMNS_8 1
#define ERNN_TILE_COLUMNS_16 1
#define ERNN_ALIGNMENT 4

#include "common.h"
#include "tables.h"

#define ERNN_OWN_GATES

/* Left to itself, gcc passes these through the high registers. */
ERNN_INLINE int32_t ernn_tanh(int32_t x)
{
    const int32_t chord = (int32_t)ernn_middle_chord()[x >> 8];
    int32_t y;
    __asm__(".syntax unified\n asrs %0, %1, #16\n muls %0, %2, %0\n asrs %0, #8\n adds %0, %1\n sxth %0, %0"
            : "=&l"(y)
            : "l"(chord), "l"(x)
            : "cc");
    return y;
}

ERNN_INLINE int32_t ernn_sigmoid(int32_t x)
{
    int32_t y;
    __asm__(".syntax unified\n movs %0, #1\n lsls %0, #15\n adds %0, %1\n lsrs %0, #1"
            : "=&l"(y)
            : "l"(ernn_tanh(x))
            : "cc");
    return y;
}

#include "scalar_lanes.h"

typedef uint16_t ernn_operand8_t;
typedef uint16_t ernn_operand16_t;

ERNN_INLINE uint32_t ernn_narrow(void *operands, const int16_t *x, size_t size, int32_t multiplier, int shift, int bits)
{
    uint16_t *const narrowed = (uint16_t *)operands;
    uint32_t term = 0;
    for (size_t i = size; i--;) {
        const int32_t operand = ernn_narrow_one(x[i], multiplier, shift, bits) + (INT32_C(1) << (bits - 1));
        narrowed[i] = (uint16_t)operand;
        term += (uint32_t)operand;
    }
    return term;
}

/* In the assembly, r0 has the weights, r1 the operands, and r2 one of them. The sums are r6 to r9, then r10 to lr.
 * The stack has, a word each: the operands, their end, y, the term, the shift, the end of y, and where to enter the
 * loop over columns. .Lwords is 2 for tiles of 8 rows, and 1 for a tile of 4. */
#define ERNN_IF_TWO_WORDS(code) ".if .Lwords == 2\n" code ".endif\n"

#define ERNN_START_TILE                                                                                    \
    "1:\n"                                                                                                 \
    ERNN_IF_TWO_WORDS("ldm r0!, {r2, r3, r4, r5}\n mov r10, r2\n mov r11, r3\n mov ip, r4\n mov lr, r5\n") \
    "ldm r0!, {r4, r5, r6, r7}\n"                                                                          \
    "mov r8, r4\n mov r9, r5\n"

#define ERNN_ADD_WORD(word, sum0, sum1, sum2, sum3)             \
    "lsrs r5, " word ", #8\n muls r5, r2\n add " sum1 ", r5\n"  \
    "lsrs r5, " word ", #16\n muls r5, r2\n add " sum2 ", r5\n" \
    "lsrs r5, " word ", #24\n muls r5, r2\n add " sum3 ", r5\n" \
    "muls " word ", r2\n add " sum0 ", " word "\n"

#define ERNN_ADD_FIRST_ROWS(word) ERNN_ADD_WORD(word, "r6", "r7", "r8", "r9")
#define ERNN_ADD_LAST_ROWS(word) ERNN_ADD_WORD(word, "r10", "r11", "ip", "lr")

/* The loop takes 4 columns, and its first pass jumps over as many as make up the count. Each word of a column is 22
 * bytes of code, and its two loads are 4. */
#define ERNN_DENSE_COLUMNS                                                    \
    "subs r7, r1, r2\n lsls r7, #29\n lsrs r7, #29\n"                         \
    "subs r1, r7\n"                                                           \
    "mov ip, r1\n movs r1, #2 + 11 * .Lwords\n muls r7, r1\n mov r1, ip\n"    \
    "push {r1, r2, r3, r4, r5, r6, r7}\n"                                     \
    ERNN_START_TILE                                                           \
    "ldr r1, [sp]\n"                                                          \
    "ldr r5, [sp, #24]\n"                                                     \
    "add pc, r5\n"                                                            \
    "nop\n"                                                                   \
    "2:\n"                                                                    \
    ".irp at, 0, 2, 4, 6\n"                                                   \
    "ldrh r2, [r1, #\\at]\n"                                                  \
    ".if .Lwords == 2\n ldm r0!, {r3, r4}\n .else\n ldm r0!, {r3}\n .endif\n" \
    ERNN_ADD_FIRST_ROWS("r3")                                                 \
    ERNN_IF_TWO_WORDS(ERNN_ADD_LAST_ROWS("r4"))                               \
    ".endr\n"                                                                 \
    "ldr r5, [sp, #4]\n"                                                      \
    "adds r1, #8\n"                                                           \
    "cmp r1, r5\n"                                                            \
    "bne 2b\n"                                                                \
    "ldr r4, [sp, #12]\n"

/* Each tile sums its own term, in r4. */
#define ERNN_SPARSE_COLUMNS                                       \
    "push {r1, r2, r3, r4, r5, r6, r7}\n"                         \
    ERNN_START_TILE                                               \
    "movs r4, #0\n"                                               \
    "b 3f\n"                                                      \
    "2:\n"                                                        \
    "ldr r5, [sp]\n"                                              \
    "adds r1, r5\n"                                               \
    ".irp at, 0, 2, 4, 6\n"                                       \
    "ldrh r2, [r1, #\\at]\n"                                      \
    "adds r4, r2\n"                                               \
    "ldm r0!, {r3}\n"                                             \
    ERNN_ADD_FIRST_ROWS("r3")                                     \
    ERNN_IF_TWO_WORDS("ldm r0!, {r3}\n" ERNN_ADD_LAST_ROWS("r3")) \
    ".endr\n"                                                     \
    "3:\n"                                                        \
    "ldm r0!, {r1}\n"                                             \
    "cmp r1, #0\n"                                                \
    "bge 2b\n"

/* (sum * multiplier) >> 16 takes two multiplies. r1 has y, r2 128 times the term, and r3 the shift. */
#define ERNN_FINISH_ROW(sum, at, shift)                         \
    "subs " sum ", r2\n"                                        \
    "ldrh r4, [r0, #" at "]\n"                                  \
    "uxth r5, " sum "\n muls r5, r4\n lsrs r5, #16\n"           \
    "asrs " sum ", #16\n muls " sum ", r4\n adds " sum ", r5\n" \
    shift " " sum ", r3\n"                                      \
    "sxth r5, " sum "\n cmp r5, " sum "\n beq 4f\n"             \
    "lsrs " sum ", #31\n ldr r5, =32767\n adds " sum ", r5\n"   \
    "4:\n"                                                      \
    "strh " sum ", [r1, #" at "]\n"

#define ERNN_SEPARATE(sum, next) "lsls r5, " next ", #8\n subs " sum ", r5\n"

/* The first two sums are in r6 and r7. */
#define ERNN_FINISH_WORD(sum2, sum3, at, shift)                       \
    ERNN_SEPARATE("r6", "r7") ERNN_FINISH_ROW("r6", at " + 0", shift) \
    "mov r6, " sum2 "\n"                                              \
    ERNN_SEPARATE("r7", "r6") ERNN_FINISH_ROW("r7", at " + 2", shift) \
    "mov r7, " sum3 "\n"                                              \
    ERNN_SEPARATE("r6", "r7") ERNN_FINISH_ROW("r6", at " + 4", shift) \
    ERNN_FINISH_ROW("r7", at " + 6", shift)

#define ERNN_FINISH_TILE(shift)                                                               \
    "lsls r2, r4, #7\n"                                                                       \
    "ldr r1, [sp, #8]\n"                                                                      \
    "ldr r3, [sp, #16]\n"                                                                     \
    ERNN_FINISH_WORD("r8", "r9", "0", shift)                                                  \
    ERNN_IF_TWO_WORDS("mov r6, r10\n mov r7, r11\n" ERNN_FINISH_WORD("ip", "lr", "8", shift)) \
    "adds r0, #8 * .Lwords\n"                                                                 \
    ERNN_IF_TWO_WORDS("adds r1, #16\n str r1, [sp, #8]\n ldr r2, [sp, #20]\n cmp r1, r2\n bhs 5f\n b 1b\n 5:\n")

#define ERNN_ROUTINE(words, columns, direction) \
    ".set .Lwords, " words "\n"                 \
    "push {r7, lr}\n"                           \
    columns ERNN_FINISH_TILE(direction)         \
    "add sp, #28\n"                             \
    "pop {r7, pc}\n"                            \
    ".ltorg\n"

/* A routine keeps only r7, which may be the frame pointer. */
#define ERNN_CALL(kind, words, columns, direction)                                              \
    __extension__({                                                                             \
        register const uint32_t *r0 __asm__("r0") = w;                                          \
        register const uint16_t *r1 __asm__("r1") = x, *r2 __asm__("r2") = x_end;               \
        register int16_t *r3 __asm__("r3") = y, *r6 __asm__("r6") = y_end;                      \
        register uint32_t r4 __asm__("r4") = term, r5 __asm__("r5") = bits;                     \
        __asm__ volatile(ERNN_THUMB_CALL("ernn_" kind "_" words "_" direction,                  \
                                         ERNN_ROUTINE(words, columns, direction))               \
                         : "+l"(r0), "+l"(r1), "+l"(r2), "+l"(r3), "+l"(r4), "+l"(r5), "+l"(r6) \
                         :                                                                      \
                         : "r8", "r9", "r10", "r11", "ip", "lr", "cc", "memory");               \
        r0;                                                                                     \
    })

#define ERNN_CALL_FOR_SHIFT(kind, words, columns) \
    (shift < 0 ? ERNN_CALL(kind, words, columns, "lsls") : ERNN_CALL(kind, words, columns, "asrs"))

/* Of the eight routines, a model has only those that it calls. */
ERNN_INLINE const uint32_t *ernn_tiles(int16_t *y, size_t rows, const uint32_t *w, const uint16_t *x, size_t columns,
                                       uint32_t term, int shift, bool sparse)
{
    const uint16_t *const x_end = x + columns;
    int16_t *const y_end = y + (rows + 3) / 8 * 8;
    const uint32_t bits = (uint32_t)(shift < 0 ? -shift : shift);
    if (rows > 4) {
        w = sparse ? ERNN_CALL_FOR_SHIFT("sparse", "2", ERNN_SPARSE_COLUMNS)
                   : ERNN_CALL_FOR_SHIFT("dense", "2", ERNN_DENSE_COLUMNS);
    }
    if ((rows + 3) / 4 % 2) {
        y = y_end;
        w = sparse ? ERNN_CALL_FOR_SHIFT("sparse", "1", ERNN_SPARSE_COLUMNS)
                   : ERNN_CALL_FOR_SHIFT("dense", "1", ERNN_DENSE_COLUMNS);
    }
    return w;
}

#define ernn_linear(y, rows, w, operands, columns, term, bits, sum_bits, shift) \
    ernn_tiles(y, rows, w, operands, columns, term, shift, false)
#define ernn_sparse_linear(y, rows, w, operands, columns, term, bits, sum_bits, shift) \
    ernn_tiles(y, rows, w, operands, 0, term, shift, true)

#endif
