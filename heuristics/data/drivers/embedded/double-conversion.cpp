// Formats numbers in each notation, and parses their digits again.
#include "double-conversion/double-to-string.h"
#include "double-conversion/strtod.h"
#include "embedded.h"

using namespace double_conversion;

enum { VALUE_COUNT = 200, BUFFER_SIZE = 200 };

int main() {
    const DoubleToStringConverter &converter = DoubleToStringConverter::EcmaScriptConverter();
    for (int i = 0; i < VALUE_COUNT; i++) {
        uint64_t exponent = i % 4 ? 1003 + random_below(60) : 700 + random_below(600);
        uint64_t bits = exponent << 52 | uint64_t{random_bits()} << 20;
        double value;
        memcpy(&value, &bits, sizeof value);
        char text[BUFFER_SIZE];
        StringBuilder builder(text, BUFFER_SIZE);
        converter.ToShortest(value, &builder);
        converter.ToFixed(value, random_below(12), &builder);
        converter.ToExponential(value, random_below(8), &builder);
        converter.ToPrecision(value, 1 + random_below(20), &builder);
        record_bytes(text, builder.position());
        bool is_negative;
        int length, point;
        auto mode = i % 2 ? DoubleToStringConverter::SHORTEST : DoubleToStringConverter::PRECISION;
        DoubleToStringConverter::DoubleToAscii(value, mode, 22, text, BUFFER_SIZE, &is_negative, &length, &point);
        REQUIRE(Strtod(Vector<const char>(text, length), point - length) == value);
    }
    return report();
}
