/* Round trips of prose, at qualities from the fastest to the densest. */
#include <brotli/decode.h>
#include <brotli/encode.h>

#include "driver.h"

enum { SIZE = 120000, WINDOW_BITS = 16, READS = 4 };

static uint8_t text[SIZE], packed[SIZE], unpacked[SIZE];

static void round_trip(int quality, size_t size) {
    size_t length = SIZE;
    require(BrotliEncoderCompress(quality, WINDOW_BITS, BROTLI_MODE_TEXT, size, text, &length, packed), "compressing");
    record_bytes(packed, length);
    for (int read = 0; read < READS; read++) {
        size_t restored = SIZE;
        memset(unpacked, 0, size);
        BrotliDecoderResult result = BrotliDecoderDecompress(length, packed, &restored, unpacked);
        require(result == BROTLI_DECODER_RESULT_SUCCESS, "decompressing");
        require(restored == size && !memcmp(text, unpacked, size), "the round trip");
    }
}

int main(void) {
    fill_with_prose(text, SIZE);
    round_trip(1, SIZE);
    round_trip(4, SIZE);
    round_trip(6, SIZE);
    round_trip(9, SIZE);
    round_trip(11, SIZE / 20); /* far slower than the others */
    return report();
}
