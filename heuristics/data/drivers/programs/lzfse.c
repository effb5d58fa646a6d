/* Compresses and restores prose, audio and noise. The library chooses LZVN for short inputs, and LZFSE otherwise. */
#include "../embedded/embedded.h"
#include "lzfse/src/lzfse.h"

enum { MAX_SIZE = 60000, CAPACITY = 2 * MAX_SIZE };

static size_t check_round_trip(const void *input, size_t size) {
    static uint8_t compressed[CAPACITY], restored[CAPACITY];
    size_t compressed_size = lzfse_encode_buffer(compressed, CAPACITY, input, size, NULL);
    REQUIRE(compressed_size);
    REQUIRE(lzfse_decode_buffer(restored, CAPACITY, compressed, compressed_size, NULL) == size);
    REQUIRE(!memcmp(input, restored, size));
    record(compressed_size);
    return compressed_size;
}

int main(void) {
    static int16_t input[MAX_SIZE / sizeof(int16_t)];
    const uint32_t size_limits[] = {3000, 4000, MAX_SIZE / 4, MAX_SIZE};
    for (size_t i = 0; i < COUNT(size_limits); i++) {
        size_t size = size_limits[i] - random_below(size_limits[i] / 2);
        fill_with_prose((uint8_t *)input, size);
        REQUIRE(check_round_trip(input, size) < size);
        fill_with_speech(input, size / sizeof *input);
        check_round_trip(input, size);
        random_fill(input, size / 16);
        check_round_trip(input, size / 16);
    }
    return report();
}
