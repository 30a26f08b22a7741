/* Helium, the vector extension of the Cortex-M55 and M85.
 *
 * A load and a dot product overlap, so 16 weights cost one of each, and as many operands as fit stay in registers.
 * A tile is 4 rows: their biases, 16 bytes a row for each 16 columns, and their multipliers with the shift folded in.
 * The last 4 to 16 columns come first, unpadded. A wide operand is 256 * high + low in two signed bytes, and 4 of them
 * are their high bytes and then their low ones.
 *
 * The products are in assembly, because compilers neither keep so many registers busy nor step pointers for free.
 * It needs its sizes as constants, so a build without optimization gets another instruction set.
 */
#ifndef ERNN_HELIUM_H
#define ERNN_HELIUM_H

#define ERNN_LANES 8
#define ERNN_BLOCK 64
#define ERNN_TILE_ROWS 4
#define ERNN_TILE_COLUMNS_8 4
#define ERNN_TILE_COLUMNS_16 4
#define ERNN_ALIGNMENT 4

#include <arm_mve.h>

#include "common.h"
#include "tables.h"

typedef int16x8_t ernn_lanes_t;
typedef int8_t ernn_operand8_t;
typedef int16_t ernn_operand16_t;

ERNN_INLINE ernn_lanes_t ernn_load(const int16_t *from, size_t n)
{
    return n == ERNN_LANES ? vldrhq_s16(from) : vldrhq_z_s16(from, vctp16q(n));
}

/* gcc 12 takes a predicated store for a whole one, and drops earlier stores to the bytes that it leaves alone. */
#define ERNN_STORE_PART(instruction, to, x, n)                                                        \
    __asm__ volatile("vmrs ip, p0\n vctp.16 %2\n vpst\n " instruction " %q1, [%0]\n vmsr p0, ip"      \
                     : : "l"(to), "w"(x), "r"(n) : "r12", "memory")

ERNN_INLINE void ernn_store(int16_t *to, ernn_lanes_t x, size_t n)
{
    if (n == ERNN_LANES) {
        vstrhq_s16(to, x);
    } else {
        ERNN_STORE_PART("vstrht.16", to, x, n);
    }
}

ERNN_INLINE ernn_lanes_t ernn_splat(int16_t x) { return vdupq_n_s16(x); }
ERNN_INLINE ernn_lanes_t ernn_max(ernn_lanes_t a, ernn_lanes_t b) { return vmaxq_s16(a, b); }
ERNN_INLINE ernn_lanes_t ernn_min(ernn_lanes_t a, ernn_lanes_t b) { return vminq_s16(a, b); }

/* Saturation is free, so these ignore whether it is needed. */
#define ernn_add(a, b, saturate) vqaddq_s16(a, b)
#define ernn_sub(a, b, saturate) vqsubq_s16(a, b)
#define ernn_shift_left(x, bits, saturate) vqshlq_n_s16(x, bits)

/* In assembly, a shift may be a constant that is known only after inlining. An intrinsic's must be a literal. */
ERNN_INLINE ernn_lanes_t ernn_shift_right(ernn_lanes_t x, int bits)
{
    ernn_lanes_t shifted;
    __asm__("vrshr.s16 %q0, %q1, %2" : "=w"(shifted) : "w"(x), "i"(bits));
    return shifted;
}

ERNN_INLINE ernn_lanes_t ernn_mul(ernn_lanes_t a, ernn_lanes_t b, int shift, bool saturate)
{
    ernn_lanes_t product;
    (void)saturate;
    if (shift > 16) {
        return ernn_shift_right(vmulhq_s16(a, b), shift - 16);
    }
    if (shift >= 15) {
        return shift == 15 ? vqrdmulhq_s16(a, b) : vrmulhq_s16(a, b);
    }
    const int32x4_t even = vmullbq_int_s16(a, b), odd = vmulltq_int_s16(a, b);
    if (shift == 0) {
        return vqmovntq_s32(vqmovnbq_s32(a, even), odd);
    }
    __asm__("vqrshrnb.s32 %q0, %q1, %3\n vqrshrnt.s32 %q0, %q2, %3" : "=&w"(product) : "w"(even), "w"(odd), "i"(shift));
    return product;
}

ERNN_INLINE ernn_lanes_t ernn_greater(ernn_lanes_t a, ernn_lanes_t b)
{
    return vreinterpretq_s16_u16(vshrq_n_u16(vreinterpretq_u16_s16(vqsubq_s16(b, a)), 15));
}

ERNN_INLINE ernn_lanes_t ernn_select(ernn_lanes_t flag, ernn_lanes_t if_set, ernn_lanes_t otherwise)
{
    return vpselq_s16(if_set, otherwise, vcmpneq_n_s16(flag, 0));
}

