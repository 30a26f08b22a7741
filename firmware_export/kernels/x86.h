/* AVX2, with the byte dot products of AVX-VNNI or AVX-512 VNNI where the compiler may use them.
 *
 * Lanes are rows: 4 bytes of weights meet the same 4 operands in every lane, so nothing is summed across a vector.
 * A tile is 16 rows, or 8 in a sparse matrix. It is stored as 4 bytes a row for each 4 columns, its biases, its biases
 * for VNNI, and its multipliers times 2^16. VNNI's operands are unsigned, so they are stored plus half their range,
 * and its biases take that back.
 */
#ifndef ERNN_X86_H
#define ERNN_X86_H

#define ERNN_LANES 16
#define ERNN_BLOCK 256
#define ERNN_TILE_ROWS 16
#define ERNN_TILE_COLUMNS_8 4
#define ERNN_TILE_COLUMNS_16 4
#define ERNN_ALIGNMENT 64

#include <immintrin.h>

#include "common.h"
#include "tables.h"

#if defined(__AVX512VNNI__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define ERNN_AVX512
#define ernn_dot_bytes _mm256_dpbusd_epi32
#elif defined(__AVXVNNI__)
#define ernn_dot_bytes _mm256_dpbusd_avx_epi32
#endif

typedef __m256i ernn_lanes_t;
typedef int8_t ernn_operand8_t;
typedef int16_t ernn_operand16_t;

ERNN_INLINE __m256i ernn_load_bytes(const void *from, size_t bytes)
{
    __m256i loaded = _mm256_setzero_si256();
    if (bytes == sizeof loaded) {
        return _mm256_loadu_si256((const __m256i *)from);
    }
#ifdef ERNN_AVX512
    loaded = _mm256_maskz_loadu_epi8((__mmask32)((1u << bytes) - 1), from);
#else
    memcpy(&loaded, from, bytes);
#endif
    return loaded;
}

ERNN_INLINE void ernn_store_bytes(void *to, __m256i x, size_t bytes)
{
    if (bytes == sizeof x) {
        _mm256_storeu_si256((__m256i *)to, x);
    } else {
        memcpy(to, &x, bytes);
    }
}

ERNN_INLINE ernn_lanes_t ernn_load(const int16_t *from, size_t n) { return ernn_load_bytes(from, 2 * n); }
ERNN_INLINE void ernn_store(int16_t *to, ernn_lanes_t x, size_t n) { ernn_store_bytes(to, x, 2 * n); }
ERNN_INLINE ernn_lanes_t ernn_splat(int16_t x) { return _mm256_set1_epi16(x); }
ERNN_INLINE ernn_lanes_t ernn_max(ernn_lanes_t a, ernn_lanes_t b) { return _mm256_max_epi16(a, b); }
ERNN_INLINE ernn_lanes_t ernn_min(ernn_lanes_t a, ernn_lanes_t b) { return _mm256_min_epi16(a, b); }

ERNN_INLINE ernn_lanes_t ernn_add(ernn_lanes_t a, ernn_lanes_t b, bool saturate)
{
    return saturate ? _mm256_adds_epi16(a, b) : _mm256_add_epi16(a, b);
}

ERNN_INLINE ernn_lanes_t ernn_sub(ernn_lanes_t a, ernn_lanes_t b, bool saturate)
{
    return saturate ? _mm256_subs_epi16(a, b) : _mm256_sub_epi16(a, b);
}

ERNN_INLINE ernn_lanes_t ernn_shift_right(ernn_lanes_t x, int bits)
{
    return _mm256_mulhrs_epi16(x, ernn_splat((int16_t)(32768 >> bits)));
}

ERNN_INLINE ernn_lanes_t ernn_mul(ernn_lanes_t a, ernn_lanes_t b, int shift, bool saturate)
{
    if (shift == 15) { /* only -32768 squared overflows, and nothing else gives -32768 */
        const __m256i product = _mm256_mulhrs_epi16(a, b);
        return saturate ? _mm256_xor_si256(product, _mm256_cmpeq_epi16(product, ernn_splat(INT16_MIN))) : product;
    }
    const __m256i low = _mm256_mullo_epi16(a, b), high = _mm256_mulhi_epi16(a, b);
    if (shift >= 16) {
        return shift > 16 ? ernn_shift_right(high, shift - 16) : _mm256_add_epi16(high, _mm256_srli_epi16(low, 15));
    }
    const __m256i half = _mm256_set1_epi32((1 << shift) >> 1);
    return _mm256_packs_epi32(_mm256_srai_epi32(_mm256_add_epi32(_mm256_unpacklo_epi16(low, high), half), shift),
                              _mm256_srai_epi32(_mm256_add_epi32(_mm256_unpackhi_epi16(low, high), half), shift));
}

