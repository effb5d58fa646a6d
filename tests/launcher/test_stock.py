"""With no decision changed, the launcher's output is identical to clang's."""

import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    TARGETS,
    compile_with_clang,
    create_constant_model,
    get_output,
    get_target_flags,
    link_and_run,
    run_heuristics,
    run_launcher,
    run_process,
    write_file,
    write_program,
)

pytestmark = pytest.mark.slow

CPP_SOURCE = """
void note(int);
struct Guard { int id; Guard(int id) : id(id) { note(id); } virtual ~Guard() { note(-id); } };
template <class T> T twice(T x) { for (int i = 0; i < 3; i++) note(x * x); return x + x; }
static Guard global(1);
thread_local int calls;
int risky(int x) try { Guard g(x); if (x > calls++) throw x; return twice(x) + twice(1L); } catch (int) { return 0; }
"""


@pytest.mark.parametrize(
    "flags", ["-Oz", "-Os", "-O2", "-Oz -g", "-Os -fPIC -ffunction-sections -fstack-protector-all"]
)
@pytest.mark.parametrize(("name", "text"), [("x.c", LIBRARY), ("x.cpp", CPP_SOURCE)], ids=["C", "C++"])
def test_stock_gives_clangs_bytes(flags, name, text):
    arguments = [*flags.split(), write_file(name, text)]
    assert run_launcher(["--stock"], *arguments) == (compile_with_clang(*arguments), "")


@pytest.mark.parametrize("target", TARGETS)
def test_stock_gives_clangs_bytes_on_every_target(target):
    arguments = ["-Oz", *get_target_flags(target), write_file("x.c", LIBRARY)]
    assert run_launcher(["--stock"], *arguments) == (compile_with_clang(*arguments), "")


@pytest.mark.parametrize(("name", "output_flag"), [("x.ll", "-S"), ("x.bc", "-c")])
def test_ir_files_give_clangs_bytes(name, output_flag):
    get_output(
        "clang",
        "-Oz",
        output_flag,
        "-emit-llvm",
        "-Xclang",
        "-disable-llvm-passes",
        write_file("x.c", LIBRARY),
        "-o",
        name,
    )
    assert run_launcher(["--stock"], "-Oz", name) == (compile_with_clang("-Oz", name), "")


@pytest.mark.parametrize("level", ["-Os", "-Oz"])
def test_ir_without_size_attributes_gives_clangs_bytes(level):
    """Until LLVM 23, the level itself lowers the inliner's threshold and disables function specialization."""
    (source,) = (source.path for source in hx.corpus("samples/vm")[0].sources if source.name == "compiler.c")
    get_output("clang", "-O2", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", source, "-o", "x.bc")
    assert run_launcher(["--stock"], level, "x.bc") == (compile_with_clang(level, "x.bc"), "")


@pytest.mark.parametrize("arguments", ["-x c++ x.c", "x.c -x c++", "-xc++ x.c -x none"])
def test_language_flag_applies_only_to_following_file(arguments):
    write_file("x.c", "int f(void) { return sizeof('a'); }")
    assert run_launcher(["--stock"], "-Oz", *arguments.split())[0] == compile_with_clang("-Oz", *arguments.split())


def test_an_empty_file_gives_clangs_bytes():
    assert run_launcher(["--stock"], "-Oz", write_file("x.c", "")) == (compile_with_clang("-Oz", "x.c"), "")


@pytest.mark.parametrize(
    "flags",
    ["-MD", "-MMD -MP -o out/a.b.o", "-MD -MT goal -MF out/deps -o out/x.o", "-Wp,-MMD,out/deps -o out/$x.o"],
)
def test_dependency_files_match_clang(flags):
    for directory in ("expected", "actual"):
        write_file(f"{directory}/out/x.h", "int x(void);")
        write_file(f"{directory}/src/x.c", '#include "../out/x.h"\nint x(void) { return 1; }')
    arguments = ["clang", "-Oz", "-c", "src/x.c", *flags.split()]
    get_output(*arguments, cwd="expected")
    assert run_heuristics("cc", "--stock", "--strict", *arguments, cwd="actual").stderr == ""
    difference = run_process("diff", "-r", "expected", "actual")
    assert (difference.returncode, difference.stdout, difference.stderr) == (0, "", "")
    assert any("x.h" in path.read_text() for pattern in ("*.d", "deps") for path in Path("actual").rglob(pattern))


def test_an_unusable_cache_does_not_stop_a_build(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path(write_file("a-file", "")).absolute()))
    assert run_launcher(["--stock"], "-Oz", write_file("x.c", LIBRARY))[0] == compile_with_clang("-Oz", "x.c")


@pytest.mark.skipif(not shutil.which("clang-19"), reason="clang-19 is not installed")
def test_older_clang_works_and_stock_warns_of_version():
    sources = sorted(write_program().iterdir())
    get_output("clang-19", "-Oz", *sources, "-o", "expected")
    assert run_heuristics("cc", "--strict", "clang-19", "-Oz", *sources, "-o", "actual").stderr == ""
    assert Path("actual").read_bytes() != Path("expected").read_bytes()
    assert get_output("./actual") == get_output("./expected")
    create_constant_model("merge", "outline", "regalloc").save("yes.json")
    sample = [source.path for source in hx.corpus("samples/geometry")[0].sources]
    process = run_heuristics("cc", "--strict", "--model", "yes.json", "clang-19", "-Oz", *sample, "-lm", "-o", "shared")
    assert process.stderr == ""
    assert {"outlined", "merged"} & set(get_output("llvm-nm", "shared").replace(".", " ").split())
    assert get_output("./shared") == link_and_run(*sample, "-lm")
    process = run_heuristics("cc", "--strict", "--stock", "clang-19", "-Oz", "-c", sources[0])
    assert process.returncode == 0 and "may differ from clang's own bytes" in process.stderr
