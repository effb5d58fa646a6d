"""`heuristics cc` on the commands of an LTO build: its options, its fallbacks and its identity with lld."""

import os
import signal
from pathlib import Path

import pytest

from harness import (
    assert_error_line,
    get_output,
    get_target_flags,
    get_total_size,
    run_heuristics,
    run_process,
    write_file,
)
from heuristics.support.package_data import DATA_DIRECTORY
from lto_links import (
    LTO_FLAGS,
    PRELUDE,
    WORK,
    compile_inputs,
    create_archive,
    get_forcing_options,
    link_plain,
    link_with_launcher,
    read_loaded_sections,
    read_symbols,
)

pytestmark = pytest.mark.slow
MAIN = 'int main(void) { printf("%d\\n", work()); }\n'
SAMPLE = sorted((DATA_DIRECTORY / "samples" / "json").glob("*.c"))


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-O2", "-fno-pic", "-no-pie", "-g"],
        [*get_target_flags("aarch64-linux-gnu"), "-nostdlib", "-fPIC", "-shared"],
        [*get_target_flags("arm-none-eabi"), "-nostdlib", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-Wl,-e,work"],
        [*get_target_flags("riscv32-unknown-elf"), "-nostdlib", "-march=rv32imc", "-Wl,-e,work"],
    ],
    ids=["x86-64", "x86-64 for speed", "aarch64", "thumb", "riscv"],
)
def test_stock_gives_the_code_and_data_of_lld(flags):
    sources = [write_file("work.c", WORK)] if "-nostdlib" in flags else SAMPLE
    link_with_launcher(["--stock"], *flags, *sources)
    assert read_loaded_sections("ours") == read_loaded_sections(link_plain(*flags, *sources))


def test_shipped_model_saves_bytes_without_a_level_or_a_linker_flag():
    get_output("clang", "-Oz", "-flto", "-c", *SAMPLE)
    objects = sorted(Path().glob("*.o"))
    process = run_heuristics("cc", "--strict", "clang", "-flto", *objects, "-o", "ours")
    if "add -fuse-ld=lld" in process.stderr:  # This clang's default linker has the LTO plugin.
        process = run_heuristics("cc", "--strict", "clang", "-fuse-ld=lld", *objects, "-o", "ours")
    assert (process.returncode, process.stderr) == (0, "")
    assert get_total_size("ours") < 0.97 * get_total_size(link_plain(*objects))
    assert get_output("./ours") == get_output("./plain")


def test_result_for_size_is_never_larger():
    inputs = compile_inputs("-flto", main=MAIN, work=WORK.replace("mix(other)", "mix(other) * mix(one) - mix(other)"))
    options = get_forcing_options("inline")
    assert get_total_size(link_with_launcher(options, *inputs)) > get_total_size(link_plain(*inputs))
    write_file("forcing.json", Path("forcing.json").read_text().replace('"time"', '"size"'))
    assert Path(link_with_launcher([*options, "--tries=2"], *inputs)).read_bytes() == Path("plain").read_bytes()


@pytest.mark.parametrize("flags", ["-flto", "-flto=thin", "-flto -ffat-lto-objects", "@flags.rsp"])
def test_compile_step_goes_to_clang_in_silence(flags):
    write_file("flags.rsp", "-flto")
    arguments = ["clang", "-Oz", *flags.split(), "-c", write_file("work.c", WORK), "-o"]
    process = run_heuristics("cc", "--strict", *arguments, "ours.o")
    get_output(*arguments, "plain.o")
    assert (process.returncode, process.stderr) == (0, "")
    assert Path("ours.o").read_bytes() == Path("plain.o").read_bytes()


def test_bitcode_is_found_in_a_library_without_flto_on_the_link():
    create_archive("libwork.a", *compile_inputs("-flto", work=WORK))
    arguments = ["-fuse-ld=lld", *compile_inputs(main=MAIN), "-L.", "-lwork", "-o", "ours"]
    process = run_heuristics("cc", "--strict", *get_forcing_options("inline"), "clang", *arguments)
    assert (process.returncode, process.stderr) == (0, "")
    assert "mix" not in read_symbols("ours") and get_output("./ours") == "37\n"


