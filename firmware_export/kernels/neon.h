/* NEON on 32-bit and 64-bit Arm, with the dot-product instructions where the compiler may use them.
 *
 * A vector of weights is 4 rows by 4 columns, and meets the same 4 operands in every row. A tile is 16 rows, or 8 in
 * a sparse matrix. It is stored as pairs of blocks, 8 rows by 8 columns, then its biases, then its multipliers times
 * 2^15. A wide operand is 256 * high + low in two signed bytes, and 8 of them are their high and then their low bytes.
 */
#ifndef ERNN_NEON_H
#define ERNN_NEON_H

#define ERNN_LANES 8
#define ERNN_BLOCK 128
#define ERNN_TILE_ROWS 16
#define ERNN_TILE_COLUMNS_8 8
#define ERNN_TILE_COLUMNS_16 8
#define ERNN_ALIGNMENT 16

#include <arm_neon.h>

#include "common.h"
#include "tables.h"

typedef int16x8_t ernn_lanes_t;
typedef int8_t ernn_operand8_t;
typedef int16_t ernn_operand16_t;

ERNN_INLINE ernn_lanes_t ernn_load(const int16_t *from, size_t n)
{
    int16_t lanes[ERNN_LANES] = {0};
    return vld1q_s16(n == ERNN_LANES ? from : (const int16_t *)memcpy(lanes, from, 2 * n));
}

ERNN_INLINE void ernn_store(int16_t *to, ernn_lanes_t x, size_t n)
{
    if (n == ERNN_LANES) {
        vst1q_s16(to, x);
    } else {
        memcpy(to, &x, 2 * n);
    }
}

ERNN_INLINE ernn_lanes_t ernn_splat(int16_t x) { return vdupq_n_s16(x); }
ERNN_INLINE ernn_lanes_t ernn_max(ernn_lanes_t a, ernn_lanes_t b) { return vmaxq_s16(a, b); }
ERNN_INLINE ernn_lanes_t ernn_min(ernn_lanes_t a, ernn_lanes_t b) { return vminq_s16(a, b); }
ERNN_INLINE ernn_lanes_t ernn_shift_right(ernn_lanes_t x, int bits)
{
    return vrshlq_s16(x, ernn_splat((int16_t)-bits));
}

/* Saturation is free, so these ignore whether it is needed. */
#define ernn_add(a, b, saturate) vqaddq_s16(a, b)
#define ernn_sub(a, b, saturate) vqsubq_s16(a, b)
#define ernn_shift_left(x, bits, saturate) vqshlq_s16(x, ernn_splat(bits))

ERNN_INLINE ernn_lanes_t ernn_mul(ernn_lanes_t a, ernn_lanes_t b, int shift, bool saturate)
{
    if (shift == 15) {
        return vqrdmulhq_s16(a, b);
    }
    const int32x4_t bits = vdupq_n_s32(-shift);
    (void)saturate;
    return vcombine_s16(vqmovn_s32(vrshlq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), bits)),
                        vqmovn_s32(vrshlq_s32(vmull_s16(vget_high_s16(a), vget_high_s16(b)), bits)));
}

ERNN_INLINE ernn_lanes_t ernn_greater(ernn_lanes_t a, ernn_lanes_t b)
{
    return vreinterpretq_s16_u16(vshrq_n_u16(vcgtq_s16(a, b), 15));
}

ERNN_INLINE ernn_lanes_t ernn_select(ernn_lanes_t flag, ernn_lanes_t if_set, ernn_lanes_t otherwise)
{
    return vbslq_s16(vtstq_s16(flag, flag), if_set, otherwise);
}

ERNN_INLINE int16x4_t ernn_mix_half(int16x4_t share, int16x4_t a, int16x4_t b)
{
    return vrshrn_n_s32(vmlsl_s16(vmlal_s16(vshll_n_s16(b, 15), share, a), share, b), 15);
}

ERNN_INLINE ernn_lanes_t ernn_mix(ernn_lanes_t share, ernn_lanes_t a, ernn_lanes_t b)
{
    return vcombine_s16(ernn_mix_half(vget_low_s16(share), vget_low_s16(a), vget_low_s16(b)),
                        ernn_mix_half(vget_high_s16(share), vget_high_s16(a), vget_high_s16(b)));
}

/* NEON has no gather, so each lane loads its two knots as one word. */
ERNN_INLINE int16x8_t ernn_four_chords(uint16x4_t offsets)
{
    const int8_t *table = (const int8_t *)ernn_tanh_table;
    int32x4_t chords = vdupq_n_s32(ernn_four_bytes(table + vget_lane_u16(offsets, 0)));
    chords = vsetq_lane_s32(ernn_four_bytes(table + vget_lane_u16(offsets, 1)), chords, 1);
    chords = vsetq_lane_s32(ernn_four_bytes(table + vget_lane_u16(offsets, 2)), chords, 2);
    chords = vsetq_lane_s32(ernn_four_bytes(table + vget_lane_u16(offsets, 3)), chords, 3);
    return vreinterpretq_s16_s32(chords);
}

