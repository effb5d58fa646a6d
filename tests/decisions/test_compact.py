"""The kind `compact` shrinks a linked program, which runs, unwinds and is debugged as before."""

import re
import shutil
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

import heuristics as hx
from harness import get_output, write_file
from heuristics.llvm.elf.reader import Elf
from lto_links import (
    compile_inputs,
    get_forcing_options,
    link_plain,
    link_with_launcher,
    read_loaded_sections,
    read_symbols,
)

CASE = Path(__file__).parents[1] / "cases" / "compact"
POOL = "OUTLINED_FUNCTION_pool"
AARCH64_FLAGS = ("--no-default-config", "--target=aarch64-linux-gnu", "--gcc-toolchain=/usr", "--sysroot=/")
FUNCTIONS = "volatile int sink;\n" + "".join(
    f"__attribute__((noinline)) int f{i}(int x) {{ sink = x * 77777; sink = x ^ 987654; sink = x + 424242; "
    f"return x + {i}; }}\n"
    for i in range(8)
)
MAIN = f'int main(void) {{ return printf("%d", {" + ".join(f"f{i}(sink)" for i in range(8))}) < 0; }}\n'


def link_case(*flags, link_flags=(), target="x86_64"):
    get_output("clang++", "-Oz", "-flto", *flags, "-c", CASE / "program.cpp")
    get_output("clang++", "-O1", *flags, "-c", CASE / "tracer.cpp")
    arguments = "--driver-mode=g++", *flags, "program.o", "tracer.o", "-Wl,--gc-sections", *link_flags
    return link_plain(*arguments), link_with_launcher(get_forcing_options("compact", target=target), *arguments)


def link_functions(*link_flags, source=FUNCTIONS + MAIN, flags=(), target="x86_64"):
    arguments = *compile_inputs("-flto", *flags, main=source), *flags, *link_flags
    return link_plain(*arguments), link_with_launcher(get_forcing_options("compact", target=target), *arguments)


def count_unwind_entries(path):
    with Path(path).open("rb") as file:
        return sum(isinstance(entry, FDE) for entry in ELFFile(file).get_dwarf_info().EH_CFI_entries())


def read_addresses(path):
    return {symbol.name: symbol.value for symbol in Elf(Path(path).read_bytes()).symbols}


def disassemble(path, *options):
    return get_output("llvm-objdump", "-d", "--no-show-raw-insn", *options, path)


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-g",),
        ("-fno-omit-frame-pointer",),
        ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-gdwarf-4"),
        ("-fno-pic", "-Wno-unused-command-line-argument", "-no-pie"),
        ("-fPIC", "-fstack-protector-all", "-fcf-protection=full"),
    ],
    ids=" ".join,
)
def test_program_runs_and_unwinds_from_every_instruction(flags):
    plain, ours = link_case(*flags)
    # LLVM's own tables miss a push outside a shrink-wrapped frame, so the plain program is not traced.
    assert get_output(f"./{ours}", "trace") == get_output(f"./{plain}")
    assert POOL in read_symbols(ours)
    assert count_unwind_entries(ours) < count_unwind_entries(plain) - 30
    assert Elf(Path(ours).read_bytes()).size.code < 0.9 * Elf(Path(plain).read_bytes()).size.code


def test_shared_library_keeps_its_sequences_of_dynamic_tls():
    plain, ours = link_case("-fPIC", link_flags=["-shared"])
    write_file("empty.c", "")
    for name in (plain, ours):
        get_output("clang++", "-x", "c", "empty.c", "-x", "none", f"./{name}", "-o", f"{name}-host")
    assert get_output(f"./{ours}-host") == get_output(f"./{plain}-host")
    assert POOL in read_symbols(ours)
    assert "tls_get_addr" in disassemble(ours)
    assert "tls_get_addr" not in disassemble(ours, f"--disassemble-symbols={POOL}")


@pytest.mark.skipif(not Path("/usr/aarch64-linux-gnu/include/c++").exists(), reason="needs libstdc++ for AArch64")
@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-user")
def test_exceptions_pass_through_shared_unwind_entries_on_aarch64():
    plain, ours = link_case(*AARCH64_FLAGS, target="aarch64")
    assert len({get_output("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", name) for name in (plain, ours)}) == 1
    assert count_unwind_entries(ours) < count_unwind_entries(plain) - 30


def test_long_jumps_to_one_block_share_a_relay():
    plain, ours = link_case()
    counts = [len(re.findall(r": 0f 8.( ..){4}\s+j", get_output("llvm-objdump", "-d", name))) for name in (plain, ours)]
    assert counts[1] < counts[0] / 2


