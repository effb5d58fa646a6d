/* Shortest paths, critical paths and spanning forests, built on a binary heap. */
#include "containers.h"

typedef struct { int priority, id; } Item;
typedef struct { Item items[MAX_EDGES + 1]; int count; } Heap;

static int before(const Heap *h, int a, int b) {
    const Item *x = &h->items[a], *y = &h->items[b];
    return x->priority != y->priority ? x->priority < y->priority : x->id < y->id;
}

static void exchange(Heap *h, int a, int b) {
    Item saved = h->items[a];
    h->items[a] = h->items[b];
    h->items[b] = saved;
}

static void push(Heap *h, int priority, int id) {
    int i = h->count++;
    h->items[i] = (Item){priority, id};
    for (; i && before(h, i, (i - 1) / 2); i = (i - 1) / 2) exchange(h, i, (i - 1) / 2);
}

static Item pop(Heap *h) {
    exchange(h, 0, --h->count);
    for (int i = 0, best = 0;; i = best) {
        for (int side = 1; side <= 2; side++)
            if (2 * i + side < h->count && before(h, 2 * i + side, best)) best = 2 * i + side;
        if (best == i) return h->items[h->count];
        exchange(h, i, best);
    }
}

static void fill(int *values, int count, int value) {
    for (int i = 0; i < count; i++) values[i] = value;
}

static int larger(int a, int b) { return a > b ? a : b; }
static int lookup(const Graph *g, const char *name) { return map_get(&g->names, name, GRAPH_UNKNOWN); }

static int intern(Graph *g, const char *name) {
    int id = lookup(g, name);
    if (id >= 0) return id;
    if (g->vertex_count == MAX_VERTICES) return GRAPH_FULL;
    map_put(&g->names, name, g->vertex_count);
    return g->vertex_count++;
}

int graph_connect(Graph *g, const char *from, const char *to, int weight) {
    if (weight < 0 || weight > MAX_WEIGHT) return GRAPH_BAD_WEIGHT;
    int a = intern(g, from), b = intern(g, to);
    if (a < 0 || b < 0 || g->edge_count == MAX_EDGES) return GRAPH_FULL;
    g->edges[g->edge_count] = (Edge){a, b, weight, g->first[a]};
    g->first[a] = &g->edges[g->edge_count];
    return g->edge_count++;
}

static int shortest(const Graph *g, const char *from, const char *to, int weighted) {
    int source = lookup(g, from), target = lookup(g, to), done[MAX_VERTICES];
    Heap heap = {0};
    if (source < 0 || target < 0) return GRAPH_UNKNOWN;
    fill(done, g->vertex_count, 0);
    push(&heap, 0, source);
    while (heap.count) {
        Item item = pop(&heap);
        if (item.id == target) return item.priority;
        if (done[item.id]++) continue;
        for (const Edge *e = g->first[item.id]; e; e = e->next)
            push(&heap, item.priority + (weighted ? e->weight : 1), e->to);
    }
    return GRAPH_NO_PATH;
}

int graph_distance(const Graph *g, const char *from, const char *to) { return shortest(g, from, to, 1); }
int graph_hops(const Graph *g, const char *from, const char *to) { return shortest(g, from, to, 0); }

int graph_critical_path(const Graph *g) {
    int waiting[MAX_VERTICES], start[MAX_VERTICES], visited = 0, longest = 0;
    Heap ready = {0};
    fill(waiting, g->vertex_count, 0);
    fill(start, g->vertex_count, 0);
    for (int i = 0; i < g->edge_count; i++) waiting[g->edges[i].to]++;
    for (int v = 0; v < g->vertex_count; v++)
        if (!waiting[v]) push(&ready, 0, v);
    for (; ready.count; visited++) {
        int v = pop(&ready).id;
        longest = larger(longest, start[v]);
        for (const Edge *e = g->first[v]; e; e = e->next) {
            start[e->to] = larger(start[e->to], start[v] + e->weight);
            if (!--waiting[e->to]) push(&ready, start[e->to], e->to);
        }
    }
    return visited == g->vertex_count ? longest : GRAPH_CYCLE;
}

static int leader(int *parent, int v) { return parent[v] < 0 ? v : (parent[v] = leader(parent, parent[v])); }

static int unite(int *parent, int a, int b) {
    a = leader(parent, a);
    b = leader(parent, b);
    if (a != b) parent[a] = b;
    return a != b;
}

int graph_spanning_weight(const Graph *g) {
    int parent[MAX_VERTICES], total = 0;
    Heap heap = {0};
    fill(parent, MAX_VERTICES, -1);
    for (int i = 0; i < g->edge_count; i++) push(&heap, g->edges[i].weight, i);
    while (heap.count) {
        const Edge *e = &g->edges[pop(&heap).id];
        if (unite(parent, e->from, e->to)) total += e->weight;
    }
    return total;
}

const char *graph_error(int code) {
    switch (code) {
    case GRAPH_FULL: return "graph is full";
    case GRAPH_BAD_WEIGHT: return "weight out of range";
    case GRAPH_UNKNOWN: return "unknown vertex";
    case GRAPH_NO_PATH: return "no path";
    case GRAPH_CYCLE: return "graph has a cycle";
    default: return "no error";
    }
}

void graph_clear(Graph *g) {
    map_clear(&g->names);
    *g = (Graph){0};
}
