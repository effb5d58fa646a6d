// Functions that repeat each other's machine code, in the situations that make moving it hard.
#include <csetjmp>
#include <cstdarg>
#include <cstdio>

#define KEEP __attribute__((noinline))
#define EACH(M) M(1) M(2) M(3) M(4) M(5) M(6) M(7) M(8) M(9)
#define REPEAT(x) sink = x * 77777 + 123456, sink = (x ^ 987654) * 55555, sink = x + 424242

volatile long sink, zero;
thread_local long counter;
extern __thread long external_counter;
static std::jmp_buf buffer;
static long total;

struct Guard {
    long value;
    ~Guard() { total += value; }
};

KEEP long take_stack_arguments(long a, long b, long c, long d, long e, long f, long g, long h) {
    return sink = a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + zero;
}
KEEP long read_array(volatile long *values, long index) { return values[index & 3] + zero; }
KEEP long add_variadic(int count, ...) {
    va_list arguments;
    va_start(arguments, count);
    long sum = 0;
    while (count--) sum += va_arg(arguments, long);
    va_end(arguments);
    return sum;
}
KEEP void leave(long how, const char *name, long code) {
    if (how == 1) throw code + *name;
    if (how == 2) std::longjmp(buffer, 1);
    sink = code;
}

#define DEFINE(N)                                                                                    \
    KEEP long use_red_zone##N(long x) {                                                              \
        volatile long values[N] = {x};                                                               \
        values[N - 1] = x + N;                                                                       \
        REPEAT(x);                                                                                   \
        return values[0] * N + values[N - 1];                                                        \
    }                                                                                                \
    KEEP long use_frame##N(long x, long y, long z) {                                                 \
        volatile long values[4 * N];                                                                 \
        values[0] = x * 99991, values[1] = y + 70001, values[2] = z ^ 60013, values[3] = 1234567;    \
        long first = read_array(values, y);                                                          \
        long second = take_stack_arguments(x, 100001, 200002, y, 300003, z, first, N);               \
        counter += 100003 * x, external_counter += 100019 * y;                                       \
        return add_variadic(3, first, second, 400004L) * N + x + y + z + first + second;             \
    }                                                                                                \
    KEEP long pass_through##N(long how, long x, long y) {                                            \
        leave(how, "name", 500005);                                                                  \
        return use_frame##N(x, y, N) + x * y + how;                                                  \
    }                                                                                                \
    KEEP long clean_up##N(long how, long x) {                                                        \
        Guard guard{x + N};                                                                          \
        REPEAT(x);                                                                                   \
        return pass_through##N(how, x, zero + N);                                                    \
    }                                                                                                \
    KEEP long jump_far##N(long x) {                                                                  \
        if (sink == -N) goto failure;                                                                \
        if (zero == x + N) goto failure;                                                             \
        if (zero > x) goto failure;                                                                  \
        for (long i = 0; i < x; i++) sink = i;                                                       \
        STORE STORE STORE STORE                                                                      \
        return 1;                                                                                    \
    failure:                                                                                         \
        return use_red_zone##N(x) + 2;                                                               \
    }
#define STORE sink = 1000 * __COUNTER__, sink = 1000 * __COUNTER__, sink = 1000 * __COUNTER__, sink = 1000 * __COUNTER__;
EACH(DEFINE)

long run_all(long x) {
#define RUN(N) x += (use_red_zone##N(x) + clean_up##N(zero, x) + jump_far##N(-N) + jump_far##N(-20) + jump_far##N(N)) & 255;
    EACH(RUN)
    return x;
}

void trace(long (*function)(long));

int main(int argument_count, char **) {
    static long x = run_all(zero + 5);
#define THROW(N)                                                       \
    try { clean_up##N(zero + 1, x); } catch (long code) { x += code; } \
    if (!setjmp(buffer)) pass_through##N(zero + 2, 3, 4);
    EACH(THROW)
    if (argument_count > 1) trace(run_all);
    else run_all(7);
    std::printf("%ld %ld %ld %ld\n", x, total, counter, external_counter);
}
