/* Converts UTF-8 to UTF-16, with a replacement character for whatever is malformed. */
#include "../workload.h"

enum { LENGTH = 60000, REPLACEMENT = 0xfffd, ROUNDS = 150 };

static uint32_t decode(const uint8_t **cursor, const uint8_t *end) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    uint32_t code = *(*cursor)++;
    if (code < 0x80) return code;
    if (code < 0xc0 || code >= 0xf8) return REPLACEMENT;
    int more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;
    code &= 0x3fu >> more;
    for (int i = 0; i < more; i++) {
        if (*cursor == end || (**cursor & 0xc0) != 0x80) return REPLACEMENT;
        code = code << 6 | (*(*cursor)++ & 0x3f);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return REPLACEMENT;
    return code;
}

size_t to_utf16(uint16_t *out, const uint8_t *in, size_t length) {
    size_t count = 0;
    for (const uint8_t *end = in + length; in < end;) {
        uint32_t code = decode(&in, end);
        if (code >= 0x10000) {
            out[count++] = (uint16_t)(0xd800 + ((code - 0x10000) >> 10));
            code = 0xdc00 + (code & 0x3ff);
        }
        out[count++] = (uint16_t)code;
    }
    return count;
}

int main(void) {
    static const char *const words[] = {
        "the ", "message ", "arrived, ", "and ", "déjà ", "größer ", "привет ", "λόγος ", "日本語", "€5 ", "🙂", "\xe2\x82 ",
    };
    static char text[LENGTH + 32];
    static uint16_t units[LENGTH + 32];
    for (char *end = text; end < text + LENGTH; end += strlen(end))
        strcpy(end, words[random_below(sizeof words / sizeof *words)]);
    for (int round = 0; round < ROUNDS; round++) {
        size_t count = to_utf16(units, (const uint8_t *)text, LENGTH - random_below(100));
        record_bytes(units, count * sizeof *units);
    }
    return report();
}
