"""Files produced by other compilers and editors, as inputs to a real search or evaluation."""

import json
import os
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import LIBRARY, MAIN, compile_with_clang, get_output, get_total_size, write_file
from heuristics.errors import CompileError
from heuristics.inputs.bitcode_header import read_bitcode_header
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.validation import read_source
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain

pytestmark = pytest.mark.slow

SEARCH_SETTINGS = {"decisions": "inline", "link": "objects", "budget": 10, "jobs": 1}
UNOPTIMISED = ("-Oz", "-fPIC", "-Xclang", "-disable-llvm-passes")


def read_validated(name, *flags):
    (source,) = read_inputs(name, flags)[0].sources
    return read_source(source, read_setup(find_toolchain(), source.flags))


def compile_to_ir(name, *flags, compiler="clang"):
    mode = "-S" if name.endswith(".ll") else "-c"
    get_output(compiler, *flags, mode, "-emit-llvm", write_file("aarch64-linux-gnu.c", LIBRARY), "-o", name)
    return name


def raise_producer_version(name):
    """Set the first digit of the producer's version in the bitcode file `name` to 9."""
    data = Path(name).read_bytes()
    digit_offset = 96 + 27 + 5 + 6 + 6 * len("LLVM")  # the header, an abbreviation, and the string's tag and length
    header = int.from_bytes(data[:32], "little") & ~(63 << digit_offset) | (52 + 9) << digit_offset
    Path(name).write_bytes(header.to_bytes(32, "little") + data[32:])
    assert "op4=57" in get_output("llvm-bcanalyzer", "-dump", name).splitlines()[1]
    return name


def test_gcc_database_baseline_matches_clang_despite_gcc_flags_and_missing_file(capsys):
    flags = "-Os -Werror -Wlogical-op -fconserve-stack -fno-tree-loop-distribute-patterns -fstack-usage --param=a=0"
    names = [write_file("one/x.c", LIBRARY), write_file("two/x.c", MAIN), "generated.c"]
    entries = [{"directory": ".", "file": name, "command": f"/usr/bin/cc {flags} -c {name}"} for name in names]
    run = hx.search(write_file("compile_commands.json", json.dumps(entries)), **SEARCH_SETTINGS)
    expected = sum(compile_with_clang("-Os", name) and get_total_size("clang.o") for name in names[:2])
    assert run.results["total_before"].item() == expected
    assert set(run.trials["module"]) == {"one/x.c", "two/x.c"}
    assert "generated.c does not exist (a generated source needs a build first)" in capsys.readouterr().err


def test_names_and_contents_need_not_be_utf_8():
    os.mkdir(directory := os.fsdecode(b"d\xe9j\xe0"))
    path = Path(directory, os.fsdecode(b"caf\xe9.c"))
    path.write_bytes(b'const char text[] = "\xe9\xe8"; /* \xff */\r\n' + LIBRARY.encode())
    results = (run := hx.search(directory, **SEARCH_SETTINGS)).results.loc[r"d\xe9j\xe0"]
    compile_with_clang("-Oz", "-fPIC", "-ffunction-sections", "-fdata-sections", "-w", path)
    assert results["total_after"] < results["total_before"] == get_total_size("clang.o")
    assert set(run.branch_points["module"]) == {r"caf\xe9.c"}


def compile_with_older_clang():
    older_clang = next(filter(shutil.which, (f"clang-{major}" for major in range(13, 22))), None)
    return compile_to_ir("old.bc", *UNOPTIMISED, compiler=older_clang or pytest.skip("no older clang is installed"))


def compile_with_rustc():
    if not shutil.which("rustc"):
        pytest.skip("rustc is not installed")
    code = '#[no_mangle] pub extern "C" fn f(n: u32) -> u32 { (0..n).map(|x| x ^ n).collect::<Vec<_>>()[7] }'
    get_output("rustc", "--crate-type=lib", "-Copt-level=z", "--emit=llvm-bc", write_file("rust.rs", code))
    version = get_output("rustc", "-vV").split("LLVM version: ")[1].strip()
    assert read_bitcode_header(Path("rust.bc").read_bytes()).llvm_version == version
    if int(version.split(".")[0]) > find_toolchain().major_version:
        pytest.skip(f"rustc is built on LLVM {version}")
    return "rust.bc"


def compile_to_optimised_text():
    return compile_to_ir("optimised.ll", "-O2", "-fPIC")


@pytest.mark.parametrize("create_ir", [compile_with_older_clang, compile_with_rustc, compile_to_optimised_text])
def test_baseline_size_of_foreign_ir_matches_clang(create_ir):
    run = hx.search(
        name := create_ir(), **SEARCH_SETTINGS | {"decisions": "inline,passes", "strategy": "each", "iterations": 3}
    )
    compile_with_clang("-Oz", "-fPIC", "-ffunction-sections", "-fdata-sections", name)
    assert run.results["total_before"].item() == get_total_size("clang.o")
    assert len(run.branch_points)


def test_bitcode_of_newer_llvm_is_rejected_with_both_versions():
    name, version = raise_producer_version(compile_to_ir("new.bc", *UNOPTIMISED)), find_toolchain().version
    with pytest.raises(hx.HeuristicsError, match=f"new.bc: it is bitcode of LLVM 9{version[1:]}, which LLVM {version}"):
        hx.evaluate(None, name, jobs=1)


@pytest.mark.parametrize("name", ["x.ll", "x.bc"])
@pytest.mark.parametrize(
    ("ir_triple", "target_triple", "message"),
    [
        ("i686-linux-gnu", "x86_64-linux-gnu", "pass --target=i686-unknown-linux-gnu"),
        ("thumbv7em-none-eabihf", "thumbv7em-none-eabi", "pass --target=thumbv7em-unknown-none-eabihf"),
        ("x86_64-windows-gnu", "x86_64-linux-gnu", "only ELF"),
        ("arm64-apple-macos", "aarch64-linux-gnu", "only ELF"),
        ("wasm32", "x86_64-linux-gnu", "only ELF"),
    ],
)
def test_ir_for_another_abi_is_refused(name, ir_triple, target_triple, message):
    with pytest.raises(CompileError, match=message):
        read_validated(compile_to_ir(name, f"--target={ir_triple}"), f"--target={target_triple}")


@pytest.mark.parametrize("name", ["x.ll", "x.bc"])
def test_triple_in_source_file_name_is_ignored(name):
    assert b"aarch64-linux-gnu" in read_validated(
        compile_to_ir(name, "--target=x86_64-linux-gnu"), "--target=x86_64-pc-linux-gnu"
    )


@pytest.mark.parametrize(("length", "message"), [(0, "empty"), (6, "truncated"), (900, "truncated")])
def test_truncated_bitcode_is_rejected(length, message):
    os.truncate(name := compile_to_ir("x.bc"), length)
    with pytest.raises(CompileError, match=message):
        read_validated(name)


@pytest.mark.parametrize(("name", "limit"), [("x.c", 128), ("x.bc", 512), ("x.json", 1024), ("x.rsp", 16)])
def test_file_over_size_limit_is_rejected(name, limit):
    os.truncate(write_file(name, ""), (limit << 20) + 1)
    with pytest.raises(hx.HeuristicsError, match=f"the limit for a .* is {limit} MiB"):
        read_validated(write_file("y.c", ""), f"@{name}") if name == "x.rsp" else read_validated(name)


@pytest.mark.parametrize("name", ["x.c", "x.json"])
def test_named_pipe_is_rejected_without_blocking(name):
    os.mkfifo(name)
    with pytest.raises(hx.HeuristicsError, match="not a regular file"):
        read_validated(name)
