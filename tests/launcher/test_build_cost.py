"""The launcher repeats neither work nor warnings, and generated inputs do not make it grow code or work."""

import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    compile_with_clang,
    create_constant_model,
    get_target_flags,
    optimise_source,
    run_heuristics,
    run_launcher,
    run_process,
    write_file,
)
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.toolchain import find_toolchain

IDIOMS = """
void blank(char *from, char *to) { while (from != to) *from++ = ' '; }
void clone(int *restrict d, const int *restrict s, unsigned n) { for (unsigned k = 0; k < n; k++) d[k] = s[k]; }
"""
TEMPLATES = """
int g(int), h(int, int);
template <int N> struct T {
    static int f(int *p) { if (p[N % 50] > N) p[1] += h(p[2], N); return g(p[3] ^ N) + T<N - 1>::f(p + 1); }
};
template <> struct T<0> { static int f(int *) { return 0; } };
int top(int *p) { return T<DEPTH>::f(p); }
"""
MAKEFILE = """
all: a.o b.o
\t$(MAKE) -s c.o
%.o: %.c
\t@$(LAUNCHER) clang $(LEVEL) -c $< && true
"""


def test_size_check_reuses_the_optimised_module_of_stock_llvm(monkeypatch):
    toolchain = find_toolchain()
    wrapper = Path(write_file("bin/clang", f'#!/bin/sh\necho "$@" >> commands.txt\nexec {toolchain.clang} "$@"\n'))
    wrapper.chmod(0o755)
    monkeypatch.setenv("HEURISTICS_LIBLLVM", toolchain.libllvm_path)
    create_constant_model("unroll", objective="size").save("model.json")
    process = run_heuristics(
        "cc", "--strict", "--model=model.json", wrapper.absolute(), "-Oz", "-c", write_file("x.c", LIBRARY)
    )
    assert process.returncode == 0, process.stderr
    commands = Path("commands.txt").read_text().splitlines()
    back_end_commands = [line for line in commands if line.endswith("-x ir -") and "-print-pipeline" not in line]
    assert ["-disable-llvm-passes" in line for line in back_end_commands] == [True, True]
    assert Path("x.o").read_bytes() == compile_with_clang("-Oz", "x.c")


def test_loop_idioms_do_not_grow_on_cortex_m3():
    arguments = [*get_target_flags("thumbv7m-none-eabi")[:2], "-Oz", "-fno-pic", write_file("x.c", IDIOMS)]
    assert Elf(run_launcher([], *arguments)[0]).size.code <= Elf(compile_with_clang(*arguments)).size.code


@pytest.mark.parametrize(("depth", "is_limited"), [(20, False), (120, True)])
def test_forced_inlining_is_limited_only_along_a_long_chain(depth, is_limited):
    result = optimise_source(TEMPLATES, hx.Always("inline"), "inline", name="x.cpp", flags=("-Oz", f"-DDEPTH={depth}"))
    forced_count = sum(site.option == "force" for site in result.yeses)
    function_count = len(re.findall(r"(?m)^define ", result.text))
    assert forced_count > 0.8 * depth and (function_count > 5 if is_limited else function_count == 1)


@pytest.mark.slow
@pytest.mark.parametrize(("level", "cause"), [("-Os", "the model is for x86_64 -Oz"), ("-O0", "nothing to decide")])
def test_mismatch_is_reported_once_per_build(level, cause):
    create_constant_model("licm").save("model.json")
    write_file("Makefile", MAKEFILE)
    for name in "abc":
        write_file(f"{name}.c", f"int {name};")
    for _ in range(2):
        process = run_process("make", "-B", "-j2", "LAUNCHER=heuristics cc --model model.json", f"LEVEL={level}")
        (line,) = process.stderr.splitlines()
        assert cause in line and "not repeated" in line and Path("c.o").exists()


@pytest.mark.parametrize(
    ("arguments", "unused_modules"),
    [
        (["--strict", "--exclude", "f", "--tries=2", "clang", "-flto"], {"argparse", "pathlib", "re", "typing"}),
        (["--strict", "clang"], {"_colorize", "inspect", "numpy"}),
    ],
    ids=["lto", "per file"],
)
def test_launcher_imports_no_slow_module_that_it_does_not_use(arguments, unused_modules, monkeypatch):
    command = ["cc", *arguments, "-Oz", "-c", write_file("x.c", IDIOMS)]
    run_heuristics(*command)  # This fills the caches.
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = run_heuristics(*command)
    imported = set(re.findall(r"(?m)^import time:.* (\S+)$", process.stderr))
    assert process.returncode == 0 and "heuristics.launcher.main" in imported
    assert not imported & unused_modules


@pytest.mark.parametrize("option", ["--strcit", "--model"])
def test_lto_compile_reports_a_misused_option(option):
    process = run_heuristics("cc", option, "clang", "-flto", "-c", write_file("x.c", IDIOMS))
    assert process.returncode == 1 and process.stderr.startswith("heuristics: ")
    assert not Path("x.o").exists()
