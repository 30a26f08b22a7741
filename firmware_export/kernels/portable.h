/* Plain C for any core, and the model of what an instruction set supplies. It is also the tuned code for RV32IM,
 * where a load, a multiply and an add for each weight are the floor.
 *
 * A tile of 8 rows is stored as 8 biases, then 8 bytes for each column, then 8 multipliers of 16 bits.
 */
#ifndef ERNN_PORTABLE_H
#define ERNN_PORTABLE_H

#define ERNN_LANES 1           /* values in an ernn_lanes_t */
#define ERNN_BLOCK 8           /* a block's units are a multiple of this: 4, or a multiple of 8 and of the lanes */
#define ERNN_TILE_ROWS 8       /* a product may write results up to the next multiple of this */
#define ERNN_TILE_COLUMNS_8 4  /* each part of the operands is padded to a multiple of this */
#define ERNN_TILE_COLUMNS_16 4 /* the same for operands of more than 8 bits */
#define ERNN_ALIGNMENT 4       /* of weights, operands and results, in bytes */

#include "common.h"
#include "scalar_lanes.h"

typedef int16_t ernn_operand8_t;
typedef int16_t ernn_operand16_t;

/* Make one part of the operands, with its padding. What it returns is summed over the parts that a product reads,
 * and handed to that product as `term`. */
ERNN_INLINE uint32_t ernn_narrow(void *operands, const int16_t *x, size_t size, int32_t multiplier, int shift, int bits)
{
    int16_t *narrowed = (int16_t *)operands;
    for (size_t i = 0; i < size; i++) {
        narrowed[i] = (int16_t)ernn_narrow_one(x[i], multiplier, shift, bits);
    }
    for (size_t i = size; i < ERNN_COLUMNS_16(size); i++) {
        narrowed[i] = 0;
    }
    return 0;
}

/* An AVR has too few registers to gain from unrolling, and too little flash. */
#ifdef __AVR__
#define ERNN_UNROLL_TILE(times)
#else
#define ERNN_UNROLL_TILE(times) ERNN_UNROLL(times)
#endif

ERNN_INLINE const uint32_t *ernn_start_tile(int32_t *sums, const uint32_t *w)
{
    ERNN_UNROLL_TILE(8)
    for (int row = 0; row < 8; row++) {
        sums[row] = (int32_t)ernn_read32(w + row);
    }
    return w + 8;
}

/* No sum can overflow: that is proved for each row at export. */
ERNN_INLINE int32_t ernn_accumulate(int32_t sum, int32_t product)
{
#if defined(__GNUC__) && defined(__riscv) && __riscv_xlen == 32
    __asm__ volatile("add %0, %0, %1" : "+r"(sum) : "r"(product)); /* gcc would move the sums between registers */
#else
    sum += product;
    ERNN_SETTLE(sum);
#endif
    return sum;
}

/* 8 rows by 4 columns. A column's products come before its sums, so that none waits for its load. */
ERNN_INLINE const uint32_t *ernn_add_block(int32_t *sums, const uint32_t *w, const int16_t *x)
{
    ERNN_UNROLL_TILE(4)
    for (int column = 0; column < 4; column++) {
        int32_t products[8];
        ERNN_UNROLL_TILE(8)
        for (int row = 0; row < 8; row++) {
            products[row] = (int32_t)ernn_read8((const int8_t *)w + 8 * column + row) * x[column];
        }
        ERNN_UNROLL_TILE(8)
        for (int row = 0; row < 8; row++) {
            sums[row] = ernn_accumulate(sums[row], products[row]);
        }
    }
    return w + 8;
}

/* (sum * multiplier) >> 16 >> shift, for a multiplier in the top half of a word. */
ERNN_INLINE int16_t ernn_rescale(int32_t sum, uint32_t word, int shift)
{
#if defined(__riscv_mul) || defined(__thumb2__)
    const int32_t scaled = (int32_t)((int64_t)sum * (int32_t)(word & UINT32_C(0xFFFF0000)) >> 32);
#else
    const int32_t multiplier = (int32_t)(word >> 16);
    const int32_t scaled = (sum >> 16) * multiplier + (((sum & 0xFFFF) * multiplier) >> 16);
#endif
    return (int16_t)ernn_saturate(ernn_floor_shift(scaled, shift), 16);
}

ERNN_INLINE const uint32_t *ernn_finish_tile(int16_t *y, const int32_t *sums, const uint32_t *w, int shift)
{
    ERNN_UNROLL_TILE(4)
    for (int row = 0; row < 8; row += 2) {
        const uint32_t multipliers = ernn_read32(w++);
        y[row] = ernn_rescale(sums[row], multipliers << 16, shift);
        y[row + 1] = ernn_rescale(sums[row + 1], multipliers, shift);
    }
    return w;
}

ERNN_SHARED const uint32_t *ernn_dense_tiles(int16_t *y, size_t rows, const uint32_t *w, const int16_t *operands,
                                             size_t columns, int shift)
{
    for (size_t row = 0; row < rows; row += 8) {
        const int16_t *x = operands;
        int32_t sums[8];
        w = ernn_start_tile(sums, w);
        for (const int16_t *const end = x + columns / 8 * 8; x != end; x += 8) {
            w = ernn_add_block(sums, ernn_add_block(sums, w, x), x + 4);
        }
        if (columns % 8) {
            w = ernn_add_block(sums, w, x);
        }
        w = ernn_finish_tile(y + row, sums, w, shift);
    }
    return w;
}

/* A sparse tile starts with the count of its blocks and the first column of each, in 16 bits and padded to a word. */
ERNN_SHARED const uint32_t *ernn_sparse_tiles(int16_t *y, size_t rows, const uint32_t *w, const int16_t *x, int shift)
{
    for (size_t row = 0; row < rows; row += 8) {
        const uint32_t *const list = w;
        const size_t blocks = (uint16_t)ernn_read32(list);
        int32_t sums[8];
        w = ernn_start_tile(sums, w + blocks / 2 + 1);
        for (size_t block = 1; block <= blocks; block++) {
            w = ernn_add_block(sums, w, x + (uint16_t)(ernn_read32(list + block / 2) >> block % 2 * 16));
        }
        w = ernn_finish_tile(y + row, sums, w, shift);
    }
    return w;
}

/* y = saturate(((bias + weights * operands) * multiplier) >> 16 >> shift). Returns the weights that follow.
 * The operands have `bits` bits, and every row's sum fits `sum_bits`, the sign included. */
ERNN_INLINE const uint32_t *ernn_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                        size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    (void)term, (void)bits, (void)sum_bits;
    return ernn_dense_tiles(y, rows, w, (const int16_t *)operands, columns, shift);
}

/* The same for a matrix that is stored without its zero blocks of 8 rows by 4 columns. */
ERNN_INLINE const uint32_t *ernn_sparse_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                               size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    (void)columns, (void)term, (void)bits, (void)sum_bits;
    return ernn_sparse_tiles(y, rows, w, (const int16_t *)operands, shift);
}

#endif
