/* Round trips of prose through LZ4's block and frame formats, at fast and dense levels. */
#include "../embedded/embedded.h"
#include "lz4libs/lz4.h"
#include "lz4libs/lz4frame.h"
#include "lz4libs/lz4hc.h"

enum { SIZE = 100000, CHUNK_SIZE = 10000, CAPACITY = 4 * SIZE };

static char text[SIZE], packed[CAPACITY], unpacked[SIZE];

static void check_round_trip(size_t packed_size, size_t unpacked_size) {
    REQUIRE(packed_size < SIZE && unpacked_size == SIZE && !memcmp(text, unpacked, SIZE));
    record_bytes(packed, packed_size);
    memset(unpacked, 0, SIZE);
}

static void check_block(int level) {
    int size = level < LZ4HC_CLEVEL_MIN ? LZ4_compress_fast(text, packed, SIZE, CAPACITY, 1 - level)
                                        : LZ4_compress_HC(text, packed, SIZE, CAPACITY, level);
    check_round_trip(size, LZ4_decompress_safe(packed, unpacked, size, SIZE));
}

static void check_frame(int level) {
    LZ4F_preferences_t preferences = {.compressionLevel = level, .autoFlush = random_below(2)};
    preferences.frameInfo.blockMode = random_below(2);
    preferences.frameInfo.blockChecksumFlag = random_below(2);
    preferences.frameInfo.contentChecksumFlag = random_below(2);
    LZ4F_cctx *encoder;
    LZ4F_dctx *decoder;
    REQUIRE(!LZ4F_createCompressionContext(&encoder, LZ4F_VERSION));
    REQUIRE(!LZ4F_createDecompressionContext(&decoder, LZ4F_VERSION));
    size_t size = LZ4F_compressBegin(encoder, packed, CAPACITY, &preferences), unpacked_size = SIZE;
    for (size_t offset = 0; offset < SIZE; offset += CHUNK_SIZE) {
        size_t result = LZ4F_compressUpdate(encoder, packed + size, CAPACITY - size, text + offset, CHUNK_SIZE, NULL);
        require(!LZ4F_isError(result), LZ4F_getErrorName(result));
        size += result;
    }
    size += LZ4F_compressEnd(encoder, packed + size, CAPACITY - size, NULL);
    REQUIRE(!LZ4F_decompress(decoder, unpacked, &unpacked_size, packed, &size, NULL));
    check_round_trip(size, unpacked_size);
    LZ4F_freeCompressionContext(encoder);
    LZ4F_freeDecompressionContext(decoder);
}

int main(void) {
    fill_with_prose((uint8_t *)text, SIZE);
    for (int level = -3; level <= LZ4HC_CLEVEL_MAX; level += 3) {
        check_block(level);
        check_frame(level);
    }
    return report();
}
