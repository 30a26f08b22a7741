/* The matrix kernels of dsp.h. They need every register, so they are in assembly.
 *
 * Each shape gets an unrolled routine of its own, which the assembler writes from the symbols that ERNN_CALL sets.
 *
 *     r0 weights   r1 operands   r2, r3 four operands   r4, r5, r6, ip weights
 *     r8, r10 the even rows' sums   r9, r11 the pairs' sums   r7 the term
 */
#ifndef ERNN_DSP_LINEAR_H
#define ERNN_DSP_LINEAR_H

#define ERNN_MOST_SHORT_SUM_BITS 24
/* Groups of 4 columns in one stretch of unrolled code: under 1 kB, which a flash accelerator's cache holds. */
#define ERNN_MOST_UNROLLED 16

#define ERNN_MULTIPLY_PAIR(even, pair, word, x)    \
    ".if .Llong\n"                                 \
    "smlald " pair ", " even ", " word ", " x "\n" \
    ".else\n"                                      \
    "smlad " pair ", " word ", " x ", " pair "\n"  \
    ".endif\n"

/* Two rows by four columns: one word holds their columns 0 and 1, the other 2 and 3. */
#define ERNN_ADD_PAIR(even, pair, left, right)  \
    ERNN_MULTIPLY_PAIR(even, pair, left, "r2")  \
    ERNN_MULTIPLY_PAIR(even, pair, right, "r3") \
    "sxtab16 " left ", r3, " left "\n"          \
    "sxtab16 " right ", r2, " right "\n"        \
    "smlad " even ", " left ", " right ", " even "\n"

#define ERNN_ADD_PAIRS ERNN_ADD_PAIR("r8", "r9", "r4", "r5") ERNN_ADD_PAIR("r10", "r11", "r6", "ip")

/* Loads stand together, since each after the first then takes one cycle. .Lat counts the bytes read from r0. */
#define ERNN_LOAD_WORDS(...) ".irp word, " #__VA_ARGS__ "\n ldr \\word, [r0, #.Lat]\n .set .Lat, .Lat + 4\n .endr\n"

#define ERNN_ADD_GROUPS(count)      \
    ".set .Lx, 0\n"                 \
    ".rept " count "\n"             \
    "ldr r2, [r1, #.Lx]\n"          \
    "ldr r3, [r1, #.Lx + 4]\n"      \
    ".set .Lx, .Lx + 8\n"           \
    ERNN_LOAD_WORDS(r4, r5, r6, ip) \
    ERNN_ADD_PAIRS                  \
    ".endr\n"

/* Two last columns, with a plain product for the even rows. Their group adds nothing to the term. */
#define ERNN_ADD_HALF_GROUP                      \
    ".if .Lcolumns %% 4\n"                       \
    "ldr r2, [r1, #.Lx]\n"                       \
    ERNN_LOAD_WORDS(r4, r5)                      \
    ERNN_MULTIPLY_PAIR("r8", "r9", "r4", "r2")   \
    ERNN_MULTIPLY_PAIR("r10", "r11", "r5", "r2") \
    "sxtb16 r4, r4\n smlad r8, r4, r2, r8\n"     \
    "sxtb16 r5, r5\n smlad r10, r5, r2, r10\n"   \
    ".endif\n"

#define ERNN_SATURATE(result, row, shift)                     \
    ".if " shift " > 0\n"                                     \
    "ssat " result ", #16, " row ", asr #(" shift ")\n"       \
    ".else\n"                                                 \
    "ssat " result ", #16, " row ", lsl #(0 - (" shift "))\n" \
    ".endif\n"

/* Sums to results, the odd row's in place of the multipliers. Where it can, its factor of 256 goes with its shift.
 * A long pair's high word lies added to its even row. That row ends in the same byte as the pair's low word, so their
 * difference ends in minus the high word, which fits a byte because no sum passes LARGEST_SUM of ir/verify.py. */
