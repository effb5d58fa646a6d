/* Calls each idiom with a secret that Memcheck takes as undefined, so it reports each branch or address on it. */
#include <stdint.h>
#include <stdio.h>
#include <valgrind/memcheck.h>

typedef void Idiom(uint32_t *out, uint32_t *table, uint32_t secret);
Idiom scan_table, copy_if_equal, run_ladder, swap_if_less, select_by_comparison, select_by_product, compare;
void note(int value) {}
static void branch(uint32_t *out, uint32_t *table, uint32_t secret) { if (secret == 9) puts(""); }

static void report_errors(const char *name, Idiom *idiom) {
    uint32_t table[16 * 8] = {1, 2, 3}, out[8] = {4, 5}, secret = 5;
    VALGRIND_MAKE_MEM_UNDEFINED(&secret, sizeof secret);
    unsigned before = VALGRIND_COUNT_ERRORS;
    idiom(out, table, secret);
    printf("%s %u\n", name, VALGRIND_COUNT_ERRORS - before);
}

#define REPORT(idiom) report_errors(#idiom, idiom)
int main(void) {
    REPORT(branch), REPORT(scan_table), REPORT(copy_if_equal), REPORT(run_ladder), REPORT(swap_if_less);
    REPORT(select_by_comparison), REPORT(select_by_product), REPORT(compare);
}
