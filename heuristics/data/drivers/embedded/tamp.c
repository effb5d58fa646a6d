/* Round trips of prose and of telemetry, in both formats, with and without lazy matching. */
#include "embedded.h"
#include "tamp/compressor.h"
#include "tamp/decompressor.h"

enum { SIZE = 700, WINDOW_BITS = 8, CHUNK_SIZE = 48, READ_COUNT = 5 };

static unsigned char text[2 * SIZE], packed[2 * SIZE], unpacked[2 * SIZE], window[1 << WINDOW_BITS];

static void run_round_trip(const TampConf *configuration) {
    TampCompressor compressor;
    size_t packed_size, consumed, written;
    REQUIRE(!tamp_compressor_init(&compressor, configuration, window));
    REQUIRE(!tamp_compressor_compress_and_flush(&compressor, packed, sizeof packed, &packed_size, text, SIZE, &consumed,
                                                false));
    record_bytes(packed, packed_size);
    for (int read = 0; read < READ_COUNT; read++) {
        TampDecompressor decompressor;
        size_t size = 0;
        REQUIRE(!tamp_decompressor_init(&decompressor, NULL, window, WINDOW_BITS));
        for (size_t offset = 0; size < SIZE; offset += consumed, size += written)
            REQUIRE(tamp_decompressor_decompress(&decompressor, unpacked + size, CHUNK_SIZE, &written, packed + offset,
                                                 packed_size - offset, &consumed) >= 0 && written);
        REQUIRE(size == SIZE && !memcmp(text, unpacked, SIZE));
    }
}

int main(void) {
    for (int i = 0; i < 4; i++) {
        expand_pattern((char *)text, SIZE, i % 2 ? "^ " : "{\"temperature_sensor\": %, \"state\": \"$\"}          \n");
        run_round_trip(&(TampConf){.window = WINDOW_BITS, .literal = 8, .extended = i != 3, .lazy_matching = i == 1});
    }
    return report();
}
