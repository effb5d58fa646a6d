// Prints random numbers in each notation, and parses them again.
#include "../embedded/embedded.h"
#include "src/ujson/deps/double-conversion/double-conversion/double-conversion.h"

using namespace double_conversion;

int main() {
    const DoubleToStringConverter &printer = DoubleToStringConverter::EcmaScriptConverter();
    const StringToDoubleConverter parser(random_below(128), 0, -1, "Infinity", "NaN");
    for (int round = 0; round < 600; round++) {
        double value = (random_unit() - 0.5) * random_bits() / (1 + random_below(1u << random_below(32)));
        char text[200];
        StringBuilder builder(text, sizeof text);
        switch (round % 5) {
        case 0: REQUIRE(printer.ToShortest(value * 1e200, &builder)), value *= 1e200; break;
        case 1: REQUIRE(printer.ToShortestSingle(float(value), &builder)); break;
        case 2: REQUIRE(printer.ToFixed(value, 30 + random_below(20), &builder)); break;
        case 3: REQUIRE(printer.ToExponential(value, 17 + random_below(20), &builder)); break;
        default: REQUIRE(printer.ToPrecision(value, 17 + random_below(4), &builder));
        }
        int length = builder.position(), parsed_count;
        record_bytes(builder.Finalize(), length);
        uc16 wide_text[sizeof text];
        for (int i = 0; i < length; i++) wide_text[i] = text[i];
        if (round % 5 == 1) REQUIRE(parser.StringToFloat(text, length, &parsed_count) == float(value));
        else if (round % 2) REQUIRE(parser.StringToDouble(wide_text, length, &parsed_count) == value);
        else REQUIRE(parser.StringToDouble(text, length, &parsed_count) == value);
        REQUIRE(parsed_count == length);
    }
    return report();
}
