/* Filters a grey image with square masks, repeating the pixels at its edges. */
#include "../workload.h"

enum { WIDTH = 96, HEIGHT = 64, ROUNDS = 270 };

typedef struct {
    int radius, divisor;
    int weights[25];
} Mask;

static const Mask masks[] = {
    {1, 1, {0, -1, 0, -1, 5, -1, 0, -1, 0}},
    {2, 81, {1, 2, 3, 2, 1, 2, 4, 6, 4, 2, 3, 6, 9, 6, 3, 2, 4, 6, 4, 2, 1, 2, 3, 2, 1}},
};

static int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

void convolve(uint8_t *out, const uint8_t *in, int width, int height, const Mask *mask) {
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) {
            const int *weight = mask->weights;
            int sum = 0;
            for (int dy = -mask->radius; dy <= mask->radius; dy++)
                for (int dx = -mask->radius; dx <= mask->radius; dx++)
                    sum += *weight++ * in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
            out[y * width + x] = (uint8_t)clamp(sum / mask->divisor, 0, 255);
        }
    }
}

int main(void) {
    static uint8_t image[WIDTH * HEIGHT], filtered[WIDTH * HEIGHT];
    random_fill(image, sizeof image);
    for (int round = 0; round < ROUNDS; round++) {
        image[random_below(sizeof image)] ^= 0x55;
        for (size_t i = 0; i < sizeof masks / sizeof *masks; i++) {
            convolve(filtered, image, WIDTH, HEIGHT, &masks[i]);
            record_bytes(filtered, sizeof filtered);
        }
    }
    return report();
}
