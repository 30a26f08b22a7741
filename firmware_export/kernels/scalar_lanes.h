/* The lane primitives for cores that work on one value at a time.
 *
 * A lane holds a 16-bit value. `saturate` is false where the export proved that the result fits.
 * An instruction set with its own ernn_tanh and ernn_sigmoid defines ERNN_OWN_GATES, and one with its own
 * ernn_rounded_product and ernn_load defines ERNN_OWN_LOAD_AND_PRODUCT.
 */
#ifndef ERNN_SCALAR_LANES_H
#define ERNN_SCALAR_LANES_H

#include "common.h"
#include "tables.h"

typedef int32_t ernn_lanes_t;

#ifndef ERNN_OWN_LOAD_AND_PRODUCT
ERNN_INLINE int32_t ernn_rounded_product(int32_t a, int32_t b, int shift)
{
    return ernn_round_shift(a * b, shift);
}

/* `n` lanes, from 1 to ERNN_LANES, at an address that is aligned only as an int16_t is. */
ERNN_INLINE ernn_lanes_t ernn_load(const int16_t *from, size_t n)
{
    (void)n;
    return *from;
}
#endif

ERNN_INLINE ernn_lanes_t ernn_load_flash(const int16_t *from, size_t n)
{
    (void)n;
    return ernn_read16(from);
}

ERNN_INLINE void ernn_store(int16_t *to, ernn_lanes_t x, size_t n)
{
    (void)n;
#ifdef ERNN_PLAIN_CORE
    ERNN_SETTLE(x);
#endif
    *to = (int16_t)x;
}

ERNN_INLINE ernn_lanes_t ernn_splat(int16_t x)
{
    return x;
}

ERNN_INLINE ernn_lanes_t ernn_fit(int32_t x, bool saturate)
{
    return saturate ? ernn_saturate(x, 16) : x;
}

ERNN_INLINE ernn_lanes_t ernn_add(ernn_lanes_t a, ernn_lanes_t b, bool saturate)
{
    return ernn_fit(a + b, saturate);
}

ERNN_INLINE ernn_lanes_t ernn_sub(ernn_lanes_t a, ernn_lanes_t b, bool saturate)
{
    return ernn_fit(a - b, saturate);
}

/* `shift` is in 0..30. */
ERNN_INLINE ernn_lanes_t ernn_mul(ernn_lanes_t a, ernn_lanes_t b, int shift, bool saturate)
{
    return ernn_fit(ernn_rounded_product(a, b, shift), saturate);
}

/* `bits` is in 1..15 in both. */
ERNN_INLINE ernn_lanes_t ernn_shift_right(ernn_lanes_t x, int bits)
{
    return ernn_round_shift(x, bits);
}

ERNN_INLINE ernn_lanes_t ernn_shift_left(ernn_lanes_t x, int bits, bool saturate)
{
    return ernn_fit(ernn_floor_shift(x, -bits), saturate);
}

ERNN_INLINE ernn_lanes_t ernn_max(ernn_lanes_t a, ernn_lanes_t b)
{
    return a > b ? a : b;
}

ERNN_INLINE ernn_lanes_t ernn_min(ernn_lanes_t a, ernn_lanes_t b)
{
    return a < b ? a : b;
}

/* 1 or 0. */
ERNN_INLINE ernn_lanes_t ernn_greater(ernn_lanes_t a, ernn_lanes_t b)
{
    return a > b;
}

ERNN_INLINE ernn_lanes_t ernn_select(ernn_lanes_t flag, ernn_lanes_t if_set, ernn_lanes_t otherwise)
{
    return flag ? if_set : otherwise;
}

/* share * a + (1 - share) * b, for a share in 0..32767. The difference may need 17 bits. */
ERNN_INLINE ernn_lanes_t ernn_mix(ernn_lanes_t share, ernn_lanes_t a, ernn_lanes_t b)
{
    return b + ernn_rounded_product(share, a - b, 15);
}

#ifndef ERNN_OWN_GATES
ERNN_INLINE ernn_lanes_t ernn_tanh(ernn_lanes_t x)
{
    return ernn_interpolate(ernn_tanh_table, x);
}

/* sigmoid(2x) = (1 + tanh(x)) / 2, so its input has one bit less of fraction than tanh's. */
ERNN_INLINE ernn_lanes_t ernn_sigmoid(ernn_lanes_t x)
{
    return (ernn_tanh(x) + INT32_C(32768)) >> 1;
}
#endif

#endif
