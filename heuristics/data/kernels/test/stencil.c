/* Heat spreads through a plate whose edges keep their temperature. */
#include "../workload.h"

enum { ROWS = 66, COLUMNS = 90, ROUNDS = 3000 };

typedef double Plate[ROWS][COLUMNS];

static void diffuse(Plate next, Plate now, double rate) {
    for (int i = 1; i < ROWS - 1; i++) {
        for (int j = 1; j < COLUMNS - 1; j++) {
            double around = now[i - 1][j] + now[i + 1][j] + now[i][j - 1] + now[i][j + 1];
            next[i][j] = now[i][j] + rate * (around - 4 * now[i][j]);
        }
    }
}

int main(void) {
    static Plate even, odd;
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) even[i][j] = odd[i][j] = 20 + 80 * random_unit();
    for (int round = 0; round < ROUNDS; round++) {
        diffuse(odd, even, 0.05);
        diffuse(even, odd, 0.05);
    }
    record_bytes(even, sizeof even);
    return report();
}
