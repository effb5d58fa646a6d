import json
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from heuristics.errors import HeuristicsError
from heuristics.inputs.bare_metal import get_link_command
from heuristics.inputs.corpus import MANIFEST_PATH, WORKLOADS_PATH
from heuristics.inputs.loader import read_inputs
from heuristics.inputs.project import DEFAULT_FLAGS
from heuristics.llvm.driver.clang import plain_object, read_setup
from heuristics.llvm.linking.linker import run_link
from heuristics.llvm.toolchain import find_toolchain

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("qemu-arm", "arm-none-eabi-gcc"))), reason="needs qemu-user and gcc-arm-none-eabi"
)

CORTEX_M4 = ["--target=arm-none-eabi", "-mcpu=cortex-m4"]
C_PROGRAM = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
static volatile long long dividend;
__attribute__((constructor)) static void initialize(void) { dividend = 10000000000; }
__attribute__((destructor)) static void finalize(void) { puts("finalized"); }
int main(int argc, char **argv) {
    char *volatile line = malloc(1 << 20), *volatile too_large = malloc(1 << 30);
    FILE *file = fopen(argv[1], "w");
    fprintf(file, "%lld %.3f", dividend / argc, sinf(argc));
    fclose(file);
    printf("%s %d\n", fgets(line, 99, fopen(argv[1], "r")), too_large == NULL);
    return 7;
}
"""
CXX_PROGRAM = r"""
#include <stdio.h>
struct Base { virtual int get() = 0; virtual ~Base() { puts("destroyed"); } };
struct Derived : Base { int value = puts("constructed"); int get() override { return value > 0; } } global;
int main() {
    static Base *volatile local = new Derived;
    int value = local->get();
    delete local;
    return value;
}
"""


def build_and_run(project, directory, *args):
    toolchain = find_toolchain()
    sources = [*project.sources, project.driver] if project.driver else project.sources
    objects = [plain_object(toolchain, source.argument, source.flags, source.directory) for source in sources]
    link_command = get_link_command(read_setup(toolchain, sources[0].flags))
    executable = directory / "program"
    executable.write_bytes(run_link(shlex.split(link_command), objects))
    executable.chmod(0o700)
    process = subprocess.run(["qemu-arm", executable, *args], capture_output=True, text=True, timeout=60)
    return process.returncode, process.stdout + process.stderr


@pytest.fixture
def c_path(tmp_path):
    (tmp_path / "main.c").write_text(C_PROGRAM)
    return tmp_path / "main.c"


@pytest.mark.parametrize(
    "flags",
    [
        "--target=arm-none-eabi -mcpu=cortex-m0plus",
        "--target=arm-none-eabi -mcpu=cortex-m3 -O2",
        "--target=arm-none-eabi -mcpu=cortex-m4 -O2",
        "--target=arm-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard",
        "-target thumbv7em-none-eabihf",
    ],
)
def test_a_hosted_c_program_runs_unchanged(flags, c_path, tmp_path):
    (project,) = read_inputs(c_path, flags.split())
    assert build_and_run(project, tmp_path, tmp_path / "output") == (7, "5000000000 0.909 1\nfinalized\n")


def test_cxx_runs_without_its_standard_library(tmp_path):
    (tmp_path / "main.cpp").write_text(CXX_PROGRAM)
    (project,) = read_inputs(tmp_path / "main.cpp", [*CORTEX_M4, "-fno-exceptions", "-fno-rtti"])
    assert build_and_run(project, tmp_path) == (1, "constructed\n" * 2 + "destroyed\n" * 2)


@pytest.mark.parametrize("flag", ["--sysroot=/opt", "-isystem/opt", "-ffreestanding", "--target=aarch64-none-elf"])
def test_other_headers_or_targets_get_no_newlib_flags(flag, c_path):
    (project,) = read_inputs(c_path, [*CORTEX_M4, flag])
    assert project.sources[0].flags == (*DEFAULT_FLAGS, *CORTEX_M4, flag)


def test_a_compile_command_gets_no_newlib_flags(c_path, tmp_path):
    entry = {"directory": ".", "file": "main.c", "arguments": ["clang", *CORTEX_M4, "-O2", "-c", "main.c"]}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    assert read_inputs(tmp_path)[0].sources[0].flags == (*CORTEX_M4, "-O2")


@pytest.mark.parametrize("has_gcc", [False, True])
def test_a_missing_newlib_names_the_packages(has_gcc, c_path, tmp_path, monkeypatch):
    if has_gcc:  # A copy of the driver finds no libraries relative to its own path.
        shutil.copy(Path(shutil.which("arm-none-eabi-gcc")).resolve(), tmp_path / "arm-none-eabi-gcc")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HeuristicsError, match=r"^[^\n]*libnewlib-arm-none-eabi[^\n]*$"):
        read_inputs(c_path, CORTEX_M4)


def test_no_package_of_a_test_workload_is_used_elsewhere():
    workloads, projects = (tomllib.loads(path.read_text()).values() for path in (WORKLOADS_PATH, MANIFEST_PATH))
    test_packages = {entry["package"] for entry in workloads if entry["split"] == "test"}
    other_entries = [*projects, *(entry for entry in workloads if entry["split"] != "test")]
    assert len(test_packages) >= 8
    assert not test_packages & {entry["package"] for entry in other_entries}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cpu", "is_hard_float"),
    [
        (["-Os"], "cortex-m4", True),
        (CORTEX_M4, "cortex-m4", True),
        (["-mcpu=cortex-m0plus"], "cortex-m0plus", False),
        (["--target=thumbv7m-none-eabi"], "cortex-m3", False),
    ],
)
def test_user_flags_override_the_cpu_of_a_workload(flags, cpu, is_hard_float):
    (project,) = read_inputs("embedded/tiny-aes", flags)
    for source in (*project.sources, project.driver):
        setup = read_setup(find_toolchain(), source.flags)
        assert (setup.cpu, setup.triple.endswith("hf"), "+vfp4d16sp" in setup.features) == (cpu, *[is_hard_float] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bch", "fatfs", "heatshrink", "tinyxml2"])
def test_a_workload_prints_the_same_checksum_on_any_core_and_level(name, tmp_path):
    projects = [read_inputs(f"embedded/{name}", flags)[0] for flags in ([], ["-Oz", "-mcpu=cortex-m0plus"])]
    ((status, output),) = {build_and_run(project, tmp_path) for project in projects}
    assert status == 0
    assert re.fullmatch(r"[0-9a-f]{16}\n", output)
