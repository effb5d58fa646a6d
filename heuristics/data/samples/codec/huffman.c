/* Huffman coding, with the tree stored in front of the coded bits. */
#include "codec.h"

enum { SYMBOLS = 256, NODES = 2 * SYMBOLS - 1, NONE = -1 };
typedef struct { uint32_t weight; int parent, child[2]; } Node;
typedef struct { Node nodes[NODES]; int count; } Tree;
typedef struct { uint8_t *data; size_t bit, capacity; } Writer;
typedef struct { const uint8_t *data; size_t bit, size; } Reader;

static int overran(size_t bit, size_t bytes) { return bit > bytes * 8; }
static int is_leaf(int node) { return node < SYMBOLS; }

static void write_bits(Writer *w, unsigned value, int count) {
    while (count--) {
        size_t byte = w->bit / 8, shift = w->bit % 8;
        w->bit++;
        if (byte >= w->capacity) continue;
        if (shift == 0) w->data[byte] = 0;
        w->data[byte] |= (uint8_t)((value >> count & 1) << shift);
    }
}

static unsigned read_bits(Reader *r, int count) {
    unsigned value = 0;
    for (int i = 0; i < count; i++, r->bit++) {
        value <<= 1;
        if (r->bit / 8 < r->size) value |= r->data[r->bit / 8] >> r->bit % 8 & 1;
    }
    return value;
}

static void reset(Tree *t) {
    for (int i = 0; i < NODES; i++) t->nodes[i] = (Node){0, NONE, {NONE, NONE}};
    t->count = SYMBOLS;
}

static int lightest_root(const Tree *t, int except) {
    int best = NONE;
    for (int i = 0; i < t->count; i++) {
        const Node *n = &t->nodes[i];
        if (i == except || !n->weight || n->parent != NONE) continue;
        if (best == NONE || n->weight < t->nodes[best].weight) best = i;
    }
    return best;
}

static int join(Tree *t, int left, int right) {
    if (left == NONE || right == NONE || t->count == NODES) return NONE;
    t->nodes[t->count] = (Node){t->nodes[left].weight + t->nodes[right].weight, NONE, {left, right}};
    t->nodes[left].parent = t->nodes[right].parent = t->count;
    return t->count++;
}

static int build(Tree *t, const uint8_t *in, size_t size) {
    reset(t);
    for (size_t i = 0; i < size; i++) t->nodes[in[i]].weight++;
    for (;;) {
        int first = lightest_root(t, NONE);
        if (join(t, first, lightest_root(t, first)) == NONE) return first;
    }
}

static void write_tree(Writer *w, const Tree *t, int node) {
    write_bits(w, (unsigned)is_leaf(node), 1);
    if (is_leaf(node)) write_bits(w, (unsigned)node, 8);
    else for (int side = 0; side < 2; side++) write_tree(w, t, t->nodes[node].child[side]);
}

static int read_tree(Reader *r, Tree *t, int depth) {
    if (depth > 32) return NONE;
    if (read_bits(r, 1)) return (int)read_bits(r, 8);
    int left = read_tree(r, t, depth + 1);
    return left == NONE ? NONE : join(t, left, read_tree(r, t, depth + 1));
}

static void write_path(Writer *w, const Tree *t, int node) {
    int parent = t->nodes[node].parent;
    if (parent == NONE) return;
    write_path(w, t, parent);
    write_bits(w, t->nodes[parent].child[1] == node, 1);
}

long huffman_encode(const uint8_t *in, size_t size, uint8_t *out, size_t capacity) {
    Writer w = {out, 0, capacity};
    Tree tree;
    if (size > CODEC_MAX_INPUT) return CODEC_TOO_LARGE;
    write_bits(&w, (unsigned)size, 16);
    int root = build(&tree, in, size);
    if (root != NONE) write_tree(&w, &tree, root);
    for (size_t i = 0; i < size; i++) write_path(&w, &tree, in[i]);
    return overran(w.bit, capacity) ? CODEC_FULL : (long)((w.bit + 7) / 8);
}

long huffman_decode(const uint8_t *in, size_t size, uint8_t *out, size_t capacity) {
    Reader r = {in, 0, size};
    Tree tree;
    size_t count = read_bits(&r, 16);
    if (count > capacity) return CODEC_FULL;
    reset(&tree);
    int root = count ? read_tree(&r, &tree, 0) : 0;
    if (root == NONE) return CODEC_CORRUPT;
    for (size_t i = 0; i < count; i++) {
        int node = root;
        while (!is_leaf(node)) node = tree.nodes[node].child[read_bits(&r, 1)];
        out[i] = (uint8_t)node;
    }
    return overran(r.bit, size) ? CODEC_CORRUPT : (long)count;
}