def test_debug_information_changes_no_code_and_names_the_same_lines():
    code = disassemble(link_case()[1]).partition("Disassembly")[2]
    plain, ours = link_case("-g")
    assert disassemble(ours).partition("Disassembly")[2] == code
    get_output("llvm-dwarfdump", "--verify", ours)
    symbol = "_Z13pass_through3lll"
    outputs = [get_output("llvm-symbolizer", "-e", name, hex(read_addresses(name)[symbol])) for name in (plain, ours)]
    assert outputs[0] == outputs[1]
    assert "program.cpp" in outputs[0]


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gdwarf-5"])
def test_debugger_shows_a_variable_before_and_below_a_fragment(flag):
    callee = "__attribute__((noinline)) void g(int x, int y) { sink += x + y; }\n"
    source = FUNCTIONS.replace("\n", f"\n{callee}", 1).replace("{ sink =", "{ g(sink + 70001, sink + 80001); sink =")
    _, ours = link_functions(source=source + MAIN.replace("(sink)", "((sink = 42, sink))"), flags=[flag])
    commands = "break f3", "run", "break g", "continue", "backtrace"
    output = get_output("gdb", "-batch", "-nx", *(f"-ex={command}" for command in commands), ours)
    assert POOL in disassemble(ours, "--disassemble-symbols=f3")
    assert re.findall(r"f3 \(x=(?:x@entry=)?(.*?)\)", output) == ["42", "42"]


def test_code_in_a_loop_is_not_moved():
    loops = "{ while (sink < x) for (int i = sink; i--;) { int x = sink; sink ="
    source = FUNCTIONS.replace("{ sink =", loops).replace("return", "} return")
    assert disassemble(link_functions()[1]).count("$0x12fd1") < 4  # 77777
    assert disassemble(link_functions(source=source + MAIN)[1]).count("$0x12fd1") == 8


def test_symbol_ordering_file_is_obeyed():
    names = [f"f{i}" for i in (5, 2, 7, 0)]
    _, ours = link_functions("-rdynamic", f"-Wl,--symbol-ordering-file={write_file('order.txt', '\n'.join(names))}")
    assert all(first < second for first, second in pairwise(map(read_addresses(ours).get, names)))


def test_order_of_a_linker_script_is_obeyed():
    script = write_file("order.ld", "SECTIONS { .text : { *(.text.f5) *(.text.f2) *(.text .text.*) } }")
    addresses = read_addresses(link_functions(f"-Wl,-T,{script}")[1])
    assert addresses["f5"] < addresses["f2"] < addresses["f0"]


def test_discarded_function_stays_discarded():
    native = compile_inputs(
        "-ffunction-sections", native="int unused(void); int also_unused(void) { return unused(); }"
    )
    source = FUNCTIONS + "int missing(void); int unused(void) { return missing() + f1(sink); }\n" + MAIN
    _, ours = link_functions(*native, "-Wl,--gc-sections", source=source)
    assert read_symbols(ours).keys() & {POOL, "unused"} == {POOL}


def test_identical_functions_are_still_folded():
    _, ours = link_functions("-Wl,--icf=all", source=(FUNCTIONS + MAIN).replace("x + 7;", "x + 6;"))
    addresses = read_addresses(ours)
    assert POOL in addresses
    assert addresses["f6"] == addresses["f7"]


@pytest.mark.parametrize(
    "flag", ["-mfunction-return=thunk-extern", "-mharden-sls=all", "-fzero-call-used-regs=used", "-mretpoline"]
)
def test_hardened_code_is_not_moved(flag):
    thunk = 'asm(".globl __x86_return_thunk; __x86_return_thunk: ret");'
    objects = *compile_inputs("-flto", flag, main=FUNCTIONS + MAIN), *compile_inputs(thunk=thunk)
    assert POOL not in read_symbols(link_with_launcher(get_forcing_options("compact"), *objects))


def test_stack_probe_follows_its_allocation():
    source = FUNCTIONS.replace("{ sink =", '{ char buffer[10000]; printf("%p", buffer); sink =') + MAIN
    _, ours = link_functions(source=source, flags=["-fstack-clash-protection", "-fno-omit-frame-pointer"])
    assert POOL in read_symbols(ours)
    assert re.findall(r"subq\t\$0x1000, %rsp.*\n.*?\t(.*)", disassemble(ours)) == ["movq\t$0x0, (%rsp)"] * 16


