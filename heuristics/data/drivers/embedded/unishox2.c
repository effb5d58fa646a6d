/* Round trips of short messages: prose, JSON, URLs, time stamps and UTF-8. */
#include "Unishox2/unishox2.h"
#include "embedded.h"

enum { MESSAGE_COUNT = 42, CAPACITY = 600 };

int main(void) {
    static const char *const patterns[] = {
        "^",
        "{\"$\": %, \"$\": \"$\"}",
        "https://www.$.test/$?id=%",
        "2027-01-08T12:30:41.123Z WARNING $ ======",
        "Gr\xc3\xbc\xc3\x9f $ \xe2\x82\xac% \xd0\xb4\xd0\xb0 \xd0\xbd\xd0\xb5\xd1\x82",
        "$ 3fa85f64-5717-4562-b3fc-2c963f66afa6 c0ffee%",
    };
    static char text[CAPACITY], packed[CAPACITY], unpacked[CAPACITY];
    for (int i = 0; i < MESSAGE_COUNT; i++) {
        int size = expand_pattern(text, 1, patterns[i % COUNT(patterns)]);
        int packed_size = unishox2_compress_simple(text, size, packed);
        REQUIRE(unishox2_decompress_simple(packed, packed_size, unpacked) == size && !memcmp(text, unpacked, size));
        record_bytes(packed, packed_size);
    }
    return report();
}