ERNN_INLINE ernn_lanes_t ernn_mix(ernn_lanes_t share, ernn_lanes_t a, ernn_lanes_t b)
{
    const int32x4_t even = vsubq_s32(vmullbq_int_s16(share, a), vmullbq_int_s16(share, b));
    const int32x4_t odd = vsubq_s32(vmulltq_int_s16(share, a), vmulltq_int_s16(share, b));
    const uint16x8_t step = vreinterpretq_u16_s16(vrshrntq_n_s32(vrshrnbq_n_s32(a, even, 15), odd, 15));
    return vreinterpretq_s16_u16(vaddq_u16(vreinterpretq_u16_s16(b), step)); /* it wraps, which signed lanes may not */
}

ERNN_INLINE ernn_lanes_t ernn_tanh(ernn_lanes_t x)
{
    const uint16x8_t knot = vreinterpretq_u16_s16(vaddq_n_s16(vshrq_n_s16(x, 8), 128));
    const int16x8_t below = vldrhq_gather_shifted_offset_s16(ernn_tanh_table, knot);
    const int16x8_t rise = vsubq_s16(vldrhq_gather_shifted_offset_s16(ernn_tanh_table + 1, knot), below);
    const uint16x8_t part = vmulhq_u16(vreinterpretq_u16_s16(rise), vshlq_n_u16(vreinterpretq_u16_s16(x), 8));
    return vaddq_s16(below, vreinterpretq_s16_u16(part));
}

ERNN_INLINE ernn_lanes_t ernn_sigmoid(ernn_lanes_t x) { return vhsubq_n_s16(ernn_tanh(x), INT16_MIN); }

ERNN_INLINE void ernn_store_operands(int8_t *to, ernn_lanes_t x, size_t n, int bits)
{
    static const uint8_t places[ERNN_LANES] = {0, 1, 2, 3, 8, 9, 10, 11};
    int16x8_t high;
    if (bits > 8) {
        high = vrshrq_n_s16(x, 8);
    } else { /* the intrinsic would copy the odd bytes, which are not stored */
        __asm__("vqmovnb.s16 %q0, %q1" : "=w"(high) : "w"(x));
    }
    if (n < ERNN_LANES) {
        ERNN_STORE_PART("vstrbt.16", to, high, n);
        if (bits > 8) {
            ERNN_STORE_PART("vstrbt.16", to + 4, x, n);
        }
    } else if (bits > 8) {
        vstrbq_scatter_offset_s16(to, vldrbq_u16(places), high);
        vstrbq_scatter_offset_s16(to + 4, vldrbq_u16(places), x);
    } else {
        vstrbq_s16(to, high);
    }
}

#include "vector_operands.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"

/* Sums can only be in even registers: r0, r2, r4 and r6, and for the high bytes r8, r10, r12 and lr. Repeats are
 * spelled out and not left to the assembler, since compilers judge the reach of their branches by counting lines. */
#define ERNN_IF(condition, code) ".if " condition "\n" code ".endif\n"
#define ERNN_ROW_8(bytes, sum, x) "vldrb.8 q4,[%[w]]," bytes "\nvmlava.s8 " sum ",q4," x "\n"
#define ERNN_ROWS_8(bytes, x) \
    ERNN_ROW_8(bytes, "r0", x) ERNN_ROW_8(bytes, "r2", x) ERNN_ROW_8(bytes, "r4", x) ERNN_ROW_8(bytes, "r6", x)
#define ERNN_ROWS_16(bytes, add, high, low)                                                             \
    ERNN_ROW_8(bytes, "r0", low) add " r8,q4," high "\n" ERNN_ROW_8(bytes, "r2", low) add " r10,q4," high "\n" \
    ERNN_ROW_8(bytes, "r4", low) add " r12,q4," high "\n" ERNN_ROW_8(bytes, "r6", low) add " lr,q4," high "\n"
#define ERNN_START_TILE "ldm %[w]!,{r0,r2,r4,r6}\n"
#define ERNN_JOIN_BYTES "add r0,r0,r8,lsl #8\nadd r2,r2,r10,lsl #8\nadd r4,r4,r12,lsl #8\nadd r6,r6,lr,lsl #8\n"
#define ERNN_FINISH_TILE                                                                          \
    "vmov q5[2],q5[0],r0,r4\nvldrw.32 q4,[%[w]],#16\nvmov q5[3],q5[1],r2,r6\nvmulh.s32 q5,q5,q4\n" \
    ERNN_IF("%c[shift] > 16", "vshr.s32 q5,q5,#%c[shift] - 16\n")                                 \
    ERNN_IF("%c[shift] < 0", "vqshl.s32 q5,q5,#0 - %c[shift]\n")                                  \
    "vqmovnb.s32 q5,q5\nvstrh.32 q5,[%[y]],#8\n"
