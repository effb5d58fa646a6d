/* Cancels the echo in frames of speech with an adaptive filter in the frequency domain. */
#include "embedded.h"
#include "speex/speex_echo.h"

enum { FRAME_SIZE = 40, FRAME_COUNT = 22, TAIL_SIZE = 640, DELAY = 20 };

int main(void) {
    static int16_t speaker[FRAME_COUNT * FRAME_SIZE + DELAY], microphone[FRAME_SIZE], output[FRAME_SIZE];
    SpeexEchoState *canceller = speex_echo_state_init(FRAME_SIZE, TAIL_SIZE);
    REQUIRE(canceller);
    fill_with_speech(speaker, COUNT(speaker));
    for (int16_t *frame = speaker; frame < speaker + FRAME_COUNT * FRAME_SIZE; frame += FRAME_SIZE) {
        for (int i = 0; i < FRAME_SIZE; i++) microphone[i] = frame[i] / 3;
        speex_echo_cancellation(canceller, microphone, frame + DELAY, output);
        record_bytes(output, sizeof output);
    }
    speex_echo_state_destroy(canceller);
    return report();
}
