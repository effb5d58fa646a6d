"""Predicted gains against real links, for seeded random programs and for each rule of the linker."""

import random
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import TARGETS, compile_with_clang, get_target_flags, write_file
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.elf.atoms import diff_atoms, read_atoms
from heuristics.llvm.linking.linker import link_objects
from heuristics.llvm.toolchain import find_toolchain
from heuristics.objectives.size.link_model import LinkSizeModel

pytestmark = pytest.mark.slow

CASES = Path(__file__).parents[2] / "cases" / "link_model"
X86, THUMB, RISCV = TARGETS[0], TARGETS[2], TARGETS[3]
SECTIONS = ["-Oz", "-ffunction-sections", "-fdata-sections"]
CREL = ["-Wa,--crel", "-Wa,--allow-experimental-crel"]
STATIC_LINK = "ld.lld --gc-sections -e main {objects} -o {exe}"
HELPER_COUNT, FILE_COUNT, FLIP_COUNT = 6, 2, 8
# The link model omits padding on these targets: between functions, constants and unwind entries.
PADDING_TOLERANCE = {"x86_64-linux-gnu": 8, "aarch64-linux-gnu": 4, "mipsel-linux-gnu": 4}


def generate_source(generator, file_index):
    """Return a C file in which the macro INLINING<n> gives helper n its attribute."""

    def generate_body(callee_count, length):
        statements = [
            lambda: f"port = port * {generator.randrange(2, 99999)} + a;",
            lambda: f'if (a == {generator.randrange(4)}) text = "{"s" * generator.randrange(1, 40)}";',
            lambda: f"consume{generator.randrange(FILE_COUNT)}(a + {generator.randrange(9)});",
            lambda: f"helper{generator.randrange(callee_count)}({generator.choice('01a')});" if callee_count else "",
        ]
        return " ".join(generator.choice(statements)() for _ in range(length))

    lines = ["extern volatile int port; extern const char *volatile text; void consume0(int), consume1(int);"]
    lines += [
        f"INLINING{index} static void helper{index}(int a) {{ {generate_body(index, generator.randrange(2, 14))} }}"
        for index in range(HELPER_COUNT)
    ]
    calls = " ".join(f"helper{index}({index % 3});" for index in range(HELPER_COUNT))
    lines.append(
        f"__attribute__((noinline)) void consume{file_index}(int a) {{ {calls} {generate_body(HELPER_COUNT, 60)} }}"
    )
    if not file_index:
        lines.append("volatile int port; const char *volatile text; int main(void) { consume0(port); consume1(port); }")
    return "\n".join(lines)


def compile_source(source, flags, inlined):
    attributes = ("always_inline" if index in inlined else "noinline" for index in range(HELPER_COUNT))
    macros = [f"-DINLINING{index}=__attribute__(({name}))" for index, name in enumerate(attributes)]
    return compile_with_clang(*flags, *macros, write_file("x.c", source))


def compare_random_flips(flags, command, seed):
    """Return (predicted, linked) gains along a random walk, which commits each flip."""
    generator, setup = random.Random(seed), read_setup(find_toolchain(), flags)
    sources = [generate_source(generator, index) for index in range(FILE_COUNT)]
    inlined = [set(generator.sample(range(HELPER_COUNT), 3)) for _ in sources]

    def build_object(index):
        data = compile_source(sources[index], flags, inlined[index])
        has_sections = setup.with_function_sections == setup
        return data, read_atoms(
            data if has_sections else compile_source(sources[index], flags + SECTIONS, inlined[index])
        )

    objects, atoms = map(list, zip(*map(build_object, range(FILE_COUNT)), strict=True))
    linked = link_objects(setup, objects, command)
    assert linked.method != "objects"
    link_model, total, gains = LinkSizeModel(atoms, [()] * FILE_COUNT, linked, setup.target), linked.size.total, []
    for _ in range(FLIP_COUNT):
        index = generator.randrange(FILE_COUNT)
        inlined[index] ^= {generator.randrange(HELPER_COUNT)}
        objects[index], new_atoms = build_object(index)
        changes = {index: diff_atoms(atoms[index], new_atoms)}
        new_total = link_objects(setup, objects, command).size.total
        gains.append((link_model.compute_gain(changes), total - new_total))
        link_model.commit(changes)
        atoms[index], total = new_atoms, new_total
    assert sum(bool(linked_gain) for _, linked_gain in gains) >= FLIP_COUNT / 2
    return gains


