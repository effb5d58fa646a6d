/* Builds the suffix array of a log, as a delta updater does, searches it, and inverts its Burrows-Wheeler transform. */
#include "detools/libdivsufsort/divsufsort.h"
#include "embedded.h"

enum { SIZE = 3000, SEARCH_COUNT = 200 };

int main(void) {
    static uint8_t text[2 * SIZE], transformed[SIZE], restored[SIZE];
    static saidx_t suffixes[SIZE];
    saidx_t index;
    expand_pattern((char *)text, SIZE, "[%] sensor $: value=% status=ok ^\n");
    REQUIRE(!divsufsort(text, suffixes, SIZE) && !sufcheck(text, suffixes, SIZE, 0));
    for (int i = 0; i < SEARCH_COUNT; i++) {
        saidx_t count =
            sa_search(text, SIZE, text + random_below(SIZE - 16), 1 + random_below(16), suffixes, SIZE, &index);
        REQUIRE(count > 0);
        record(count + index);
    }
    REQUIRE(!bw_transform(text, transformed, suffixes, SIZE, &index));
    record_bytes(transformed, SIZE);
    REQUIRE(!inverse_bw_transform(transformed, restored, NULL, SIZE, index) && !memcmp(text, restored, SIZE));
    return report();
}
