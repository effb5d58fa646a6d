"""The flags of real build systems go through the pipeline, and all that clang writes under them is the same."""

import json
import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    LIBRARY,
    SiteMatchPolicy,
    assert_error_line,
    compile_with_clang,
    create_constant_model,
    get_output,
    optimise_source,
    run_heuristics,
    run_launcher,
    write_file,
)

pytestmark = pytest.mark.slow

THUMB = "--no-default-config --target=thumbv7em-none-eabihf"
CONFIGURATION = "# A comment\n-ffunction-sections -fstack-size-section\n"
SEARCH_FLAGS = """
    -Oz --config=./flags.cfg -no-canonical-prefixes -frandom-seed=a/x.o -g -gsplit-dwarf -fstack-usage -MJ x.json
    --serialize-diagnostics x.dia -Xclang -fno-cxx-modules -fsanitize=array-bounds -fsanitize-ignorelist=ignored.txt
    -fpatchable-function-entry=2 -mllvm -inline-threshold=0
"""


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def clear_outputs():
    for path in Path().glob("x.*"):
        if path.name != "x.c":
            path.unlink()


@pytest.mark.parametrize(
    "flags",
    [
        "-no-canonical-prefixes -frandom-seed=x.o -fsingle-precision-constant -Xclang -fno-cxx-modules -Wno-such-thing",
        "-g -gsplit-dwarf -fstack-usage -MJ x.json --serialize-diagnostics x.dia -MD -Wmissing-prototypes",
        "-fpatchable-function-entry=2 -pg -mfentry -fsanitize=array-bounds -mllvm -instcombine-lower-dbg-declare=0",
        "--config=./flags.cfg -fbasic-block-address-map -femulated-tls -fno-use-init-array",
        f"{THUMB} -ffixed-r9 -fropi -mexecute-only -mno-unaligned-access",
        "-save-temps -mfma -ffp-contract=fast",
    ],
    ids=["Bazel", "side outputs", "Linux", "configuration file", "vendor IDE", "temporary files"],
)
def test_stock_writes_the_same_files_and_diagnostics_as_clang(flags):
    write_file("flags.cfg", CONFIGURATION)
    command = ["clang", "-Oz", *flags.split(), "-c", write_file("x.c", LIBRARY), "-o", "x.o"]
    expected_stderr, expected = get_output("sh", "-c", f"{' '.join(command)} 2>&1"), read_files(".")
    clear_outputs()
    process = run_heuristics("cc", "--strict", "--stock", *command)
    assert (process.returncode, process.stderr) == (0, expected_stderr)
    assert read_files(".") == expected


@pytest.mark.parametrize("options", [[], ["--tries=3"]], ids=["one compile", "tries"])
def test_side_outputs_describe_the_emitted_object(options):
    arguments = ["-Oz", "-g", "-gsplit-dwarf", "-fstack-usage", write_file("x.c", LIBRARY)]
    assert run_launcher(options, *arguments)[0] != compile_with_clang(*arguments)
    functions = set(re.findall(r" [tT] (\S+)", get_output("llvm-nm", "ours.o")))
    assert set(re.findall(r":([^:\t]+)\t", Path("ours.su").read_text())) == functions
    assert "mix" not in functions and ":mix\t" in Path("clang.su").read_text()
    skeleton, unit = (
        re.search(r"DWO_id = (\w+)", get_output("llvm-dwarfdump", name))[1] for name in ("ours.o", "ours.dwo")
    )
    assert skeleton == unit


def test_a_cxx20_module_and_its_importer_are_optimised():
    write_file("m.cppm", f"export module m;\nexport {{ {LIBRARY.replace('static', 'inline')} }}")
    write_file("x.cpp", "import m;\nint run(int a) { return third(a, 1) + pick(a, a, 2) + pick(a, 3, a); }")
    create_constant_model("inline").save("model.json")
    for arguments in ["-fmodule-output=m.pcm", "m.cppm"], ["-fmodule-file=m=m.pcm", "x.cpp"]:
        actual = run_launcher(["--stock"], "-Oz", "-std=c++20", *arguments)
        assert Path("m.pcm").is_file()
        assert actual == (compile_with_clang("-Oz", "-std=c++20", *arguments), "")
        assert run_launcher(["--model", "model.json"], "-Oz", "-std=c++20", *arguments)[0] != actual[0]


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("-fsanitize=thread", "adds the pass tsan"),
        ("--config=./flags.cfg", "adds the pass insert-gcov-profiling"),
        ("-fveclib=SVML", "vector library"),
        ("-Rpass=inline", "report"),
        ("-fpass-plugin=absent.so", "loads code"),
        ("-v", "driver"),
    ],
)
def test_a_flag_that_changes_the_optimiser_unseen_is_named(flag, reason):
    write_file("flags.cfg", "--coverage")
    command = ["clang", "-fPIC", flag, "-g", "-Oz", "-c", write_file("x.c", LIBRARY)]
    assert re.search(f": {flag} .*{reason}", assert_error_line(run_heuristics("cc", "--strict", *command)))
    assert not list(Path().glob("*.gcno"))


def test_a_search_under_ordinary_flags_can_be_rerun_elsewhere_and_replayed(monkeypatch):
    write_file("project/flags.cfg", CONFIGURATION)
    write_file("project/ignored.txt", "fun:first\n")
    write_file("project/x.c", LIBRARY)
    flags = SEARCH_FLAGS.split()
    database = [{"directory": ".", "file": "x.c", "arguments": ["clang", *flags, "-c", "x.c"]}]
    write_file("project/compile_commands.json", json.dumps(database))
    files = read_files("project")
    run = hx.search("project", Path("run").absolute(), decisions="inline", jobs=1)
    assert run.results.total_after.item() < run.results.total_before.item()
    assert run.rerun(1).matches.all()
    assert read_files("project") == files and {path.name for path in Path().iterdir()} == {"project", "run"}
    monkeypatch.chdir("project")
    data, stderr = run_launcher(["--replay", run.directory], *flags, "x.c")
    assert not stderr and data != compile_with_clang(*flags, "x.c")


@pytest.mark.parametrize("flags", ["-fpatchable-function-entry=5", "-pg -mfentry", "-fxray-instrument"])
def test_a_traced_function_keeps_the_c_calling_convention(flags):
    def change_conventions(*flags):
        return optimise_source(LIBRARY, SiteMatchPolicy(option="preserve-none"), "passes", flags=["-Oz", *flags]).yeses

    assert change_conventions() and not change_conventions(*flags.split())


def test_a_search_refuses_a_flag_that_a_run_cannot_store():
    with pytest.raises(hx.HeuristicsError, match=r"-mllvm -x86-align-branch=jcc .* a run cannot store"):
        hx.search(write_file("x.c", LIBRARY), flags=["-mllvm", "-x86-align-branch=jcc"], jobs=1)
