/* Input generators for the Cortex-M drivers. They avoid doubles, which these cores emulate in software. */
#ifndef EMBEDDED_H
#define EMBEDDED_H
#include <stdlib.h> /* Before <inttypes.h>, which otherwise lacks newlib's 64-bit format macros. */

#include "../driver.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHOOSE(array) (array)[random_below(COUNT(array))]
#define REQUIRE(condition) require(!!(condition), #condition)

/* Uniform between -1 and 1. */
static inline float random_float(void) { return (float)(int32_t)random_bits() * 0x1p-31f; }

static inline void fill_with_floats(float *values, size_t count) {
    for (size_t i = 0; i < count; i++) values[i] = random_float();
}

/* A pulse train through a resonator, in bursts of varying pitch and amplitude, over a noise floor. */
static inline void fill_with_speech(int16_t *samples, size_t count) {
    int32_t previous = 0, current = 0, amplitude = 3000;
    uint32_t period = 80, noise = random_bits();
    for (size_t i = 0; i < count; i++) {
        if (i % 800 == 799) amplitude = random_below(3) ? random_below(4000) : 0, period = 50 + random_below(60);
        noise = noise * 1664525 + 1013904223;
        int32_t next = (current * 29 - previous * 15) / 16 + (i % period ? 0 : amplitude) + ((int32_t)noise >> 27);
        previous = current;
        samples[i] = (int16_t)(current = next);
    }
}

/* Writes a random, NUL-terminated word, and returns its length. */
static inline size_t write_word(char *text) {
    char *end = append_word(text);
    *end = 0;
    return (size_t)(end - text);
}

/* Repeats `pattern` to at least `size` bytes, with a word for each $, a sentence for each ^ and digits for each %.
 * Returns the length of the NUL-terminated text. */
static inline size_t expand_pattern(char *text, size_t size, const char *pattern) {
    char *end = text;
    do {
        for (const char *next = pattern; *next; next++) {
            if (*next == '$') end = append_word(end);
            else if (*next == '^') end = append_sentence(end);
            else if (*next != '%') *end++ = *next;
            else for (uint32_t count = 1 + random_below(5); count; count--) *end++ = (char)('1' + random_below(9));
        }
    } while (end < text + size);
    *end = 0;
    return (size_t)(end - text);
}
#endif
