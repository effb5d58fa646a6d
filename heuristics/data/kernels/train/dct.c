/* The fixed-point 8x8 cosine transform and quantiser of an image encoder. */
#include <math.h>

#include "../workload.h"

enum { SIDE = 64, ROUNDS = 480 };

static int16_t basis[8][8];

/* Writes its result transposed, so that two passes cover rows and columns. */
static void transform_rows(int out[8][8], int in[8][8]) {
    for (int row = 0; row < 8; row++) {
        for (int u = 0; u < 8; u++) {
            int sum = 2048;
            for (int x = 0; x < 8; x++) sum += basis[u][x] * in[row][x];
            out[u][row] = sum / 4096;
        }
    }
}

void encode_block(int16_t *out, const uint8_t *pixels, int stride, int coarseness) {
    int block[8][8], half[8][8];
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++) block[y][x] = pixels[y * stride + x] - 128;
    transform_rows(half, block);
    transform_rows(block, half);
    for (int v = 0; v < 8; v++)
        for (int u = 0; u < 8; u++) *out++ = (int16_t)(block[v][u] / (1 + (u + v) * coarseness));
}

int main(void) {
    uint8_t image[SIDE * SIDE];
    random_fill(image, sizeof image);
    for (int u = 0; u < 8; u++)
        for (int x = 0; x < 8; x++) basis[u][x] = (int16_t)lround((u ? 2048 : 1448) * cos((2 * x + 1) * u * M_PI / 16));
    for (int round = 0; round < ROUNDS; round++) {
        for (int y = 0; y < SIDE; y += 8) {
            for (int x = 0; x < SIDE; x += 8) {
                int16_t coefficients[64];
                encode_block(coefficients, &image[y * SIDE + x], SIDE, 1 + round % 5);
                record_bytes(coefficients, sizeof coefficients);
            }
        }
    }
    return report();
}
