/* Round trips of prose as gzip and zlib streams, at several levels and with each strategy. */
#include "embedded.h"
#include "vendor/zlib-1.2.11/zlib.h"

enum { SIZE = 2000, WINDOW_BITS = 10, GZIP = 16, MEMORY_LEVEL = 4, CHUNK_SIZE = 700 };

static uint8_t text[SIZE], packed[2 * SIZE], unpacked[SIZE + CHUNK_SIZE];

static void run_round_trip(int level, int strategy, int window_bits) {
    z_stream writer = {.next_in = text, .avail_in = SIZE, .next_out = packed, .avail_out = sizeof packed};
    REQUIRE(deflateInit2(&writer, level, Z_DEFLATED, window_bits, MEMORY_LEVEL, strategy) == Z_OK);
    REQUIRE(deflate(&writer, Z_FINISH) == Z_STREAM_END && deflateEnd(&writer) == Z_OK);
    record_bytes(packed, writer.total_out);
    z_stream reader = {.next_in = packed, .avail_in = writer.total_out, .next_out = unpacked};
    int status = inflateInit2(&reader, window_bits);
    while (status == Z_OK) {
        reader.avail_out = CHUNK_SIZE;
        status = inflate(&reader, Z_NO_FLUSH);
    }
    REQUIRE(status == Z_STREAM_END && inflateEnd(&reader) == Z_OK && !memcmp(text, unpacked, SIZE));
}

int main(void) {
    fill_with_prose(text, SIZE);
    run_round_trip(0, Z_DEFAULT_STRATEGY, WINDOW_BITS);
    run_round_trip(1, Z_DEFAULT_STRATEGY, WINDOW_BITS + GZIP);
    run_round_trip(6, Z_DEFAULT_STRATEGY, WINDOW_BITS);
    run_round_trip(9, Z_FIXED, WINDOW_BITS + GZIP);
    run_round_trip(6, Z_RLE, WINDOW_BITS);
    run_round_trip(6, Z_HUFFMAN_ONLY, WINDOW_BITS);
    return report();
}
