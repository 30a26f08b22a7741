/* The matrix kernels of dsp.h. They need every register, so they are in assembly.
 *
 * Each shape gets an unrolled routine of its own, which the assembler writes from the symbols that ERNN_CALL sets.
 *
 *     r0 weights   r1 operands   r2, r3 four operands   r4, r5, r6, ip weights
 *     r8, r10 the even rows' sums   r9, r11 the pairs' sums   lr, r7 their high words if they are long
 */
#ifndef ERNN_DSP_LINEAR_H
#define ERNN_DSP_LINEAR_H

#define ERNN_MOST_SHORT_SUM_BITS 24
/* Groups of 4 columns in one stretch of unrolled code: under 1 kB, which a flash accelerator's cache holds. */
#define ERNN_MOST_UNROLLED 16

#define ERNN_MULTIPLY_PAIR(pair, high, word, x)    \
    ".if .Llong\n"                                 \
    "smlald " pair ", " high ", " word ", " x "\n" \
    ".else\n"                                      \
    "smlad " pair ", " word ", " x ", " pair "\n"  \
    ".endif\n"

/* Two rows by four columns: one word holds their columns 0 and 1, the other 2 and 3. */
#define ERNN_ADD_PAIR(even, pair, high, left, right) \
    ERNN_MULTIPLY_PAIR(pair, high, left, "r2")       \
    ERNN_MULTIPLY_PAIR(pair, high, right, "r3")      \
    "sxtab16 " left ", r3, " left "\n"               \
    "sxtab16 " right ", r2, " right "\n"             \
    "smlad " even ", " left ", " right ", " even "\n"

#define ERNN_ADD_FIRST_PAIR ERNN_ADD_PAIR("r8", "r9", "lr", "r4", "r5")
#define ERNN_ADD_SECOND_PAIR(left, right) ERNN_ADD_PAIR("r10", "r11", "r7", left, right)

/* Loads stand together, since each after the first then takes one cycle. .Lat counts the bytes read from r0. */
#define ERNN_LOAD_WORDS(...) ".irp word, " #__VA_ARGS__ "\n ldr \\word, [r0, #.Lat]\n .set .Lat, .Lat + 4\n .endr\n"

#define ERNN_START_TILE(at)           \
    ".set .Lat, " at "\n"             \
    ERNN_LOAD_WORDS(r8, r9, r10, r11) \
    ".if .Llong\n"                    \
    ERNN_LOAD_WORDS(lr, r7)           \
    ".endif\n"

#define ERNN_ADD_GROUPS(count)       \
    ".set .Lx, 0\n"                  \
    ".rept " count "\n"              \
    "ldr r2, [r1, #.Lx]\n"           \
    "ldr r3, [r1, #.Lx + 4]\n"       \
    ".set .Lx, .Lx + 8\n"            \
    ERNN_LOAD_WORDS(r4, r5, r6, ip)  \
    ERNN_ADD_FIRST_PAIR              \
    ERNN_ADD_SECOND_PAIR("r6", "ip") \
    ".endr\n"

/* Two last columns, with a plain product for the even rows. Their group adds nothing to the term. */
#define ERNN_ADD_HALF_GROUP                     \
    ".if .Lcolumns %% 4\n"                      \
    "ldr r2, [r1, #.Lx]\n"                      \
    ERNN_LOAD_WORDS(r4, r5)                     \
    ERNN_MULTIPLY_PAIR("r9", "lr", "r4", "r2")  \
    ERNN_MULTIPLY_PAIR("r11", "r7", "r5", "r2") \
    "sxtb16 r4, r4\n smlad r8, r4, r2, r8\n"    \
    "sxtb16 r5, r5\n smlad r10, r5, r2, r10\n"  \
    ".endif\n"

#define ERNN_SATURATE(row, shift)                          \
    ".if " shift " > 0\n"                                  \
    "ssat " row ", #16, " row ", asr #(" shift ")\n"       \
    ".else\n"                                              \
    "ssat " row ", #16, " row ", lsl #(0 - (" shift "))\n" \
    ".endif\n"

