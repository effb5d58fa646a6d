/* Power iteration on a sparse matrix, stored as compressed rows. */
#include <math.h>

#include "../workload.h"

enum { ORDER = 2000, MOST_PER_ROW = 16, ROUNDS = 1300 };

typedef struct {
    int rows;
    int *row_start, *column;
    double *value;
} Sparse;

void multiply(const Sparse *matrix, const double *x, double *y) {
    for (int row = 0; row < matrix->rows; row++) {
        y[row] = 0;
        for (int k = matrix->row_start[row]; k < matrix->row_start[row + 1]; k++)
            y[row] += matrix->value[k] * x[matrix->column[k]];
    }
}

static double normalise(double *out, const double *in, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += in[i] * in[i];
    double norm = sqrt(sum);
    for (int i = 0; i < count; i++) out[i] = in[i] / norm;
    return norm;
}

int main(void) {
    static int row_start[ORDER + 1], column[ORDER * MOST_PER_ROW];
    static double value[ORDER * MOST_PER_ROW], x[ORDER], y[ORDER];
    Sparse matrix = {ORDER, row_start, column, value};
    for (int row = 0, k = 0; row < ORDER; row++) {
        row_start[row + 1] = k + 1 + (int)random_below(MOST_PER_ROW);
        for (; k < row_start[row + 1]; k++) {
            column[k] = (int)random_below(ORDER);
            value[k] = random_unit();
        }
        x[row] = 1;
    }
    for (int round = 0; round < ROUNDS; round++) {
        x[random_below(ORDER)] += 0.5;
        multiply(&matrix, x, y);
        double norm = normalise(x, y, ORDER);
        record_bytes(&norm, sizeof norm);
    }
    return report();
}