#define ERNN_FINISH_PAIR(even, pair, multipliers)  \
    "sub " even ", " even ", r7\n"                 \
    ".set .Lodd_shift, .Lshift\n"                  \
    ".if .Llong\n"                                 \
    "sub ip, " pair ", " even "\n"                 \
    "sxtab " even ", " even ", ip\n"               \
    "lsr " pair ", " pair ", #8\n"                 \
    "sub " pair ", " pair ", ip, lsl #24\n"        \
    "sub " pair ", " pair ", " even ", asr #8\n"   \
    ".else\n"                                      \
    "sub " pair ", " pair ", " even "\n"           \
    ".if .Lshift < 0 || .Lshift > 23\n"            \
    "asr " pair ", " pair ", #8\n"                 \
    ".else\n"                                      \
    ".set .Lodd_shift, .Lshift + 8\n"              \
    ".endif\n"                                     \
    ".endif\n"                                     \
    "smulwb " even ", " even ", " multipliers "\n" \
    "smulwt " pair ", " pair ", " multipliers "\n" \
    ERNN_SATURATE(even, even, ".Lshift")           \
    ERNN_SATURATE(multipliers, pair, ".Lodd_shift")

/* Store the results at y, and move it on. */
#define ERNN_FINISH_TILE(y)              \
    ERNN_FINISH_PAIR("r8", "r9", "r4")   \
    ERNN_FINISH_PAIR("r10", "r11", "r5") \
    "strh r4, [" y ", #2]\n"             \
    "strh r10, [" y ", #4]\n"            \
    "strh r5, [" y ", #6]\n"             \
    "strh r8, [" y "], #8\n"

#define ERNN_IF_STRETCHES(code) ".if .Lgroups > .Lunrolled\n" code ".endif\n"

/* lr has y, and the stack its end. Above that, a wide matrix keeps its operands and where their stretches end. */
#define ERNN_DENSE_ROUTINE                                                        \
    "add r4, r2, r4, lsl #1\n"                                                    \
    ".set .Lgroups, .Lcolumns / 4\n"                                              \
    ".set .Lstretch, .Lgroups\n"                                                  \
    ".if .Lgroups > .Lunrolled\n"                                                 \
    ".set .Lstretch, .Lgroups / ((.Lgroups + .Lunrolled - 1) / .Lunrolled)\n"     \
    "ldr r6, =8 * (.Lgroups - .Lgroups %% .Lstretch)\n"                           \
    "add r6, r1\n"                                                                \
    "mov r5, r1\n"                                                                \
    "push {r4, r5, r6, r7, lr}\n"                                                 \
    ".else\n"                                                                     \
    "push {r4, r7, lr}\n"                                                         \
    ".endif\n"                                                                    \
    "mov lr, r2\n"                                                                \
    "mov r7, r3\n"                                                                \
    "1:\n"                                                                        \
    ".set .Lat, 0\n"                                                              \
    ERNN_LOAD_WORDS(r8, r9, r10, r11)                                             \
    "2:\n"                                                                        \
    ERNN_ADD_GROUPS(".Lstretch")                                                  \
    ERNN_IF_STRETCHES("ldr r2, [sp, #8]\n"                                        \
                      "adds r1, #8 * .Lstretch\n"                                 \
                      "add r0, r0, #16 * .Lstretch\n"                             \
                      "cmp r1, r2\n"                                              \
                      "bne 2b\n"                                                  \
                      ".set .Lat, 16\n" ERNN_ADD_GROUPS(".Lgroups %% .Lstretch")) \
    ERNN_ADD_HALF_GROUP                                                           \
    ERNN_IF_STRETCHES("ldr r1, [sp, #4]\n")                                       \
    ERNN_LOAD_WORDS(r4, r5)                                                       \
    "ldr r6, [sp]\n"                                                              \
    "add r0, r0, #.Lat\n"                                                         \
    ERNN_FINISH_TILE("lr")                                                        \
    "cmp lr, r6\n"                                                                \
    "blo 1b\n"                                                                    \
    ERNN_IF_STRETCHES("add sp, #8\n")                                             \
    "pop {r4, r7, pc}\n"                                                          \
    ".ltorg\n"

/* A sparse tile keeps the groups that are not zero, in runs of 12, or of 4 if the matrix has at most 48 columns. Each
 * two have their operands' offsets between them, and a zero word comes between runs. The first run is short, so two
 * halfwords after the sums give the jump back into the code, and the bytes that the tile would take with that run
 * alone. r0 stays one whole run and its multipliers behind. Each tile sums its own term, starting from that count of
 * bytes, which the export has allowed for. A last tile without groups jumps to the return, so no rows are counted.
 *
 * The stack has y, and lr the operands' second words. The jumps come from layouts/dsp.py, which must know the size of
 * this code: where an instruction's width could vary with its offset, it is spelled out. */
