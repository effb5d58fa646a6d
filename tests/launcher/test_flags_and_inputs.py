"""Flags and inputs that clang treats differently when it compiles bitcode, or that a search drops."""

import json
import resource
import shutil
from functools import partial
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    compile_with_clang,
    create_constant_model,
    get_output,
    get_target_flags,
    run_heuristics,
    run_launcher,
    run_process,
    write_file,
)
from heuristics.inputs.loader import read_inputs
from heuristics.llvm.driver.arguments import expand_response_files, split_command
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.driver.commands import read_compilation
from heuristics.llvm.driver.stored_flags import list_differing_flags
from heuristics.llvm.toolchain import find_toolchain

pytestmark = pytest.mark.slow

CONTRACTION = """
double fuse(double a, double b, double c) {
#pragma clang fp contract(off)
    double product = a * b;
    return product + c;
}
"""
ATOMIC = "int increment(_Atomic int *counter) { return ++*counter; }"
THUMB = get_target_flags("thumbv7em-none-eabi")


@pytest.mark.parametrize(
    ("text", "flags", "tested_flags"),
    [
        (CONTRACTION, ["-mfma"], "-ffp-contract=fast"),
        (CONTRACTION, get_target_flags("aarch64-linux-gnu"), "-ffp-contract=fast"),
        (ATOMIC, THUMB, "-mthread-model single"),
        (CONTRACTION, THUMB, "-ffast-math"),
        ("struct S { int a[40]; }; void copy(struct S *a, struct S *b) { *a = *b; }", THUMB, "-meabi gnu"),
    ],
    ids=["contraction on x86-64", "contraction on AArch64", "thread model", "finite math", "EABI"],
)
def test_stock_obeys_a_flag_as_clang_does(text, flags, tested_flags):
    arguments = ["-Oz", *flags, write_file("x.c", text)]
    expected = compile_with_clang(*tested_flags.split(), *arguments)
    assert run_launcher(["--stock"], *tested_flags.split(), *arguments)[0] == expected != compile_with_clang(*arguments)


