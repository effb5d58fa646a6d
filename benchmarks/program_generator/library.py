"""C library functions that a program defines itself, each beside a copy under another name.

LLVM recognises these bodies as idioms, and only the function's name keeps it from replacing one with a call to itself.
"""

from random import Random

# By name: the definition and a statement that tests it. `@` stands for the function's name.
_FUNCTIONS = {
    "calloc": (
        "void *@(size_t count, size_t size) {\n"
        "    size_t total; global_0++;\n"
        "    if (__builtin_mul_overflow(count, size, &total)) { global_1++; return 0; }\n"
        "    local_0 += total; void *block = malloc(total); if (block) __builtin_memset(block, 0, total);\n"
        "    return block;\n}\n",
        "record(((u32 *)pointer(4, 4))[3]);",
    ),
    "memset": (
        "void *@(void *target, int value, size_t size) {\n"
        "    for (size_t i = 0; i < size; i++) ((char *)target)[i] = value;\n    return target;\n}\n",
        "pointer(memory + 1, memory[0], 9);",
    ),
    "memcpy": (
        "void *@(void *restrict target, const void *restrict source, size_t size) {\n"
        "    for (size_t i = 0; i < size; i++) ((char *)target)[i] = ((const char *)source)[i];\n"
        "    return target;\n}\n",
        "pointer(memory, memory + 8, 13);",
    ),
    "strlen": (
        "size_t @(const char *text) {\n    const char *end = text;\n    while (*end) end++;\n"
        "    return end - text;\n}\n",
        'record(pointer("eleven long"));',
    ),
}


def write_library(random: Random) -> tuple[str, str]:
    """Return the definitions of two random library functions, and the statements that test them."""
    definitions, tests = ["void *malloc(size_t);\n"], []
    for name in random.sample(sorted(_FUNCTIONS), 2):
        definition, test = _FUNCTIONS[name]
        # The call is indirect, so that LLVM cannot substitute its own knowledge of the function.
        for alias in random.sample((name, f"os_{name}"), 2):
            definitions.append(definition.replace("@", alias))
            tests.append(f"    {{ __typeof__({alias}) *volatile pointer = {alias}; {test} }}\n")
    return "".join(definitions), "".join(tests)
