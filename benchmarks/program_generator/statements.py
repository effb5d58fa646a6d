"""Random statements over the variables that every generated function has: `u32 a, b, c`, `u64 w` and `u32 p[16]`.

All arithmetic is unsigned, every index is masked, and floating-point values are small integers, so no statement has
undefined behaviour or a result that depends on rounding.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

_VARIABLES = ("a", "b", "c")
_OPERATORS = ("+", "-", "^", "*", "|", "+", "^")
_GLOBALS = ("global_0", "global_1", "local_0", "local_1", "thread_0", "thread_1", "thread_2", "volatile_0")
_HOOKS = ("undefined_hook_0", "undefined_hook_1", "undefined_hook_2", "defined_hook")
EXTERNAL_CALLEES = ("external_0", "external_1", "external_2", "external_3")

ARITHMETIC = ("assign", "assign", "store", "store", "wide", "select")
STRAIGHT_LINE = (*ARITHMETIC, "call", "call", "record", "global", "hook", "text", "float", "atomic", "assembly")
CONTROL_FLOW = ("branch", "branch", "loop", "loop", "switch", "region", "region")
STACK = ("buffer", "vector", "copy")
EXCEPTIONS = ("guard", "guard", "throw", "catch")


class Variation(NamedTuple):
    """The probabilities with which a constant, a symbol and a statement differ between the members of a family."""

    constant: float = 0
    symbol: float = 0
    statement: float = 0


class Scope(NamedTuple):
    """What the statements of one function may contain."""

    statement_kinds: Sequence[str]
    callees: Sequence[str]
    region_seeds: Sequence[int]
    """Each seed stands for a sequence of statements that recurs throughout the program."""
    may_call_undefined: bool
    """Whether a call to an undefined weak symbol is a no-op, as Arm's ELF ABIs specify."""