def test_image_that_overflows_under_plain_lto_links_if_it_then_fits():
    flags = [*get_target_flags("thumbv7m-none-eabi"), "-nostdlib", "-Wl,-e,run"]
    body = "sink = sink ^ {0}; sink = sink + a; sink = sink * 3; sink = sink / a; sink = sink - 9;" * 3
    twins = "".join(f"__attribute__((noinline)) void f{n}(int a) {{ {body.format(n)} }}\n" for n in (3, 5, 6))
    source = write_file("x.c", f"volatile int sink;\n{twins}void run(int a) {{ f3(a); f5(a); f6(a); }}")
    script = "MEMORY {{ ROM : o = 0, l = {} RAM : o = 64K, l = 64 }} SECTIONS {{ .text : {{ *(.text*) }} > ROM"
    script += " .bss : {{ *(.bss*) }} > RAM /DISCARD/ : {{ *(.ARM.exidx*) }} }}"
    flags += ["-T", write_file("link.ld", script.format(4096))]
    write_file("link.ld", script.format(get_total_size(link_plain(*flags, source)) - 4))
    assert "will not fit" in run_process("clang", *LTO_FLAGS, *flags, source).stderr
    link_with_launcher(get_forcing_options("merge", target="thumb"), *flags, source)
    assert get_total_size("ours") <= get_total_size("plain") - 4


def test_link_without_bitcode_is_unchanged():
    inputs = compile_inputs(main=MAIN, work=WORK)
    assert Path(link_with_launcher([], *inputs)).read_bytes() == Path(link_plain(*inputs)).read_bytes()


def test_excluded_function_is_not_inlined_and_plugins_decide():
    inputs = compile_inputs("-flto", main=MAIN, work=WORK)
    assert "mix" in read_symbols(link_with_launcher([*get_forcing_options("inline"), "--exclude=mix"], *inputs))
    plugin = """import heuristics as hx
@hx.register
class Fail(hx.Decision):
    kind, before = "fail", "codegen"
    def sites(self, function): return [function]
    def apply(self, function): raise ValueError("injected")
"""
    command = ["cc", *get_forcing_options("fail"), "--plugin", write_file("plugin.py", plugin), "clang", *LTO_FLAGS]
    assert "injected" in assert_error_line(run_heuristics(*command[:1], "--strict", *command[1:], *inputs, "-o", "app"))
    assert not Path("app").exists()
    (line,) = run_heuristics(*command, *inputs, "-o", "app").stderr.splitlines()
    assert line.startswith("heuristics: the link of app goes to clang unchanged") and "injected" in line
    assert Path("app").read_bytes() == Path(link_plain(*inputs)).read_bytes()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-fuse-ld=bfd", "add -fuse-ld=lld"),
        ("-v", "concerns how clang's driver runs"),
        ("-r -nostdlib", "not a whole program"),
        ("-Wl,--lto-partitions=2", "--lto-partitions=2"),
        ("-O2", "no model is shipped for x86_64 -O2"),
    ],
)
def test_unsupported_link_names_its_cause(flags, cause):
    inputs = compile_inputs("-flto", main=MAIN, work=WORK)
    process = run_heuristics("cc", "--strict", "clang", *LTO_FLAGS, *flags.split(), *inputs, "-o", "app")
    assert cause in assert_error_line(process)
    assert not Path("app").exists()