def test_function_may_be_named_like_an_instruction_prefix():
    callee = '__attribute__((noinline)) static void lock(void) { printf("%d ", sink); }\n'
    source = FUNCTIONS.replace("\n", f"\n{callee}", 1).replace(
        "{ sink =", "{ sink = 7; lock(); sink = 5; lock(); sink ="
    )
    plain, ours = link_functions(source=source + MAIN)
    assert POOL in read_symbols(ours)
    assert get_output(f"./{ours}") == get_output(f"./{plain}")


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ('void g(void) { asm(".nops 7"); }', ()),
        (r'void g(void) { asm("1: nop\n.if . - 1b\nnop\n.endif"); }', ()),
        (r'int x; asm(".pushsection .text.boot\n.code32\nnop\n.popsection");', ()),
        ("int x;", ("-Wl,-mllvm,-x86-asm-syntax=intel",)),
        ("int x0(void) { return sink; } __attribute__((used)) int g(void) { return x0() + 1; }", AARCH64_FLAGS),
    ],
    ids=["nops", "if", "code32", "intel", "register"],
)
def test_program_is_unchanged_if_its_assembly_is_not_equivalent(text, flags):
    source, target = f"{FUNCTIONS}{MAIN}__attribute__((used, noinline)) {text}", "x86_64"
    if flags == AARCH64_FLAGS:
        flags, target = (*flags, "-nostdlib", "-shared", "-fPIC"), "aarch64"
    plain, ours = link_functions("-w", source=source, flags=flags, target=target)
    assert read_loaded_sections(ours) == read_loaded_sections(plain)


def test_inline_assembly_and_aligned_code_do_not_prevent_compaction():
    other = 'asm(".pushsection .rodata; .byte 1; .popsection");' + "".join(
        f'__attribute__((used)) void g{i}(volatile int *p) {{ asm("{"nop;" * i}"); while (*p) p[1] = 0; }}'
        for i in range(16)
    )
    assert POOL in read_symbols(link_functions(*compile_inputs("-flto", "-O2", other=other))[1])


@pytest.mark.parametrize("flags", [("-gdwarf-2",), ("-gdwarf-5", "-gdwarf64")], ids=" ".join)
def test_line_table_has_the_format_of_the_units(flags):
    other = compile_inputs("-flto", *flags, other="__attribute__((used)) int g(void) { return 1; }")
    plain, ours = link_functions(*other, flags=flags)
    tables = [get_output("llvm-dwarfdump", "--debug-line", name) for name in (plain, ours)]
    assert POOL in read_symbols(ours)
    assert len({frozenset(re.findall(r"(?:format|version): .*", table)) for table in tables}) == 1


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("is_relative", [False, True], ids=["two absolute directories", "one relative directory"])
def test_units_with_equal_file_names_keep_their_paths_and_lines(flag, is_relative):
    functions = FUNCTIONS.splitlines(keepends=True)[1:]
    sources = {
        "first": "volatile int sink;\n" + "".join(functions[:4]),
        "second": "extern volatile int sink;\n" + "".join(f"int f{i}(int);\n" for i in range(4)),
    }
    sources["second"] += "int printf(const char *, ...);\n" + "".join(functions[4:]) + MAIN
    for name, source in sources.items():
        Path(name).mkdir()
        path, output = write_file(f"{name}/unit.c", source), Path(f"{name}.o").resolve()
        arguments = ("-fdebug-compilation-dir=répertoire", path) if is_relative else ("unit.c",)
        with chdir("." if is_relative else name):
            get_output("clang", "-Oz", "-flto", flag, "-c", *arguments, "-o", output)
    ours = link_with_launcher(get_forcing_options("compact"), "first.o", "second.o")
    assert POOL in read_symbols(ours)
    for function, name, line in (("f1", "first", 3), ("f6", "second", 9)):
        address = hex(read_addresses(ours)[function])
        expected = f"{Path('répertoire' if is_relative else Path.cwd(), name, 'unit.c')}:{line}"
        assert get_output("llvm-addr2line", "-e", ours, address).strip() == expected
        command = f"-ex=info line *{address}"
        output = get_output("gdb", "-batch", "-nx", "-ex=set filename-display absolute", command, ours)
        assert re.search(rf'Line {line} of ".*{name}/unit.c"', output)


def test_search_predicts_the_linked_saving():
    run = hx.search("samples/json", "run", flags=["-flto"], decisions="compact")
    saved_bytes = (run.results["total_before"] - run.results["total_after"]).item()
    assert saved_bytes > 500
    assert run.trials["gain"].iloc[-1] == pytest.approx(saved_bytes, abs=16)
