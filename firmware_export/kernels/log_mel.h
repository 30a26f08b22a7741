/* The audio front end: a frame of 16-bit PCM to log2(1 + energy / floor) for each mel band, in Q9. */
#ifndef ERNN_LOG_MEL_H
#define ERNN_LOG_MEL_H

#include "common.h"

#define ERNN_MEL_FLOOR_BITS 26

/* The three tables are in flash. */
typedef struct {
    int frame; /* samples in one spectrum: a power of two */
    int bands;
    const int16_t *cosines; /* -cos over half a turn in Q15, frame / 2 + 1 of them */
    const int16_t *edges;   /* band b rises from bin edges[b] to edges[b + 1], then falls to edges[b + 2] */
    const int16_t *slopes;  /* how much the weights change from bin to bin after each edge, in Q12 */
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

/* -z * (cos - i sin) / 2, given -cos and -sin. */
ERNN_INLINE ernn_complex_t ernn_half_turned(ernn_complex_t z, int32_t minus_cos, int32_t minus_sin)
{
    ernn_complex_t turned;
    turned.re = ernn_half_product(z.re, minus_cos) + ernn_half_product(z.im, minus_sin);
    turned.im = ernn_half_product(z.im, minus_cos) - ernn_half_product(z.re, minus_sin);
    return turned;
}

/* Apply the Hann window, take even samples as real parts and odd ones as imaginary, and do the FFT's first stage. */
ERNN_INLINE void ernn_window_frame(const ernn_log_mel_t *mel, const int16_t *pcm, ernn_complex_t *z)
{
    const int points = mel->frame >> 1;
    int reversed = 0;
    for (int n = 0; n < points; n += 2) {
        /* Half a frame apart, the window's two values add up to one. */
        const int32_t even = ernn_read16(mel->cosines + n), odd = ernn_read16(mel->cosines + n + 1);
        const int16_t *early = pcm + n, *late = early + points;
        const int32_t early_re = (early[0] * (32768 + even)) >> 3, late_re = (late[0] * (32768 - even)) >> 3;
        const int32_t early_im = (early[1] * (32768 + odd)) >> 3, late_im = (late[1] * (32768 - odd)) >> 3;
        int bit = points >> 1;
        z[reversed].re = early_re + late_re;
        z[reversed].im = early_im + late_im;
        z[reversed + 1].re = early_re - late_re;
        z[reversed + 1].im = early_im - late_im;
        for (; reversed & bit; bit >>= 1) {
            reversed ^= bit;
        }
        reversed |= bit;
    }
}

ERNN_INLINE void ernn_butterfly(ernn_complex_t *low, ernn_complex_t *high, int32_t re, int32_t im)
{
    const ernn_complex_t even = *low;
    low->re = (even.re >> 1) - re;
    low->im = (even.im >> 1) - im;
    high->re = (even.re >> 1) + re;
    high->im = (even.im >> 1) + im;
}

/* The other stages, in place. Each halves, so that |z| stays below 2^30. One twiddle serves two butterflies, whose
 * angles are a quarter of a turn apart. */
ERNN_INLINE void ernn_fft(const ernn_log_mel_t *mel, ernn_complex_t *z)
{
    const int points = mel->frame >> 1, quarter = mel->frame >> 2;
    for (int half = 1, stride = quarter; half < quarter; half <<= 1, stride >>= 1) {
        for (int k = 0, angle = 0; k < half; k++, angle += stride) {
            const int32_t minus_cos = ernn_read16(mel->cosines + angle);
            const int32_t minus_sin = ernn_read16(mel->cosines + quarter - angle);
            ernn_complex_t *at = z + k, *const last = at + (points - 4 * half);
            for (;; at += 4 * half) {
                ernn_complex_t odd = ernn_half_turned(at[2 * half], minus_cos, minus_sin);
                ernn_butterfly(at, at + 2 * half, odd.re, odd.im);
                odd = ernn_half_turned(at[3 * half], minus_cos, minus_sin);
                ernn_butterfly(at + half, at + 3 * half, odd.im, -odd.re);
                if (at == last) {
                    break;
                }
            }
        }
    }
}

/* From the transform of even and odd samples taken as one, to the real frame's spectrum in Q25, up to signs. */
ERNN_INLINE void ernn_split_spectrum(const ernn_log_mel_t *mel, ernn_complex_t *z)
{
    const int quarter = mel->frame >> 2;
    for (int bin = 1; bin <= quarter; bin++) {
        const ernn_complex_t own = z[bin], mirror = z[2 * quarter - bin];
        const int32_t even_re = (own.re + mirror.re) >> 1, even_im = (own.im - mirror.im) >> 1;
        ernn_complex_t odd;
        odd.re = own.im + mirror.im;
        odd.im = mirror.re - own.re;
        odd = ernn_half_turned(odd, ernn_read16(mel->cosines + bin), ernn_read16(mel->cosines + quarter - bin));
        z[bin].re = (even_re - odd.re) >> 5;
        z[bin].im = (even_im - odd.im) >> 5;
        z[2 * quarter - bin].re = (even_re + odd.re) >> 5;
        z[2 * quarter - bin].im = (even_im + odd.im) >> 5;
    }
}

/* |x| < 2^25. A core with no long multiply does far better in parts than through its library. */
ERNN_INLINE uint64_t ernn_square(int32_t x)
{
#if defined(__ARM_ARCH_6M__) || defined(__ARM_ARCH_8M_BASE__)
    const uint32_t size = (uint32_t)(x < 0 ? -x : x), high = size >> 16, low = size & 0xFFFF;
    return ((uint64_t)(high * high) << 32 | low * low) + ((uint64_t)(high * low) << 17);
#else
    return (uint64_t)((int64_t)x * x);
#endif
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
#if defined(__ARM_FEATURE_CLZ) && defined(__GNUC__)
    whole -= __builtin_clz(top);
    top <<= __builtin_clz(top);
#else
    for (int bits = 16; bits; bits >>= 1) {
        if (!(top >> (32 - bits))) {
            top <<= bits;
            whole -= bits;
        }
    }
#endif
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
    ernn_split_spectrum(mel, work);
    for (int band = 0; band <= mel->bands; band++) {
        const int start = ernn_read16(mel->edges + band), end = ernn_read16(mel->edges + band + 1);
        const uint32_t slope = (uint32_t)ernn_read16(mel->slopes + band);
        /* A sum of running sums weighs the bins by width, ..., 2, 1. All bins together hold less than 2^49. */
        uint64_t total = 0, falling = 0;
        for (int bin = start; bin < end; bin++) {
            total += ernn_square(work[bin].re) + ernn_square(work[bin].im);
            falling += total;
        }
        falling *= slope;
        if (band > 0) {
            bands[band - 1] = ernn_log_energy(risen + falling);
        }
        risen = total * (slope * (uint32_t)(end - start)) - falling;
    }
}

#endif
