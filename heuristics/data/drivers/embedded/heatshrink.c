/* Round trips of a log, through small buffers, with two window sizes. */
#include "embedded.h"
#include "heatshrink2/_heatshrink/heatshrink_decoder.h"
#include "heatshrink2/_heatshrink/heatshrink_encoder.h"

enum { SIZE = 3000, LOOKAHEAD_BITS = 4, BUFFER_SIZE = 64 };

static uint8_t text[2 * SIZE], packed[2 * SIZE], unpacked[2 * SIZE];

/* Passes `size` bytes of `input` through `coder` to `output`, and sets `size` to the size of the output. */
#define RUN_CODER(prefix, coder, input, output, size, finish_more, poll_more)                                    \
    do {                                                                                                         \
        size_t offset = 0, output_size = 0, count;                                                               \
        while (offset < size || prefix##_finish(coder) == finish_more) {                                         \
            if (offset < size) prefix##_sink(coder, input + offset, size - offset, &count), offset += count;     \
            for (int status = poll_more; status == poll_more; output_size += count)                              \
                status = prefix##_poll(coder, output + output_size, BUFFER_SIZE, &count);                        \
        }                                                                                                        \
        size = output_size;                                                                                      \
        prefix##_free(coder);                                                                                    \
    } while (0)

int main(void) {
    expand_pattern((char *)text, SIZE, "[%] sensor $: value=% status=ok ^\n");
    for (int window_bits = 8; window_bits <= 10; window_bits += 2) {
        heatshrink_encoder *encoder = heatshrink_encoder_alloc(window_bits, LOOKAHEAD_BITS);
        heatshrink_decoder *decoder = heatshrink_decoder_alloc(BUFFER_SIZE, window_bits, LOOKAHEAD_BITS);
        size_t size = SIZE;
        RUN_CODER(heatshrink_encoder, encoder, text, packed, size, HSER_FINISH_MORE, HSER_POLL_MORE);
        record_bytes(packed, size);
        RUN_CODER(heatshrink_decoder, decoder, packed, unpacked, size, HSDR_FINISH_MORE, HSDR_POLL_MORE);
        REQUIRE(size == SIZE && !memcmp(text, unpacked, SIZE));
    }
    return report();
}
