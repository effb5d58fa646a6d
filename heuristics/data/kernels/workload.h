/* What the timed programs share: repeatable random numbers, and a checksum of their results.
 * The kernels were split blindly: in the order of their names, they alternate between train/ and test/. */
#ifndef WORKLOAD_H
#define WORKLOAD_H
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Volatile, so that no input is known at compile time. */
static volatile uint64_t random_state = 2027;
static uint64_t checksum = 1;

static inline uint32_t random_bits(void) {
    uint64_t next = random_state * 6364136223846793005u + 1;
    random_state = next;
    return (uint32_t)(next >> 32);
}

static inline uint32_t random_below(uint32_t limit) { return (uint32_t)((uint64_t)random_bits() * limit >> 32); }

static inline double random_unit(void) { return random_bits() / 4294967296.0; }

static inline void random_fill(void *data, size_t size) {
    for (size_t i = 0; i < size; i++) ((uint8_t *)data)[i] = (uint8_t)random_below(256);
}

/* The rotation lets high bits reach low ones, which multiplying never does. */
static inline void record(uint64_t value) {
    checksum = ((checksum << 23 | checksum >> 41) ^ value) * 0x9e3779b97f4a7c15u;
}

/* Running sums, because a multiplication for each word would rival the work being timed. */
static inline void record_bytes(const void *data, size_t size) {
    const uint8_t *bytes = (const uint8_t *)data;
    uint64_t word, sum = 0, weighted = 0;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        weighted += sum += word;
    }
    record(sum);
    record(weighted);
    while (size--) record(*bytes++);
}

/* Prints the checksum, and returns the program's exit status. */
static inline int report(void) { return printf("%016" PRIx64 "\n", checksum) < 0; }

/* With this macro the command is `PROGRAM SEED ROUNDS`, so that one input can be profiled and another timed.
 * Each round calls the workload's `main`, which continues the random sequence and so gets new data. */
#ifdef WORKLOAD_ARGUMENTS
#include <stdlib.h>

static int run_workload(void);

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: PROGRAM SEED ROUNDS\n", stderr), 2;
    random_state = strtoul(argv[1], NULL, 10);
    for (unsigned long round_count = strtoul(argv[2], NULL, 10); round_count; round_count--)
        if (run_workload()) return 1;
    return 0;
}
#define main run_workload
#endif
#endif
