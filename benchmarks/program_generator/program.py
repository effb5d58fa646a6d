"""Generating the source of one program from a seed."""

from pathlib import Path
from random import Random
from typing import NamedTuple

from program_generator import statements
from program_generator.library import write_library
from program_generator.sequences import SEQUENCE_DECLARATIONS, write_sequences
from program_generator.signatures import TYPE_DEFINITIONS, choose_signature
from program_generator.statements import Scope, StatementWriter, Variation
from program_generator.tables import TABLE_DECLARATIONS, write_tables
from program_generator.targets import Target, choose_flags, choose_target

DRIVER = Path(__file__).with_name("driver.c")
TAIL_CALL_COUNT = 100_000

_DECLARATIONS = """\
void record(u32), record_text(const char *), record_buffer(u32 *, u32), print_checksum(const char *);
u32 external_0(u32, u32), external_1(u32, u32), external_2(u32, u32), external_3(u32, u32), overridden(u32, u32);
u32 dispatch(u32 *, u32);
void run_families(void), run_tail_loop(void);
extern u32 (*const states[4])(u32 *, u32);
__attribute__((weak)) void undefined_hook_0(void), undefined_hook_1(void), undefined_hook_2(void), defined_hook(void);
"""
_VARIABLES = """\
u32 global_0 = 1, global_1, memory[16] = {9, 80, 700, 6000, 50000, 400000, 3000000, 4000000000};
static u32 local_0 = 2, local_1;
__thread u32 thread_0 = 3, thread_1;
static __thread u32 thread_2 = 4;
volatile u32 volatile_0;
static void record_state(const char *label) {
    for (u32 i = 0; i < 16; i++) record(memory[i] += i * 2654435761u);
    record(global_0 + 3 * global_1 + 5 * local_0 + 7 * local_1 + 11 * thread_0 + 13 * thread_1 + 17 * thread_2);
    print_checksum(label);
}
"""
_CXX_DEFINITIONS = """\
struct Error { u32 code; };
struct OtherError { u32 code; };
template <int N> struct Guard { u32 value; ~Guard() { record(value + N); } };
inline u32 throw_if_zero(u32 value) { if (!value) throw Error{7}; return value; }
"""
_HANDLERS = "catch (Error &error) { record(error.code); } catch (...) { record(1); }"
_VARIATIONS = (
    Variation(),
    Variation(0.1),
    Variation(0.5),
    Variation(0, 0.7),
    Variation(0.1, 0.4),
    Variation(0.1, 0.2, 0.2),
)
_ATTRIBUTES = (
    *("noinline", "noinline", "noinline", "cold", "hot", "nomerge", "used", "minsize", "aligned(64)", "flatten"),
    *('section(".text.custom")', "no_stack_protector", "disable_tail_calls", "no_builtin", "optnone"),
)
_LINKAGES = (
    *("", "", "static", "static", "static", "static inline", "extern inline", "__attribute__((weak))"),
    *('__attribute__((visibility("hidden")))', '__attribute__((visibility("protected")))'),
)
_REWRITE_WRITERS = {"narrow": (TABLE_DECLARATIONS, write_tables), "roll": (SEQUENCE_DECLARATIONS, write_sequences)}
_TAIL_CALLS = (
    "return dispatch(p, count - 1);",
    "return dispatch(p, count - 1);",
    "return dispatch_locally(p, count - 1);",
    "a = dispatch(p, count - 1); if (a) return a; return 0;",
    "a = dispatch_locally(p, count - 1); if (a) return a; return 0;",
    "if (count < 2) return a; return states[(count - 1) & 3](p, count - 1);",
)


class Program(NamedTuple):
    """One source file, to be linked with DRIVER.

    It prints a line for each family of functions, then `end_of_families`, then the result of a loop of tail calls.
    """

    target: Target
    flags: tuple[str, ...]
    file_name: str
    source: str


def generate_program(seed: int) -> Program:
    random = Random(seed)
    target = choose_target(random)
    flags = choose_flags(random, target)
    writer = _Writer(random, target)
    if (rewrite_random := Random(f"rewrites {seed}")).random() < 0.4:
        for kind in _REWRITE_WRITERS:
            writer.add_rewrite_tests(kind, rewrite_random, 2)
    writer.add_families()
    return Program(target, flags, "program.cpp" if target.is_cxx else "program.c", writer.write_file())


