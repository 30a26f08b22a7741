/* Between the model's integers and real numbers. The volatile products keep a compiler from fusing a multiply with
 * an add, so that every core gives the same bits. */
#ifndef ERNN_PORTS_H
#define ERNN_PORTS_H

#include "common.h"

/* A build with -ffp-contract=off may define this as nothing, and then gets vector code. */
#ifndef ERNN_UNFUSED
#define ERNN_UNFUSED volatile
#endif

/* Round half away from zero and saturate. NaN gives zero, and is found by its bits so that -ffast-math keeps it. */
ERNN_INLINE int16_t ernn_from_real(float real, float offset, float gain)
{
    ERNN_UNFUSED float product = (real - offset) * gain;
    const float scaled = product;
    uint32_t bits;
    memcpy(&bits, &scaled, sizeof bits);
    const uint32_t magnitude = bits & UINT32_C(0x7FFFFFFF), infinity = UINT32_C(0x7F800000);
    const uint32_t limit = UINT32_C(0x47000000); /* 32768.0f */
    if (magnitude >= limit) {
        return (int16_t)(magnitude > infinity ? 0 : bits >> 31 ? INT16_MIN : INT16_MAX);
    }
    return (int16_t)ernn_saturate((int32_t)(scaled + (bits >> 31 ? -0.5f : 0.5f)), 16);
}

/* For an input with masked steps: no other value may round to the padding's integer. */
ERNN_INLINE int16_t ernn_from_padded_real(float real, float offset, float gain, float padding)
{
    const int16_t nearest = ernn_from_real(real, offset, gain), taken = ernn_from_real(padding, offset, gain);
    const bool is_padding = real >= padding && real <= padding;
    return nearest != taken || is_padding ? nearest : (int16_t)(taken > 0 ? taken - 1 : taken + 1);
}

/* The comparisons are false for NaN, and tokens below zero stand for zero anyway. */
ERNN_INLINE int32_t ernn_token_from_real(float real)
{
    return real >= 2147483648.0f ? INT32_MAX : real > 0.0f ? (int32_t)real : 0;
}

ERNN_INLINE float ernn_to_real(int16_t integer, float scale, float offset)
{
    ERNN_UNFUSED float product = (float)integer * scale;
    return product + offset;
}

#endif