@pytest.mark.parametrize("level", ["-Os", "-Oz"])
def test_ir_without_size_attributes_is_optimised_as_clang_does(level):
    """rustc emits `main` without `optsize` or `minsize`."""
    flags = ["-O2", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    get_output("clang", *flags, write_file("x.c", LIBRARY), "-o", "x.bc")
    assert run_launcher(["--stock"], level, "x.bc")[0] == compile_with_clang(level, "x.bc")


INCLUDES = {
    "module": r'__asm__(".section .rodata\n.globl blob\nblob: .incbin \"blob.bin\"\n.text");',
    "function": r'void pad(void) { __asm__(".include \"pad.s\""); } const char *text = ".include \"pad.s\"";',
    "working directory": r'__asm__(".section .rodata\n.incbin \"local.bin\"\n.text");',
}


@pytest.mark.parametrize("assembly", INCLUDES.values(), ids=INCLUDES)
def test_inline_assembly_finds_its_files(assembly, monkeypatch):
    for name, text in {"my $assets/blob.bin": "abc", "my $assets/pad.s": "nop\n", "local.bin": "de"}.items():
        write_file(Path("project", name), text)
    arguments = ["-Oz", "-Imy $assets", Path(write_file("project/x.c", LIBRARY + assembly)).name]
    database = [{"directory": ".", "file": "x.c", "arguments": ["clang", "-c", *arguments]}]
    write_file("project/compile_commands.json", json.dumps(database))
    result = hx.search("project", "run", decisions="inline", jobs=1).results.iloc[0]
    assert result.total_after < result.total_before
    monkeypatch.chdir("project")
    assert run_launcher(["--stock"], *arguments) == (compile_with_clang(*arguments), "")


@pytest.mark.parametrize(
    "flags",
    [
        "-fstack-usage",
        "-ftime-trace -fverbose-asm -grecord-gcc-switches",
        "-save-temps",
        "-fno-strength-reduce -finline-limit=9 --param max-unroll-times=2 -w",
    ],
)
def test_a_replay_accepts_the_flags_that_the_search_drops(flags, completed_run):
    entry = completed_run.manifest["inputs"][0]
    source = write_file("library.c", LIBRARY)
    run_launcher(["--replay", completed_run.directory], *entry["flags"], source)
    expected = get_output("llvm-nm", "-S", "ours.o")
    assert run_launcher(["--replay", completed_run.directory], *entry["flags"], *flags.split(), source)[1] == ""
    assert get_output("llvm-nm", "-S", "ours.o") == expected


def test_stack_usage_describes_the_object_that_is_kept():
    arguments = ["-Oz", "-fstack-usage", write_file("x.c", LIBRARY)]
    compile_with_clang(*arguments)
    run_launcher(["--stock"], *arguments)
    assert Path("ours.su").read_text() == Path("clang.su").read_text()
    create_constant_model("inline").save("model.json")
    run_launcher(["--model", "model.json"], *arguments)
    assert ":mix" in Path("clang.su").read_text() and ":mix" not in Path("ours.su").read_text()


@pytest.mark.parametrize(
    ("searched_flags", "replayed_flags", "is_same"),
    [
        ("-fPIC -fno-pic", "-fno-pic", True),
        ("-fPIC -fno-PIC", "-fno-pie", True),
        ("-fPIC -fpie", "-fpie", True),
        ("-target armv7-none-eabi -marm -mthumb", "--target=armv7-none-eabi -mthumb", True),
        ("-fstack-protector-all -fno-stack-protector", "-fno-stack-protector", True),
        ("-fno-pic -fPIC", "-fPIC -fno-pic", False),
        ("-meabi gnu", "-meabi 5", False),
        ("-frandom-seed=1 -DA", "-frandom-seed=2 -g -fcolor-diagnostics -no-canonical-prefixes", True),
    ],
)
def test_replay_compares_only_last_flag_of_each_setting(searched_flags, replayed_flags, is_same):
    setup = read_setup(find_toolchain(), ["-Oz", *replayed_flags.split()])
    assert (list_differing_flags(setup, ["-Oz", *searched_flags.split()]) == []) == is_same


def test_a_compile_fits_in_a_gigabyte_of_address_space():
    limit_memory = partial(resource.setrlimit, resource.RLIMIT_AS, (1_000_000 << 10,) * 2)
    process = run_heuristics(
        "cc", "--strict", "clang", "-Oz", "-c", write_file("x.c", LIBRARY), preexec_fn=limit_memory
    )
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("text", [r'-DA="\"\`x\` \$y \n \\"', r"""'a\b "c"' d\ e '' "f'g"h""", "a \\\n b\\\nc"])
def test_a_command_is_split_as_the_shell_does(text):
    assert split_command(text) == get_output("sh", "-c", rf"printf '%s\0' {text}").split("\0")[:-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_response_file_is_split_as_clang_does(encoding):
    Path("flags.rsp").write_text(r"""-DA="\`é\n" '-DB=\'b\' c'""" + '\r\n\t-DC=d\\ e "-DD=f', encoding=encoding)
    args = list(expand_response_files(["@flags.rsp"], Path()))
    actual, expected = (
        read_compilation("clang", [*flags, "-c", write_file("x.c", "")]) for flags in (args, ["@flags.rsp"])
    )
    assert actual == expected


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmakes_escapes_are_removed_from_its_database():
    write_file("a.c", "")
    targets = r"add_library(a a.c)" + "\n" + r'target_compile_definitions(a PRIVATE "TEXT=\"`x` \$y\"")'
    write_file("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.20)\nproject(a C)\n{targets}\n")
    run_process("cmake", "-Bbuild", "-DCMAKE_C_COMPILER=clang", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", check=True)
    assert '-DTEXT="`x` $y"' in read_inputs("build")[0].sources[0].flags