ERNN_INLINE ernn_lanes_t ernn_shift_left(ernn_lanes_t x, int bits, bool saturate)
{
    if (!saturate) {
        return _mm256_slli_epi16(x, bits);
    }
    ERNN_UNROLL(15)
    for (int bit = 0; bit < bits; bit++) {
        x = _mm256_adds_epi16(x, x);
    }
    return x;
}

ERNN_INLINE ernn_lanes_t ernn_greater(ernn_lanes_t a, ernn_lanes_t b)
{
    return _mm256_srli_epi16(_mm256_cmpgt_epi16(a, b), 15);
}

ERNN_INLINE ernn_lanes_t ernn_select(ernn_lanes_t flag, ernn_lanes_t if_set, ernn_lanes_t otherwise)
{
    return _mm256_blendv_epi8(if_set, otherwise, _mm256_cmpeq_epi16(flag, _mm256_setzero_si256()));
}

/* Where the difference wraps, it is 65536 off, and so the product is twice the share off. */
ERNN_INLINE ernn_lanes_t ernn_mix(ernn_lanes_t share, ernn_lanes_t a, ernn_lanes_t b)
{
    const __m256i difference = _mm256_sub_epi16(a, b), lost = _mm256_subs_epi16(_mm256_subs_epi16(a, b), difference);
    const __m256i base = _mm256_add_epi16(b, _mm256_sign_epi16(_mm256_add_epi16(share, share), lost));
    return _mm256_add_epi16(base, _mm256_mulhrs_epi16(share, difference));
}

ERNN_INLINE ernn_lanes_t ernn_tanh(ernn_lanes_t x)
{
    const int16_t *middle = ernn_tanh_table + 128;
#ifdef ERNN_AVX512
    /* The table is odd, and flat at its ends, so 128 entries in four registers serve for both knots of every lane. */
    const __m512i both = _mm512_inserti64x4(_mm512_castsi256_si512(x), _mm256_adds_epi16(x, ernn_splat(256)), 1);
    const __m512i knot = _mm512_min_epi16(_mm512_abs_epi16(_mm512_srai_epi16(both, 8)), _mm512_set1_epi16(127));
    const __m512i size = _mm512_mask_blend_epi16(
        _mm512_test_epi16_mask(knot, _mm512_set1_epi16(64)),
        _mm512_permutex2var_epi16(_mm512_loadu_si512(middle), knot, _mm512_loadu_si512(middle + 32)),
        _mm512_permutex2var_epi16(_mm512_loadu_si512(middle + 64), knot, _mm512_loadu_si512(middle + 96)));
    const __m512i value = _mm512_mask_sub_epi16(size, _mm512_movepi16_mask(both), _mm512_setzero_si512(), size);
    const __m256i below = _mm512_castsi512_si256(value), above = _mm512_extracti64x4_epi64(value, 1);
#else
    const int *knots = (const int *)(const void *)middle;
    const __m256i even = _mm256_i32gather_epi32(knots, _mm256_srai_epi32(_mm256_slli_epi32(x, 16), 24), 2);
    const __m256i odd = _mm256_i32gather_epi32(knots, _mm256_srai_epi32(x, 24), 2);
    const __m256i below = _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xAA);
    const __m256i above = _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0xAA);
#endif
    return _mm256_add_epi16(below, _mm256_mulhi_epu16(_mm256_sub_epi16(above, below), _mm256_slli_epi16(x, 8)));
}

ERNN_INLINE ernn_lanes_t ernn_sigmoid(ernn_lanes_t x)
{
    return _mm256_add_epi16(_mm256_srai_epi16(ernn_tanh(x), 1), ernn_splat(16384));
}

/* For VNNI, 4 wide operands are their 4 low bytes and then their 4 high bytes. */
ERNN_INLINE void ernn_store_operands(int8_t *to, ernn_lanes_t x, size_t n, int bits)
{
    if (bits <= 8) {
        x = _mm256_permute4x64_epi64(_mm256_packs_epi16(x, x), 0x08);
    }
#ifdef ernn_dot_bytes
    const __m256i order = _mm256_set_epi32(0x0F0D0B09, 0x0E0C0A08, 0x07050301, 0x06040200, 0x0F0D0B09, 0x0E0C0A08,
                                           0x07050301, 0x06040200);
    x = bits <= 8 ? _mm256_xor_si256(x, _mm256_set1_epi8(INT8_MIN))
                  : _mm256_shuffle_epi8(_mm256_add_epi16(x, ernn_splat(16384)), order);
#endif
    ernn_store_bytes(to, x, bits <= 8 ? n : 2 * n);
}

