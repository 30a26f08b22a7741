/* The operators that are not worth a version for each instruction set. Results never overlap operands. */
#ifndef ERNN_VECTORS_H
#define ERNN_VECTORS_H

#include "common.h"
#include "tables.h"

/* Tells a profiler, if there is one, that work on a layer begins. */
ERNN_INLINE void ernn_mark(void (*mark)(int layer), int layer)
{
    if (mark) {
        mark(layer);
    }
}

/* Counts one step of a stride, and says whether the layers behind it run. */
ERNN_INLINE bool ernn_tick(uint32_t *steps_until_due, uint32_t period)
{
    const bool due = *steps_until_due == 0;
    *steps_until_due = (due ? period : *steps_until_due) - 1;
    return due;
}

/* How many of the steps `first`, `first + period`, ... come before `steps`. */
ERNN_INLINE size_t ernn_length(size_t steps, size_t first, size_t period)
{
    return steps > first ? (steps - first - 1) / period + 1 : 0;
}

/* A layer that sees a sequence whole sees zeros from its end to the `room` that it was built for. */
ERNN_INLINE void ernn_clear_rows(void *sequence, size_t row_bytes, size_t rows, size_t room)
{
    if (rows < room) {
        memset((char *)sequence + rows * row_bytes, 0, (room - rows) * row_bytes);
    }
}

/* x may overlap y, if it starts later. */
ERNN_INLINE void ernn_copy(int16_t *y, size_t size, const int16_t *x)
{
#if defined(ERNN_PLAIN_CORE) || (defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M')
    size_t i = 0;
#ifdef __ARM_FEATURE_UNALIGNED
    ERNN_UNROLL(2)
    for (; i < size - size % 2; i += 2) {
        uint32_t pair;
        memcpy(&pair, x + i, sizeof pair);
        ERNN_SETTLE(pair);
        memcpy(y + i, &pair, sizeof pair);
    }
#endif
    for (; i < size; i++) {
        uint32_t value = (uint16_t)x[i];
        ERNN_SETTLE(value);
        y[i] = (int16_t)value;
    }
#else
    memmove(y, x, size * sizeof *y);
#endif
}

ERNN_INLINE void ernn_copy_tokens(int32_t *y, size_t size, const int32_t *x)
{
    memcpy(y, x, size * sizeof *y);
}

ERNN_INLINE void ernn_copy_constant(int16_t *y, size_t size, const int16_t *constant)
{
    ernn_copy_flash(y, constant, size * sizeof *y);
}

/* A delay line drops its oldest values and takes new ones at its end. */
ERNN_INLINE void ernn_push(int16_t *line, size_t size, const int16_t *x, size_t entering)
{
    ernn_copy(line, size - entering, line + entering);
    ernn_copy(line + size - entering, entering, x);
}

/* Numbers that share an array with tokens arrive in 32 bits. */
ERNN_INLINE void ernn_shorten(int16_t *y, size_t size, const int32_t *x)
{
    for (size_t i = 0; i < size; i++) {
        y[i] = (int16_t)ernn_saturate(x[i], 16);
    }
}

ERNN_INLINE int16_t ernn_round_wide(int64_t x, int shift)
{
    const int64_t rounded = (x + ((INT64_C(1) << shift) >> 1)) >> shift;
    return (int16_t)(rounded > INT16_MAX ? INT16_MAX : rounded < INT16_MIN ? INT16_MIN : rounded);
}

ERNN_SHARED uint32_t ernn_floor_sqrt(uint32_t x)
{
#if defined(__GNUC__) && (defined(__ARM_FEATURE_IDIV) || __SIZEOF_POINTER__ == 8)
    /* Newton's method comes down to the root from a first step that needs no division. */
    const int half = (32 - __builtin_clz(x | 1)) / 2;
    uint32_t root, next = ((UINT32_C(1) << half) + (x >> half)) / 2;
    if (!x) {
        return 0;
    }
    do {
        root = next;
        next = (root + x / root) / 2;
    } while (next < root);
#else
    uint32_t root = 0;
    for (uint32_t bit = UINT32_C(1) << 30; bit; bit >>= 2) {
        const uint32_t trial = root + bit;
        root >>= 1;
        if (x >= trial) {
            x -= trial;
            root += bit;
        }
    }
#endif
    return root;
}

/* A token outside the table takes the nearest row. */
ERNN_INLINE size_t ernn_table_row(int32_t token, int32_t rows)
{
    return (size_t)(token < 0 ? 0 : token < rows ? token : rows - 1);
}

ERNN_INLINE void ernn_lookup(int16_t *y, size_t size, const int16_t *table, int32_t rows, const int32_t *token)
{
    ernn_copy_constant(y, size, table + ernn_table_row(*token, rows) * size);
}

/* The table holds bytes, with a multiplier for each row. */
ERNN_INLINE void ernn_scaled_lookup(int16_t *y, size_t size, const uint32_t *table, const int16_t *multipliers,
                                    int32_t rows, const int32_t *token)
{
    const size_t row = ernn_table_row(*token, rows);
    const int32_t multiplier = ernn_read16(multipliers + row);
    for (size_t i = 0; i < size; i++) {
        y[i] = (int16_t)ernn_round_shift(ernn_read8((const int8_t *)table + row * size + i) * multiplier, 7);
    }
}

/* In the elementwise operators, a stride of 0 repeats one value. A divisor of zero counts as one. */
ERNN_INLINE void ernn_div(int16_t *y, size_t size, const int16_t *a, size_t a_stride, const int16_t *b, size_t b_stride,
                          int shift)
{
    for (size_t i = 0; i < size; i++, a += a_stride, b += b_stride) {
        y[i] = (int16_t)ernn_saturate(ernn_floor_shift(*a, -shift) / (*b ? *b : 1), 16);
    }
}

