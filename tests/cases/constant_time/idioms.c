/* The usual constant-time idioms. `secret` must decide no branch and no address. Each group has its own helpers. */
#include <stdint.h>

static uint32_t equal_mask(uint32_t a, uint32_t b) { uint32_t x = a ^ b; return ((x | -x) >> 31) - 1; }
static void copy_if(uint32_t *to, const uint32_t *from, uint32_t mask) {
    for (int i = 0; i < 8; i++) to[i] = (to[i] & ~mask) | (from[i] & mask);
}
void scan_table(uint32_t *out, uint32_t *table, uint32_t secret) {
    for (uint32_t i = 0; i < 16; i++) copy_if(out, table + 8 * i, equal_mask(i, secret));
}
void copy_if_equal(uint32_t *out, uint32_t *table, uint32_t secret) { copy_if(out, table, equal_mask(secret, 3)); }

static uint32_t is_less(uint32_t a, uint32_t b) { return (a ^ ((a ^ b) | ((a - b) ^ b))) >> 31; }
static void swap_if(uint32_t *a, uint32_t *b, uint32_t bit) {
    uint32_t mask = -bit;
    for (int i = 0; i < 8; i++) { uint32_t x = (a[i] ^ b[i]) & mask; a[i] ^= x; b[i] ^= x; }
}
void run_ladder(uint32_t *out, uint32_t *table, uint32_t secret) {
    for (int i = 0; i < 32; i++) swap_if(out, table, (secret >> i) & 1);
}
void swap_if_less(uint32_t *out, uint32_t *table, uint32_t secret) { swap_if(out, table, is_less(secret, 9)); }

/* `instcombine` turns these into selects before the first decision. */
void select_by_comparison(uint32_t *out, uint32_t *table, uint32_t secret) {
    uint32_t mask = -(uint32_t)(secret == 7), a = out[0] * 3, b = table[1] + 5;
    out[0] = (a & mask) | (b & ~mask);
}
void select_by_product(uint32_t *out, uint32_t *table, uint32_t secret) {
    uint32_t bit = secret > 4, a = out[0] * 3, b = table[1] + 5;
    out[0] = a * bit + b * (1 - bit);
}

static int count_differences(const uint32_t *a, const uint32_t *b) {
    uint32_t difference = 0;
    for (int i = 0; i < 4; i++) difference |= a[i] ^ b[i];
    return difference != 0;
}
void compare(uint32_t *out, uint32_t *table, uint32_t secret) {
    table[0] = table[5] = secret;
    out[0] = count_differences(table, out) + count_differences(table + 4, out + 4);
}
