/* Sorts a table by one column after another: a merge sort that calls back to compare. */
#include "../workload.h"

enum { ROWS = 2000, ROUNDS = 150 };

typedef struct {
    char name[8];
    int age;
    double score;
} Row;
typedef int Compare(const Row *, const Row *);

static int by_name(const Row *a, const Row *b) { return memcmp(a->name, b->name, sizeof a->name); }
static int by_age(const Row *a, const Row *b) { return a->age - b->age; }
static int by_score(const Row *a, const Row *b) { return (a->score < b->score) - (a->score > b->score); }

static void insertion_sort(const Row **rows, size_t count, Compare *compare) {
    for (size_t i = 1; i < count; i++) {
        const Row *row = rows[i];
        size_t at = i;
        for (; at > 0 && compare(row, rows[at - 1]) < 0; at--) rows[at] = rows[at - 1];
        rows[at] = row;
    }
}

static void merge_sort(const Row **rows, const Row **spare, size_t count, Compare *compare) {
    if (count <= 8) {
        insertion_sort(rows, count, compare);
        return;
    }
    size_t half = count / 2, left = 0, right = half, out = 0;
    merge_sort(rows, spare, half, compare);
    merge_sort(rows + half, spare, count - half, compare);
    memcpy(spare, rows, half * sizeof *rows);
    while (left < half && right < count)
        rows[out++] = compare(rows[right], spare[left]) < 0 ? rows[right++] : spare[left++];
    while (left < half) rows[out++] = spare[left++];
}

int main(void) {
    static Row table[ROWS];
    static const Row *view[ROWS], *spare[ROWS];
    Compare *const columns[] = {by_name, by_age, by_score};
    for (int i = 0; i < ROWS; i++) {
        for (int letter = 0; letter < 7; letter++) table[i].name[letter] = (char)('a' + random_below(26));
        table[i].age = 18 + (int)random_below(70);
        table[i].score = random_unit();
        view[i] = &table[i];
    }
    for (int round = 0; round < ROUNDS; round++) {
        merge_sort(view, spare, ROWS, columns[round % 3]);
        for (int i = 0; i < ROWS; i++) record(view[i] - table);
    }
    return report();
}
