/* Finds the owners of addresses, by binary search in a sorted table of ranges. */
#include "../workload.h"

enum { RANGES = 4000, ROUNDS = 300000 };

struct range {
    uint32_t start, length;
    int owner;
};

const struct range *find_range(const struct range *table, size_t count, uint32_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (address < table[middle].start)
            high = middle;
        else if (address - table[middle].start >= table[middle].length)
            low = middle + 1;
        else
            return &table[middle];
    }
    return NULL;
}

int main(void) {
    static struct range table[RANGES];
    uint32_t end = 0;
    for (int i = 0; i < RANGES; i++) {
        table[i].start = end + random_below(64);
        table[i].length = 1 + random_below(256);
        table[i].owner = 1 + (int)random_below(1000);
        end = table[i].start + table[i].length;
    }
    for (int round = 0; round < ROUNDS; round++) {
        const struct range *found = find_range(table, RANGES, random_below(end));
        record(found ? found->owner : 0);
    }
    return report();
}