/* Sums to results. Where it can, the odd row's factor of 256 goes with its shift. */
#define ERNN_FINISH_PAIR(even, pair, high, multipliers, term) \
    "sub " even ", " even ", " term "\n"                      \
    ".set .Lodd_shift, .Lshift\n"                             \
    ".if .Llong\n"                                            \
    "lsr " pair ", " pair ", #8\n"                            \
    "orr " pair ", " pair ", " high ", lsl #24\n"             \
    "sub " pair ", " pair ", " even ", asr #8\n"              \
    ".else\n"                                                 \
    "sub " pair ", " pair ", " even "\n"                      \
    ".if .Lshift < 0 || .Lshift > 23\n"                       \
    "asr " pair ", " pair ", #8\n"                            \
    ".else\n"                                                 \
    ".set .Lodd_shift, .Lshift + 8\n"                         \
    ".endif\n"                                                \
    ".endif\n"                                                \
    "smulwb " even ", " even ", " multipliers "\n"            \
    "smulwt " pair ", " pair ", " multipliers "\n"            \
    ERNN_SATURATE(even, ".Lshift")                            \
    ERNN_SATURATE(pair, ".Lodd_shift")

#define ERNN_FINISH_PAIRS(term)                    \
    ERNN_FINISH_PAIR("r8", "r9", "lr", "r4", term) \
    ERNN_FINISH_PAIR("r10", "r11", "r7", "r5", term)

/* Store at y, move it on, and compare it with the end. */
#define ERNN_STORE_TILE(y, end) \
    "strh r9, [" y ", #2]\n"    \
    "strh r10, [" y ", #4]\n"   \
    "strh r11, [" y ", #6]\n"   \
    "strh r8, [" y "], #8\n"    \
    "cmp " y ", " end "\n"

/* The common case needs no loop over columns, and has lr free to hold y. */
#define ERNN_SHORT_ROUTINE      \
    "push {r3, r4, lr}\n"       \
    "mov lr, r2\n"              \
    "1:\n"                      \
    ERNN_START_TILE("0")        \
    ERNN_ADD_GROUPS(".Lgroups") \
    ERNN_ADD_HALF_GROUP         \
    ERNN_LOAD_WORDS(r4, r5)     \
    "ldr r3, [sp]\n"            \
    "ldr r6, [sp, #4]\n"        \
    "add r0, r0, #.Lat\n"       \
    ERNN_FINISH_PAIRS("r3")     \
    ERNN_STORE_TILE("lr", "r6") \
    "bne 1b\n"                  \
    "pop {r3, r4, pc}\n"

/* The stack holds the operands, y, the term, the end of y, and where the operands' stretches end. */
#define ERNN_GENERAL_ROUTINE                                                  \
    ".set .Lstretch, .Lgroups\n"                                              \
    ".if .Lgroups > .Lunrolled\n"                                             \
    ".set .Lstretch, .Lgroups / ((.Lgroups + .Lunrolled - 1) / .Lunrolled)\n" \
    "ldr r5, =8 * (.Lgroups - .Lgroups %% .Lstretch)\n"                       \
    "add r5, r1\n"                                                            \
    ".endif\n"                                                                \
    "push {r1, r2, r3, r4, r5, r7, lr}\n"                                     \
    "1:\n"                                                                    \
    ERNN_START_TILE("0")                                                      \
    ".set .Lfirst, .Lat\n"                                                    \
    "2:\n"                                                                    \
    ERNN_ADD_GROUPS(".Lstretch")                                              \
    ".if .Lgroups > .Lunrolled\n"                                             \
    "ldr r2, [sp, #16]\n"                                                     \
    "adds r1, #8 * .Lstretch\n"                                               \
    "add r0, r0, #16 * .Lstretch\n"                                           \
    "cmp r1, r2\n"                                                            \
    "bne 2b\n"                                                                \
    ".set .Lat, .Lfirst\n"                                                    \
    ERNN_ADD_GROUPS(".Lgroups %% .Lstretch")                                  \
    ".endif\n"                                                                \
    ERNN_ADD_HALF_GROUP                                                       \
    ".if .Lgroups > .Lunrolled\n ldr r1, [sp]\n .endif\n"                     \
    ERNN_LOAD_WORDS(r4, r5)                                                   \
    "ldr r2, [sp, #4]\n"                                                      \
    "ldr r3, [sp, #8]\n"                                                      \
    "ldr r6, [sp, #12]\n"                                                     \
    "add r0, r0, #.Lat\n"                                                     \
    ERNN_FINISH_PAIRS("r3")                                                   \
    ERNN_STORE_TILE("r2", "r6")                                               \
    "str r2, [sp, #4]\n"                                                      \
    "bne 1b\n"                                                                \
    "add sp, #20\n"                                                           \
    "pop {r7, pc}\n"                                                          \
    ".ltorg\n"

