/* Decodes numeric, alphanumeric and binary QR codes with damaged modules. Locating them would need doubles. */
#include "embedded.h"
#include "extern/quirc/lib/quirc.h"

enum { SIZE = 25, SCAN_COUNT = 15, MAX_ERROR_COUNT = 10, FIRST_DATA_INDEX = 9 };

/* Version 2, error correction level H. Bit x of a row is the module in column x. */
static const struct { const char *text; uint32_t rows[SIZE]; } symbols[] = {
    {"3141592653589793238462643383",
     {0x1fc147f, 0x1043f41, 0x1750f5d, 0x174b35d, 0x1746f5d, 0x1053341, 0x1fd557f, 0x000a000, 0x0fb8fe4, 0x1e87016,
      0x14ed0d2, 0x11c6c32, 0x1fed769, 0x14a371e, 0x0c4d247, 0x1ba7208, 0x1dfa1ef, 0x0d13d00, 0x1d5df7f, 0x1d1d341,
      0x11f0a5d, 0x0616c5d, 0x1da095d, 0x0887c41, 0x191a67f}},
    {"PART 42/LOT-7 $19.95",
     {0x1fcc67f, 0x1042b41, 0x1751a5d, 0x175705d, 0x175925d, 0x1047541, 0x1fd557f, 0x0012500, 0x08df0f0, 0x0d25905,
      0x1cc2b64, 0x02cc42b, 0x03e35eb, 0x0b40c87, 0x123c65c, 0x1f0b598, 0x19f47c7, 0x131c100, 0x0756f7f, 0x1f1e341,
      0x05f4d5d, 0x14dd25d, 0x0919c5d, 0x18e6a41, 0x10b807f}},
    {"Hello, Cortex!",
     {0x1fc827f, 0x1048641, 0x174275d, 0x174d55d, 0x174c65d, 0x1045a41, 0x1fd557f, 0x000e400, 0x0613cd8, 0x03a5cad,
      0x12e14dc, 0x17b0194, 0x12d655f, 0x0727f83, 0x1f6a363, 0x1756925, 0x0ffd941, 0x1b10500, 0x115357f, 0x0111e41,
      0x0bfbd5d, 0x137395d, 0x1bb865d, 0x1c4d841, 0x13d2a7f}},
};

int main(void) {
    static struct quirc_code codes[COUNT(symbols)];
    static struct quirc_data data;
    for (size_t index = 0; index < COUNT(symbols); index++) {
        codes[index].size = SIZE;
        for (int i = 0; i < SIZE * SIZE; i++)
            codes[index].cell_bitmap[i / 8] |= (symbols[index].rows[i / SIZE] >> i % SIZE & 1) << i % 8;
    }
    for (int scan = 0; scan < SCAN_COUNT; scan++) {
        struct quirc_code code = codes[scan % COUNT(symbols)];
        for (uint32_t count = random_below(MAX_ERROR_COUNT + 1); count; count--) {
            uint32_t module = FIRST_DATA_INDEX * SIZE + random_below((SIZE - FIRST_DATA_INDEX) * SIZE);
            code.cell_bitmap[module / 8] ^= 1 << module % 8;
        }
        REQUIRE(!quirc_decode(&code, &data) && !strcmp((char *)data.payload, symbols[scan % COUNT(symbols)].text));
        record_bytes(data.payload, data.payload_len);
    }
    return report();
}
