/* Loads a WebAssembly module, links an import, calls its exports, and recovers from a trap. */
#include "../embedded/embedded.h"
#include "wasm3/wasm3.h"

static const uint8_t binary[] = {
    0, 'a', 's', 'm', 1, 0, 0, 0,
    1, 6, 1, 0x60, 1, 0x7f, 1, 0x7f,                               /* one type: i32 -> i32 */
    2, 12, 1, 3, 'e', 'n', 'v', 4, 'r', 'a', 'n', 'd', 0, 0,       /* function 0 is imported */
    3, 3, 2, 0, 0,
    5, 3, 1, 0, 1,                                                 /* one page of memory */
    7, 15, 2, 3, 'f', 'i', 'b', 0, 1, 5, 's', 't', 'o', 'r', 'e', 0, 2,
    10, 44, 2,
    /* fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2) */
    28, 0, 0x20, 0, 0x41, 2, 0x48, 0x04, 0x7f, 0x20, 0, 0x05,
    0x20, 0, 0x41, 1, 0x6b, 0x10, 1, 0x20, 0, 0x41, 2, 0x6b, 0x10, 1, 0x6a, 0x0b, 0x0b,
    /* store(address) writes rand(address) there, and returns address */
    13, 0, 0x20, 0, 0x20, 0, 0x10, 0, 0x36, 2, 0, 0x20, 0, 0x0b,
};

static m3ApiRawFunction(get_random) {
    m3ApiReturnType(uint32_t) m3ApiGetArg(uint32_t, limit) m3ApiReturn(random_below(limit));
}

int main(void) {
    IM3Environment environment = m3_NewEnvironment();
    IM3Runtime runtime = m3_NewRuntime(environment, 1 << 16, NULL);
    IM3Module module;
    IM3Function fib, store;
    uint32_t result, memory_size;
    REQUIRE(!m3_ParseModule(environment, &module, binary, sizeof binary) && !m3_LoadModule(runtime, module));
    REQUIRE(!m3_LinkRawFunction(module, "env", "rand", "i(i)", get_random) && !m3_RunStart(module));
    REQUIRE(!m3_FindFunction(&fib, runtime, "fib") && !m3_FindFunction(&store, runtime, "store"));
    REQUIRE(!m3_CallV(fib, 20) && !m3_GetResultsV(fib, &result) && result == 6765);
    for (uint32_t address = 4; address < 400; address += 4) REQUIRE(!m3_CallV(store, address));
    record_bytes(m3_GetMemory(runtime, &memory_size, 0), 400);
    const char *arguments[] = {"70000"};
    REQUIRE(m3_CallArgv(store, 1, arguments) == m3Err_trapOutOfBoundsMemoryAccess);
    m3_FreeRuntime(runtime);
    m3_FreeEnvironment(environment);
    return report();
}
