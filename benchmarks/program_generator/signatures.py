"""The parameter and result types of generated functions."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple


class Type(NamedTuple):
    name: str
    initialiser: str
    """An expression of this type, in which `@` stands for a `u32`."""
    digest: str
    """A `u32` expression, in which `@` stands for a value of this type."""


TYPE_DEFINITIONS = """\
typedef unsigned u32;
typedef unsigned long long u64;
typedef __SIZE_TYPE__ size_t;
typedef u32 vector4 __attribute__((vector_size(16)));
typedef u32 vector8 __attribute__((vector_size(32)));
typedef u32 vector16 __attribute__((vector_size(64)));
typedef struct { u32 x, y; } Pair;
typedef struct { float x, y, z; } Floats;
typedef struct { double x; unsigned char y; } Mixed;
typedef struct { u32 x[9]; } Large;
typedef struct __attribute__((aligned(32))) { u32 x, y; } Aligned;
"""
U32 = Type("u32", "@", "@")
VOID = Type("void", "", "")
INTEGERS = (
    U32,
    Type("u64", "(u64)@ * 0x100000003", "(u32)(@ >> 7)"),
    Type("signed char", "(signed char)@", "(u32)@"),
    Type("unsigned short", "(unsigned short)@", "(u32)@"),
)
_TYPES = (
    U32,
    U32,
    *INTEGERS,
    Type("float", "(float)(@ & 1023)", "(u32)@"),
    Type("double", "(double)(@ & 65535)", "(u32)@"),
    Type("vector4", "(vector4){@, 1, 2, ~@}", "(@[0] * 3 + @[3])"),
    Type("Pair", "(Pair){@, @ >> 3}", "(@.x + @.y)"),
    Type("Floats", "(Floats){(float)(@ & 255), 2, (float)(@ >> 24)}", "(u32)(@.x + @.y + @.z)"),
    Type("Mixed", "(Mixed){(double)(@ & 255), (unsigned char)(@ >> 8)}", "((u32)@.x + @.y)"),
    Type("Large", "(Large){{@, 1, 2, 3, 4, 5, 6, 7, ~@}}", "(@.x[@.x[0] & 7]++ + @.x[8])"),
    Type("Aligned", "(Aligned){@, 5}", "(@.x * @.y)"),
)


class Signature(NamedTuple):
    """A function's type. Its first parameter, `u32 *p`, is implied."""

    result: Type
    parameters: Sequence[Type]
    is_variadic: bool = False

    def write_declarator(self, name: str) -> str:
        parameters = "".join(f", {type_.name} x{index}" for index, type_ in enumerate(self.parameters))
        return f"{self.result.name} {name}(u32 *p{parameters}{', ...' * self.is_variadic})"

    def write_prologue(self) -> str:
        """Return declarations of `a`, `b`, `c` and `w`, whose values depend on every argument."""
        lines = ["u32 a = p[0], b = p[1], c = 3; u64 w = 5;"]
        for index, type_ in enumerate(self.parameters):
            lines.append(f"{'abc'[index % 3]} += {type_.digest.replace('@', f'x{index}')};")
        if self.is_variadic:
            lines.append(
                f"__builtin_va_list list; __builtin_va_start(list, x{len(self.parameters) - 1}); "
                "c += __builtin_va_arg(list, u32); w += __builtin_va_arg(list, u64); __builtin_va_end(list);"
            )
        return "".join(f"    {line}\n" for line in lines)

    def write_epilogue(self) -> str:
        result = "p[2] = a" if self.result == VOID else f"return {self.result.initialiser.replace('@', 'a')}"
        return f"done:\n    a += (b ^ c) + (u32)w;\n    {result};\n"

    def write_call(self, callee: str, random: Random) -> str:
        """Return a statement that calls `callee` with the caller's `p` and `i`, and records the result."""
        values = [
            random.choice((f"{random.randrange(300)}u", "i", f"p[{random.randrange(16)}]")) for _ in self.parameters
        ]
        arguments = [
            type_.initialiser.replace("@", value) for type_, value in zip(self.parameters, values, strict=True)
        ]
        call = f"{callee}({', '.join(['p', *arguments, *['i', '(u64)p[3]'] * self.is_variadic])})"
        if self.result == VOID:
            return f"{call};"
        return f"{{ {self.result.name} result = {call}; record({self.result.digest.replace('@', 'result')}); }}"


def choose_signature(random: Random, *, has_convention: bool) -> Signature:
    """Choose a signature; with `has_convention`, of integers only: LLVM's special conventions mishandle others."""
    types = INTEGERS if has_convention else _TYPES
    parameters = random.choices(types, k=random.choice((0, 1, 2, 2, 3, 5, 7, 10)))
    is_variadic = not has_convention and random.random() < 0.06
    return Signature(random.choice((VOID, U32, *types)), [*parameters, *[U32] * is_variadic], is_variadic)
