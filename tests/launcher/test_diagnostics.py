"""The launcher's diagnostics, and its fallback to clang."""

from pathlib import Path

import pytest

from harness import (
    LIBRARY,
    assert_error_line,
    compile_with_clang,
    create_constant_model,
    get_target_flags,
    run_heuristics,
    run_process,
    write_file,
)

pytestmark = pytest.mark.slow

LARGE_FRAME_SOURCE = "void use(char *); void f(void) { char buffer[999]; use(buffer); }"


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("int f(void) { int unused; return 1; }", "-Wall"),
        ("int f(void) { int unused; return 1; }", "-Wall -Werror"),
        ("int f(void) { return missing; }", ""),
        ("int f;", "-lm"),
        ("int f;", " ".join([*get_target_flags("mipsel-linux-gnu"), "-mgpopt"])),
        (None, ""),
    ],
    ids=["warning", "warning as error", "error", "unused flag", "driver's warning", "missing file"],
)
def test_diagnostics_match_clang_and_appear_once(text, flags):
    arguments = ["clang", "-Oz", *flags.split(), "-c", write_file("x.c", text) if text else "x.c"]
    actual = run_heuristics("cc", "--stock", "--strict", *arguments)
    assert Path("x.o").exists() == (actual.returncode == 0)
    expected = run_process(*arguments)
    assert expected.stderr
    assert (actual.returncode, actual.stderr) == (expected.returncode, expected.stderr)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (LARGE_FRAME_SOURCE, "-Wframe-larger-than=100"),
        (LARGE_FRAME_SOURCE, "-Wframe-larger-than=100 -Werror"),
        (LARGE_FRAME_SOURCE, "-Wframe-larger-than=100 -w"),
        ('__attribute__((warning("old"))) void g(void); void f(void) { g(); }', "-Werror"),
        ('void f(void) { __asm__("no such instruction"); }', ""),
    ],
)
def test_back_end_diagnostics_keep_source_location_and_severity(text, flags):
    arguments = ["clang", "-Oz", *flags.split(), "-c", write_file("x.c", text)]
    actual, expected = run_heuristics("cc", "--stock", *arguments), run_process(*arguments)
    clang_lines = [line for line in actual.stderr.splitlines() if not line.startswith("heuristics: ")]
    assert (actual.returncode, clang_lines) == (expected.returncode, expected.stderr.splitlines())


@pytest.mark.parametrize("flag", ["-fsanitize-coverage=trace-pc", "-O0"])
def test_unsupported_flag_falls_back_with_warning_and_fails_when_strict(flag):
    arguments = ["-Oz", flag, write_file("x.c", LIBRARY)]
    assert flag in assert_error_line(run_heuristics("cc", "--stock", "--strict", "clang", "-c", *arguments))
    assert not Path("x.o").exists()
    process = run_heuristics("cc", "--stock", "clang", "-c", *arguments)
    (line,) = process.stderr.splitlines()
    assert flag in line and "unchanged" in line
    assert Path("x.o").read_bytes() == compile_with_clang(*arguments)


@pytest.mark.parametrize("arguments", ["-E x.c", "--version", "-shared clang.o -o x.so"])
def test_commands_that_compile_nothing_pass_through_silently(arguments):
    compile_with_clang(write_file("x.c", "int x;"))
    actual, expected = (
        run_heuristics("cc", "--strict", "clang", *arguments.split()),
        run_process("clang", *arguments.split()),
    )
    assert (actual.returncode, actual.stdout, actual.stderr) == (0, expected.stdout, "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--stock no-such-clang", "no-such-clang was not found"),
        ("--stock true", "is not clang"),
        ("--model absent.json clang", "absent.json"),
        ("--model x.c clang", "not valid JSON"),
        ("--replay absent clang", "not a run directory"),
        ("--plugin absent.py --stock clang", "absent.py"),
        ("--tries 0 clang", "at least 1"),
        ("--stock --replay run clang", "not allowed with"),
    ],
)
def test_invalid_options_give_single_error_line(options, cause):
    assert cause in assert_error_line(run_heuristics("cc", *options.split(), "-Oz", "-c", write_file("x.c", "int x;")))


def test_accepted_site_does_not_suppress_optimiser_error():
    loop = 'void f(int n) { _Pragma("clang loop vectorize(enable)") for (int i = 0; i < n; i++) note(i); }'
    arguments = ["clang", "-Oz", "-Werror", "-c", write_file("x.c", LIBRARY + loop)]
    create_constant_model("inline").save("yes.json")
    actual, expected = run_heuristics("cc", "--model", "yes.json", *arguments), run_process(*arguments)
    assert actual.returncode == expected.returncode == 1
    assert actual.stderr.endswith(expected.stderr)
