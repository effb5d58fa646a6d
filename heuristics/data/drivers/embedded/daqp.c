/* Solves the quadratic programs of a model-predictive controller, with hard, soft, equality and binary constraints. */
#include "api.h"
#include "embedded.h"

enum { VARIABLE_COUNT = 10, ROW_COUNT = 12, CONSTRAINT_COUNT = VARIABLE_COUNT + ROW_COUNT, PROBLEM_COUNT = 24 };

int main(void) {
    static float hessian[VARIABLE_COUNT][VARIABLE_COUNT], gradient[VARIABLE_COUNT], rows[ROW_COUNT * VARIABLE_COUNT];
    static float upper[CONSTRAINT_COUNT], lower[CONSTRAINT_COUNT], solution[VARIABLE_COUNT],
        multipliers[CONSTRAINT_COUNT];
    DAQPSettings settings;
    daqp_default_settings(&settings);
    settings.primal_tol = 1e-4f;
    for (int index = 0; index < PROBLEM_COUNT; index++) {
        int senses[CONSTRAINT_COUNT] = {0};
        for (int i = 0; i < VARIABLE_COUNT; i++) {
            for (int j = 0; j < i; j++) hessian[i][j] = hessian[j][i] = 0.1f * random_float();
            hessian[i][i] = 1, gradient[i] = 3 * random_float();
        }
        fill_with_floats(rows, COUNT(rows));
        for (int i = 0; i < CONSTRAINT_COUNT; i++) upper[i] = 1, lower[i] = -1;
        if (index % 4 == 1) senses[CONSTRAINT_COUNT - 1] = senses[CONSTRAINT_COUNT - 2] = DAQP_SOFT;
        if (index % 4 == 2) senses[0] = senses[1] = DAQP_BINARY, lower[0] = lower[1] = 0;
        if (index % 4 == 3)
            senses[VARIABLE_COUNT] = DAQP_ACTIVE | DAQP_IMMUTABLE, upper[VARIABLE_COUNT] = lower[VARIABLE_COUNT] = 0;
        DAQPProblem problem = {VARIABLE_COUNT, CONSTRAINT_COUNT, VARIABLE_COUNT, *hessian, gradient, rows, upper, lower,
                               senses};
        DAQPResult result = {solution, multipliers};
        daqp_quadprog(&result, &problem, &settings);
        REQUIRE(result.exitflag > 0);
        record_bytes(solution, sizeof solution);
    }
    return report();
}
