/* clang compiles both of one()'s last calls as jumps. Inlining trace() loses the second. */
#include <stdio.h>
int next(long *s, long n);
__attribute__((weak)) void note(long *p) { *p &= 7; }
static void trace(long *s, int how) { long x = s[1]; note(&x); if (how) { s[2] += x * s[5] + s[6]; s[7] ^= x; s[8] -= s[9] / x; } }
__attribute__((noinline)) int other(long *s, long n) { s[4]++; return next(s, n - 1); }
int one(long *s, long n) {
    if (s[15]) return other(s, n);
    trace(s, 0);
    return next(s, n - 1);
}
void unrelated(long *s, int how) { trace(s, how); s[3]++; }
int (*states[2])(long *, long) = {one, one};
__attribute__((noinline)) int next(long *s, long n) { s[0]++; return n ? states[n & 1](s, n) : 0; }
int main(void) { long s[16] = {0}; next(s, 10000000); printf("%ld\n", s[0]); }
static long twice(long n) { return 2 * n; }
long quadruple(long n) { return twice(twice(n)); }
