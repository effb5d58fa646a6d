// Round trips of images through JPEG-LS, at several depths, layouts and tolerances.
#include <charls/charls.h>

#include <vector>

#include "../embedded/embedded.h"

using namespace charls;

enum { WIDTH = 64, HEIGHT = 48 };

template <typename Sample> static void check_round_trip(int bit_count, int channel_count, int mode, int tolerance) {
    std::vector<Sample> image(WIDTH * HEIGHT * channel_count);
    for (size_t i = 0; i < image.size(); i++) image[i] = (i / 40 + random_below(6)) % (1u << bit_count);
    jpegls_encoder encoder;
    encoder.frame_info({WIDTH, HEIGHT, bit_count, channel_count}).interleave_mode(interleave_mode(mode));
    encoder.near_lossless(tolerance);
    if (channel_count == 3 && mode && !tolerance && bit_count % 8 == 0)
        encoder.color_transformation(color_transformation(1 + random_below(3)));
    std::vector<uint8_t> encoded(encoder.estimated_destination_size());
    encoder.destination(encoded).write_standard_spiff_header(spiff_color_space::none).write_comment("generated");
    encoded.resize(encoder.encode(image));
    record_bytes(encoded.data(), encoded.size());

    jpegls_decoder decoder;
    decoder.at_comment([](const void *data, size_t size) { record_bytes(data, size); });
    decoder.source(encoded).read_spiff_header();
    auto decoded = decoder.read_header().decode<std::vector<Sample>>();
    REQUIRE(decoded.size() == image.size());
    for (size_t i = 0; i < image.size(); i++) REQUIRE(abs(decoded[i] - image[i]) <= tolerance);
}

int main() {
    for (int tolerance : {0, 2}) {
        check_round_trip<uint8_t>(8, 1, 0, tolerance);
        check_round_trip<uint16_t>(12, 1, 0, tolerance);
        for (int mode = 0; mode < 3; mode++) {
            check_round_trip<uint8_t>(8, 3 + random_below(2), mode, tolerance);
            check_round_trip<uint16_t>(16, 3, mode, tolerance);
        }
    }
    try {
        jpegls_decoder decoder(std::vector<uint8_t>(20, 1), true);
    } catch (const jpegls_error &error) {
        record_bytes(error.what(), strlen(error.what()));
        return report();
    }
    return 1;
}
