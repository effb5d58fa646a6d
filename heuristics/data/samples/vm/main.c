/* Compiles and runs small scripts, checking their results and their failures. */
#include "vm.h"
#include <stdio.h>

static int checks, failures;

static void check(int ok, const char *what, Status status) {
    checks++;
    if (!ok) failures++, printf("FAILED: %s (%s)\n", what, vm_status_name(status));
}

static Status evaluate(const char *source, long fuel, Machine *m, int32_t *result) {
    Program program;
    Status status = compile(&program, source);
    return status == VM_OK ? vm_run(m, &program, fuel, result) : status;
}

static void returns(const char *name, int32_t expected, const char *source) {
    Machine m = {0};
    int32_t result = 0;
    Status status = evaluate(source, 100000, &m, &result);
    check(status == VM_OK && result == expected, name, status);
    printf("%s = %ld in %ld steps\n", name, (long)result, m.steps);
}

static void stops(Status expected, const char *source) {
    Machine m;
    int32_t result;
    Status status = evaluate(source, 1000, &m, &result);
    check(status == expected, source, status);
}

int main(void) {
    returns("precedence", 13, "return 2 + 3 * 4 - -(1 - 3) / 2 + !5;");
    returns("gcd", 21, "a = 1071; b = 462; while (b) { t = a % b; a = b; b = t; } return a;");
    returns("collatz", 111,
            "n = 27; while (n > 1) { if (n % 2) n = 3 * n + 1; else n = n / 2; s = s + 1; } return s;");
    returns("primes", 25,
            "n = 2; while (n < 100) { d = 2; while (n % d) d = d + 1;"
            "if (d == n) c = c + 1; n = n + 1; } return c;");
    stops(VM_SYNTAX, "x = (1 + ;");
    stops(VM_SYNTAX, "return 99999999999;");
    stops(VM_DIVIDE_BY_ZERO, "return 1 / z;");
    stops(VM_OVERFLOW, "x = 1; while (1) x = x * 3;");
    stops(VM_OUT_OF_FUEL, "while (1) {}");
    stops(VM_STACK, "return 1+(2+(3+(4+(5+(6+(7+(8+9)))))));");
    printf("vm: %d checks, %d failed\n", checks, failures);
    return failures != 0;
}
