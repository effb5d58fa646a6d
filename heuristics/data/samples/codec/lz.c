/* A dictionary compressor whose output alternates literal runs and back references. */
#include "codec.h"

enum { MIN_MATCH = 4, HASH_BITS = 10 };
typedef struct { uint8_t *data; size_t at, capacity; } Sink;
typedef struct { const uint8_t *data; size_t at, size; int bad; } Source;

static void put(Sink *s, size_t byte) {
    if (s->at < s->capacity) s->data[s->at] = (uint8_t)byte;
    s->at++;
}

static long finish(const Sink *s) { return s->at > s->capacity ? CODEC_FULL : (long)s->at; }

static void put_varint(Sink *s, size_t value) {
    for (; value >= 0x80; value >>= 7) put(s, value | 0x80);
    put(s, value);
}

static void put_literals(Sink *s, const uint8_t *from, size_t count) {
    put_varint(s, count);
    for (size_t i = 0; i < count; i++) put(s, from[i]);
}

static uint8_t get(Source *s) {
    if (s->at < s->size) return s->data[s->at++];
    s->bad = 1;
    return 0;
}

static size_t get_varint(Source *s) {
    size_t value = 0;
    for (int i = 0; i < 3; i++) {
        uint8_t byte = get(s);
        value |= (size_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) return value;
    }
    s->bad = 1;
    return 0;
}

/* Records a position and returns the last one with the same hash. */
static size_t remember(uint16_t *recent, const uint8_t *in, size_t at) {
    uint32_t hash = 0;
    for (size_t i = 0; i < MIN_MATCH; i++) hash = (hash + in[at + i]) * 0x9e3779b1u;
    uint16_t *slot = &recent[hash >> (32 - HASH_BITS)];
    size_t previous = *slot;
    *slot = (uint16_t)at;
    return previous;
}

static size_t match_length(const uint8_t *in, size_t size, size_t earlier, size_t at) {
    size_t length = 0;
    while (earlier < at && at + length < size && in[earlier + length] == in[at + length]) length++;
    return length;
}

long lz_compress(const uint8_t *in, size_t size, uint8_t *out, size_t capacity) {
    uint16_t recent[1 << HASH_BITS] = {0};
    Sink sink = {out, 0, capacity};
    size_t at = 0, pending = 0;
    if (size > CODEC_MAX_INPUT) return CODEC_TOO_LARGE;
    while (at + MIN_MATCH <= size) {
        size_t earlier = remember(recent, in, at);
        size_t length = match_length(in, size, earlier, at);
        if (length < MIN_MATCH) {
            at++;
            continue;
        }
        put_literals(&sink, in + pending, at - pending);
        put_varint(&sink, length - MIN_MATCH);
        put_varint(&sink, at - earlier);
        pending = at + length;
        while (++at < pending)
            if (at + MIN_MATCH <= size) remember(recent, in, at);
    }
    put_literals(&sink, in + pending, size - pending);
    return finish(&sink);
}

long lz_expand(const uint8_t *in, size_t size, uint8_t *out, size_t capacity) {
    Source source = {in, 0, size, 0};
    Sink sink = {out, 0, capacity};
    for (;;) {
        for (size_t n = get_varint(&source); n && !source.bad; n--) put(&sink, get(&source));
        if (source.bad) return CODEC_CORRUPT;
        if (source.at == size) return finish(&sink);
        size_t length = get_varint(&source) + MIN_MATCH;
        size_t distance = get_varint(&source);
        if (distance == 0 || distance > sink.at) return CODEC_CORRUPT;
        if (sink.at + length > capacity) return CODEC_FULL;
        while (length--) put(&sink, out[sink.at - distance]);
    }
}
