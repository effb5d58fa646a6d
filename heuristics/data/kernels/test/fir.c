/* A low-pass audio filter with constant Q15 taps, fed one block at a time. */
#include "../workload.h"

enum { TAPS = 31, BLOCK = 256, SAMPLES = 16 * BLOCK, ROUNDS = 1100 };

static const int16_t taps[TAPS] = {
    -39,  -67,  -68,  0,    156, 324, 327,  0,     -621, -1189, -1139, 0,   2249, 5022, 7322, 8216,
    7322, 5022, 2249, 0, -1139, -1189, -621, 0,    327,  324,   156,   0,   -68,  -67,  -39,
};

typedef struct {
    int16_t window[TAPS - 1 + BLOCK];
} Filter;

static int16_t saturate(int32_t value) {
    if (value > INT16_MAX) return INT16_MAX;
    if (value < INT16_MIN) return INT16_MIN;
    return (int16_t)value;
}

void filter_block(Filter *filter, const int16_t *in, int16_t *out, int count) {
    memcpy(filter->window + TAPS - 1, in, count * sizeof *in);
    for (int n = 0; n < count; n++) {
        int32_t sum = 1 << 14;
        for (int k = 0; k < TAPS; k++) sum += taps[k] * filter->window[n + k];
        out[n] = saturate(sum >> 15);
    }
    memmove(filter->window, filter->window + count, (TAPS - 1) * sizeof *in);
}

int main(void) {
    static int16_t signal[SAMPLES + BLOCK], filtered[BLOCK];
    static Filter filter;
    random_fill(signal, sizeof signal);
    for (int round = 0; round < ROUNDS; round++) {
        for (int at = round % BLOCK; at < SAMPLES; at += BLOCK) {
            filter_block(&filter, signal + at, filtered, BLOCK);
            record_bytes(filtered, sizeof filtered);
        }
    }
    return report();
}
