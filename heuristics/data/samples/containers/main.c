/* Checks the map against a plain array and the graph algorithms against known answers. */
#include "containers.h"
#include <stdio.h>

enum { KEYS = 200, SIDE = 6 };
typedef struct { char text[32]; } Name;
static uint32_t seed = 3;
static int checks, failures;

static void expect(int actual, int expected, const char *what) {
    checks++;
    if (actual != expected) failures++, printf("FAILED: %s is %d, not %d\n", what, actual, expected);
}

static int random_below(int limit) {
    seed = seed * 1664525u + 1013904223u;
    return (int)(seed >> 16) % limit;
}

static Name name(int row, int column) {
    Name n;
    snprintf(n.text, sizeof n.text, "%d:%d", row, column);
    return n;
}

static void check_map(void) {
    Map map = {0};
    int model[KEYS] = {0};
    for (int step = 1; step <= 2000; step++) {
        int k = random_below(KEYS);
        Name key = name(0, k);
        switch (random_below(4)) {
        case 0: map_put(&map, key.text, model[k] = step); break;
        case 1: expect(map_add(&map, key.text, 5), model[k] += 5, "sum"); break;
        case 2: expect(map_get(&map, key.text, 0), model[k], "value"); break;
        default:
            expect(map_remove(&map, key.text), model[k] != 0, "removal");
            model[k] = 0;
        }
    }
    printf("map: %zu keys in %zu slots\n", map.count, map.capacity);
    for (int k = 0; k < KEYS; k++) expect(map_remove(&map, name(0, k).text), model[k] != 0, "drain");
    expect((int)map.count, 0, "final count");
    map_clear(&map);
}

static void check_graph(void) {
    static Graph g;
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) {
            Name here = name(row, column);
            if (column + 1 < SIDE) graph_connect(&g, here.text, name(row, column + 1).text, 1 + row);
            if (row + 1 < SIDE) graph_connect(&g, here.text, name(row + 1, column).text, 10);
        }
    }
    printf("grid: %d vertices, %d edges\n", g.vertex_count, g.edge_count);
    expect(graph_distance(&g, "0:0", "5:5"), 55, "distance");
    expect(graph_hops(&g, "0:0", "5:5"), 10, "hops");
    expect(graph_critical_path(&g), 80, "critical path");
    expect(graph_spanning_weight(&g), 155, "spanning weight");
    expect(graph_distance(&g, "5:5", "0:0"), GRAPH_NO_PATH, "way back");
    expect(graph_hops(&g, "0:0", "9:9"), GRAPH_UNKNOWN, "unknown vertex");
    expect(graph_connect(&g, "5:5", "0:0", -1), GRAPH_BAD_WEIGHT, "negative weight");
    graph_connect(&g, "5:5", "0:0", 1);
    expect(graph_critical_path(&g), GRAPH_CYCLE, "cycle");
    printf("with a back edge: %s\n", graph_error(graph_critical_path(&g)));
    graph_clear(&g);
}

int main(void) {
    check_map();
    check_graph();
    printf("containers: %d checks, %d failed\n", checks, failures);
    return failures != 0;
}