ERNN_INLINE void ernn_hypot(int16_t *y, size_t size, const int16_t *a, size_t a_stride, const int16_t *b,
                            size_t b_stride)
{
    for (size_t i = 0; i < size; i++, a += a_stride, b += b_stride) {
        const uint32_t squares = (uint32_t)((int32_t)*a * *a) + (uint32_t)((int32_t)*b * *b);
        y[i] = (int16_t)ernn_saturate((int32_t)ernn_floor_sqrt(squares), 16);
    }
}

ERNN_INLINE void ernn_function(int16_t *y, size_t size, const int16_t *x, const int16_t *table)
{
    for (size_t i = 0; i < size; i++) {
        y[i] = (int16_t)ernn_interpolate(table, x[i]);
    }
}

/* `count` rows, up to 4, which share each load of x. */
ERNN_INLINE void ernn_matvec_rows(int16_t *y, size_t count, const int16_t *matrix, size_t row_stride,
                                  size_t column_stride, const int16_t *x, size_t columns, int shift)
{
    int64_t sums[4] = {0};
    for (size_t column = 0; column < columns; column++) {
        ERNN_UNROLL(4)
        for (size_t row = 0; row < count; row++) {
#ifdef __ARM_FEATURE_SAT /* these cores multiply straight into 64 bits */
            sums[row] += (int64_t)matrix[row * row_stride + column * column_stride] * x[column];
#else
            sums[row] += (int32_t)matrix[row * row_stride + column * column_stride] * x[column];
#endif
        }
    }
    ERNN_UNROLL(4)
    for (size_t row = 0; row < count; row++) {
        y[row] = ernn_round_wide(sums[row], shift);
    }
}

/* A product of two activations. The strides say whether the matrix is transposed. */
ERNN_INLINE void ernn_matvec(int16_t *y, size_t rows, const int16_t *matrix, size_t row_stride, size_t column_stride,
                             const int16_t *x, size_t columns, int shift)
{
    const size_t whole = rows - rows % 4;
    for (size_t row = 0; row < whole; row += 4) {
        ernn_matvec_rows(y + row, 4, matrix + row * row_stride, row_stride, column_stride, x, columns, shift);
    }
    if (rows % 4) {
        ernn_matvec_rows(y + whole, rows % 4, matrix + whole * row_stride, row_stride, column_stride, x, columns,
                         shift);
    }
}

ERNN_INLINE void ernn_reduce_sum(int16_t *y, size_t groups, const int16_t *x, size_t length, int32_t multiplier,
                                 int shift)
{
    for (size_t group = 0; group < groups; group++) {
        int64_t sum = 0;
        for (size_t i = 0; i < length; i++) {
            sum += *x++;
        }
        y[group] = ernn_round_wide(sum * multiplier, shift);
    }
}

ERNN_INLINE void ernn_reduce_max(int16_t *y, size_t groups, const int16_t *x, size_t length)
{
    for (size_t group = 0; group < groups; group++) {
        int16_t peak = INT16_MIN;
        for (size_t i = 0; i < length; i++, x++) {
            peak = *x > peak ? *x : peak;
        }
        y[group] = peak;
    }
}

ERNN_INLINE void ernn_softmax_group(int16_t *y, const int16_t *x, const int16_t *mask, size_t length, int shift)
{
    int32_t peak = INT16_MIN;
    uint32_t total = 0;
    int excess = 0;
    for (size_t i = 0; i < length; i++) {
        if (x[i] > peak && (!mask || mask[i])) {
            peak = x[i];
        }
    }
    for (size_t i = 0; i < length; i++) {
        y[i] = 0;
        if (!mask || mask[i]) {
            const int32_t below_peak = (peak - x[i]) << shift;
            y[i] = (int16_t)ernn_interpolate(ernn_exp_table, below_peak > 0xFFFF ? INT16_MAX : below_peak + INT16_MIN);
            total += (uint32_t)y[i];
        }
    }
    for (total = total < INT16_MAX ? INT16_MAX : total; total > 0xFFFF; total >>= 1) {
        excess++;
    }
    const uint32_t reciprocal = UINT32_C(0x7FFFFFFF) / total, half = UINT32_C(0x8000) << excess;
    for (size_t i = 0; i < length; i++) {
        y[i] = (int16_t)ernn_saturate((int32_t)(((uint32_t)y[i] * reciprocal + half) >> (16 + excess)), 16);
    }
}

/* `mask` may be NULL. `shift` brings the input to 12 bits of fraction. */
ERNN_INLINE void ernn_softmax(int16_t *y, size_t size, const int16_t *x, const int16_t *mask, size_t length, int shift)
{
    for (size_t at = 0; at < size; at += length) {
        ernn_softmax_group(y + at, x + at, mask ? mask + at : NULL, length, shift);
    }
}

/* `epsilon` is at least 1. */
ERNN_INLINE void ernn_rms_normalize(int16_t *y, size_t size, const int16_t *x, int32_t gain, uint64_t epsilon)
{
    uint64_t squares = epsilon;
    int shift = 14;
    for (size_t i = 0; i < size; i++) {
        squares += (uint32_t)((int32_t)x[i] * x[i]);
    }
    /* Bring the root into [2^14, 2^15). */
    for (; squares >> 30; squares >>= 2) {
        shift++;
    }
    uint32_t scaled = (uint32_t)squares;
    for (; !(scaled >> 28); scaled <<= 2) {
        shift--;
    }
    const int32_t factor = (gain << 14) / (int32_t)ernn_floor_sqrt(scaled);
    for (size_t i = 0; i < size; i++) {
        y[i] = (int16_t)ernn_saturate(ernn_round_shift(x[i] * factor, shift), 16);
    }
}

#endif
