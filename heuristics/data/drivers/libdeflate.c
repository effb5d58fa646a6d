/* Round trips of prose through gzip, at a level for each of libdeflate's match finders. */

/* The project leaves these out, but cannot run without them. Each is empty on other processors. */
#include "libdeflate/lib/arm/cpu_features.c"
#include "libdeflate/lib/x86/cpu_features.c"

#include "driver.h"
#include "libdeflate/libdeflate.h"

enum { SIZE = 100000, READS = 4 };

int main(void) {
    static uint8_t text[SIZE], packed[SIZE], unpacked[SIZE];
    static const int levels[] = {1, 3, 6, 9, 10};
    fill_with_prose(text, SIZE);
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
        struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(levels[i]);
        require(compressor && decompressor, "allocating");
        size_t length = libdeflate_gzip_compress(compressor, text, SIZE, packed, SIZE);
        libdeflate_free_compressor(compressor);
        record_bytes(packed, length);
        for (int read = 0; read < READS; read++) {
            memset(unpacked, 0, SIZE);
            require(!libdeflate_gzip_decompress(decompressor, packed, length, unpacked, SIZE, NULL), "decompressing");
            require(!memcmp(text, unpacked, SIZE), "the round trip");
        }
    }
    libdeflate_free_decompressor(decompressor);
    return report();
}
