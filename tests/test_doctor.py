"""`heuristics doctor`, and the checks of the toolchain's version that every command makes."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import LIBRARY, assert_error_line, get_output, run_heuristics, write_file
from heuristics.errors import CompileError
from heuristics.llvm.toolchain import MAX_MAJOR_VERSION, MIN_MAJOR_VERSION, find_toolchain, require_matching_lld


def write_script(name, commands):
    path = Path(write_file(name, f"#!/bin/sh\n{commands}\n")).absolute()
    path.chmod(0o755)
    return str(path)


def assert_fault(component, cause, **environment):
    process = run_heuristics("doctor", env=os.environ | environment)
    assert (process.returncode, process.stderr) == (1, "")
    last_line = process.stdout.splitlines()[-1]
    assert last_line.split()[:2] == ["fault", component] and cause in last_line


def test_doctor_names_the_tools_and_compiles_a_sample():
    process, version = run_heuristics("doctor"), get_output("clang", "-dumpversion").strip()
    assert process.returncode == 0 and version in process.stdout
    has_matching_lld = f"LLD {version.split('.')[0]}." in get_output("ld.lld", "--version")
    is_found = dict.fromkeys(("clang", "C", "libLLVM", "pipeline", "model", "C++"), True) | {"lld": has_matching_lld}
    is_found |= {"qemu-arm": shutil.which("qemu-arm"), "newlib": shutil.which("arm-none-eabi-gcc")}
    statuses = {line.split()[1]: line.split()[0] for line in process.stdout.splitlines()}
    assert statuses == {component: "ok" if value else "note" for component, value in is_found.items()}
    new_size, old_size = map(int, re.search(r"(\d+) bytes, against clang's (\d+)", process.stdout).groups())
    assert new_size < old_size


@pytest.mark.parametrize(
    ("setting", "value", "component", "cause"),
    [
        ("HEURISTICS_CLANG", "absent", "clang", "make env"),
        ("HEURISTICS_LIBLLVM", "absent.so", "clang", "is missing"),
        ("HEURISTICS_LIBLLVM", "./empty.so", "libLLVM", "does not load"),
    ],
)
def test_doctor_reports_fault(setting, value, component, cause):
    write_file("empty.so", "")
    assert_fault(component, cause, **{setting: value})


def test_doctor_reports_a_pipeline_that_differs_from_clang():
    toolchain = find_toolchain()
    hidden_flag = 'case "$*" in *-###*) ;; *) set -- "$@" -fno-ident;; esac'
    wrapper = write_script("clang", f'{hidden_flag}\nexec {toolchain.clang} "$@"')
    assert_fault("pipeline", "--stock differs", HEURISTICS_CLANG=wrapper, HEURISTICS_LIBLLVM=toolchain.libllvm_path)


@pytest.mark.parametrize(("version", "limit"), [(MIN_MAJOR_VERSION - 1, "oldest"), (MAX_MAJOR_VERSION + 1, "newest")])
def test_an_unsupported_release_fails_with_one_line(version, limit):
    clang = write_script("clang", f"echo clang version {version}.1.0")
    error_line = assert_error_line(run_heuristics("cc", clang, "-Oz", "-c", write_file("x.c", LIBRARY)))
    assert re.search(rf"is clang {version}\.1\.0, and \d+ is the {limit} that works", error_line)


def test_lto_needs_the_lld_of_the_same_release():
    toolchain, lld = find_toolchain(), shutil.which("ld.lld")
    version = re.search(r"LLD ([\d.]+)", get_output(lld, "--version"))[1]
    require_matching_lld(toolchain._replace(version=version), lld)
    for linker, cause in [
        (lld, f"is lld {version[:2]}"),
        (shutil.which("ld"), "is not lld"),
        ("no-ld", "was not found"),
    ]:
        with pytest.raises(CompileError, match=f"needs lld 99, and {linker} {cause}"):
            require_matching_lld(toolchain._replace(version="99.1.0"), linker)