@pytest.mark.parametrize("is_pic", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_predicted_gains_match_linked_gains(target, is_pic):
    flags = [*get_target_flags(target), *SECTIONS, "-fPIC" if is_pic else "-fno-pic"]
    for predicted, linked in compare_random_flips(flags, None if is_pic else STATIC_LINK, f"{target} {is_pic}"):
        assert predicted == pytest.approx(linked, abs=PADDING_TOLERANCE.get(target, 0))


@pytest.mark.parametrize(
    ("target", "flags", "linker"),
    [
        (THUMB, [*SECTIONS, "-funwind-tables"], "ld.lld --gc-sections"),
        (THUMB, [*SECTIONS, "-funwind-tables"], "ld.lld --gc-sections -T discard.ld"),
        (THUMB, [*SECTIONS, *CREL], "ld.lld -s --gc-sections"),
        (THUMB, ["-Oz"], "ld.lld"),
        (THUMB, SECTIONS, "arm-none-eabi-ld --gc-sections"),
        (RISCV, SECTIONS, "ld.lld --gc-sections --no-relax"),
        (RISCV, [*SECTIONS, "-march=rv32im"], "ld.lld --gc-sections"),
        ("riscv64-unknown-elf", SECTIONS, "ld.lld --gc-sections"),
    ],
)
def test_predicted_gains_follow_the_flags_and_the_link_command(target, flags, linker):
    if not shutil.which(linker.split()[0]):
        pytest.skip(f"{linker.split()[0]} is not installed")
    write_file("discard.ld", "SECTIONS { .text : { *(.text*) } .rodata : { *(.rodata*) } /DISCARD/ : { *(.ARM.ex*) } }")
    command = (
        f"{linker} -e main --defsym=__aeabi_unwind_cpp_pr0=0 --defsym=__aeabi_unwind_cpp_pr1=0 {{objects}} -o {{exe}}"
    )
    gains = compare_random_flips([*get_target_flags(target), *flags, "-fno-pic"], command, seed=0)
    # Without function sections, the atoms come from a second compile, whose code may differ slightly.
    tolerance = 0 if "-ffunction-sections" in flags else 4
    assert [predicted for predicted, _ in gains] == pytest.approx([linked for _, linked in gains], abs=tolerance)


def compare_sources(before, after, flags=(), command=STATIC_LINK, target=X86):
    """Return the predicted and the linked gain of replacing the source `before` with `after`."""
    flags = [*get_target_flags(target), *SECTIONS, "-fno-pic", "-fno-asynchronous-unwind-tables", *flags]
    setup = read_setup(find_toolchain(), flags)
    old, new = (compile_with_clang(*flags, write_file("x.c", source)) for source in (before, after))
    linked = link_objects(setup, [old], command)
    link_model = LinkSizeModel([read_atoms(old)], [()], linked, setup.target)
    predicted = link_model.compute_gain({0: diff_atoms(read_atoms(old), read_atoms(new))})
    return predicted, linked.size.total - link_objects(setup, [new], command).size.total


@pytest.mark.parametrize("target", [X86, THUMB, "i386-linux-gnu", "mips64el-linux-gnuabi64"])
@pytest.mark.parametrize("prefix", ["", "u", "L"])
def test_string_gain_matches_its_length(prefix, target):
    stores = " ".join(f'out = {prefix}"{text}";' for text in ("a", "%s", "z" * 99))
    source = f"const void *volatile out; int main(void) {{ {stores} }}"
    predicted, linked = compare_sources(source % ("\\u0100b" * 32), source % "", target=target)
    assert predicted == linked > 64


SWITCH = "switch (port) { " + " ".join(f"case {n}: port = {n} * port; port += {n}; break;" for n in range(12)) + " }"


@pytest.mark.parametrize("flags", [CREL, ["-fno-unique-section-names"]])
def test_jump_table_is_discarded_with_its_function(flags):
    functions = " ".join(f"void {name}(void) {{ {SWITCH} }}" for name in ("first", "second", "third"))
    source = f"volatile int port; {functions} int main(void) {{ first(); %s third(); }}"
    predicted, linked = compare_sources(source % "second();", source % "", [*flags, "-fno-inline"])
    assert linked > 12 * 8
    assert predicted == pytest.approx(linked, abs=PADDING_TOLERANCE[X86])


@pytest.mark.parametrize(
    ("linker", "is_dropped"),
    [
        ("ld.lld -gc-sections", True),
        ("ld.lld @options", True),
        ("ld.lld --gc-sections --no-gc-sections", False),
        ("ld.lld --gc-sections -u callee", False),
        ("ld.lld --gc-sections -pie --export-dynamic", False),
        ("ld.lld --gc-sections -shared --version-script=version", True),
        ("ld.lld --gc-sections -z nosectionheader", True),
        ("clang -nostdlib -fuse-ld=lld -s -Wl,--no-gc-sections,-z,nosectionheader -Xlinker -gc-sections", True),
    ],
)
def test_link_options_determine_whether_uncalled_function_is_discarded(linker, is_dropped):
    write_file("options", "--gc-sections")
    write_file("version", "{ global: main; local: *; };")
    source = f"static volatile int port; void callee(void) {{ {'port = 1;' * 20} }} int main(void) {{ %s }}"
    command = f"{linker} -e main {{objects}} -o {{exe}}"
    predicted, linked = compare_sources(source % "callee();", source % "", ["-fPIC", "-fno-inline"], command)
    assert (linked > 80) == is_dropped
    assert predicted == pytest.approx(linked, abs=PADDING_TOLERANCE[X86])


def test_a_search_keeps_the_flip_that_drops_a_string_on_thumb():
    flags = [*get_target_flags(THUMB), "-fno-pic"]
    results = hx.search(CASES / "strings.c", decisions="inline", flags=flags, link=STATIC_LINK, jobs=1).results
    assert results["total_before"].item() - results["total_after"].item() > 150


def test_a_hidden_main_is_a_root_of_the_default_link():
    flags = [*SECTIONS, "-fPIC", "-fvisibility=hidden"]
    data = compile_with_clang(*flags, CASES / "hidden_main.c")
    assert {"main", "api"} <= link_objects(read_setup(find_toolchain(), flags), [data]).defined_symbols