class StatementWriter:
    """Writers with equal `seed` write similar code. `member_random` draws their differences."""

    def __init__(self, seed: int, member_random: Random, variation: Variation, scope: Scope, depth: int = 0) -> None:
        self.shared_random = Random(seed)
        self.member_random, self.variation, self.scope, self.depth = member_random, variation, scope, depth

    def write_block(self, statement_count: int) -> str:
        seeds = [self.shared_random.getrandbits(32) for _ in range(statement_count)]
        lines = []
        for seed in seeds:
            replacements = [seed]
            if self.member_random.random() < self.variation.statement:
                other_seed = self.member_random.getrandbits(32)
                replacements = self.member_random.choice(([], [other_seed], [seed, other_seed]))
            lines += (self._derive_writer(replacement, self.depth)._write_statement() for replacement in replacements)
        return "".join(f"{'    ' * (self.depth + 1)}{line}\n" for line in lines)

    def _derive_writer(self, seed: int, depth: int) -> StatementWriter:
        return StatementWriter(seed, self.member_random, self.variation, self.scope, depth)

    def _write_nested(self, statement_count: int, seed: int | None = None, suffix: str = "") -> str:
        writer = self._derive_writer(self.shared_random.getrandbits(32) if seed is None else seed, self.depth + 1)
        return f"{{\n{writer.write_block(statement_count)}{'    ' * (self.depth + 1)}{suffix}}}"

    def _choose_with_variation[T](self, options: Sequence[T], probability: float) -> T:
        shared_choice = self.shared_random.choice(options)
        return self.member_random.choice(options) if self.member_random.random() < probability else shared_choice

    def _choose_constant(self, limit: int | None = None) -> int:
        return self._choose_with_variation(
            range(1, limit or self.shared_random.choice((8, 200, 5000, 2**32))), self.variation.constant
        )

    def _choose_symbol(self, names: Sequence[str]) -> str:
        return self._choose_with_variation(names, self.variation.symbol)

    def _write_operand(self) -> str:
        variable = self.shared_random.choice(_VARIABLES)
        constant, element = f"{self._choose_constant()}u", f"p[{self._choose_constant(16)}]"
        shifted = f"({variable} >> {self._choose_constant(32)})"
        return self.shared_random.choice(
            (variable, constant, constant, element, element, shifted, f"p[{variable} & 15]")
        )

    def _write_expression(self) -> str:
        first, second = self.shared_random.choices(_OPERATORS, k=2)
        variable = self.shared_random.choice(_VARIABLES)
        return f"(({variable} {first} {self._write_operand()}) {second} {self._write_operand()})"

    def _write_condition(self) -> str:
        variable, bits = self.shared_random.choice(_VARIABLES), self._choose_constant(8)
        comparisons = (f"{variable} & {bits}", f"{variable} < p[{bits}]", f"(int){variable} > {bits}")
        return self.shared_random.choice((*comparisons, f"__builtin_expect(({variable} & 7) == {bits}, 0)"))

    def _write_statement(self) -> str:
        kinds = [kind for kind in self.scope.statement_kinds if self.depth < 1 or kind not in (*CONTROL_FLOW, "catch")]
        kind = self.shared_random.choice(
            [*kinds, "return"] if self.depth and "branch" in self.scope.statement_kinds else kinds
        )
        if kind in (*CONTROL_FLOW, "catch"):
            return self._write_compound(kind)
        x, y = self.shared_random.sample(_VARIABLES, 2)
        value, constant = self._write_expression(), self._choose_constant()
        match kind:
            case "assign":
                return f"{x} += {value};"
            case "store":
                return f"p[{self._choose_constant(16)}] ^= {value};"
            case "wide":
                return f"w = w * {constant}u + {x}; {y} ^= (u32)(w >> {self._choose_constant(64)});"
            case "select":
                return f"{x} = {self._write_condition()} ? {value} : {y} / ({x} | 1);"
            case "call":
                return f"{x} ^= {self._choose_symbol(self.scope.callees)}({y}, {self._write_operand()});"
            case "record":
                return f"record({value});"
            case "global":
                return f"{self._choose_symbol(_GLOBALS)} += {x}; {y} ^= {self._choose_symbol(_GLOBALS)};"
            case "hook":
                hook = self._choose_symbol(_HOOKS)
                is_unguarded = self.scope.may_call_undefined and self.shared_random.random() < 0.7
                return f"{hook}();" if is_unguarded else f"if ({hook}) {hook}();"
            case "text":
                return f'record_text("text {constant}");'
            case "float":
                real = self.shared_random.choice(("float", "double"))
                return f"{x} += (u32)(({real})({y} & 255) * {self._choose_constant(200)} + ({real})({x} & 63));"
            case "atomic":
                return f"__atomic_store_n(&{self._choose_symbol(_GLOBALS)}, {value}, __ATOMIC_RELAXED);"
            case "assembly":
                return f'__asm__ volatile("" : "+r"({x}) : "i"({self._choose_constant(100)}));'
            case "return":
                return f"if ({self._write_condition()}) goto done;"
            case "buffer":
                alignment = self._choose_with_variation((4, 16, 32, 64, 128), self.variation.constant)
                escape = f"record_buffer(t, {alignment}); " if self.shared_random.random() < 0.5 else ""
                return (
                    f"{{ u32 t[8] __attribute__((aligned({alignment}))); "
                    f"for (u32 j = 0; j < 8; j++) t[j] = {x} = {x} * {constant}u + 1; {escape}{y} += t[{x} >> 29]; }}"
                )
            case "vector":
                lanes = self.shared_random.choice((4, 8, 16))
                elements = ", ".join(str(self._choose_constant(200)) for _ in range(lanes))
                return (
                    f"{{ vector{lanes} v, k = {{{elements}}}; __builtin_memcpy(&v, p, sizeof v); "
                    f"v = (v ^ k) + {x}; __builtin_memcpy(p, &v, sizeof v); }}"
                )
            case "copy":
                return f"__builtin_memmove(p + {self._choose_constant(8)}, p, {4 * self._choose_constant(8)});"
            case "guard":
                return f"{{ Guard<{self._choose_constant(3)}> guard{{{x}}}; {y} += throw_if_zero({value} & 7); }}"
            case "throw":
                return f"if (({value} & 7) == 0) throw {self._choose_symbol(('Error', 'OtherError'))}{{{x}}};"
        raise ValueError(f"unknown statement kind {kind!r}")

    def _write_compound(self, kind: str) -> str:
        variable, count = self.shared_random.choice(_VARIABLES), self.shared_random.randint(1, 3)
        seed = self.shared_random.getrandbits(32)
        match kind:
            case "region":
                return self._write_nested(4, self.shared_random.choice(self.scope.region_seeds))
            case "branch":
                arms = (
                    self._write_nested(count, seed),
                    self._write_nested(count, self.shared_random.choice((seed, seed + 1))),
                )
                return f"if ({self._write_condition()}) {arms[0]} else {arms[1]}"
            case "loop":
                bound = self.shared_random.choice(
                    (f"{self._choose_constant(7)}", f"(p[{self._choose_constant(16)}] & 3)")
                )
                body = self._write_nested(count, suffix=f"{variable} += p[i]; ")
                if self.shared_random.random() < 0.3:
                    return f"{{ u32 i = 0; do {body} while (++i < 8 && (volatile_0++ & 3)); }}"
                return f"for (u32 i = 0; i < {bound}; i++) {body}"
            case "switch":
                arms = []
                for index in range(self.shared_random.randint(3, 4)):
                    # The arms differ from each other in the same way in every member.
                    writer = StatementWriter(
                        seed, Random(seed + index), Variation(0.4, 0.4, 0.1), self.scope, self.depth
                    )
                    suffix = "break; " if self.shared_random.random() < 0.85 else ""
                    arms.append(f"case {index}: {writer._write_nested(min(count, 2), suffix=suffix)}")
                return f"switch ({variable} % 5) {{ {' '.join(arms)} }}"
        error_type = self._choose_symbol(("Error", "OtherError"))
        body = self._write_nested(count, suffix=f"throw_if_zero({variable} & 1); ")
        return f"try {body} catch (const {error_type} &error) {{ {variable} += error.code; }}"