/* The vectors of operands that found no register, loaded again for every tile: in a loop of four, then the rest.
 * No register is left for that loop's count, so it borrows the top half of `tiles`. */
#define ERNN_STREAM(vector)                                                                        \
    ERNN_IF("%c[streamed] >= 8", "movt %[tiles],#%c[streamed] / 4 - 1\n")                          \
    ERNN_IF("%c[streamed] >= 4", "2:" vector vector vector vector)                                 \
    ERNN_IF("%c[streamed] >= 8", "subs %[tiles],#0x10000\nbcs 2b\n")                               \
    ERNN_IF("%c[streamed] & 2", vector vector) ERNN_IF("%c[streamed] & 1", vector)
#define ERNN_REWIND(bytes)                                                                         \
    ERNN_IF(bytes " > 0 && " bytes " < 4096", "subw %[x],%[x],#" bytes "\n")                       \
    ERNN_IF(bytes " >= 4096", "movw r0,#(" bytes ") & 0xFFFF\nmovt r0,#(" bytes ") >> 16\nsub %[x],%[x],r0\n")
/* The last columns, with zeros past them. Compilers cannot be told that the predicate changes, so it is put back. */
#define ERNN_LOAD_TAIL(whole_load, part_load)                                                      \
    ERNN_IF("%c[tail] == 16", whole_load)                                                          \
    ERNN_IF("%c[tail] < 16", "vmrs r2,p0\nmovs r0,%[tail]\nvctp.8 r0\n" part_load "vmsr p0,r2\n")
#define ERNN_CLOBBERS "r0", "r2", "r4", "r6", "lr", "q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7", "cc", "memory"
/* Some of these instructions reach only r0 to r7, and with a frame pointer gcc fails to find the free ones itself. */
#define ERNN_PIN_POINTERS                   \
    register int16_t *to __asm__("r1") = y; \
    register const uint32_t *from __asm__("r3") = w
#define ERNN_POINTERS [y] "+&r"(to), [w] "+&r"(from)

#define ERNN_HOLD(index, q) ERNN_IF("%c[whole] > " #index, "vldrb.8 " q ",[%[x]],#16\n")
#define ERNN_HELD(index, q) ERNN_IF("%c[whole] > " #index, ERNN_ROWS_8("#16", q))

ERNN_INLINE const uint32_t *ernn_linear_8(int16_t *y, size_t tiles, const uint32_t *w, const int8_t *x, size_t columns,
                                          int shift)
{
    /* One more vector follows the streamed ones, and its load steps back over them. */
    const size_t whole = (columns - 1) / 16, streamed = whole > 6 ? whole - 6 : 0;
    x += 16 * whole;
    ERNN_PIN_POINTERS;
    __asm__ volatile(
        ERNN_LOAD_TAIL("vldrb.8 q7,[%[x]]\n", "vpst\nvldrbt.8 q7,[%[x]]\n") ERNN_REWIND("%c[whole] * 16")
        ERNN_HOLD(0, "q0") ERNN_HOLD(1, "q1") ERNN_HOLD(2, "q2") ERNN_HOLD(3, "q3") ERNN_HOLD(4, "q6")
        "dls lr,%[tiles]\n"
        "1:" ERNN_START_TILE ERNN_ROWS_8("%[tail]", "q7")
        ERNN_HELD(0, "q0") ERNN_HELD(1, "q1") ERNN_HELD(2, "q2") ERNN_HELD(3, "q3") ERNN_HELD(4, "q6")
        ERNN_STREAM("vldrb.8 q5,[%[x]],#16\n" ERNN_ROWS_8("#16", "q5"))
        ERNN_IF("%c[whole] > 5", "vldrw.32 q5,[%[x]],#0 - %c[streamed] %% 32 * 16\n" ERNN_ROWS_8("#16", "q5"))
        ERNN_FINISH_TILE ERNN_REWIND("%c[streamed] / 32 * 512")
        "le lr,1b\n"
        : ERNN_POINTERS, [x] "+&r"(x), [tiles] "+&r"(tiles)
        : [whole] "i"(whole), [tail] "i"(columns - 16 * whole), [streamed] "i"(streamed), [shift] "i"(shift)
        : ERNN_CLOBBERS);
    return from;
}

#define ERNN_SPLIT(high, low, step) \
    "vld20.32 {" high "," low "},[%[x]]\nvld21.32 {" high "," low "},[%[x]]" step "\n"

