// Freestanding, with a site for every alternative and transform, and work for every hardening flag.
extern "C" {
struct Record { long a, b, c, d, e; char padding[400]; long far[8]; };
typedef long (*Handler)(long, long, long, long);
long routine0(long), routine1(long), routine2(long), consume(long);
void fill(char *, long), subscribe(Handler);

#ifdef FUNCTION_ATTRIBUTE
#pragma clang attribute push(__attribute__((FUNCTION_ATTRIBUTE)), apply_to = function)
#endif

// Repeated code at the entry, for the outliners.
#define ACCESSOR(name, result) \
    long name(Record *p, long x) { long r = p->a * p->b + p->c; r = r * r + p->a * 77; return result; } \
    __attribute__((used)) inline long inline_##name(Record *p, long x) { long r = p->e * p->d - p->b; return result; }
ACCESSOR(get0, r + 1) ACCESSOR(get1, r ^ p->d) ACCESSOR(get2, r * p->e) ACCESSOR(get3, r << (x & 7))
ACCESSOR(get4, ~r) ACCESSOR(get5, r | p->e) ACCESSOR(get6, r - p->d) ACCESSOR(get7, r + x)

// Families that differ in a constant and in a callee, with buffers, a jump table and indirect calls.
#define FAMILY(n) \
    long parse##n(long x) { char buffer[600]; fill(buffer, x); fill(buffer + 9, x * 7); \
        return routine##n(buffer[3] * x + consume(buffer[5])) * consume(x + n) + buffer[8]; } \
    long scan##n(long x) { char buffer[20000]; fill(buffer, x); fill(buffer + 7, n); \
        return consume(buffer[x]) * consume(x / 2) + consume(buffer[1] + n); } \
    long dispatch##n(Handler handler, long x) { \
        switch (x) { case 0: x = consume(n); break; case 1: fill(0, 3); break; case 2: subscribe(handler); break; \
            case 3: x = handler(1, 2, 3, 4); break; case 4: x = consume(consume(5)); break; case 5: x *= x; break; \
            case 6: fill(0, consume(1)); break; case 7: x = consume(7) + 9; break; case 8: x = 3 * consume(x); } \
        return handler(1000, 2000, 3000, x) + n + 1; }
FAMILY(0) FAMILY(1) FAMILY(2)

static long callback(long a, long b, long c, long d) { return consume(a * b) + c * d; }
static __attribute__((noinline)) long leaf(long a, long b) { return a * b + (a >> 3) * (b + 11); }
static long buffered(long x) { char buffer[700]; fill(buffer, x); return buffer[x] + consume(x); }
static long once(long x) { return consume(x) * consume(x + 1); }
long call_helpers(long x) { subscribe(callback); return leaf(x, once(x)) * leaf(buffered(x), x) + buffered(3); }

long sum_far_fields(Record *p) { return consume(p->far[0]) + consume(p->far[2]) + p->far[4] * p->far[7]; }
long speculate(long a, long b) { if (a > 3) { b = b * 5 + a; consume(b); } return b; }
long fuse(Record *p, long x) {
    if (x > 9) { p->a = consume(p->b * x + 3); p->c = consume(p->a * p->d); p->e += consume(p->c * 9); fill(0, 1); }
    else { p->a = consume(p->b * x - p->e); p->c = consume(p->a * p->d); p->e += consume(p->c * 9); consume(1); }
    return x;
}
void scale(int *out, int count, int a, int b) { for (int i = 0; i < count; i++) out[i] = out[i] * (a * b) + i; }

#ifdef FUNCTION_ATTRIBUTE
#pragma clang attribute pop
#endif
}
