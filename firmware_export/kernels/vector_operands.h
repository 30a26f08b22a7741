/* Narrowing for the cores with vectors. Their header first supplies the lane primitives, of which ernn_load must
 * clear the lanes past `n`, and ernn_store_operands for 4 columns or a multiple of 4. */
#ifndef ERNN_VECTOR_OPERANDS_H
#define ERNN_VECTOR_OPERANDS_H

ERNN_INLINE void ernn_narrow_lanes(int8_t *operands, const int16_t *x, size_t at, size_t n, int32_t multiplier,
                                   int shift, int bits)
{
    const int highest = (1 << (bits - 1)) - 1;
    ernn_lanes_t narrowed = ernn_mul(ernn_load(x + at, n), ernn_splat((int16_t)multiplier), shift, shift < 15);
    if (bits != 8) { /* bytes saturate as they are stored */
        narrowed = ernn_min(ernn_max(narrowed, ernn_splat((int16_t)(-highest - 1))), ernn_splat((int16_t)highest));
    }
    ernn_store_operands(operands + (bits > 8 ? 2 * at : at), narrowed, ERNN_ROUND_UP(n, 4), bits);
}

ERNN_INLINE uint32_t ernn_narrow(void *operands, const int16_t *x, size_t size, int32_t multiplier, int shift, int bits)
{
    const size_t whole = size - size % ERNN_LANES;
#ifdef __ARM_FEATURE_MVE
    __asm__ volatile("" : "+r"(x)); /* or gcc keeps these addresses on the stack, for the next time that x is read */
#endif
    ERNN_UNROLL(4)
    for (size_t at = 0; at != whole; at += ERNN_LANES) {
        ernn_narrow_lanes((int8_t *)operands, x, at, ERNN_LANES, multiplier, shift, bits);
    }
    if (whole != size) {
        ernn_narrow_lanes((int8_t *)operands, x, whole, size - whole, multiplier, shift, bits);
    }
    return 0;
}

/* Flash is read as RAM is. */
#define ernn_load_flash ernn_load

#endif
