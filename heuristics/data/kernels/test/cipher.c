/* A stream cipher of add-rotate-xor rounds, in the manner of ChaCha. Not for real secrets. */
#include "../workload.h"

enum { WORDS = 1024, ROUNDS = 2700 };

static uint32_t rotate(uint32_t word, int by) { return word << by | word >> (32 - by); }

static void quarter(uint32_t *x, int a, int b, int c, int d) {
    x[a] += x[b]; x[d] = rotate(x[d] ^ x[a], 16);
    x[c] += x[d]; x[b] = rotate(x[b] ^ x[c], 12);
    x[a] += x[b]; x[d] = rotate(x[d] ^ x[a], 8);
    x[c] += x[d]; x[b] = rotate(x[b] ^ x[c], 7);
}

static void encrypt(uint32_t state[16], uint32_t *message, size_t words) {
    for (size_t at = 0; at < words; at += 16) {
        uint32_t x[16];
        memcpy(x, state, sizeof x);
        for (int pair = 0; pair < 10; pair++) {
            for (int i = 0; i < 4; i++) quarter(x, i, 4 + i, 8 + i, 12 + i);
            for (int i = 0; i < 4; i++) quarter(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
        }
        for (int i = 0; i < 16; i++) message[at + i] ^= x[i] + state[i];
        state[12]++;
    }
}

int main(void) {
    uint32_t state[16], message[WORDS];
    for (int i = 0; i < 16; i++) state[i] = random_bits();
    for (int i = 0; i < WORDS; i++) message[i] = random_bits();
    for (int round = 0; round < ROUNDS; round++) encrypt(state, message, WORDS);
    record_bytes(message, sizeof message);
    return report();
}
