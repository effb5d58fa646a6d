/* Random games of Reversi, with one bit for each square. */
#include "../workload.h"

enum { ROUNDS = 5900 };

typedef uint64_t Board;

static Board step(Board board, int direction) {
    static const int distance[4] = {1, 7, 8, 9};
    const Board not_first = 0xfefefefefefefefe, not_last = 0x7f7f7f7f7f7f7f7f;
    int by = distance[direction % 4];
    if (direction < 4) return board << by & (by == 8 ? ~(Board)0 : by == 7 ? not_last : not_first);
    return board >> by & (by == 8 ? ~(Board)0 : by == 7 ? not_first : not_last);
}

static Board run_of(Board from, Board theirs, int direction) {
    Board run = step(from, direction) & theirs;
    for (int i = 0; i < 5; i++) run |= step(run, direction) & theirs;
    return run;
}

static Board legal_moves(Board mine, Board theirs) {
    Board moves = 0;
    for (int direction = 0; direction < 8; direction++) moves |= step(run_of(mine, theirs, direction), direction);
    return moves & ~(mine | theirs);
}

static Board captured(Board move, Board mine, Board theirs) {
    Board all = 0;
    for (int direction = 0; direction < 8; direction++) {
        Board run = run_of(move, theirs, direction);
        if (step(run, direction) & mine) all |= run;
    }
    return all;
}

int main(void) {
    for (int game = 0; game < ROUNDS; game++) {
        Board mine = 0x0000000810000000, theirs = 0x0000001008000000, moves;
        while ((moves = legal_moves(mine, theirs))) {
            for (uint32_t skip = random_below(__builtin_popcountll(moves)); skip; skip--) moves &= moves - 1;
            Board move = moves & -moves, taken = captured(move, mine, theirs), next = theirs ^ taken;
            theirs = mine | move | taken;
            mine = next;
        }
        record(mine);
    }
    return report();
}