ERNN_INLINE ernn_lanes_t ernn_tanh(ernn_lanes_t x)
{
    const uint16x8_t offsets = vreinterpretq_u16_s16(vshlq_n_s16(vsraq_n_s16(ernn_splat(128), x, 8), 1));
    const int16x8_t first = ernn_four_chords(vget_low_u16(offsets)), second = ernn_four_chords(vget_high_u16(offsets));
    const int16x8x2_t knots = vuzpq_s16(first, second);
    const int16x8_t fraction = vshlq_n_s16(vandq_s16(x, ernn_splat(255)), 7);
    return vaddq_s16(knots.val[0], vqdmulhq_s16(vsubq_s16(knots.val[1], knots.val[0]), fraction));
}

ERNN_INLINE ernn_lanes_t ernn_sigmoid(ernn_lanes_t x) { return vhsubq_s16(ernn_tanh(x), ernn_splat(INT16_MIN)); }

/* Every part is padded to whole vectors, so all lanes are stored. */
ERNN_INLINE void ernn_store_operands(int8_t *to, ernn_lanes_t x, size_t n, int bits)
{
    (void)n;
    if (bits <= 8) {
        vst1_s8(to, vqmovn_s16(x));
    } else {
        vst1q_s8(to, vcombine_s8(vrshrn_n_s16(x, 8), vmovn_s16(x)));
    }
}

#include "vector_operands.h"

/* The products are in assembly, where compilers would spill the sums and compute every address.
 *
 * ERNN_BLOCKS multiplies 8 rows by 8 columns into four sums. With the dot product, those are of rows 0 to 3, of rows 4
 * to 7, and then of the same rows' other columns. Without it, each row has two lanes, and two products fit 16 bits
 * since no weight is -128. ERNN_ADJACENT and ERNN_APART load its operands. */
#ifdef __aarch64__
#define ERNN_ADJACENT "ld2r {v16.4s, v17.4s}, [%[x]], %[stride]\n"
#define ERNN_APART "ld1r {v16.4s}, [%[x]]\n ld1r {v17.4s}, [%[next]]\n"
#define ERNN_REPEAT "subs %[count], %[count], #1\n b.ne 1b\n"
#define ERNN_CLOBBERS "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "cc", "memory"
#ifdef __ARM_FEATURE_DOTPROD
#define ERNN_BLOCKS(a, b, c, d)                                                  \
    "ld1 {v18.16b-v21.16b}, [%[w]], #64\n"                                       \
    "sdot %" a ".4s, v18.16b, v16.16b\n sdot %" b ".4s, v19.16b, v16.16b\n"      \
    "sdot %" c ".4s, v20.16b, v17.16b\n sdot %" d ".4s, v21.16b, v17.16b\n"
#else
#define ERNN_BLOCKS(a, b, c, d)                                                  \
    "ld1 {v18.16b-v21.16b}, [%[w]], #64\n"                                       \
    "smull v22.8h, v18.8b, v16.8b\n smull2 v23.8h, v18.16b, v16.16b\n"           \
    "smull v24.8h, v19.8b, v16.8b\n smull2 v25.8h, v19.16b, v16.16b\n"           \
    "smlal v22.8h, v20.8b, v17.8b\n smlal2 v23.8h, v20.16b, v17.16b\n"           \
    "smlal v24.8h, v21.8b, v17.8b\n smlal2 v25.8h, v21.16b, v17.16b\n"           \
    "sadalp %" a ".4s, v22.8h\n sadalp %" b ".4s, v23.8h\n sadalp %" c ".4s, v24.8h\n sadalp %" d ".4s, v25.8h\n"
#endif
#else
#define ERNN_ADJACENT "vld2.32 {d0[], d1[]}, [%[x]], %[stride]\n"
#define ERNN_APART "vld1.32 {d0[]}, [%[x]]\n vld1.32 {d1[]}, [%[next]]\n"
#define ERNN_REPEAT "subs %[count], %[count], #1\n bne 1b\n"
#define ERNN_CLOBBERS "q0", "q10", "q11", "q12", "q13", "q14", "q15", "cc", "memory"
#ifdef __ARM_FEATURE_DOTPROD
#define ERNN_BLOCKS(a, b, c, d)                                                  \
    "vld1.8 {d24-d27}, [%[w]]!\n vld1.8 {d28-d31}, [%[w]]!\n"                    \
    "vsdot.s8 %q" a ", q12, d0[0]\n vsdot.s8 %q" b ", q13, d0[0]\n"              \
    "vsdot.s8 %q" c ", q14, d1[0]\n vsdot.s8 %q" d ", q15, d1[0]\n"
#else
#define ERNN_BLOCKS(a, b, c, d)                                                                        \
    "vld1.8 {d28-d31}, [%[w]]!\n"                                                                      \
    "vmull.s8 q10, d28, d0\n vmull.s8 q11, d29, d0\n vmull.s8 q12, d30, d0\n vmull.s8 q13, d31, d0\n"  \
    "vld1.8 {d28-d31}, [%[w]]!\n"                                                                      \
    "vmlal.s8 q10, d28, d1\n vmlal.s8 q11, d29, d1\n vmlal.s8 q12, d30, d1\n vmlal.s8 q13, d31, d1\n"  \
    "vpadal.s16 %q" a ", q10\n vpadal.s16 %q" b ", q11\n vpadal.s16 %q" c ", q12\n vpadal.s16 %q" d ", q13\n"
