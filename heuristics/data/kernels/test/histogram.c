/* Equalises each channel of a colour image by its histogram. */
#include "../workload.h"

enum { CHANNELS = 3, LEVELS = 256, PIXELS = 128 * 96, ROUNDS = 630 };

static void count_levels(unsigned counts[CHANNELS][LEVELS], const uint8_t *image, size_t pixels) {
    memset(counts, 0, CHANNELS * sizeof *counts);
    for (size_t i = 0; i < pixels; i++)
        for (int channel = 0; channel < CHANNELS; channel++) counts[channel][*image++]++;
}

void equalise(uint8_t *out, const uint8_t *in, size_t pixels) {
    unsigned counts[CHANNELS][LEVELS];
    uint8_t curve[CHANNELS][LEVELS];
    count_levels(counts, in, pixels);
    for (int channel = 0; channel < CHANNELS; channel++) {
        size_t darker = 0;
        for (int level = 0; level < LEVELS; level++) {
            darker += counts[channel][level];
            curve[channel][level] = (uint8_t)(darker * (LEVELS - 1) / pixels);
        }
    }
    for (size_t i = 0; i < pixels; i++)
        for (int channel = 0; channel < CHANNELS; channel++) *out++ = curve[channel][*in++];
}

int main(void) {
    static uint8_t image[PIXELS * CHANNELS], result[PIXELS * CHANNELS];
    for (size_t i = 0; i < sizeof image; i++) image[i] = (uint8_t)(40 + random_below(80) + random_below(80));
    for (int round = 0; round < ROUNDS; round++) {
        size_t pixels = PIXELS - random_below(1000);
        equalise(result, image, pixels);
        record_bytes(result, pixels * CHANNELS);
    }
    return report();
}
