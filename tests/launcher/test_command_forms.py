"""The forms that a command takes in real builds."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from harness import (
    LIBRARY,
    MAIN,
    compile_with_clang,
    create_constant_model,
    get_output,
    run_heuristics,
    run_launcher,
    run_process,
    write_file,
)

pytestmark = pytest.mark.slow

CC = shlex.join([sys.executable, "-m", "heuristics", "cc"])
# The modules outside the standard library that a command which compiles nothing may import.
LINK_IMPORTS = re.compile(
    r"""heuristics(\.(errors|launcher(\.(?!driver_jobs)\w+)?|llvm(\.driver(\.(commands|flags|profile_flags))?
    |\.toolchain(\.\w+)?|\.linking(\.lld_command)?)?
    |model(\.shipped)?|support(\.(cache|cpu_time|interrupts|log|package_data))?))?|platformdirs(\.\w+)?""",
    re.VERBOSE,
)
FILES = {
    "x.c": '#include "x.h"\nint f(int n) { int unused; return n * SCALE; }',
    "x.h": "#define SCALE 3",
    "main.c": "int f(int); int main(void) { return f(2) - 6; }",
    "a b/c d.c": "const char *where = __FILE__;",
    "y.S": "#define NAME g\n.globl NAME\nNAME: .long 1\n.section .note.GNU-stack",
    "flags.rsp": "-Wall '-DTEXT=\"a b\"' @more.rsp\n",
    "more.rsp": '-c "a b/c d.c" x.c',
}


def run_script(script, compiler):
    """Return the status, output and files of `script` with `compiler` as $CC.

    Every call uses the same directory, since its name is in the debug information.
    """
    shutil.rmtree("the build", ignore_errors=True)
    for name, text in FILES.items():
        os.utime(write_file(Path("the build", name), text), (0, 1))
    process = run_process("sh", "-ec", script.replace("$CC", compiler), cwd="the build")
    files = {str(path): path.read_bytes() for path in Path("the build").rglob("*") if path.is_file()}
    return process.returncode, process.stdout, process.stderr, files


def assert_matches_clang(script, options="--stock --strict"):
    """Assert that `script` behaves as with clang. Return its status and how many files reached our pipeline."""
    counter_path = Path(write_file("count", "")).absolute()
    plugin = Path(
        write_file("counter.py", f"with open({str(counter_path)!r}, 'a') as file: file.write('.')")
    ).absolute()
    expected = run_script(script, "clang")
    assert run_script(script, f"{CC} {options} --plugin {shlex.quote(str(plugin))} clang") == expected
    return expected[0], len(counter_path.read_text())


COMMAND_FORMS = {
    "response files": "$CC -Oz -MD @flags.rsp",
    "assembly out": "$CC -Oz -g -S -MMD x.c",
    "recorded command line": "$CC -Oz -g -grecord-gcc-switches -frecord-gcc-switches -c x.c",
    "temporary files kept": "$CC -Oz -save-temps -c main.c; rm main.s",
    "standard streams": "$CC -Oz -Wall -xc -S - -o - < x.c",
    "two languages": "$CC -Oz -c -x c++ x.c -x none main.c y.S",
    "link": "$CC -Oz -g -Wall -MD main.c y.S x.c -lm -Xlinker --print-output-format -Wl,--gc-sections -o p; ./p",
    "spaces": """$CC -Oz -g -MD '-DA="$b\\\\\n"' -c 'a b/c d.c' -o 'a b/$e f.o'""",
    "precompiled header": "clang -Oz -c x.h -o x.h.pch; $CC -Oz -MD -include x.h -c x.c",
    "dependencies on standard output": "$CC -Oz -MD -MF - -c x.c",
}


@pytest.mark.parametrize("script", COMMAND_FORMS.values(), ids=COMMAND_FORMS)
def test_command_form_uses_pipeline_and_matches_clang(script):
    status, file_count = assert_matches_clang(script)
    assert status == 0 and file_count


FAILING_COMMANDS = {
    "one of two files": "echo wrong > bad.c; echo old > bad.o; $CC -Oz -Wall -c x.c bad.c main.c",
    "standard input": "echo wrong | $CC -Oz -xc -c - -o x.o",
    "link": "$CC -Oz -Wall x.c -o p",
    "output": "$CC -Oz -c x.c -o absent/x.o",
}


@pytest.mark.parametrize("script", FAILING_COMMANDS.values(), ids=FAILING_COMMANDS)
def test_failing_command_matches_clang(script):
    assert assert_matches_clang(script)[0] == 1


SILENT_COMMANDS = {
    "assembly in": "$CC -Oz -MD -x assembler-with-cpp -c y.S",
    "making a precompiled header": "$CC -Oz -x c-header -c x.h -o x.pch",
    "flag test": "$CC -flto -c -xc /dev/null -o x.o; $CC -flto -c x.c -o /dev/null",
    "dry run": "$CC -Oz -c x.c -###",
    "Autoconf": "cp x.c conftest.c; $CC -c conftest.c",
    "CMake": "mkdir -p CMakeFiles/CMakeScratch/a; cd CMakeFiles/CMakeScratch/a; $CC -c ../../../x.c",
    "Meson": "mkdir meson-private; $CC -O0 -c x.c -o meson-private/x.o",
    "hand-written configure": 'echo "$CC -c x.c; true" > configure; sh configure; rm configure',
}


@pytest.mark.parametrize("script", SILENT_COMMANDS.values(), ids=SILENT_COMMANDS)
def test_probes_and_commands_without_decisions_run_clang_silently(script):
    assert assert_matches_clang(script) == (0, 0)


def test_model_applies_to_assembly_and_linked_program():
    create_constant_model("unroll").save("model.json")
    launcher = ["cc", "--strict", "--model", "model.json"]
    arguments = ["clang", "-Oz", "-xc", "-", write_file("main.c", MAIN)]
    assert run_heuristics(*launcher, *arguments, "-o", "actual", input=LIBRARY).stderr == ""
    get_output(*arguments, "-o", "expected", input=LIBRARY)
    assert get_output("./actual") == get_output("./expected")
    assert Path("actual").read_bytes() != Path("expected").read_bytes()
    arguments = ["clang", "-Oz", "-S", write_file("x.c", LIBRARY), "-o", "-"]
    baseline = get_output(*arguments)
    assert len(run_heuristics(*launcher, *arguments).stdout) > len(baseline)
    create_constant_model("unroll", objective="size").save("model.json")
    assert run_heuristics(*launcher, *arguments).stdout == baseline
    assert run_heuristics(*launcher, "--tries", 1, *arguments).stdout == baseline


def test_clang_option_is_not_parsed_as_launcher_option():
    arguments = ["-Oz", "-I", "--st", write_file("x.c", "int x;")]
    assert run_launcher(["--stock"], *arguments) == (compile_with_clang(*arguments), "")


def test_link_imports_only_allowed_modules(monkeypatch):
    compile_with_clang(write_file("x.c", "int x;"))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = run_heuristics("cc", "clang", "-shared", "clang.o")
    assert process.returncode == 0
    modules = set(re.findall(r"^import time: +\d+ \| +\d+ \| +(\S+)$", process.stderr, re.MULTILINE))
    startup = run_process(sys.executable, "-c", "").stderr.split()
    modules = {name for name in modules.difference(startup) if name.partition(".")[0] not in sys.stdlib_module_names}
    assert "heuristics.llvm.driver.commands" in modules
    assert {name for name in modules if not LINK_IMPORTS.fullmatch(name)} == set()
