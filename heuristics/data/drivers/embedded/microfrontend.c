/* Computes the features of a keyword spotter: window, FFT, filter bank, noise reduction, gain control, logarithm. */
#include "embedded.h"
#include "tensorflow/lite/experimental/microfrontend/lib/frontend_util.h"

enum { SAMPLE_RATE = 8000, SAMPLE_COUNT = 6000, CHANNEL_COUNT = 24 };

int main(void) {
    static int16_t samples[SAMPLE_COUNT];
    struct FrontendConfig configuration;
    struct FrontendState state;
    FrontendFillConfigWithDefaults(&configuration);
    configuration.filterbank.num_channels = CHANNEL_COUNT;
    configuration.filterbank.upper_band_limit = 3800;
    configuration.pcan_gain_control.enable_pcan = 1;
    REQUIRE(FrontendPopulateState(&configuration, &state, SAMPLE_RATE));
    fill_with_speech(samples, SAMPLE_COUNT);
    for (size_t offset = 0, read_count; offset < SAMPLE_COUNT; offset += read_count) {
        struct FrontendOutput output =
            FrontendProcessSamples(&state, samples + offset, SAMPLE_COUNT - offset, &read_count);
        REQUIRE(!output.values || output.size == CHANNEL_COUNT);
        record_bytes(output.values, output.size * sizeof *output.values);
    }
    FrontendFreeStateContents(&state);
    return report();
}
