/* Detects voice activity in frames of each length, at each sample rate. */
#include "embedded.h"
#include "webrtc/common_audio/vad/include/webrtc_vad.h"

enum { SAMPLE_COUNT = 7680 };

int main(void) {
    static const int sample_rates[] = {8000, 16000, 32000, 48000};
    static int16_t samples[SAMPLE_COUNT];
    fill_with_speech(samples, SAMPLE_COUNT);
    for (size_t mode = 0; mode < COUNT(sample_rates); mode++) {
        VadInst *detector;
        REQUIRE(!WebRtcVad_Create(&detector) && !WebRtcVad_Init(detector) && !WebRtcVad_set_mode(detector, mode));
        int frame_size = sample_rates[mode] / 100 * (1 + mode % 3);
        for (int offset = 0; offset + frame_size <= SAMPLE_COUNT; offset += frame_size) {
            int is_speech = WebRtcVad_Process(detector, sample_rates[mode], samples + offset, frame_size);
            REQUIRE(is_speech >= 0);
            record(is_speech);
        }
        WebRtcVad_Free(detector);
    }
    return report();
}
