/* Counts by backtracking the ways to place queens on a board with some squares blocked. */
#include <stdbool.h>
#include <stdlib.h>

#include "../workload.h"

enum { SIDE = 8, ROUNDS = 320 };

struct puzzle {
    bool blocked[SIDE][SIDE];
    int column_of[SIDE];
    unsigned long visited;
};

static bool is_safe(const struct puzzle *puzzle, int row, int column) {
    if (puzzle->blocked[row][column]) return false;
    for (int above = 0; above < row; above++) {
        int apart = abs(puzzle->column_of[above] - column);
        if (apart == 0 || apart == row - above) return false;
    }
    return true;
}

static int solutions(struct puzzle *puzzle, int row) {
    puzzle->visited++;
    if (row == SIDE) return 1;
    int found = 0;
    for (int column = 0; column < SIDE; column++) {
        if (!is_safe(puzzle, row, column)) continue;
        puzzle->column_of[row] = column;
        found += solutions(puzzle, row + 1);
    }
    return found;
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        struct puzzle puzzle = {0};
        for (int row = 0; row < SIDE; row++) puzzle.blocked[row][random_below(SIDE)] = true;
        record(solutions(&puzzle, 0));
        record(puzzle.visited);
    }
    return report();
}