def generate_rewrite_program(kind: str, seed: int, target: Target, flags: tuple[str, ...], count: int) -> Program:
    """Return a program with only `count` tests of `kind`, which is `narrow` or `roll`."""
    (writer := _Writer(random := Random(seed), target)).add_rewrite_tests(kind, random, count)
    return Program(target, flags, "program.cpp" if target.is_cxx else "program.c", writer.write_file())


class _Writer:
    def __init__(self, random: Random, target: Target) -> None:
        self.random, self.target = random, target
        kinds = (*statements.STRAIGHT_LINE, *statements.CONTROL_FLOW, *statements.STACK)
        region_seeds = [random.getrandbits(32) for _ in range(2)]
        self.scope = Scope(kinds, statements.EXTERNAL_CALLEES, region_seeds, target.architecture != "x86_64")
        self.definitions: list[str] = []
        self.tests: list[str] = []
        self.has_tail_loop = False

    def add_rewrite_tests(self, kind: str, random: Random, count: int) -> None:
        declarations, write_test = _REWRITE_WRITERS[kind]
        self.definitions.append(declarations)
        for name in (f"{kind}{index}" for index in range(count)):
            definitions, test = write_test(random, name)
            self.definitions.append(definitions)
            self.tests.append(f'    {test} record_state("{name}");\n')

    def add_families(self) -> None:
        self._add_callees()
        if not self.target.is_cxx and self.random.random() < 0.25:
            definitions, tests = write_library(self.random)
            self.definitions.append(definitions)
            self.tests.append(f'{tests}    record_state("library");\n')
        self.has_tail_loop = self.target.has_tail_calls and self.random.random() < 0.4
        for index in range(1 if self.has_tail_loop else 2):
            self._add_family(f"family{index}")

    def write_file(self) -> str:
        is_cxx, has_tail_loop = self.target.is_cxx, self.has_tail_loop
        declarations = f'extern "C" {{\n{_DECLARATIONS}}}\n{_CXX_DEFINITIONS}' if is_cxx else _DECLARATIONS
        tail_loop = self._write_tail_loop() if has_tail_loop else "u32 (*const states[4])(u32 *, u32) = {0};\n"
        tail_test = f'record(dispatch(memory, {TAIL_CALL_COUNT})); record_state("tail_loop");' * has_tail_loop
        entry_points = (
            f"void run_families(void) {{\n{''.join(self.tests)}}}\nvoid run_tail_loop(void) {{ {tail_test} }}\n"
        )
        return "\n".join((TYPE_DEFINITIONS + declarations + _VARIABLES, *self.definitions, tail_loop, entry_points))

    def _write_bodies(self, member_count: int, statement_count: int, scope: Scope) -> list[str]:
        seed, variation = self.random.getrandbits(32), self.random.choice(_VARIATIONS)
        writers = [StatementWriter(seed, self.random, variation, scope) for _ in range(member_count)]
        return [writer.write_block(statement_count) for writer in writers]

    def _choose_specifiers(self, member_count: int) -> list[str]:
        """Choose the linkage and attributes of each member. Most members have those of the family."""

        def choose_attribute() -> str:
            attribute = self.random.choice((*_ATTRIBUTES, *self.target.attributes))
            return f"__attribute__(({attribute})) " if self.random.random() < 0.5 else ""

        attribute, linkage = choose_attribute(), self.random.choice(_LINKAGES)
        return [
            (attribute if self.random.random() < 0.8 else choose_attribute())
            + (linkage if self.random.random() < 0.6 else self.random.choice(_LINKAGES))
            for _ in range(member_count)
        ]

    def _add_callees(self) -> None:
        """Add small functions for later ones to call. The driver's `overridden` replaces the weak definition."""
        kinds = (*statements.ARITHMETIC, *self.random.choice(((), ("buffer",) * 4, ("call", "global", "hook"))))
        bodies = self._write_bodies(3, self.random.randint(1, 3), self.scope._replace(statement_kinds=kinds))
        names = ["callee_0", "callee_1", "overridden"][: self.random.choice((2, 2, 3))]
        specifiers = [self.random.choice(("static", specifier)) for specifier in self._choose_specifiers(2)]
        for name, specifier, body in zip(names, (*specifiers, "__attribute__((weak))"), bodies, strict=False):
            prologue = "    u32 c = 1, *p = memory; u64 w = b;\n"
            self.definitions.append(
                f"{specifier} u32 {name}(u32 a, u32 b) {{\n{prologue}{body}    return a + b + c;\n}}\n"
            )
        self.scope = self.scope._replace(callees=(*self.scope.callees, *names, *names))

    def _add_family(self, family: str) -> None:
        random, scope, is_cxx = self.random, self.scope, self.target.is_cxx
        convention = f"__attribute__(({random.choice(self.target.conventions)})) " if random.random() < 0.15 else ""
        if convention:
            # Plain clang clobbers a preserved register when it realigns the stack under some conventions.
            kinds = [kind for kind in scope.statement_kinds if kind not in statements.STACK]
            scope = scope._replace(statement_kinds=kinds, callees=statements.EXTERNAL_CALLEES)
        elif is_cxx:
            scope = scope._replace(statement_kinds=(*scope.statement_kinds, *statements.EXCEPTIONS * 2))
        signature = choose_signature(random, has_convention=bool(convention))
        bodies = self._write_bodies(random.choice((2, 2, 3)), random.randint(3, 6), scope)
        bodies = [f"{{\n{signature.write_prologue()}{body}{signature.write_epilogue()}}}\n" for body in bodies]
        names = []
        if is_cxx and random.random() < 0.5:
            body = bodies.pop().replace("done:\n", "done:\n    a += (T)b + N;\n")
            self.definitions.append(
                f"template <class T, u32 N> {convention}{signature.write_declarator(family)} {body}"
            )
            names += (f"{family}<{arguments}>" for arguments in random.sample(("int, 1", "u32, 1", "char, 900"), 2))
        for index, (specifier, body) in enumerate(zip(self._choose_specifiers(len(bodies)), bodies, strict=True)):
            names.append(name := f"{family}_{index}")
            self.definitions.append(f"{convention}{specifier} {signature.write_declarator(name)} {body}")
            if not is_cxx and random.random() < 0.12:
                names.append(f"{name}_alias")
                self.definitions.append(f'extern __typeof__({name}) {name}_alias __attribute__((alias("{name}")));\n')
        lines = []
        if random.random() < 0.35:
            lines.append(f"__typeof__(&{names[0]}) volatile pointers[] = {{{', '.join(names)}}};")
            lines += (f"record(pointers[{index}] == pointers[{index - 1}]);" for index in range(1, len(names)))
            names.append(f"pointers[i % {len(names)}]")
        calls = [signature.write_call(name, random) for name in (*names, random.choice(names))]
        lines += (f"try {{ {call} }} {_HANDLERS}" if is_cxx else call for call in calls)
        body = "".join(f"    {line}\n" for line in lines)
        self.definitions.append(f"void test_{family}(u32 *p, u32 i) {{\n{body}}}\n")
        self.tests.append(
            f"    for (volatile u32 i = 0; i < 24; i = i + 1) {{\n"
            f"        memory[i & 15] += i * 2654435761u;\n        test_{family}(memory, i);\n    }}\n"
            f'    record_state("{family}");\n'
        )

    def _write_tail_loop(self) -> str:
        """Return a state machine whose states each tail-call the next, directly or through a dispatcher."""
        kinds = (*statements.ARITHMETIC, "call", "global")
        bodies = self._write_bodies(3, self.random.randint(3, 7), self.scope._replace(statement_kinds=kinds))
        tail_call = self.random.choice(_TAIL_CALLS)
        parts = ["static u32 dispatch_locally(u32 *p, u32 n) { return n ? states[n & 3](p, n) : p[0]; }\n"]
        for index, body in enumerate(bodies):
            parts.append(
                f"{self.random.choice(('', 'static '))}u32 state_{index}(u32 *p, u32 count) {{\n"
                f"    u32 a = p[0], b = p[1], c = count; u64 w = 5;\n{body}"
                f"    p[0] += a ^ b ^ c;\n    {tail_call}\n}}\n"
            )
        return "".join(parts) + "u32 (*const states[4])(u32 *, u32) = {state_0, state_1, state_2, state_1};\n"