def test_control_flow_integrity_is_kept_with_full_lto_and_named_as_the_cause_with_thin_lto():
    text = """static int first(int a) { return a; } static int second(int a) { return -a; }
    static long other(void) { return 0; }
    int (*volatile table[])(int) = {first, second, (int (*)(int))other};
    int main(int count, char **arguments) { return table[count](work()) * 0; }"""
    flags = ["-fsanitize=cfi", "-fno-sanitize-ignorelist", "-fvisibility=hidden"]
    link_with_launcher(get_forcing_options(), *compile_inputs("-flto", *flags, main=text, work=WORK))
    assert run_process("./ours").returncode == 0 > run_process("./ours", "other").returncode
    inputs = compile_inputs("-flto=thin", *flags, main=text, work=WORK)
    assert "-fsanitize=cfi" in assert_error_line(run_heuristics("cc", "--strict", "clang", *LTO_FLAGS, *inputs))


def test_failing_link_prints_the_errors_of_lld():
    process = run_heuristics("cc", "clang", *LTO_FLAGS, write_file("main.c", PRELUDE + MAIN), "-o", "app")
    assert process.returncode == 1 and process.stderr.count("undefined symbol: work") == 1
    assert "heuristics" not in process.stderr and os.listdir() == ["main.c"]


@pytest.mark.parametrize("argument", ["libthin.a", "-Wl,@inputs.rsp"])
def test_bitcode_is_found_behind_a_thin_archive_or_a_response_file(argument):
    compile_inputs(main=MAIN)
    get_output("llvm-ar", "rcsT", "libthin.a", *compile_inputs("-flto", work=WORK))
    write_file("inputs.rsp", "work.o")
    options = "--strict", *get_forcing_options()
    assert run_heuristics("cc", *options, "clang", "-fuse-ld=lld", "main.o", argument).returncode == 0
    assert "mix" not in read_symbols("a.out")


def test_query_of_the_linker_goes_to_clang_in_silence():
    process = run_heuristics("cc", "--strict", "clang", *LTO_FLAGS, "-Wl,--version")
    assert (process.returncode, process.stderr, process.stdout.count("LLD ")) == (0, "", 1)


def test_printed_map_and_stack_sizes_describe_the_optimised_image():
    arguments = *compile_inputs("-flto", main=MAIN, work=WORK), "-Wl,--print-map", "-fstack-size-section"
    link_map = run_heuristics("cc", "--strict", *get_forcing_options(), "clang", *LTO_FLAGS, *arguments).stdout
    assert "(.text.main)" in link_map and "(.stack_sizes)" in link_map and "mix" not in link_map


def test_unwritable_output_gives_only_the_error_of_lld():
    arguments = *compile_inputs("-flto", main=MAIN, work=WORK), "-o", "missing/app"
    process = run_heuristics("cc", *get_forcing_options(), "clang", *LTO_FLAGS, *arguments)
    assert process.returncode == 1 and process.stderr.count("missing/app") == 1


def test_terminated_link_leaves_no_files():
    plugin = write_file("terminate.py", "import os, signal\nos.kill(os.getpid(), signal.SIGTERM)\n")
    Path("temporary").mkdir()
    arguments = f"--plugin={plugin}", "clang", *LTO_FLAGS, *compile_inputs("-flto", main=MAIN, work=WORK)
    process = run_heuristics("cc", *arguments, env=os.environ | {"TMPDIR": os.path.abspath("temporary")})
    assert process.returncode == -signal.SIGTERM and os.listdir("temporary") == []


def test_exclude_matches_a_static_function_that_the_link_renames():
    main = "int other(void); int main(void) { return work() + other(); }"
    other = WORK.replace("volatile int sink;", "extern volatile int sink;").replace("work(", "other(")
    inputs = compile_inputs("-flto", main=main, work=WORK, other=other.replace("* 5", "* 9"))
    link_with_launcher([*get_forcing_options("inline"), "--exclude=mix"], *inputs)
    assert sum(name.startswith("mix") for name in read_symbols("ours")) == 2


def test_command_that_compiles_and_links_writes_its_database_entry():
    arguments = write_file("main.c", PRELUDE + MAIN), *compile_inputs("-flto", work=WORK), "-MJ", "entry.json"
    link_with_launcher(get_forcing_options(), *arguments)
    assert '"file": "main.c"' in Path("entry.json").read_text()
