/* UTF-8 text to tokens and back, and the choice of the next token from a model's scores. */
#ifndef EDGERNN_TEXT_H
#define EDGERNN_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define EDGERNN_END_OF_TEXT (-1)
#define EDGERNN_UNKNOWN 0  /* what the vocabulary lacks */
#define EDGERNN_BOUNDARY 1 /* before a translation's first token, and after its last */
#define EDGERNN_FIRST_TOKEN 2

#define EDGERNN_TOKEN_CHARACTERS 16
#define EDGERNN_TOKEN_BYTES (4 * EDGERNN_TOKEN_CHARACTERS)
#define EDGERNN_LETTER UINT32_C(0x80000000)

typedef struct {
    uint32_t code;     /* a Unicode code point */
    uint32_t reads_as; /* another, such as its small letter; plus EDGERNN_LETTER if words are made of it */
} edgernn_character_t;

typedef struct {
    const unsigned char *spellings; /* the tokens in UTF-8, sorted, with nothing between them */
    const uint32_t *starts;         /* where each begins, and then where the last ends */
    int32_t count;
    const edgernn_character_t *characters; /* sorted; one that is not listed reads as itself */
    int32_t character_count;
    bool sentences; /* every word has one space before it, however the text was spaced */
    int stem;       /* if set, a word is one token, its first so many letters; if not, the longest that fits is taken */
} edgernn_tokenizer_t;

typedef struct {
    const edgernn_tokenizer_t *tokenizer;
    const unsigned char *at;
    bool space_due;
} edgernn_reader_t;

static inline edgernn_reader_t edgernn_reader(const edgernn_tokenizer_t *tokenizer, const char *text)
{
    edgernn_reader_t reader;
    reader.tokenizer = tokenizer;
    reader.at = (const unsigned char *)text;
    reader.space_due = tokenizer->sentences;
    return reader;
}

/* Zero at the end. What is not UTF-8 gives U+FFFD, and never leads past the terminator. */
static inline uint32_t edgernn_decode_utf8(const unsigned char **at)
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
static inline size_t edgernn_encode_utf8(uint32_t code, unsigned char *bytes)
{
    static const unsigned char leads[4] = {0x00, 0xC0, 0xE0, 0xF0};
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (int i = more; i > 0; i--, code >>= 6) {
        bytes[i] = (unsigned char)(0x80 | (code & 0x3F));
    }
    bytes[0] = (unsigned char)(leads[more] | code);
    return (size_t)more + 1;
}

