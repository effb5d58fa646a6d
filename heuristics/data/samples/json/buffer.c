/* A growable text buffer. */
#include "json.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *checked_realloc(void *block, size_t size) {
    block = realloc(block, size);
    if (!block) {
        fputs("out of memory\n", stderr);
        exit(2);
    }
    return block;
}

static void reserve(Buffer *b, size_t extra) {
    if (b->length + extra < b->capacity) return;
    while (b->length + extra >= b->capacity) b->capacity = b->capacity * 2 + 16;
    b->data = checked_realloc(b->data, b->capacity);
}

static void put(Buffer *b, unsigned byte) {
    reserve(b, 1);
    ((unsigned char *)b->data)[b->length++] = (unsigned char)byte;
}

void buffer_append(Buffer *b, const char *bytes, size_t count) {
    reserve(b, count);
    memcpy(b->data + b->length, bytes, count);
    b->length += count;
}

void buffer_char(Buffer *b, char c) { put(b, (unsigned char)c); }
void buffer_text(Buffer *b, const char *text) { buffer_append(b, text, strlen(text)); }

void buffer_number(Buffer *b, long value, unsigned base, int width) {
    char digits[64];
    int count = 0;
    unsigned long rest = value < 0 ? 0ul - (unsigned long)value : (unsigned long)value;
    do digits[count++] = "0123456789abcdef"[rest % base];
    while (rest /= base);
    if (value < 0) put(b, '-');
    for (; width > count; width--) put(b, '0');
    while (count) buffer_char(b, digits[--count]);
}

static void put_tail(Buffer *b, unsigned code, int count) {
    while (count--) put(b, 0x80 | (code >> 6 * count & 0x3f));
}

void buffer_utf8(Buffer *b, unsigned code) {
    if (code < 0x80) {
        put(b, code);
    } else if (code < 0x800) {
        put(b, 0xc0 | code >> 6);
        put_tail(b, code, 1);
    } else {
        put(b, 0xe0 | code >> 12);
        put_tail(b, code, 2);
    }
}

char *buffer_finish(Buffer *b) {
    put(b, 0);
    char *text = b->data;
    *b = (Buffer){0};
    return text;
}
