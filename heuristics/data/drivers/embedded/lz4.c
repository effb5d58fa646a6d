/* Round trips of a log, as independent blocks and as a stream of blocks. */
#include "embedded.h"
#include "lz4libs/lz4.h"

enum { BLOCK_SIZE = 1500, BLOCK_COUNT = 6, SIZE = BLOCK_SIZE * BLOCK_COUNT, ROUND_COUNT = 4 };

static char text[2 * SIZE], packed[2 * BLOCK_SIZE], unpacked[SIZE];

int main(void) {
    static LZ4_stream_t writer;
    static LZ4_streamDecode_t reader;
    expand_pattern(text, SIZE, "[%] sensor $: value=% status=ok ^\n");
    for (int acceleration = 1; acceleration <= ROUND_COUNT; acceleration++) {
        LZ4_initStream(&writer, sizeof writer);
        LZ4_loadDict(&writer, text + SIZE - BLOCK_SIZE, BLOCK_SIZE);
        LZ4_setStreamDecode(&reader, text + SIZE - BLOCK_SIZE, BLOCK_SIZE);
        for (int offset = 0; offset < SIZE; offset += BLOCK_SIZE) {
            char *block = text + offset, *output = unpacked + offset;
            int size = LZ4_compress_fast(block, packed, BLOCK_SIZE, sizeof packed, acceleration);
            REQUIRE(LZ4_decompress_safe(packed, output, size, BLOCK_SIZE) == BLOCK_SIZE);
            REQUIRE(LZ4_decompress_safe_partial(packed, output, size, BLOCK_SIZE / 2, BLOCK_SIZE) == BLOCK_SIZE / 2);
            size = LZ4_compress_fast_continue(&writer, block, packed, BLOCK_SIZE, sizeof packed, acceleration);
            REQUIRE(LZ4_decompress_safe_continue(&reader, packed, output, size, BLOCK_SIZE) == BLOCK_SIZE);
            record_bytes(packed, size);
        }
        REQUIRE(!memcmp(text, unpacked, SIZE));
    }
    return report();
}
