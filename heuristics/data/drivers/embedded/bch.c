/* Protects flash pages with a BCH code, and corrects random bit errors. */
#include "embedded.h"
#include "src/bch.h"

enum { FIELD_BITS = 11, PAGE_SIZE = 200, PAGE_COUNT = 70, MAX_ERROR_COUNT = 8 };

int main(void) {
    static uint8_t page[PAGE_SIZE], received[PAGE_SIZE];
    struct bch_control *code = bch_init(FIELD_BITS, MAX_ERROR_COUNT, 0, false);
    REQUIRE(code);
    random_fill(page, PAGE_SIZE);
    for (int i = 0; i < PAGE_COUNT; i++) {
        uint8_t parity[2 * MAX_ERROR_COUNT] = {0};
        unsigned locations[MAX_ERROR_COUNT];
        page[random_below(PAGE_SIZE)]++;
        bch_encode(code, page, PAGE_SIZE, parity);
        record_bytes(parity, sizeof parity);
        memcpy(received, page, PAGE_SIZE);
        for (int j = i % (MAX_ERROR_COUNT + 1); j; j--) received[random_below(PAGE_SIZE)] ^= 1 << random_below(8);
        int error_count = bch_decode(code, received, PAGE_SIZE, parity, NULL, NULL, locations);
        for (int j = 0; j < error_count; j++) received[locations[j] / 8] ^= 1 << locations[j] % 8;
        REQUIRE(error_count >= 0 && !memcmp(page, received, PAGE_SIZE));
    }
    bch_free(code);
    return report();
}