#endif
#endif

typedef struct {
    int32x4_t a, b, c, d;
} ernn_sums_t;

#define ERNN_SUMS(sums) "+&w"(sums.a), "+&w"(sums.b), "+&w"(sums.c), "+&w"(sums.d)

/* Wide operands take two passes: one for their high bytes, and then this, and then one for their low bytes. */
ERNN_INLINE ernn_sums_t ernn_times_256(ernn_sums_t sums)
{
    sums.a = vshlq_n_s32(sums.a, 8), sums.b = vshlq_n_s32(sums.b, 8);
    sums.c = vshlq_n_s32(sums.c, 8), sums.d = vshlq_n_s32(sums.d, 8);
    return sums;
}

ERNN_INLINE int32x4_t ernn_add_pairs(int32x4_t a, int32x4_t b)
{
#ifdef __aarch64__
    return vpaddq_s32(a, b);
#else
    return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)), vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
#endif
}

ERNN_INLINE int16x4_t ernn_rescale_four(int32x4_t sums, const uint32_t *biases, size_t tile_rows, int shift)
{
    sums = vaddq_s32(sums, vld1q_s32((const int32_t *)biases));
    sums = vqdmulhq_s32(sums, vld1q_s32((const int32_t *)biases + tile_rows));
    return vqmovn_s32(shift ? vshlq_s32(sums, vdupq_n_s32(-shift)) : sums);
}

/* 8 rows, whose `biases` lie within a tile of `tile_rows`. */
ERNN_INLINE void ernn_finish_rows(int16_t *y, ernn_sums_t sums, const uint32_t *biases, size_t tile_rows, int shift)
{
#ifdef __ARM_FEATURE_DOTPROD
    const int32x4_t first = vaddq_s32(sums.a, sums.c), second = vaddq_s32(sums.b, sums.d);
#else
    const int32x4_t first = ernn_add_pairs(sums.a, sums.b), second = ernn_add_pairs(sums.c, sums.d);
#endif
    vst1q_s16(y, vcombine_s16(ernn_rescale_four(first, biases, tile_rows, shift),
                              ernn_rescale_four(second, biases + 4, tile_rows, shift)));
}

ERNN_INLINE const uint32_t *ernn_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                        size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    const size_t width = bits <= 8 ? 1 : 2;
    const int32x4_t zero = vdupq_n_s32(0);
    (void)term, (void)sum_bits;
    for (size_t row = 0; row < rows; row += 16, w += 32) {
        const uint32_t *const tile = w;
        ernn_sums_t upper = {zero, zero, zero, zero}, lower = upper;
        ERNN_UNROLL(2)
        for (size_t pass = 0; pass < width; pass++) {
            const int8_t *x = (const int8_t *)operands + 8 * pass;
            size_t count = columns / 8;
            if (pass) {
                upper = ernn_times_256(upper), lower = ernn_times_256(lower), w = tile;
            }
            __asm__("1:" ERNN_ADJACENT ERNN_BLOCKS("0", "1", "2", "3") ERNN_BLOCKS("4", "5", "6", "7") ERNN_REPEAT
                    : ERNN_SUMS(upper), ERNN_SUMS(lower), [w] "+&r"(w), [x] "+&r"(x), [count] "+&r"(count)
                    : [stride] "r"(8 * width)
                    : ERNN_CLOBBERS);
        }
        ernn_finish_rows(y + row, upper, w, 16, shift);
        ernn_finish_rows(y + row + 8, lower, w + 8, 16, shift);
    }
    return w;
}

/* A sparse tile starts with an even count of blocks, and where the operands of each begin, in 16 bits and padded to
 * 16 bytes. */
ERNN_INLINE const uint32_t *ernn_sparse_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                               size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    const size_t width = bits <= 8 ? 1 : 2;
    const int32x4_t zero = vdupq_n_s32(0);
    (void)columns, (void)term, (void)sum_bits;
    for (size_t row = 0; row < rows; row += 8, w += 16) {
        const uint32_t *const list = w + 1, pairs = *w / 2, *const blocks = w + ERNN_ROUND_UP(1 + pairs, 4);
        ernn_sums_t sums = {zero, zero, zero, zero};
        ERNN_UNROLL(2)
        for (size_t pass = 0; pass < width; pass++) {
            const int8_t *x = (const int8_t *)operands + 8 * pass;
            sums = pass ? ernn_times_256(sums) : sums, w = blocks;
            for (const uint32_t *pair = list; pair != list + pairs; pair++) {
                __asm__(ERNN_APART ERNN_BLOCKS("0", "1", "2", "3")
                        : ERNN_SUMS(sums), [w] "+&r"(w)
                        : [x] "r"(x + (*pair & 0xFFFF)), [next] "r"(x + (*pair >> 16))
                        : ERNN_CLOBBERS);
            }
        }
        ernn_finish_rows(y + row, sums, w, 8, shift);
    }
    return w;
}

#endif
