#include <stdio.h>
#include <stdlib.h>
struct node { struct node *left, *right; long key; };
__attribute__((weak)) void note(long *p) { *p &= 7; }
static void trace(struct node *n, int how) { long x = n->key; note(&x); if (how) { n->key += x * n[1].key + n[2].key; n[3].key ^= x; n[4].key /= x; } }
long count(struct node *n) { if (!n) return 0; trace(n, 0); return 1 + count(n->left) + count(n->right); }
void unrelated(struct node *n, int how) { trace(n, how); n->key++; }
int main(void) { enum { N = 1000000 }; struct node *n = calloc(N, sizeof *n); for (int i = 0; i < N - 1; i++) n[i].right = n + i + 1; printf("%ld\n", count(n)); }
static long twice(long n) { return 2 * n; }
long quadruple(long n) { return twice(twice(n)); }