#include "vector_operands.h"

/* Sums for 8 rows in two halves, which ernn_finish_rows joins. They may wrap on the way to a result that fits. */
typedef struct {
    __m256i first, second;
} ernn_sums_t;

/* 8 rows by 4 columns. */
ERNN_INLINE ernn_sums_t ernn_add_block(ernn_sums_t sums, const uint32_t *w, const int8_t *x, int bits)
{
    const __m256i weights = ernn_load_bytes(w, 32), operands = _mm256_set1_epi32(ernn_four_bytes(x));
#ifdef ernn_dot_bytes
    sums.first = ernn_dot_bytes(sums.first, operands, weights);
    if (bits > 8) {
        sums.second = ernn_dot_bytes(sums.second, _mm256_set1_epi32(ernn_four_bytes(x + 4)), weights);
    }
#else
    if (bits <= 8) { /* with the operands' signs moved onto the weights, a pair of products cannot saturate */
        const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(operands), _mm256_sign_epi8(weights, operands));
        sums.first = _mm256_add_epi32(sums.first, _mm256_madd_epi16(pairs, ernn_splat(1)));
    } else {
        const __m256i wide = _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)(const void *)x));
        const __m128i *halves = (const __m128i *)(const void *)w;
        const __m256i first = _mm256_cvtepi8_epi16(_mm_loadu_si128(halves));
        const __m256i second = _mm256_cvtepi8_epi16(_mm_loadu_si128(halves + 1));
        sums.first = _mm256_add_epi32(sums.first, _mm256_madd_epi16(first, wide));
        sums.second = _mm256_add_epi32(sums.second, _mm256_madd_epi16(second, wide));
    }
#endif
    return sums;
}

/* `biases` is within a tile of `tile_rows`. */
ERNN_INLINE void ernn_finish_rows(int16_t *y, ernn_sums_t sums, const uint32_t *biases, size_t tile_rows, int bits,
                                  int shift)
{
    const __m256i scales = ernn_load_bytes(biases + 2 * tile_rows, 32);
#ifdef ernn_dot_bytes
    __m256i total = bits <= 8 ? sums.first : _mm256_add_epi32(sums.first, _mm256_slli_epi32(sums.second, 8));
    biases += tile_rows;
#else
    __m256i total = bits <= 8 ? sums.first : _mm256_permute4x64_epi64(_mm256_hadd_epi32(sums.first, sums.second), 0xD8);
#endif
    total = _mm256_add_epi32(total, ernn_load_bytes(biases, 32));
    const __m256i odd = _mm256_mul_epi32(_mm256_srli_epi64(total, 32), _mm256_srli_epi64(scales, 32));
    total = _mm256_blend_epi32(_mm256_srli_epi64(_mm256_mul_epi32(total, scales), 32), odd, 0xAA);
    total = shift >= 0 ? _mm256_srai_epi32(total, shift) : _mm256_slli_epi32(total, -shift);
    _mm_storeu_si128((__m128i *)(void *)y,
                     _mm_packs_epi32(_mm256_castsi256_si128(total), _mm256_extracti128_si256(total, 1)));
}

#define ERNN_TILE_WORDS(columns) (48 + 4 * (columns))

#ifdef ERNN_AVX512
#define ERNN_TILES_AT_ONCE 4

