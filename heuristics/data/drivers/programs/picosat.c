/* Solves random 3-SAT formulas near the threshold, incrementally and under assumptions, and checks each answer. */
#include "../embedded/embedded.h"
#include "picosat.h"

enum { MAX_CLAUSE_COUNT = 500, CLAUSE_SIZE = 3, ASSUMPTION_COUNT = 8 };

static int clauses[MAX_CLAUSE_COUNT][CLAUSE_SIZE + 1];

static int choose_literal(int variable_count) {
    int variable = 1 + (int)random_below(variable_count);
    return random_below(2) ? variable : -variable;
}

static void check_assignment(PicoSAT *solver, int clause_count) {
    for (int i = 0; i < clause_count; i++) {
        int true_count = 0;
        for (const int *literal = clauses[i]; *literal; literal++) true_count += picosat_deref(solver, *literal) > 0;
        REQUIRE(true_count);
        record(true_count);
    }
}

/* The failed assumptions must be unsatisfiable without the others. */
static void check_failed_assumptions(PicoSAT *solver) {
    int failed[ASSUMPTION_COUNT], count = 0;
    for (const int *literal = picosat_failed_assumptions(solver); *literal; literal++) failed[count++] = *literal;
    record(count);
    while (count) picosat_assume(solver, failed[--count]);
    REQUIRE(picosat_sat(solver, -1) == PICOSAT_UNSATISFIABLE);
}

int main(void) {
    int variable_count = 50 + (int)random_below(40), clause_count = 0;
    PicoSAT *solver = picosat_init();
    picosat_set_seed(solver, random_bits());
    picosat_set_global_default_phase(solver, (int)random_below(4));
    picosat_adjust(solver, variable_count);
    for (int clauses_per_ten_variables = 30; clauses_per_ten_variables <= 45; clauses_per_ten_variables += 5) {
        for (; clause_count < variable_count * clauses_per_ten_variables / 10; clause_count++) {
            for (int i = 0; i < CLAUSE_SIZE; i++) clauses[clause_count][i] = choose_literal(variable_count);
            picosat_add_lits(solver, clauses[clause_count]);
        }
        for (int assumption_count = ASSUMPTION_COUNT; assumption_count >= 0; assumption_count -= 4) {
            for (int i = 0; i < assumption_count; i++) picosat_assume(solver, choose_literal(variable_count));
            if (picosat_sat(solver, -1) == PICOSAT_SATISFIABLE) check_assignment(solver, clause_count);
            else check_failed_assumptions(solver);
        }
    }
    record(picosat_decisions(solver));
    picosat_reset(solver);
    return report();
}
