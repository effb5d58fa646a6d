"""The launcher under real build systems."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from harness import create_constant_model, get_output, run_process, write_file

SOURCES = {
    "count.h": "#define COUNT 6\n",
    "common.h": "#include <stdio.h>\n",
    "sum.c": '#include "count.h"\nvoid note(int);\nvoid sum(void) { for (int i = 0; i < COUNT; i++) note(i); }\n',
    "main.c": '#include "common.h"\nvoid sum(void);\nvoid note(int i) { printf("%d", i); }\nint main(void) { sum(); }',
    "Makefile": "CFLAGS = -Oz -MMD\nprogram: main.o sum.o\n\t$(CC) $^ -o $@\n-include *.d\n",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(tiny C)
add_executable(program main.c sum.c)
target_precompile_headers(program PRIVATE common.h)
""",
    "meson.build": """project('tiny', 'c')
assert(meson.get_compiler('c').has_function('puts'))
executable('program', 'main.c', 'sum.c', c_args: '-Oz')
""",
}
# Required tools, configure command, build command and output directory.
SYSTEMS = {
    "Make": ("make", "true", 'make -j2 CC="$LAUNCHER clang"', "."),
    "CMake": (
        "cmake ninja",
        """cmake -B out -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS=-Oz -DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON \
            -DCMAKE_C_COMPILER_LAUNCHER="$(echo $LAUNCHER | tr ' ' ';')" """,
        "ninja -C out -j2",
        "out",
    ),
    "Meson": ("meson ninja", 'CC="$LAUNCHER clang" meson setup out', "ninja -C out -j2", "out"),
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_build_is_optimised_and_header_change_rebuilds_only_dependents(system, tmp_path, monkeypatch):
    tools, configure, build, output_directory = SYSTEMS[system]
    if missing := [tool for tool in tools.split() if not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is not installed")
    create_constant_model("unroll").save("model.json")
    monkeypatch.setenv(
        "LAUNCHER", f"{Path(sys.executable).name} -m heuristics cc --strict --model {tmp_path}/model.json"
    )
    for name, text in SOURCES.items():
        write_file(Path("my project", name), text)
    monkeypatch.chdir("my project")
    get_output("sh", "-c", configure)
    process = run_process("sh", "-c", build)
    assert process.returncode == 0 and "heuristics:" not in process.stdout + process.stderr, process
    assert get_output(f"{output_directory}/program") == "012345"
    (main_object,), (sum_object,) = Path().rglob("main*.o"), Path().rglob("sum*.o")
    assert get_output("llvm-objdump", "-r", sum_object).count("note") == 6  # At -Oz, clang keeps the loop.
    original_mtime = main_object.stat().st_mtime_ns
    os.utime(write_file("count.h", "#define COUNT 4\n"), ns=(time.time_ns(),) * 2)
    get_output("sh", "-c", build)
    assert (get_output(f"{output_directory}/program"), main_object.stat().st_mtime_ns) == ("0123", original_mtime)
