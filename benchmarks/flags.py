"""Does every flag give clang's bytes under `cc --stock`, or fall back to clang with a reason?

Tries each `-f`, `-g` and `-m` flag of `clang --autocomplete`, on the first target that accepts it. The launcher runs
once for each distinct result of clang: a flag that gives the same jobs and files as an earlier one that went through,
as an alias or an ignored flag does, shares its result. An interrupted run resumes from its journal file.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path

from heuristics.decisions.registry import select_decisions
from heuristics.errors import CompileError
from heuristics.launcher import driver_jobs  # noqa: F401  Imported once here, instead of in every forked child.
from heuristics.launcher.driver_outputs import check_driver_flags
from heuristics.launcher.main import run_launcher
from heuristics.llvm.binding.capi import load_library
from heuristics.llvm.driver.stored_flags import find_unsafe_flag, get_safe_flags
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.toolchain import find_toolchain, run_tool
from heuristics.support.isolation import run_isolated

SAMPLE = Path(__file__).with_name("flags_sample.c")
TARGETS = ("x86_64-linux-gnu", "aarch64-linux-gnu", "thumbv7em-none-eabihf", "riscv32-unknown-elf", "mipsel-linux-gnu")
TARGETS += ("mipsisa32r6el-linux-gnu",)  # Some MIPS extensions require a later revision.
INSTRUMENTATION = re.compile(r"sanitize|profil|coverage|xray|instrument")
OTHER_LANGUAGE = re.compile(r"objc|cuda|hip|gpu|sycl|hlsl|offload|openacc|swift|clangir")
CXX_FLAG = re.compile(
    r"c\+\+|cxx|rtti|except|vtable|virtual|new|alloc|constr|structor|templ|threadsafe|atexit|coro|inlines|member|method"
    r"|strict-(?:enums|return)|abi-compat|char8|operator|access|-ms-|standalone|simple|modules"
)
# The value for a flag that ends in "=", where clang completes none. The default is "1".
VALUES = {
    "-march=": "haswell", "-mcpu=": "cortex-a53", "-mtune=": "skylake", "-mfpu=": "fpv4-sp-d16", "-mabi=": "aapcs",
    "-mcmodel=": "large", "-masm=": "intel", "-mfpmath=": "sse", "-mbranch-protection=": "standard",
    "-mharden-sls=": "all", "-mprefer-vector-width=": "128", "-mstack-alignment=": "32", "-mtls-dialect=": "gnu2",
    "-mstack-protector-guard=": "global", "-mtls-size=": "12", "-malign-branch=": "jcc", "-mnan=": "2008",
    "-malign-branch-boundary=": "32", "-mframe-chain=": "aapcs", "-mimplicit-it=": "always", "-mhwdiv=": "thumb",
    "-fsanitize=": "undefined", "-fsanitize-coverage=": "trace-pc", "-falign-functions=": "32", "-falign-loops=": "32",
    "-fpatchable-function-entry=": "3,1", "-ffp-model=": "fast", "-fdenormal-fp-math=": "preserve-sign",
    "-fdebug-prefix-map=": "/=/x", "-ffile-prefix-map=": "/=/x", "-fmacro-prefix-map=": "/=/x",
    "-fbinutils-version=": "2.36", "-fdebug-default-version=": "4", "-fexec-charset=": "UTF-8", "-gz=": "zlib",
    "-finput-charset=": "UTF-8", "-fclang-abi-compat=": "15", "-fc++-abi=": "itanium", "-flimited-precision=": "6",
    "-ftrap-function=": "trap", "-fbasic-block-sections=": "all", "-fmodule-file=": "name=absent.pcm",
}  # fmt: skip


def list_flags(clang, pattern):
    """Return each flag of `clang` that matches `pattern`, once for each of up to four values that it completes."""

    def complete(text):
        lines = run_tool([clang, f"--autocomplete={text}"]).stdout.decode().splitlines()
        return [line.split("\t")[0] for line in lines if line]

    names = [name for name in complete("-") if re.match("-[fgm]", name) and re.search(pattern, name)]
    values = {name: [VALUES[name]] if name in VALUES else complete(f"{name},")[:4] for name in names if name[-1] == "="}
    return [name + value for name in names for value in (values[name] or ["1"] if name in values else [""])]


def get_arguments(flag, target, level):
    """Return a compile of the sample under which `flag` is likely to have an effect."""
    language = "c++" if CXX_FLAG.search(flag) else "c"
    debug_flags = ["-g"] if re.search("^-g|debug|dwarf", flag) else []
    base_flags = ["--no-default-config", f"--target={target}", level, *debug_flags]
    return [*base_flags, "-c", "-x", language, SAMPLE.name, "-o", "x.o"]


def collect_outputs(compile_sample):
    """Call `compile_sample` in a directory with only the sample. Return its value and the files that it wrote."""
    for path in Path().iterdir():
        if path.name != SAMPLE.name:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    value = compile_sample()
    return value, {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@cache
def compile_without_flag(clang, *arguments):
    return compile_with_clang(clang, arguments)[1]


def compile_with_clang(clang, arguments):
    environment = os.environ | {"CC_PRINT_OPTIONS": "1"}  # The driver prints each job that it runs.
    return collect_outputs(
        partial(subprocess.run, [clang, *arguments], capture_output=True, input=b"", env=environment)
    )


def compile_with_launcher(clang, arguments):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    run_launcher(["--stock", "--strict", clang, *arguments])


def try_link(clang, arguments):
    """Return the result of linking, instead of only compiling, with `arguments`. The loaded sections are compared."""
    arguments = [*(arg for arg in arguments if arg != "-c"), "-fPIC", "-shared", "-nostdlib", "-fuse-ld=lld"]
    expected = compile_with_clang(clang, arguments)[1]
    outcome, actual = collect_outputs(partial(run_isolated, partial(compile_with_launcher, clang, arguments), 20))
    if outcome.error:
        return {"result": "fallback", "reason": str(outcome.error)}
    first, second = (
        [image.get_contents(section) for section in image.sections if section.counted_size.total]
        for image in (Elf(expected["x.o"]), Elf(actual["x.o"]))
    )
    return {"result": "identical"} if first == second else {"result": "DIFFERENT", "reason": "the linked sections"}


def is_driver_flag(flag):
    try:
        check_driver_flags([flag])
    except CompileError:
        return True
    return False


def try_flag(toolchain, flag, level, identical_compiles):
    """Return the record of `flag`, with the `result` "identical", "fallback", "DIFFERENT" or "does not compile".

    `identical_compiles` maps the jobs and files of each compile that went through to its flag, and is updated.
    """
    record = {"flag": flag, "result": "does not compile"}
    for target in TARGETS:
        arguments = get_arguments(flag, target, level)
        process, expected = compile_with_clang(toolchain.clang, [flag, *arguments])
        is_for_other_target = re.search(
            rb"for target|argument unused|ignoring '|for this target|ASE requires", process.stderr
        )
        has_code = expected.get("x.o", b"").startswith((b"\x7fELF", b"BC"))  # A header unit, for one, has none.
        if not process.returncode and has_code and (target == TARGETS[0] or not is_for_other_target):
            record, accepted = {"flag": flag, "target": target}, (arguments, process, expected)
        if not is_for_other_target:
            break
    if "target" not in record:
        return record
    arguments, process, expected = accepted
    record["changes_output"] = expected != compile_without_flag(toolchain.clang, *arguments)
    key = *re.findall(rb'(?m)^ ".*', process.stderr), *sorted(expected.items())
    if key in identical_compiles and not is_driver_flag(flag):
        return record | {"result": "identical", "same_as": identical_compiles[key]}
    work = partial(compile_with_launcher, toolchain.clang, [flag, *arguments])
    try:
        outcome, actual = collect_outputs(partial(run_isolated, work, 20))
    except EOFError:  # The child has replaced itself with clang, which leaves the decisions to the link.
        return record | try_link(toolchain.clang, [flag, *arguments])
    if outcome.error:
        return record | {"result": "fallback", "reason": str(outcome.error).partition("optimised: ")[2]}
    # A trace holds times, so only its presence counts.
    differing = [name for name in expected | actual if expected.get(name) != actual.get(name)]
    differing = [name for name in differing if not (name.endswith(("json", "1")) and name in actual and "time" in flag)]
    # A stored flag must not write a file.
    if expected.keys() - {"x.o", SAMPLE.name} and not find_unsafe_flag(toolchain, [flag]):
        differing += ["stored flag"] * len(get_safe_flags(toolchain, [flag]))
    if differing:
        return record | {"result": "DIFFERENT", "reason": " ".join(differing)}
    identical_compiles[key] = flag
    return record | {"result": "identical"}


def print_summary(records):
    compiled = [record for record in records if "target" in record]
    for record in compiled:
        if record["result"] != "identical":
            print(f"{record['result']:10} {record['flag']:45} {record['reason']}")
    print(f"{len(records)} flags: {dict(Counter(record['result'] for record in records))}")
    print(f"{sum('same_as' in record for record in records)} share the result of an earlier flag")
    ordinary = [r for r in compiled if not INSTRUMENTATION.search(r["flag"]) and not OTHER_LANGUAGE.search(r["flag"])]
    for name, group in (
        ("ordinary", ordinary),
        ("of those, change the output", [r for r in ordinary if r["changes_output"]]),
    ):
        count = sum(record["result"] == "identical" for record in group)
        print(f"{name}: {count} of {len(group)} go through ({count / max(len(group), 1):.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--journal", type=Path, default="flags.jsonl", help="the file of results so far")
    parser.add_argument("--level", default="-Oz")
    parser.add_argument("--match", default="", metavar="REGEX", help="try only these flags")
    parser.add_argument("--retry", action="store_true", help="try again the flags that fell back or differed")
    options = parser.parse_args()
    toolchain, journal_path = find_toolchain(), options.journal.absolute()
    load_library(toolchain)
    select_decisions()
    identical_compiles = {}
    journal_path.touch()
    records = {record["flag"]: record for record in map(json.loads, journal_path.read_text().splitlines())}
    if options.retry:
        records = {flag: record for flag, record in records.items() if "reason" not in record}
    flags = list_flags(toolchain.clang, options.match)
    with tempfile.TemporaryDirectory() as directory, journal_path.open("a", buffering=1) as journal:
        os.chdir(directory)
        shutil.copy(SAMPLE, directory)
        for flag in flags:
            if flag not in records:
                records[flag] = try_flag(toolchain, flag, options.level, identical_compiles)
                print(json.dumps(records[flag]), file=journal)
    print_summary([records[flag] for flag in flags])
    sys.exit(any(records[flag]["result"] == "DIFFERENT" for flag in flags))


if __name__ == "__main__":
    main()
