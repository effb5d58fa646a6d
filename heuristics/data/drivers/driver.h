/* What the drivers share: made-up prose, and a check that NDEBUG does not remove. */
#ifndef DRIVER_H
#define DRIVER_H
#include <stdlib.h>

#include "../kernels/workload.h"

static inline void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

/* As in a language, a few short words are frequent and many long ones are rare. */
static inline char *append_word(char *end) {
    static const char syllables[][4] = {"the", "a",  "in",  "re", "to",  "con", "er",  "is", "ing", "de", "al", "or",
                                        "men", "st", "pro", "ly", "ter", "ex",  "com", "un", "ble", "ve", "ch"};
    const uint32_t count = sizeof syllables / sizeof *syllables;
    for (uint32_t rank = 1 + random_below(2u << random_below(12)); rank; rank /= count)
        for (const char *letter = syllables[rank % count]; *letter;) *end++ = *letter++;
    return end;
}

enum { LONGEST_SENTENCE = 256 };

static inline char *append_sentence(char *start) {
    char *end = append_word(start);
    *start += 'A' - 'a';
    for (uint32_t words = 3 + random_below(12); words; words--) {
        if (!random_below(10)) *end++ = ',';
        *end++ = ' ';
        end = append_word(end);
    }
    *end++ = '.';
    return end;
}

static inline void fill_with_prose(uint8_t *text, size_t size) {
    for (size_t at = 0; at < size;) {
        char sentence[LONGEST_SENTENCE], *end = append_sentence(sentence);
        *end++ = random_below(5) ? ' ' : '\n';
        for (const char *letter = sentence; letter < end && at < size;) text[at++] = (uint8_t)*letter++;
    }
}
#endif