static inline uint32_t edgernn_reads_as(const edgernn_tokenizer_t *tokenizer, uint32_t code)
{
    int32_t low = 0, high = tokenizer->character_count;
    while (low < high) {
        const int32_t middle = (low + high) >> 1;
        if (tokenizer->characters[middle].code == code) {
            return tokenizer->characters[middle].reads_as;
        }
        if (tokenizer->characters[middle].code < code) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return code;
}

/* The next character as the vocabulary spells it, or zero at the end. */
static inline uint32_t edgernn_next_character(edgernn_reader_t *reader)
{
    for (;;) {
        const unsigned char *after = reader->at;
        const uint32_t code = edgernn_reads_as(reader->tokenizer, edgernn_decode_utf8(&after));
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

/* The token with this spelling, or EDGERNN_UNKNOWN. `begins_one` tells whether any token starts with it. */
static inline int32_t edgernn_find_token(const edgernn_tokenizer_t *tokenizer, const unsigned char *spelling,
                                         size_t size, bool *begins_one)
{
    int32_t low = 0, high = tokenizer->count;
    *begins_one = false;
    while (low < high) {
        const int32_t middle = (low + high) >> 1;
        const size_t length = (size_t)(tokenizer->starts[middle + 1] - tokenizer->starts[middle]);
        const int order = memcmp(tokenizer->spellings + tokenizer->starts[middle], spelling, length < size ? length : size);
        *begins_one = *begins_one || (order == 0 && length >= size);
        if (order == 0 && length == size) {
            return EDGERNN_FIRST_TOKEN + middle;
        }
        if (order < 0 || (order == 0 && length < size)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return EDGERNN_UNKNOWN;
}

/* The next token, or EDGERNN_END_OF_TEXT. */
static inline int32_t edgernn_next_token(edgernn_reader_t *reader)
{
    const edgernn_tokenizer_t *tokenizer = reader->tokenizer;
    unsigned char spelling[EDGERNN_TOKEN_BYTES];
    uint32_t code = edgernn_next_character(reader);
    edgernn_reader_t ahead;
    size_t size;
    int32_t token;
    bool begins_one;
    while (tokenizer->stem && code == ' ') {
        code = edgernn_next_character(reader);
    }
    if (!code) {
        return EDGERNN_END_OF_TEXT;
    }
    size = edgernn_encode_utf8(code & ~EDGERNN_LETTER, spelling);
    ahead = *reader;
    if (tokenizer->stem) {
        for (int letters = 1; (code & EDGERNN_LETTER) && ((code = edgernn_next_character(&ahead)) & EDGERNN_LETTER);) {
            if (letters < tokenizer->stem) {
                size += edgernn_encode_utf8(code & ~EDGERNN_LETTER, spelling + size);
                letters++;
            }
            *reader = ahead;
        }
        return edgernn_find_token(tokenizer, spelling, size, &begins_one);
    }
    token = edgernn_find_token(tokenizer, spelling, size, &begins_one);
    for (int length = 1; length < EDGERNN_TOKEN_CHARACTERS && begins_one; length++) {
        int32_t longer;
        if (!(code = edgernn_next_character(&ahead))) {
            break;
        }
        size += edgernn_encode_utf8(code & ~EDGERNN_LETTER, spelling + size);
        if ((longer = edgernn_find_token(tokenizer, spelling, size, &begins_one)) != EDGERNN_UNKNOWN) {
            token = longer;
            *reader = ahead;
        }
    }
    return token;
}

/* Stores up to `capacity` tokens, and returns how many the text has. */
static inline size_t edgernn_tokenize(const edgernn_tokenizer_t *tokenizer, const char *text, int32_t *tokens,
                                      size_t capacity)
{
    edgernn_reader_t reader = edgernn_reader(tokenizer, text);
    size_t count = 0;
    for (int32_t token; (token = edgernn_next_token(&reader)) != EDGERNN_END_OF_TEXT; count++) {
        if (count < capacity) {
            tokens[count] = token;
        }
    }
    return count;
}

/* Append a token to the `*length` bytes of `text` and terminate it. If `size` is too small, return false. */
static inline bool edgernn_spell(const edgernn_tokenizer_t *tokenizer, int32_t token, char *text, size_t size,
                                 size_t *length)
{
    const uint32_t *start = tokenizer->starts + (token - EDGERNN_FIRST_TOKEN);
    const bool opens_sentence = tokenizer->sentences && *length == 0 && tokenizer->spellings[start[0]] == ' ';
    const size_t bytes = (size_t)(start[1] - start[0]) - opens_sentence;
    if (*length + bytes >= size) {
        return false;
    }
    memcpy(text + *length, tokenizer->spellings + start[0] + opens_sentence, bytes);
    *length += bytes;
    text[*length] = '\0';
    return true;
}

/* The token from `first` on that scores highest. A tie goes to the earlier one. */
static inline int32_t edgernn_best_token(const int16_t *scores, int32_t first, int32_t count)
{
    int32_t best = first;
    for (int32_t token = first + 1; token < count; token++) {
        best = scores[token] > scores[best] ? token : best;
    }
    return best;
}

/* A Weyl sequence through the finalizer of MurmurHash3: every seed is a good one. */
static inline uint32_t edgernn_random(uint32_t *seed)
{
    uint32_t bits = *seed += UINT32_C(0x9E3779B9);
    bits = (bits ^ bits >> 16) * UINT32_C(0x85EBCA6B);
    bits = (bits ^ bits >> 13) * UINT32_C(0xC2B2AE35);
    return bits ^ bits >> 16;
}

/* 2^(16 - below * sharpness / 2^20), within 0.4%. Past `reach` it is zero, and the product might overflow. */
static inline uint32_t edgernn_odds(int32_t below, uint32_t sharpness, uint32_t reach)
{
    const uint32_t halvings = (uint32_t)below * sharpness, fraction = (halvings >> 5) & 0x7FFF;
    if ((uint32_t)below > reach) {
        return 0;
    }
    return (UINT32_C(65536) - ((fraction * (44014 - ((fraction * 11246) >> 15))) >> 15)) >> (halvings >> 20);
}

/* Draw a token whose odds halve for every 2^20 / sharpness that it scores below the best. Zero takes the best. */
static inline int32_t edgernn_draw_token(const int16_t *scores, int32_t count, uint32_t sharpness, uint32_t *seed)
{
    int32_t token = edgernn_best_token(scores, EDGERNN_FIRST_TOKEN, count);
    const int32_t peak = scores[token];
    uint32_t reach, total = 0, pick;
    if (!sharpness) {
        return token;
    }
    reach = (UINT32_C(17) << 20) / sharpness;
    for (token = EDGERNN_FIRST_TOKEN; token < count; token++) {
        total += edgernn_odds(peak - scores[token], sharpness, reach);
    }
    pick = (uint32_t)(((uint64_t)edgernn_random(seed) * total) >> 32);
    for (token = EDGERNN_FIRST_TOKEN, total = 0; total <= pick; token++) {
        total += edgernn_odds(peak - scores[token], sharpness, reach);
    }
    return token - 1;
}

#endif
