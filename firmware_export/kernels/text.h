/* UTF-8 text to tokens and back, and the choice of the next token from a model's scores. */
#ifndef ERNN_TEXT_H
#define ERNN_TEXT_H

#include "common.h"

#define ERNN_END_OF_TEXT (-1)
#define ERNN_UNKNOWN 0  /* what the vocabulary lacks */
#define ERNN_BOUNDARY 1 /* before a translation's first token, and after its last */
#define ERNN_FIRST_TOKEN 2

#define ERNN_TOKEN_CHARACTERS 16
#define ERNN_TOKEN_BYTES (4 * ERNN_TOKEN_CHARACTERS)
#define ERNN_LETTER UINT32_C(0x80000000)

/* The three tables are in flash. */
typedef struct {
    const unsigned char *spellings; /* the tokens in UTF-8, sorted, with nothing between them */
    const uint32_t *starts;         /* where each begins, and then where the last ends */
    /* Sorted pairs: a code point, and the one that it reads as, plus ERNN_LETTER if words are made of that.
     * One that is not listed reads as itself. */
    const uint32_t *characters;
    int32_t token_count, character_count;
    bool sentences; /* every word has one space before it, however the text was spaced */
    int stem;       /* if set, a word is one token, its first so many letters; if not, the longest that fits is taken */
} ernn_tokenizer_t;

typedef struct {
    const ernn_tokenizer_t *tokenizer;
    const unsigned char *at;
    bool space_due;
} ernn_reader_t;

ERNN_INLINE ernn_reader_t ernn_reader(const ernn_tokenizer_t *tokenizer, const char *text)
{
    ernn_reader_t reader;
    reader.tokenizer = tokenizer;
    reader.at = (const unsigned char *)text;
    reader.space_due = tokenizer->sentences;
    return reader;
}

/* Zero at the end. What is not UTF-8 gives U+FFFD, and never leads past the terminator. */
ERNN_SHARED uint32_t ernn_decode_utf8(const unsigned char **at)
{
    uint32_t code = **at;
    int more = (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0);
    *at += code != 0;
    if (!more || code > 0xF4) {
        return code < 0x80 ? code : 0xFFFD;
    }
    for (code &= 0x3Fu >> more; more && (**at & 0xC0) == 0x80; more--) {
        code = code << 6 | (*(*at)++ & 0x3Fu);
    }
    return more || !code ? 0xFFFD : code;
}

/* Returns the number of bytes. */
ERNN_SHARED size_t ernn_encode_utf8(uint32_t code, unsigned char *bytes)
{
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (int i = more; i > 0; i--, code >>= 6) {
        bytes[i] = (unsigned char)(0x80 | (code & 0x3F));
    }
    bytes[0] = (unsigned char)(more ? 0xFF80u >> more | code : code);
    return (size_t)more + 1;
}

