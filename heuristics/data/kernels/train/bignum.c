/* Schoolbook multiplication and short division of 2048-bit numbers. */
#include "../workload.h"

enum { LIMBS = 64, ROUNDS = 6200 };

static void multiply(uint32_t *product, const uint32_t *a, int na, const uint32_t *b, int nb) {
    memset(product, 0, (size_t)(na + nb) * sizeof *product);
    for (int i = 0; i < na; i++) {
        uint64_t carry = 0;
        for (int j = 0; j < nb; j++) {
            carry += (uint64_t)a[i] * b[j] + product[i + j];
            product[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
        product[i + nb] = (uint32_t)carry;
    }
}

static uint32_t divide(uint32_t *number, int length, uint32_t divisor) {
    uint64_t rest = 0;
    while (length--) {
        rest = rest << 32 | number[length];
        number[length] = (uint32_t)(rest / divisor);
        rest %= divisor;
    }
    return (uint32_t)rest;
}

int main(void) {
    uint32_t a[LIMBS], b[LIMBS], product[2 * LIMBS];
    for (int i = 0; i < LIMBS; i++) {
        a[i] = random_bits();
        b[i] = random_bits();
    }
    for (int round = 0; round < ROUNDS; round++) {
        int length = LIMBS - (int)random_below(16);
        multiply(product, a, LIMBS, b, length);
        record(divide(product, LIMBS + length, 1000000000));
        memcpy(a, product + LIMBS / 4, sizeof a);
    }
    return report();
}