#define ERNN_SPARSE_ROUTINE                         \
    ".set .Lrun, .Lcolumns / 4\n"                   \
    "push {r2, r7, lr}\n"                           \
    "add lr, r1, #4\n"                              \
    "subs r0, #18 * .Lrun + 8\n"                    \
    "b 3f\n"                                        \
    "pop.w {r2, r7, pc}\n"                          \
    "1:\n"                                          \
    ".set .Lat, 0\n"                                \
    ".rept .Lrun\n"                                 \
    ".set .Lsecond, .Lat %% 36 / 20\n"              \
    "ldrh.w r3, [r0, #.Lat + 16 - 18 * .Lsecond]\n" \
    "ldr.w r4, [r0, #.Lat]\n"                       \
    "ldr.w r5, [r0, #.Lat + 4]\n"                   \
    "ldr.w r6, [r0, #.Lat + 8]\n"                   \
    "ldr.w ip, [r0, #.Lat + 12]\n"                  \
    "ldr.w r2, [r1, r3]\n"                          \
    "ldr.w r3, [lr, r3]\n"                          \
    ERNN_ADD_PAIRS                                  \
    "smlad r7, r2, r3, r7\n"                        \
    ".set .Lat, .Lat + 20 - 4 * .Lsecond\n"         \
    ".endr\n"                                       \
    "ldr.w r4, [r0, #.Lat]\n"                       \
    "ldr.w r5, [r0, #.Lat + 4]\n"                   \
    ".set .Lat, .Lat + 8\n"                         \
    "ldr r2, [sp]\n"                                \
    "cbz r4, 5f\n"                                  \
    ERNN_FINISH_TILE("r2")                          \
    "str.n r2, [sp]\n"                              \
    "3:\n"                                          \
    ERNN_LOAD_WORDS(r8, r9, r10, r11)               \
    "ldrsh r2, [r0, #.Lat]\n"                       \
    "ldrh r7, [r0, #.Lat + 2]\n"                    \
    "add r0, r7\n"                                  \
    "add pc, r2\n"                                  \
    "5:\n"                                          \
    "adds r0, #18 * .Lrun + 4\n"                    \
    "b 1b\n"

/* A routine takes y in r2, and a dense one the term in r3 and the rows in r4. It keeps only r7, which may be the
 * frame pointer. This is a macro because the shape must be a literal even when nothing is inlined. */
#define ERNN_CALL(name, routine, y, rows, w, operands, columns, term, sum_bits, shift, use)                    \
    __extension__({                                                                                            \
        const uint32_t *const ernn_w = (w);                                                                    \
        const void *const ernn_x = (operands);                                                                 \
        int16_t *const ernn_y = (y);                                                                           \
        const uint32_t ernn_term = (term), ernn_rows = (rows);                                                 \
        register const uint32_t *r0 __asm__("r0") = ernn_w;                                                    \
        register const void *r1 __asm__("r1") = ernn_x;                                                        \
        register int16_t *r2 __asm__("r2") = ernn_y;                                                           \
        register uint32_t r3 __asm__("r3") = ernn_term, r4 __asm__("r4") = ernn_rows;                          \
        __asm__ volatile(".set .Lcolumns, %c[count]\n .set .Llong, %c[wide]\n .set .Lshift, %c[biased] - 16\n" \
                         ".set .Lunrolled, %c[most]\n"                                                         \
                         ERNN_THUMB_CALL("ernn_" name "_%c[count]_%c[wide]_%c[biased]", routine)               \
                         : "+r"(r0), "+r"(r1), "+r"(r2), use(r3), use(r4)                                      \
                         : [count] "n"(columns), [wide] "n"((sum_bits) > ERNN_MOST_SHORT_SUM_BITS),            \
                           [biased] "n"((shift) + 16), [most] "n"(ERNN_MOST_UNROLLED)                          \
                         : "r5", "r6", "r8", "r9", "r10", "r11", "ip", "lr", "cc", "memory");                  \
        r0;                                                                                                    \
    })

#define ernn_linear(y, rows, w, operands, columns, term, bits, sum_bits, shift) \
    ERNN_CALL("dense", ERNN_DENSE_ROUTINE, y, rows, w, operands, columns, term, sum_bits, shift, "+r")

#define ernn_sparse_linear(y, rows, w, operands, columns, term, bits, sum_bits, shift)                       \
    ERNN_CALL("sparse", ERNN_SPARSE_ROUTINE, y, rows, w, operands, (columns) > 48 ? 48 : 16, term, sum_bits, \
              shift, "=r")

#endif
