/* Encodes the difference between a text and an edited copy, with each entropy coder, and applies it again. */
#include "../embedded/embedded.h"
#include "xdelta3/lib/xdelta3.h"

enum { MAX_SIZE = 30000, MAX_PIECE_SIZE = 800, CAPACITY = 2 * MAX_SIZE };

/* Fills `edited` with pieces of `original` and with new prose, and returns its size. */
static usize_t edit_text(uint8_t *edited, const uint8_t *original, usize_t original_size) {
    usize_t size = 0;
    for (uint32_t period = 2 + random_below(4), length; size < original_size; size += length) {
        length = 1 + random_below(MAX_PIECE_SIZE);
        if (random_below(period)) memcpy(edited + size, original + random_below(original_size - length), length);
        else fill_with_prose(edited + size, length);
    }
    return size;
}

int main(void) {
    static uint8_t original[MAX_SIZE], edited[CAPACITY], delta[CAPACITY], restored[CAPACITY];
    const int settings[] = {XD3_COMPLEVEL_1, XD3_COMPLEVEL_6 | XD3_SEC_DJW, XD3_COMPLEVEL_9 | XD3_SEC_FGK};
    for (size_t i = 0; i < COUNT(settings); i++) {
        usize_t original_size = MAX_SIZE - random_below(MAX_SIZE * 2 / 3), delta_size, restored_size;
        fill_with_prose(original, original_size);
        usize_t size = edit_text(edited, original, original_size);
        int flags = settings[i] | XD3_ADLER32;
        REQUIRE(!xd3_encode_memory(edited, size, original, original_size, delta, &delta_size, CAPACITY, flags));
        REQUIRE(!xd3_decode_memory(delta, delta_size, original, original_size, restored, &restored_size, CAPACITY, 0));
        REQUIRE(delta_size < size && restored_size == size && !memcmp(edited, restored, size));
        record_bytes(delta, delta_size);
    }
    return report();
}