#define ERNN_DENSE_ROUTINE           \
    ".set .Lgroups, .Lcolumns / 4\n" \
    ".if .Llong || .Lgroups > .Lunrolled\n" ERNN_GENERAL_ROUTINE ".else\n" ERNN_SHORT_ROUTINE ".endif\n"

/* A sparse tile keeps the groups that are not zero, in runs of 12, or of 4 if the matrix has at most 48 columns. Each
 * two have their operands' offsets between them, and a zero word comes between runs. The first run is short: two
 * halfwords after the sums say how many of 12 groups to jump over, and the bytes that the tile would take with that run
 * alone. r0 stays one whole run and its multipliers behind. Each tile sums its own term, starting from that count of
 * bytes, which the export has allowed for. */
#define ERNN_SPARSE_GROUPS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11"

/* Short sums leave room for all four words at once. Long ones use the last two for `second` and `term`. */
#define ERNN_SPARSE_TILES(second, term)                                                  \
    "push {r2, r4, r7, lr}\n"                                                            \
    "add " second ", r1, #4\n"                                                           \
    "subs r0, #18 * .Lrun + 8\n"                                                         \
    "1:\n"                                                                               \
    ERNN_START_TILE("18 * .Lrun + 8")                                                    \
    "ldrh r2, [r0, #.Lat]\n"                                                             \
    "ldrh " term ", [r0, #.Lat + 2]\n"                                                   \
    "add r0, " term "\n"                                                                 \
    ".set .Lat, 0\n"                                                                     \
    "tbh [pc, r2, lsl #1]\n"                                                             \
    "2:\n"                                                                               \
    ".irp group, " ERNN_SPARSE_GROUPS ", 12\n .hword (1\\group\\()f - 2b) / 2\n .endr\n" \
    ".irp group, " ERNN_SPARSE_GROUPS "\n"                                               \
    "1\\group:\n"                                                                        \
    ".if \\group >= 12 - .Lrun\n"                                                        \
    "ldrh r3, [r0, #.Lat + 16 - 18 * (\\group & 1)]\n"                                   \
    "ldr r4, [r0, #.Lat]\n"                                                              \
    "ldr r5, [r0, #.Lat + 4]\n"                                                          \
    "ldr r2, [r1, r3]\n"                                                                 \
    "ldr r3, [" second ", r3]\n"                                                         \
    ".if .Llong\n"                                                                       \
    ERNN_ADD_FIRST_PAIR                                                                  \
    "ldr r4, [r0, #.Lat + 8]\n"                                                          \
    "ldr r5, [r0, #.Lat + 12]\n"                                                         \
    ERNN_ADD_SECOND_PAIR("r4", "r5")                                                     \
    ".else\n"                                                                            \
    "ldr r6, [r0, #.Lat + 8]\n"                                                          \
    "ldr ip, [r0, #.Lat + 12]\n"                                                         \
    ERNN_ADD_FIRST_PAIR                                                                  \
    ERNN_ADD_SECOND_PAIR("r6", "ip")                                                     \
    ".endif\n"                                                                           \
    "smlad " term ", r2, r3, " term "\n"                                                 \
    ".set .Lat, .Lat + 20 - 4 * (\\group & 1)\n"                                         \
    ".endif\n"                                                                           \
    ".endr\n"                                                                            \
    "112:\n"                                                                             \
    ERNN_LOAD_WORDS(r4, r5)                                                              \
    "ldr r2, [sp]\n"                                                                     \
    "ldr r3, [sp, #4]\n"                                                                 \
    "cbz r4, 3f\n"                                                                       \
    ERNN_FINISH_PAIRS(term)                                                              \
    ERNN_STORE_TILE("r2", "r3")                                                          \
    "str r2, [sp]\n"                                                                     \
    "bne 1b\n"                                                                           \
    "adds r0, #.Lat\n"                                                                   \
    "pop {r2, r4, r7, pc}\n"                                                             \
    "3:\n"                                                                               \
    "adds r0, #.Lat - 4\n"                                                               \
    "b 10b\n"

