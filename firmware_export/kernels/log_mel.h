/* The audio front end: a frame of 16-bit PCM to log2(1 + energy / floor) for each mel band, in Q9. */
#ifndef ERNN_LOG_MEL_H
#define ERNN_LOG_MEL_H

#include "common.h"

#define ERNN_MEL_WEIGHT_BITS 12
#define ERNN_MEL_FLOOR_BITS 26

/* The three tables are in flash. */
typedef struct {
    int frame; /* samples in one spectrum: a power of two */
    int bands;
    const int16_t *cosines; /* -cos over half a turn in Q15, frame / 2 + 1 of them */
    const int16_t *edges;   /* band b rises from bin edges[b] to edges[b + 1], then falls to edges[b + 2] */
    const int16_t *slopes;  /* each bin's weight in the band that rises over it; the one that falls gets the rest */
} ernn_log_mel_t;

typedef struct {
    int32_t re, im;
} ernn_complex_t;

/* floor(a * w / 65536), which is half of a times the Q15 number w. */
ERNN_INLINE int32_t ernn_half_product(int32_t a, int32_t w)
{
#if defined(__ARM_FEATURE_DSP) && defined(__GNUC__) && !defined(__aarch64__)
    int32_t product;
    __asm__("smulwb %0, %1, %2" : "=r"(product) : "r"(a), "r"(w));
    return product;
#else
    return (a >> 16) * w + (((a & 0xFFFF) * w) >> 16);
#endif
}

ERNN_INLINE int32_t ernn_minus_sine(const ernn_log_mel_t *mel, int angle)
{
    const int from_quarter = angle - (mel->frame >> 2);
    return ernn_read16(mel->cosines + (from_quarter < 0 ? -from_quarter : from_quarter));
}

/* z * (cos - i sin) / 2 */
ERNN_INLINE ernn_complex_t ernn_half_turned(ernn_complex_t z, int32_t minus_cos, int32_t minus_sin)
{
    ernn_complex_t turned;
    turned.re = -ernn_half_product(z.re, minus_cos) - ernn_half_product(z.im, minus_sin);
    turned.im = ernn_half_product(z.re, minus_sin) - ernn_half_product(z.im, minus_cos);
    return turned;
}

/* Apply the Hann window, and store even samples as real parts and odd ones as imaginary, in bit-reversed order. */
ERNN_INLINE void ernn_window_frame(const ernn_log_mel_t *mel, const int16_t *pcm, ernn_complex_t *z)
{
    const int points = mel->frame >> 1;
    const int16_t *cosines = mel->cosines;
    int reversed = 0;
    for (int n = 0; n < points; n += 2) {
        int bit = points >> 1;
        z[reversed].re = (pcm[n] * (INT32_C(32768) + ernn_read16(cosines + n))) >> 2;
        z[reversed].im = (pcm[n + 1] * (INT32_C(32768) + ernn_read16(cosines + n + 1))) >> 2;
        z[reversed + 1].re = (pcm[points + n] * (INT32_C(32768) + ernn_read16(cosines + points - n))) >> 2;
        z[reversed + 1].im = (pcm[points + n + 1] * (INT32_C(32768) + ernn_read16(cosines + points - n - 1))) >> 2;
        for (; reversed & bit; bit >>= 1) {
            reversed ^= bit;
        }
        reversed |= bit;
    }
}

/* In place. Each stage halves, so that |z| stays below 2^30. */
ERNN_INLINE void ernn_fft(const ernn_log_mel_t *mel, ernn_complex_t *z)
{
    const int points = mel->frame >> 1;
    for (int span = 1, stride = points; span < points; span <<= 1, stride >>= 1) {
        for (int k = 0; k < span; k++) {
            const int32_t minus_cos = ernn_read16(mel->cosines + k * stride);
            const int32_t minus_sin = ernn_minus_sine(mel, k * stride);
            for (int even = k; even < points; even += 2 * span) {
                const ernn_complex_t odd = ernn_half_turned(z[even + span], minus_cos, minus_sin);
                const int32_t re = z[even].re >> 1, im = z[even].im >> 1;
                z[even].re = re + odd.re;
                z[even].im = im + odd.im;
                z[even + span].re = re - odd.re;
                z[even + span].im = im - odd.im;
            }
        }
    }
}

/* The power in one bin of the real frame's spectrum, in Q50. All bins together hold less than 2^49. */
ERNN_INLINE uint64_t ernn_bin_power(const ernn_log_mel_t *mel, const ernn_complex_t *z, int bin)
{
    const ernn_complex_t own = z[bin], mirror = z[(mel->frame >> 1) - bin];
    ernn_complex_t odd;
    int32_t re, im;
    odd.re = own.im + mirror.im;
    odd.im = mirror.re - own.re;
    odd = ernn_half_turned(odd, ernn_read16(mel->cosines + bin), ernn_minus_sine(mel, bin));
    re = (((own.re + mirror.re) >> 1) + odd.re) >> 5;
    im = (((own.im - mirror.im) >> 1) + odd.im) >> 5;
    return (uint64_t)((int64_t)re * re + (int64_t)im * im);
}

/* log2(1 + energy / floor) in Q9, from the top 16 bits of the sum. */
ERNN_SHARED int16_t ernn_log_energy(uint64_t energy)
{
    /* log2(1 + i / 32) in Q15 */
    static const uint16_t logarithms[33] ERNN_FLASH = {
        0,     1455,  2866,  4236,  5568,  6863,  8124,  9352,  10549, 11716, 12855,
        13968, 15055, 16117, 17156, 18173, 19168, 20143, 21098, 22034, 22952, 23852,
        24736, 25604, 26455, 27292, 28114, 28922, 29717, 30498, 31267, 32024, 32768,
    };
    const uint64_t sum = energy + (UINT32_C(1) << ERNN_MEL_FLOOR_BITS);
    /* The sum has 27 to 61 bits. One of these three spans holds at least its top 16. */
    const int dropped = sum >> 59 ? 32 : sum >> 43 ? 27 : 11;
    uint32_t top = (uint32_t)(sum >> dropped), low, high;
    int whole = dropped + 31 - ERNN_MEL_FLOOR_BITS;
    for (int bits = 16; bits; bits >>= 1) {
        if (!(top >> (32 - bits))) {
            top <<= bits;
            whole -= bits;
        }
    }
    low = (uint16_t)ernn_read16(logarithms + ((top >> 26) & 31));
    high = (uint16_t)ernn_read16(logarithms + ((top >> 26) & 31) + 1);
    return (int16_t)((whole << 9) + (int)((low + (((high - low) * ((top >> 16) & 1023)) >> 10) + 32) >> 6));
}

/* `work` has room for frame / 2 values. */
ERNN_INLINE void ernn_log_mel(const ernn_log_mel_t *mel, const int16_t *pcm, ernn_complex_t *work, int16_t *bands)
{
    uint64_t risen = 0;
    ernn_window_frame(mel, pcm, work);
    ernn_fft(mel, work);
    for (int band = 0; band <= mel->bands; band++) {
        uint64_t total = 0, rising = 0;
        for (int bin = ernn_read16(mel->edges + band); bin < ernn_read16(mel->edges + band + 1); bin++) {
            const uint64_t power = ernn_bin_power(mel, work, bin);
            total += power;
            rising += power * (uint16_t)ernn_read16(mel->slopes + bin);
        }
        if (band > 0) {
            bands[band - 1] = ernn_log_energy(risen + (total << ERNN_MEL_WEIGHT_BITS) - rising);
        }
        risen = rising;
    }
}

#endif