ERNN_INLINE const uint32_t *ernn_linear_16(int16_t *y, size_t tiles, const uint32_t *w, const int8_t *x, size_t columns,
                                           int shift)
{
    const size_t whole = (columns - 1) / 16, streamed = whole > 2 ? whole - 1 : 0;
    x += 32 * whole;
    ERNN_PIN_POINTERS;
    __asm__ volatile(
        ERNN_LOAD_TAIL(ERNN_SPLIT("q6", "q7", ""), "movs r0,#0\nvidup.u32 q4,r0,#8\nadd r0,%[x],#4\n"
                                                   "vpstt\nvldrwt.u32 q6,[%[x],q4]\nvldrwt.u32 q7,[r0,q4]\n")
        ERNN_REWIND("%c[whole] * 32")
        ERNN_IF("%c[whole] > 0", ERNN_SPLIT("q0", "q1", "!")) ERNN_IF("%c[whole] == 2", ERNN_SPLIT("q2", "q3", "!"))
        "1:" ERNN_START_TILE ERNN_ROWS_16("%[tail]", "vmlav.s8", "q6", "q7")
        ERNN_IF("%c[whole] > 0", ERNN_ROWS_16("#16", "vmlava.s8", "q0", "q1"))
        ERNN_IF("%c[whole] == 2", ERNN_ROWS_16("#16", "vmlava.s8", "q2", "q3"))
        ERNN_STREAM(ERNN_SPLIT("q2", "q3", "!") ERNN_ROWS_16("#16", "vmlava.s8", "q2", "q3"))
        ERNN_JOIN_BYTES ERNN_FINISH_TILE ERNN_REWIND("%c[streamed] * 32")
        "subs %[tiles],#1\n" ERNN_IF("%c[streamed] >= 8", "lsls r0,%[tiles],#16\n") "bne 1b\n"
        : ERNN_POINTERS, [x] "+&r"(x), [tiles] "+&r"(tiles)
        : [whole] "i"(whole), [tail] "i"(columns - 16 * whole), [streamed] "i"(streamed), [shift] "i"(shift)
        : ERNN_CLOBBERS, "r8", "r10", "r12");
    return from;
}

ERNN_INLINE const uint32_t *ernn_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                        size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    (void)term, (void)sum_bits;
    return bits <= 8 ? ernn_linear_8(y, (rows + 3) / 4, w, (const int8_t *)operands, columns, shift)
                     : ernn_linear_16(y, (rows + 3) / 4, w, (const int8_t *)operands, columns, shift);
}

/* A sparse tile starts with its count of vectors, at least one. Each gathers 4 words of operands, whose indices come
 * before its weights in 16 bits each. */
ERNN_INLINE const uint32_t *ernn_sparse_linear(int16_t *y, size_t rows, const uint32_t *w, const void *operands,
                                               size_t columns, uint32_t term, int bits, int sum_bits, int shift)
{
    (void)columns, (void)term, (void)sum_bits;
#define ERNN_GATHER(q) "vldrw.u32 " q ",[%[x],q0,uxtw #2]\n"
    for (size_t tiles = (rows + 3) / 4; tiles; tiles--) {
        uint32_t vectors = *w++;
        ERNN_PIN_POINTERS;
        if (bits <= 8) {
            __asm__ volatile(
                ERNN_START_TILE "dls lr,%[vectors]\n"
                "1:vldrh.u32 q0,[%[w]],#8\n" ERNN_GATHER("q1") ERNN_ROWS_8("#16", "q1") "le lr,1b\n"
                ERNN_FINISH_TILE
                : ERNN_POINTERS : [x] "r"(operands), [vectors] "r"(vectors), [shift] "i"(shift)
                : ERNN_CLOBBERS);
        } else {
            __asm__ volatile(
                ERNN_START_TILE "mov r8,#0\nmov r10,#0\nmov r12,#0\nmov lr,#0\n"
                "1:vldrh.u32 q0,[%[w]],#8\n" ERNN_GATHER("q1") "vorr.i32 q0,#1\n" ERNN_GATHER("q2")
                ERNN_ROWS_16("#16", "vmlava.s8", "q1", "q2") "subs %[vectors],#1\nbne 1b\n"
                ERNN_JOIN_BYTES ERNN_FINISH_TILE
                : ERNN_POINTERS, [vectors] "+&r"(vectors) : [x] "r"(operands), [shift] "i"(shift)
                : ERNN_CLOBBERS, "r8", "r10", "r12");
        }
        y = to, w = from;
    }
    return w;
}

#pragma GCC diagnostic pop

#endif