#define ERNN_SPARSE_ROUTINE       \
    ".set .Lrun, .Lcolumns / 4\n" \
    ".if .Llong\n" ERNN_SPARSE_TILES("r6", "ip") ".else\n" ERNN_SPARSE_TILES("lr", "r7") ".endif\n"

/* A routine takes y in r2, the term in r3 and the end of y in r4. It keeps only r7, which may be the frame pointer.
 * This is a macro because the shape must be a literal even when nothing is inlined. */
#define ERNN_CALL(name, routine, y, rows, w, operands, columns, term, sum_bits, shift)                         \
    __extension__({                                                                                            \
        const uint32_t *const ernn_w = (w);                                                                    \
        const void *const ernn_x = (operands);                                                                 \
        int16_t *const ernn_y = (y), *const ernn_end = ernn_y + ERNN_ROUND_UP(rows, ERNN_TILE_ROWS);           \
        const uint32_t ernn_term = (term);                                                                     \
        register const uint32_t *r0 __asm__("r0") = ernn_w;                                                    \
        register const void *r1 __asm__("r1") = ernn_x;                                                        \
        register int16_t *r2 __asm__("r2") = ernn_y;                                                           \
        register uint32_t r3 __asm__("r3") = ernn_term;                                                        \
        register int16_t *r4 __asm__("r4") = ernn_end;                                                         \
        __asm__ volatile(".set .Lcolumns, %c[count]\n .set .Llong, %c[wide]\n .set .Lshift, %c[biased] - 16\n" \
                         ".set .Lunrolled, %c[most]\n" ERNN_THUMB_CALL(name, routine)                          \
                         : "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4)                                    \
                         : [count] "n"(columns), [wide] "n"((sum_bits) > ERNN_MOST_SHORT_SUM_BITS),            \
                           [biased] "n"((shift) + 16), [most] "n"(ERNN_MOST_UNROLLED)                          \
                         : "r5", "r6", "r8", "r9", "r10", "r11", "ip", "lr", "cc", "memory");                  \
        r0;                                                                                                    \
    })

#define ernn_linear(y, rows, w, operands, columns, term, bits, sum_bits, shift)                              \
    ERNN_CALL("ernn_dense_%c[count]_%c[wide]_%c[biased]", ERNN_DENSE_ROUTINE, y, rows, w, operands, columns, \
              term, sum_bits, shift)

#define ernn_sparse_linear(y, rows, w, operands, columns, term, bits, sum_bits, shift)                \
    ERNN_CALL("ernn_sparse_%c[count]_%c[wide]_%c[biased]", ERNN_SPARSE_ROUTINE, y, rows, w, operands, \
              (columns) > 48 ? 48 : 16, term, sum_bits, shift)

#endif
