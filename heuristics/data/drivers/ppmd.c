/* Round trips of prose through both variants of PPMd. */
#include "Ppmd7.h"
#include "Ppmd8.h"
#include "driver.h"

enum { SIZE = 100000, ORDER = 6, MEMORY = 1 << 20 };

static uint8_t text[SIZE], packed[SIZE];
static size_t written, consumed;

static void write_byte(const IByteOut *stream, Byte byte) {
    (void)stream;
    require(written < SIZE, "compressing");
    packed[written++] = byte;
}

static Byte read_byte(const IByteIn *stream) {
    (void)stream;
    return consumed < written ? packed[consumed++] : 0;
}

static const IAlloc allocator = {malloc, free};
static IByteOut output = {write_byte};
static IByteIn input = {read_byte};

static void variant_h(void) {
    static CPpmd7 model;
    CPpmd7z_RangeEnc encoder = {.Stream = &output};
    CPpmd7z_RangeDec decoder = {.Stream = &input};
    Ppmd7_Construct(&model);
    require(Ppmd7_Alloc(&model, MEMORY, &allocator), "allocating");
    Ppmd7_Init(&model, ORDER);
    Ppmd7z_RangeEnc_Init(&encoder);
    for (size_t i = 0; i < SIZE; i++) Ppmd7_EncodeSymbol(&model, &encoder, text[i]);
    Ppmd7z_RangeEnc_FlushData(&encoder);
    Ppmd7_Init(&model, ORDER);
    require(Ppmd7z_RangeDec_Init(&decoder), "decompressing");
    for (size_t i = 0; i < SIZE; i++) require(Ppmd7_DecodeSymbol(&model, &decoder) == text[i], "the round trip");
    Ppmd7_Free(&model, &allocator);
}

static void variant_i(void) {
    static CPpmd8 model;
    Ppmd8_Construct(&model);
    require(Ppmd8_Alloc(&model, MEMORY, &allocator), "allocating");
    model.Stream.Out = &output;
    Ppmd8_Init(&model, ORDER, PPMD8_RESTORE_METHOD_RESTART);
    Ppmd8_RangeEnc_Init(&model);
    for (size_t i = 0; i < SIZE; i++) Ppmd8_EncodeSymbol(&model, text[i]);
    Ppmd8_RangeEnc_FlushData(&model);
    model.Stream.In = &input;
    Ppmd8_Init(&model, ORDER, PPMD8_RESTORE_METHOD_RESTART);
    require(Ppmd8_RangeDec_Init(&model), "decompressing");
    for (size_t i = 0; i < SIZE; i++) require(Ppmd8_DecodeSymbol(&model) == text[i], "the round trip");
    Ppmd8_Free(&model, &allocator);
}

int main(void) {
    fill_with_prose(text, SIZE);
    variant_h();
    record_bytes(packed, written);
    written = consumed = 0;
    variant_i();
    record_bytes(packed, written);
    return report();
}
