/* Compresses prose to gzip. Zopfli cannot decompress, so there is no round trip. */
#include "driver.h"
#include "zopfli/src/zopfli/zopfli.h"

enum { SIZE = 6000 };

int main(void) {
    static uint8_t text[SIZE];
    fill_with_prose(text, SIZE);
    ZopfliOptions options;
    ZopfliInitOptions(&options);
    unsigned char *packed = NULL;
    size_t length = 0;
    ZopfliCompress(&options, ZOPFLI_FORMAT_GZIP, text, SIZE, &packed, &length);
    require(length > 0 && length < SIZE, "compressing");
    record_bytes(packed, length);
    free(packed);
    return report();
}
