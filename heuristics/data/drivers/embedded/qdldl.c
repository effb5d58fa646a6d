/* Orders, factorises and solves sparse symmetric systems, as a model-predictive controller does. */
#include <math.h>

#include "amd.h"
#include "embedded.h"
#include "perm.h"
#include "qdldl.h"

enum { MAX_SIZE = 60, CAPACITY = MAX_SIZE * MAX_SIZE / 2, SYSTEM_COUNT = 12, STEP_COUNT = 3, SOLVE_COUNT = 4 };

static struct { int starts[MAX_SIZE + 1], rows[CAPACITY]; float values[CAPACITY]; } matrix, permuted, factor;

static void run_system(int size) {
    static int order[MAX_SIZE], inverse_order[MAX_SIZE], work[3 * MAX_SIZE], counts[MAX_SIZE], tree[MAX_SIZE];
    static float diagonal[MAX_SIZE], reciprocals[MAX_SIZE], scratch[MAX_SIZE], solution[MAX_SIZE];
    static int entry_map[CAPACITY];
    static unsigned char marks[MAX_SIZE];
    for (int column = 0, count = 0; column < size; matrix.starts[++column] = count) {
        for (int row = random_below(16); row < column; row += 1 + random_below(24))
            matrix.rows[count] = row, matrix.values[count++] = random_float();
        matrix.rows[count] = column, matrix.values[count++] = 20;
    }
    REQUIRE(amd_l_order(size, matrix.starts, matrix.rows, order, NULL, NULL) == AMD_OK);
    pinv(order, inverse_order, size);
    memset(work, 0, sizeof work);
    symperm(size, matrix.starts, matrix.rows, matrix.values, permuted.starts, permuted.rows, permuted.values,
            inverse_order, entry_map, work);
    REQUIRE(QDLDL_etree(size, permuted.starts, permuted.rows, work, counts, tree) >= 0);
    fill_with_floats(solution, size);
    for (int step = 0; step < STEP_COUNT; step++) {
        REQUIRE(QDLDL_factor(size, permuted.starts, permuted.rows, permuted.values, factor.starts, factor.rows,
                             factor.values, diagonal, reciprocals, counts, tree, marks, work, scratch) == size);
        for (int i = 0; i < SOLVE_COUNT; i++)
            QDLDL_solve(size, factor.starts, factor.rows, factor.values, reciprocals, solution);
        record_bytes(solution, size * sizeof *solution);
    }
}

int main(void) {
    for (int i = 0; i < SYSTEM_COUNT; i++) run_system(MAX_SIZE - random_below(30));
    return report();
}
