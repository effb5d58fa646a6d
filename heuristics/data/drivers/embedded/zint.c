/* Encodes labels as Data Matrix, Aztec and Code 128 symbols. */
#include "embedded.h"
#include "external/zint/backend/zint.h"

enum { LABEL_COUNT = 8 };

/* The public entry point would link all of the library's symbologies. */
int datamatrix(struct zint_symbol *symbol, struct zint_seg segments[], int segment_count);
int aztec(struct zint_symbol *symbol, struct zint_seg segments[], int segment_count);
int code128(struct zint_symbol *symbol, unsigned char text[], int length);

static struct zint_symbol symbol;

static struct zint_symbol *reset_symbol(int symbology, int input_mode) {
    for (int row = 0; row < symbol.rows; row++) {
        record_bytes(symbol.encoded_data[row], symbol.width / 8 + 1);
        memset(symbol.encoded_data[row], 0, symbol.width / 8 + 1);
    }
    symbol.rows = symbol.width = symbol.option_2 = symbol.option_3 = 0;
    symbol.symbology = symbology, symbol.input_mode = input_mode, symbol.option_1 = -1;
    return &symbol;
}

int main(void) {
    static const char *const patterns[] = {"PART-%% LOT %% $", "https://$.test/$?id=%", "$, $: %.% ($)",
                                           "A%*B%>CDE FGH %"};
    for (int i = 0; i < LABEL_COUNT; i++) {
        unsigned char text[128];
        struct zint_seg segment = {text, expand_pattern((char *)text, 1, patterns[i % COUNT(patterns)]), 0};
        REQUIRE(!datamatrix(reset_symbol(BARCODE_DATAMATRIX, DATA_MODE), &segment, 1));
        REQUIRE(!datamatrix(reset_symbol(BARCODE_DATAMATRIX, FAST_MODE), &segment, 1));
        REQUIRE(!aztec(reset_symbol(BARCODE_AZTEC, DATA_MODE), &segment, 1));
        REQUIRE(!code128(reset_symbol(BARCODE_CODE128, DATA_MODE), text, segment.length));
    }
    return report();
}
