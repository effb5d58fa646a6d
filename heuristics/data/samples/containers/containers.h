/* A string-keyed hash map and a weighted directed graph with named vertices. */
#ifndef CONTAINERS_H
#define CONTAINERS_H
#include <stddef.h>
#include <stdint.h>

typedef struct { char *key; uint32_t hash; int value; } Slot;
typedef struct { Slot *slots; size_t count, capacity; } Map;

/* Returns zeroed memory, or exits if there is none. */
void *allocate(size_t count, size_t size);
void map_put(Map *map, const char *key, int value);
int map_get(const Map *map, const char *key, int fallback);
int map_add(Map *map, const char *key, int amount);
int map_remove(Map *map, const char *key);
void map_clear(Map *map);

enum { MAX_VERTICES = 64, MAX_EDGES = 256, MAX_WEIGHT = 10000 };
enum { GRAPH_FULL = -1, GRAPH_BAD_WEIGHT = -2, GRAPH_UNKNOWN = -3, GRAPH_NO_PATH = -4, GRAPH_CYCLE = -5 };

typedef struct Edge { int from, to, weight; const struct Edge *next; } Edge;
typedef struct {
    Map names;
    const Edge *first[MAX_VERTICES];
    Edge edges[MAX_EDGES];
    int vertex_count, edge_count;
} Graph;

/* Each returns a negative GRAPH_ error on failure. */
int graph_connect(Graph *g, const char *from, const char *to, int weight);
int graph_distance(const Graph *g, const char *from, const char *to);
int graph_hops(const Graph *g, const char *from, const char *to);
int graph_critical_path(const Graph *g);
/* The weight of a minimum spanning forest, ignoring the direction of edges. */
int graph_spanning_weight(const Graph *g);
const char *graph_error(int code);
void graph_clear(Graph *g);
#endif