ERNN_SHARED uint32_t ernn_reads_as(const ernn_tokenizer_t *tokenizer, uint32_t code)
{
    int32_t low = 0, high = tokenizer->character_count;
    while (low < high) {
        const int32_t middle = (low + high) >> 1;
        const uint32_t listed = ernn_read32(tokenizer->characters + 2 * middle);
        if (listed == code) {
            return ernn_read32(tokenizer->characters + 2 * middle + 1);
        }
        if (listed < code) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return code;
}

/* The next character as the vocabulary spells it, or zero at the end. */
ERNN_SHARED uint32_t ernn_next_character(ernn_reader_t *reader)
{
    for (;;) {
        const unsigned char *after = reader->at;
        const uint32_t code = ernn_reads_as(reader->tokenizer, ernn_decode_utf8(&after));
        const bool is_gap = reader->tokenizer->sentences && code == ' ';
        if (reader->space_due && code && !is_gap) {
            reader->space_due = false;
            return ' ';
        }
        reader->at = after;
        if (!is_gap) {
            return code;
        }
        reader->space_due = true;
    }
}

/* Copy out a token's spelling, and return its bytes. */
ERNN_SHARED size_t ernn_spelling(const ernn_tokenizer_t *tokenizer, int32_t token, void *spelling)
{
    const uint32_t *start = tokenizer->starts + (token - ERNN_FIRST_TOKEN);
    const size_t size = (size_t)(ernn_read32(start + 1) - ernn_read32(start));
    ernn_copy_flash(spelling, tokenizer->spellings + ernn_read32(start), size);
    return size;
}

/* The token with this spelling, or ERNN_UNKNOWN. `begins_one` tells whether any token starts with it. */
ERNN_SHARED int32_t ernn_find_token(const ernn_tokenizer_t *tokenizer, const unsigned char *spelling, size_t size,
                                    bool *begins_one)
{
    int32_t low = ERNN_FIRST_TOKEN, high = ERNN_FIRST_TOKEN + tokenizer->token_count;
    unsigned char listed[ERNN_TOKEN_BYTES];
    *begins_one = false;
    while (low < high) {
        const int32_t middle = (low + high) >> 1;
        const size_t length = ernn_spelling(tokenizer, middle, listed);
        const int order = memcmp(listed, spelling, length < size ? length : size);
        *begins_one = *begins_one || (order == 0 && length >= size);
        if (order == 0 && length == size) {
            return middle;
        }
        if (order < 0 || (order == 0 && length < size)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return ERNN_UNKNOWN;
}

/* The next token, or ERNN_END_OF_TEXT. */
ERNN_SHARED int32_t ernn_next_token(ernn_reader_t *reader)
{
    const ernn_tokenizer_t *tokenizer = reader->tokenizer;
    unsigned char spelling[ERNN_TOKEN_BYTES];
    uint32_t code = ernn_next_character(reader);
    ernn_reader_t ahead;
    size_t size;
    int32_t token;
    bool begins_one;
    while (tokenizer->stem && code == ' ') {
        code = ernn_next_character(reader);
    }
    if (!code) {
        return ERNN_END_OF_TEXT;
    }
    size = ernn_encode_utf8(code & ~ERNN_LETTER, spelling);
    ahead = *reader;
    if (tokenizer->stem) {
        for (int letters = 1; (code & ERNN_LETTER) && ((code = ernn_next_character(&ahead)) & ERNN_LETTER);) {
            if (letters < tokenizer->stem) {
                size += ernn_encode_utf8(code & ~ERNN_LETTER, spelling + size);
                letters++;
            }
            *reader = ahead;
        }
        return ernn_find_token(tokenizer, spelling, size, &begins_one);
    }
    token = ernn_find_token(tokenizer, spelling, size, &begins_one);
    for (int length = 1; length < ERNN_TOKEN_CHARACTERS && begins_one; length++) {
        int32_t longer;
        if (!(code = ernn_next_character(&ahead))) {
            break;
        }
        size += ernn_encode_utf8(code & ~ERNN_LETTER, spelling + size);
        if ((longer = ernn_find_token(tokenizer, spelling, size, &begins_one)) != ERNN_UNKNOWN) {
            token = longer;
            *reader = ahead;
        }
    }
    return token;
}

/* Stores up to `capacity` tokens, and returns how many the text has. */
ERNN_SHARED size_t ernn_tokenize(const ernn_tokenizer_t *tokenizer, const char *text, int32_t *tokens, size_t capacity)
{
    ernn_reader_t reader = ernn_reader(tokenizer, text);
    size_t count = 0;
    for (int32_t token; (token = ernn_next_token(&reader)) != ERNN_END_OF_TEXT; count++) {
        if (count < capacity) {
            tokens[count] = token;
        }
    }
    return count;
}

/* Append a token to the `*length` bytes of `text` and terminate it. If `size` is too small, return false. */
ERNN_SHARED bool ernn_append(const ernn_tokenizer_t *tokenizer, int32_t token, char *text, size_t size, size_t *length)
{
    char spelling[ERNN_TOKEN_BYTES];
    size_t bytes = ernn_spelling(tokenizer, token, spelling);
    const size_t skipped = tokenizer->sentences && *length == 0 && spelling[0] == ' ';
    bytes -= skipped;
    if (*length + bytes >= size) {
        return false;
    }
    memcpy(text + *length, spelling + skipped, bytes);
    *length += bytes;
    text[*length] = '\0';
    return true;
}

/* The token from `first` on that scores highest. A tie goes to the earlier one. */
ERNN_SHARED int32_t ernn_best_token(const int16_t *scores, int32_t first, int32_t count)
{
    int32_t best = first;
    for (int32_t token = first + 1; token < count; token++) {
        best = scores[token] > scores[best] ? token : best;
    }
    return best;
}

/* A Weyl sequence through the finalizer of MurmurHash3: every seed is a good one. */
ERNN_SHARED uint32_t ernn_random(uint32_t *seed)
{
    uint32_t bits = *seed += UINT32_C(0x9E3779B9);
    bits = (bits ^ bits >> 16) * UINT32_C(0x85EBCA6B);
    bits = (bits ^ bits >> 13) * UINT32_C(0xC2B2AE35);
    return bits ^ bits >> 16;
}

/* 2^(16 - below * sharpness / 2^20), within 0.4%. Past `reach` it is zero, and the product might overflow. */
ERNN_INLINE uint32_t ernn_odds(int32_t below, uint32_t sharpness, uint32_t reach)
{
    const uint32_t halvings = (uint32_t)below * sharpness, fraction = (halvings >> 5) & 0x7FFF;
    if ((uint32_t)below > reach) {
        return 0;
    }
    return (UINT32_C(65536) - ((fraction * (44014 - ((fraction * 11246) >> 15))) >> 15)) >> (halvings >> 20);
}

/* Draw a token whose odds halve for every 2^20 / sharpness that it scores below the best. Zero takes the best. */
ERNN_SHARED int32_t ernn_draw_token(const int16_t *scores, int32_t count, uint32_t sharpness, uint32_t *seed)
{
    int32_t token = ernn_best_token(scores, ERNN_FIRST_TOKEN, count);
    const int32_t peak = scores[token];
    uint32_t reach, total = 0, pick;
    if (!sharpness) {
        return token;
    }
    reach = (UINT32_C(17) << 20) / sharpness;
    for (token = ERNN_FIRST_TOKEN; token < count; token++) {
        total += ernn_odds(peak - scores[token], sharpness, reach);
    }
    pick = (uint32_t)(((uint64_t)ernn_random(seed) * total) >> 32);
    for (token = ERNN_FIRST_TOKEN, total = 0; total <= pick; token++) {
        total += ernn_odds(peak - scores[token], sharpness, reach);
    }
    return token - 1;
}

#endif
