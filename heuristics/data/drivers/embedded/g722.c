/* Encodes and decodes speech at each bit rate, at both sample rates. */
#include "embedded.h"
#include "g722_decoder.h"
#include "g722_encoder.h"

enum { FRAME_SIZE = 160, FRAME_COUNT = 4 };

int main(void) {
    static const int bit_rates[] = {64000, 56000, 48000, 64000};
    static const int options[] = {G722_DEFAULT, G722_PACKED, G722_DEFAULT, G722_SAMPLE_RATE_8000};
    static int16_t samples[FRAME_COUNT * FRAME_SIZE], decoded[2 * FRAME_SIZE];
    static uint8_t packet[FRAME_SIZE];
    for (size_t i = 0; i < COUNT(bit_rates); i++) {
        G722_ENC_CTX *encoder = g722_encoder_new(bit_rates[i], options[i]);
        G722_DEC_CTX *decoder = g722_decoder_new(bit_rates[i], options[i]);
        fill_with_speech(samples, COUNT(samples));
        for (int frame = 0; frame < FRAME_COUNT; frame++) {
            int size = g722_encode(encoder, samples + frame * FRAME_SIZE, FRAME_SIZE, packet);
            int sample_count = g722_decode(decoder, packet, size, decoded);
            REQUIRE(abs(sample_count - FRAME_SIZE) <= 4);
            record_bytes(decoded, sample_count * sizeof *decoded);
        }
        g722_encoder_destroy(encoder);
        g722_decoder_destroy(decoder);
    }
    return report();
}