/* Each tile has two sums, to hide the dot product's latency: of alternate columns, or of low and high bytes. */
ERNN_INLINE void ernn_tiles(int16_t *y, size_t tiles, const uint32_t *w, const int8_t *x, size_t columns, int bits,
                            int shift)
{
    const size_t stride = ERNN_TILE_WORDS(columns), step = bits <= 8 ? 8 : 4;
    __m512i first[ERNN_TILES_AT_ONCE], second[ERNN_TILES_AT_ONCE];
    ERNN_UNROLL(4)
    for (size_t tile = 0; tile < ERNN_TILES_AT_ONCE; tile++) {
        first[tile] = second[tile] = _mm512_setzero_si512();
    }
    for (size_t column = 0; column + step <= columns; column += step, x += 8) {
        const __m512i a = _mm512_set1_epi32(ernn_four_bytes(x)), b = _mm512_set1_epi32(ernn_four_bytes(x + 4));
        ERNN_UNROLL(4)
        for (size_t tile = 0; tile < tiles; tile++) {
            const uint32_t *block = w + tile * stride + 4 * column;
            first[tile] = _mm512_dpbusd_epi32(first[tile], a, _mm512_loadu_si512(block));
            second[tile] = _mm512_dpbusd_epi32(second[tile], b, _mm512_loadu_si512(bits <= 8 ? block + 16 : block));
        }
    }
    ERNN_UNROLL(4)
    for (size_t tile = 0; tile < tiles; tile++, w += stride) {
        const __m512i scales = _mm512_loadu_si512(w + stride - 16);
        __m512i total = _mm512_add_epi32(first[tile], _mm512_loadu_si512(w + stride - 32));
        if (columns % step) {
            const __m512i last = _mm512_set1_epi32(ernn_four_bytes(x));
            total = _mm512_dpbusd_epi32(total, last, _mm512_loadu_si512(w + stride - 64));
        }
        total = _mm512_add_epi32(total, bits <= 8 ? second[tile] : _mm512_slli_epi32(second[tile], 8));
        const __m512i odd = _mm512_mul_epi32(_mm512_srli_epi64(total, 32), _mm512_srli_epi64(scales, 32));
        total = _mm512_mask_shuffle_epi32(odd, 0x5555, _mm512_mul_epi32(total, scales), _MM_PERM_DDBB);
        total = shift >= 0 ? _mm512_srai_epi32(total, (unsigned)shift) : _mm512_slli_epi32(total, (unsigned)-shift);
        ernn_store(y + 16 * tile, _mm512_cvtsepi32_epi16(total), 16);
    }
}
#else
#define ERNN_TILES_AT_ONCE 2

ERNN_INLINE void ernn_tiles(int16_t *y, size_t tiles, const uint32_t *w, const int8_t *x, size_t columns, int bits,
                            int shift)
{
    const size_t stride = ERNN_TILE_WORDS(columns);
    ernn_sums_t sums[2 * ERNN_TILES_AT_ONCE];
    ERNN_UNROLL(4)
    for (size_t half = 0; half < 2 * ERNN_TILES_AT_ONCE; half++) {
        sums[half].first = sums[half].second = _mm256_setzero_si256();
    }
    for (size_t column = 0; column < columns; column += 4, x += bits <= 8 ? 4 : 8) {
        ERNN_UNROLL(4)
        for (size_t half = 0; half < 2 * tiles; half++) {
            sums[half] = ernn_add_block(sums[half], w + half / 2 * stride + half % 2 * 8 + 4 * column, x, bits);
        }
    }
    ERNN_UNROLL(4)
    for (size_t half = 0; half < 2 * tiles; half++) {
        ernn_finish_rows(y + 8 * half, sums[half], w + half / 2 * stride + half % 2 * 8 + 4 * columns, 16, bits, shift);
    }
}
#endif

ERNN_INLINE const uint32_t *ernn_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                        size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    size_t tiles = (rows + 15) / 16;
    (void)term, (void)sum_bits;
    for (; tiles >= ERNN_TILES_AT_ONCE; tiles -= ERNN_TILES_AT_ONCE) {
        ernn_tiles(y, ERNN_TILES_AT_ONCE, w, (const int8_t *)operands, columns, bits, shift);
        y += 16 * ERNN_TILES_AT_ONCE, w += ERNN_TILE_WORDS(columns) * ERNN_TILES_AT_ONCE;
    }
    if (tiles >= 2) {
        ernn_tiles(y, 2, w, (const int8_t *)operands, columns, bits, shift);
        y += 32, w += ERNN_TILE_WORDS(columns) * 2;
    }
    if (tiles % 2) {
        ernn_tiles(y, 1, w, (const int8_t *)operands, columns, bits, shift);
        w += ERNN_TILE_WORDS(columns);
    }
    return w;
}

/* A sparse tile starts with an even count of blocks and where the operands of each begin, in 16 bits and padded to
 * 32 bytes. */
ERNN_INLINE const uint32_t *ernn_sparse_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                               size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    const int8_t *x = (const int8_t *)operands;
    (void)columns, (void)term, (void)sum_bits;
    for (size_t row = 0; row < rows; row += 8) {
        const uint32_t *list = w + 1, *const end = list + *w / 2;
        ernn_sums_t even = {_mm256_setzero_si256(), _mm256_setzero_si256()}, odd = even;
        for (w += ERNN_ROUND_UP(1 + *w / 2, 8); list != end; list++, w += 16) {
            even = ernn_add_block(even, w, x + (*list & 0xFFFF), bits);
            odd = ernn_add_block(odd, w + 8, x + (*list >> 16), bits);
        }
        even.first = _mm256_add_epi32(even.first, odd.first);
        even.second = _mm256_add_epi32(even.second, odd.second);
        ernn_finish_rows(y + row, even, w, 8, bits, shift);
        w += 24;
    }
    return w;
}

#endif
