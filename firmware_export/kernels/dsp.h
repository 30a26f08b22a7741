/* Cortex-M4, M7 and M33: the DSP extension, whose SMLAD does two 16-bit multiplies.
 *
 * Unpacking bytes would cost as much as multiplying them. Two exact identities leave five instructions for eight
 * multiplies:
 *
 * - Rows are stored in pairs, a halfword being 256 * odd row + even row, which SMLAD takes as it is. Less the even
 *   row's sum, that gives 256 times the odd row's. It needs a 64-bit sum if a row's own has more than 24 bits.
 *   The high word of that is added to the even row's register, and they come apart at the end.
 * - The even row uses Winograd's inner product, (x2 + w0)(x0 + w2) = w0 x0 + w2 x2 + x0 x2 + w0 w2, since SXTAB16
 *   unpacks a weight and adds it in one instruction. The products of weights are taken from the bias at export, and
 *   those of operands are the `term` that ernn_narrow returns.
 *
 * A tile of 4 rows is stored as the first values of its sums, then 4 words for each group of 4 columns, then 2
 * words if two columns are left, then 4 multipliers of 16 bits.
 */
#ifndef ERNN_DSP_H
#define ERNN_DSP_H

#define ERNN_LANES 1
#define ERNN_BLOCK 4
#define ERNN_TILE_ROWS 4
#define ERNN_TILE_COLUMNS_8 4
#define ERNN_TILE_COLUMNS_16 4
#define ERNN_LAST_TILE_COLUMNS 2
#define ERNN_ALIGNMENT 4
#define ERNN_LANE_PASSES 4

#include "common.h"
#include "tables.h"

/* tanh(x) + offset / 256, in the low 16 bits. */
ERNN_INLINE int32_t ernn_chord(int32_t x, int32_t offset)
{
    int32_t index, rise;
    __asm__("sbfx %0, %1, #8, #8" : "=r"(index) : "r"(x));
    const int32_t chord = (int32_t)ernn_middle_chord()[index];
    if (offset) {
        __asm__("smlatb %0, %1, %2, %3" : "=r"(rise) : "r"(chord), "r"(x), "r"(offset));
    } else {
        __asm__("smultb %0, %1, %2" : "=r"(rise) : "r"(chord), "r"(x));
    }
    return chord + (rise >> 8);
}

#define ERNN_OWN_GATES

ERNN_INLINE int32_t ernn_tanh(int32_t x)
{
    return (int16_t)ernn_chord(x, 0);
}

ERNN_INLINE int32_t ernn_sigmoid(int32_t x)
{
    return ernn_chord(x, 32768 * 256) >> 1 & 0x7FFF;
}

#define ERNN_OWN_LOAD_AND_PRODUCT

ERNN_INLINE int32_t ernn_rounded_product(int32_t a, int32_t b, int shift)
{
    int32_t sum;
    __asm__("mla %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(b), "r"((INT32_C(1) << shift) >> 1));
    return sum >> shift;
}

/* Volatile keeps a loop's loads together, where each after the first takes one cycle. */
ERNN_INLINE int32_t ernn_load(const int16_t *from, size_t n)
{
    int32_t x;
    (void)n;
    __asm__ volatile("ldrsh %0, %1" : "=r"(x) : "m"(*from));
    return x;
}

#include "scalar_lanes.h"

typedef int16_t ernn_operand8_t;
typedef int16_t ernn_operand16_t;

/* Two values. Volatile keeps loads and stores single and in order, which is the quickest here. */
typedef volatile uint32_t __attribute__((may_alias)) ernn_pair_t;
typedef volatile uint32_t __attribute__((may_alias, aligned(2))) ernn_loose_pair_t;

/* `count` values, and zeros after them. */
ERNN_INLINE uint32_t ernn_load_pair(const int16_t *x, size_t count)
{
    return count > 1 ? *(const ernn_loose_pair_t *)x : (uint16_t)*x;
}

ERNN_INLINE uint32_t ernn_narrow_pair(uint32_t pair, int32_t multiplier, int shift, int bits)
{
    const int32_t half = (INT32_C(1) << shift) >> 1;
    int32_t low, high;
    if (bits == 8 && shift >= 8 && multiplier == INT32_C(1) << (shift - 8)) { /* the rounded high byte of each */
        __asm__("qadd16 %0, %1, %2\n sxtb16 %0, %0, ror #8" : "=r"(pair) : "r"(pair), "r"(UINT32_C(0x00800080)));
        return pair;
    }
    if (bits == 15 && multiplier == half) { /* half of each; only 32767 rounds out of range */
        __asm__("qadd16 %0, %1, %2\n shadd16 %0, %0, %3" : "=&r"(pair) : "r"(pair), "r"(UINT32_C(0x00010001)), "r"(0));
        return pair;
    }
    __asm__("smlabb %0, %1, %2, %3" : "=r"(low) : "r"(pair), "r"(multiplier), "r"(half));
    __asm__("smlatb %0, %1, %2, %3" : "=r"(high) : "r"(pair), "r"(multiplier), "r"(half));
    low = ernn_saturate(low >> shift, bits);
    high = ernn_saturate(high >> shift, bits);
    __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(pair) : "r"(low), "r"(high));
    return pair;
}

ERNN_INLINE uint32_t ernn_narrow_group(ernn_pair_t *to, const int16_t *x, size_t count, uint32_t term,
                                       int32_t multiplier, int shift, int bits)
{
    uint32_t x01 = ernn_load_pair(x, count), x23 = count > 2 ? ernn_load_pair(x + 2, count - 2) : 0;
    x01 = ernn_narrow_pair(x01, multiplier, shift, bits);
    x23 = count > 2 ? ernn_narrow_pair(x23, multiplier, shift, bits) : 0;
    to[0] = x01;
    to[1] = x23;
    __asm__ volatile("smlad %0, %1, %2, %3" : "=r"(term) : "r"(x01), "r"(x23), "r"(term));
    return term;
}

ERNN_INLINE uint32_t ernn_narrow(void *operands, const int16_t *x, size_t size, int32_t multiplier, int shift, int bits)
{
    ernn_pair_t *to = (ernn_pair_t *)operands;
    const size_t stretch = size <= 16 ? 4 : 2, rest = size % (4 * stretch);
    uint32_t term = 0;
    ERNN_SETTLE(x); /* or what two layers derive from it waits on the stack between them */
    for (ernn_pair_t *const end = to + (size - rest) / 2; to != end; x += 4 * stretch, to += 2 * stretch) {
        ERNN_UNROLL(4)
        for (size_t group = 0; group < stretch; group++) {
            term = ernn_narrow_group(to + 2 * group, x + 4 * group, 4, term, multiplier, shift, bits);
        }
    }
    ERNN_UNROLL(4)
    for (size_t at = 0; at < rest; at += 4) {
        term = ernn_narrow_group(to + at / 2, x + at, rest - at, term, multiplier, shift, bits);
    }
    return term;
}

#include "dsp_linear.h"

#endif
