/* All that a bare-metal program needs to link under -fprofile-generate. It records no call targets or sizes. */
#include <stdint.h>

int __llvm_profile_runtime;
void __llvm_profile_instrument_target(uint64_t value, void *data, uint32_t site) {}
void __llvm_profile_instrument_memop(uint64_t value, void *data, uint32_t site) {}

/* This symbol tells the two kinds of instrumentation apart, so it must survive --gc-sections. */
extern const uint64_t __llvm_profile_raw_version __attribute__((weak));
__attribute__((used, retain)) static const uint64_t *const version = &__llvm_profile_raw_version;

/* On a device, send these bytes to the host in any other way, or read them with a debugger. */
#ifdef COUNTERS_PATH
#include <stdio.h>

extern char __start___llvm_prf_cnts[], __stop___llvm_prf_cnts[];

__attribute__((destructor)) static void write_counters(void) {
    FILE *file = fopen(COUNTERS_PATH, "wb");
    if (!file) return;
    fwrite(__start___llvm_prf_cnts, 1, __stop___llvm_prf_cnts - __start___llvm_prf_cnts, file);
    fclose(file);
}
#endif
