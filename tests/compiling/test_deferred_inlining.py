"""Profile-guided models start on code that LLVM has not inlined, with the right counts and all of clang's promises."""

import re
import shutil
from pathlib import Path

import pytest

from harness import compile_with_clang, get_output, get_total_size, load_source, run_in_child, run_launcher, write_file
from heuristics.analysis.profile_counts import compute_block_counts
from heuristics.compiling.build import apply_profile
from heuristics.compiling.deferred_inlining import undo_pre_inlining
from heuristics.llvm.binding.module import Module
from heuristics.llvm.linking.alternate_modules import select_alternate_modules
from lto_links import compile_inputs, create_archive, link_plain, link_with_launcher, read_loaded_sections, read_symbols
from profiled import FRONT_END, IR_LEVEL, SOURCE, create_profile, write_profiled_program

CONSTANT_TIME_CASES = Path(__file__).parent.parent / "cases/constant_time"
# The pre-inliner copies `record` into each caller, and -Oz does not.
RECORD = "void record(int x) { state[0] += x; state[1] ^= x; state[2] *= x; state[3] = state[x & 3] + x; }"
CALLERS = """
int printf(const char *, ...);
void fail(int x) { record(x); record(x + state[0]); record(x * state[1]); record(x - state[2]); }
int main(int argc, char **argv) {
    for (int i = 0; i < 9999; i++) state[4] += i;
    if (argc > 1) fail(argc);
    printf("%d\\n", state[3]);
}
"""
COLD_CALLS = f"volatile int state[5]; static {RECORD} {CALLERS}"
# Inlining folds the test of `is_scaled`, and all of `get_limit`.
FOLDED_CALLS = """volatile int total;
static int get_limit(void) { return total ? 50 : 50; }
static void add(int x, int is_scaled) { if (is_scaled) total += 3 * x; else total = x; }
static int is_odd(int x) { return x % 2 != 0; }
int main(void) {
    for (int i = 0; i < 1000; i++) { add(i, 0); if (i % 10 == 0) add(get_limit(), 1); if (is_odd(i / 3)) total++; }
}"""


def read_block_counts(setup, bitcode):
    def read_counts():
        functions = Module(setup, bitcode).get_defined_functions()
        return {f.name: [round(compute_block_counts(f)[block]) for block in f.blocks] for f in functions}

    return run_in_child(read_counts)


@pytest.mark.parametrize("level", ["-Os", "-O2"])
@pytest.mark.parametrize("source", [SOURCE, FOLDED_CALLS], ids=["inlined", "folded"])
def test_counts_equal_those_of_a_profile_without_the_pre_inliner(source, level):
    flags = [level, "-mllvm", "-disable-preinline"]
    recipe, bitcode = load_source(write_file("app.c", source), flags=[*flags, create_profile(*flags, "app.c")])
    expected = read_block_counts(recipe.setup, apply_profile(recipe.setup, bitcode).bitcode)
    recipe, bitcode = load_source("app.c", flags=[level, create_profile(level, "app.c")])
    assert len(read_block_counts(recipe.setup, apply_profile(recipe.setup, bitcode).bitcode)) < len(expected)
    actual = read_block_counts(recipe.setup, undo_pre_inlining(recipe, bitcode))
    assert actual == {name: pytest.approx(counts, rel=0.01) for name, counts in expected.items()}


def compile_both(source, *options):
    """Write `clang.o` and `ours.o` for `source` under its profile, and assert that our program's output is right."""
    flags = ["-Os", create_profile("-Os", write_file("app.c", source)), "app.c"]
    compile_with_clang(*flags)
    assert run_launcher(options, *flags)[1] == ""
    get_output("clang", "ours.o", "-o", "ours")
    assert get_output("./ours", "x") == get_output("./instrumented", "x")


def test_cold_calls_stay_calls():
    compile_both(COLD_CALLS)
    assert ("record" in read_symbols("clang.o"), "record" in read_symbols("ours.o")) == (False, True)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (COLD_CALLS, ["--exclude=fail"]),
        (COLD_CALLS.replace("void fail", '__attribute__((section(".text.ram"))) void fail'), []),
        (COLD_CALLS.replace("static", "inline"), []),
        (COLD_CALLS.replace("state[0] += x", "state[0] += __builtin_constant_p(x)"), []),
    ],
    ids=["excluded", "own_section", "no_external_definition", "constant_test"],
)
def test_what_relies_on_inlining_stays_inlined(source, options):
    compile_both(source, *options)
    assert "record" not in read_symbols("ours.o")


def test_a_hot_indirect_call_is_still_promoted():
    source = """static int twice(int x) { return 2 * x; } int (*volatile hook)(int) = twice, total;
    int main(void) { for (int i = 0; i < 9999; i++) total += hook(i); }"""
    recipe, bitcode = load_source(write_file("app.c", source), flags=["-Os", create_profile("-Os", "app.c")])
    Path("app.bc").write_bytes(undo_pre_inlining(recipe, bitcode))
    assert "call i32 @twice" in get_output("llvm-dis", "app.bc", "-o", "-")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("instrumentation", "lto_flags"), [(IR_LEVEL, ["-flto", "-g"]), (IR_LEVEL, ["-flto=thin"]), (FRONT_END, ["-flto"])]
)
def test_an_lto_compile_leaves_inlining_to_the_link(instrumentation, lto_flags):
    flags = [*write_profiled_program(instrumentation=instrumentation), *lto_flags, "app.c"]
    assert run_launcher(["--stock"], *flags) == (compile_with_clang(*flags), "")
    assert run_launcher([], *flags)[1] == ""
    alternate = select_alternate_modules(["clang.o", "ours.o"], Path("alternates")).pop("ours.o")
    assert ["scramble" in get_output("llvm-nm", path) for path in ("ours.o", alternate)] == [False, True]
    plain, ours = link_plain("-Os", "clang.o"), link_with_launcher([], "-Os", "ours.o")
    assert get_output(f"./{ours}", "9") == get_output("./instrumented", "9")
    assert get_total_size(ours) < get_total_size(plain)
    assert read_loaded_sections(link_plain("-Os", "ours.o", output="without_launcher")) == read_loaded_sections(plain)


@pytest.fixture
def profiled_lto_object():
    """`ours.o`, whose cold `fail` calls a helper that clang inlines, and that lld's inliner would not."""
    source = COLD_CALLS.replace("void fail", "__attribute__((noinline)) void fail").replace(
        "+ x;", "+ x; state[1] += x;"
    )
    flags = ["-Os", create_profile("-Os", write_file("app.c", source)), "-flto", "app.c"]
    assert run_launcher([], *flags)[0] != compile_with_clang(*flags)
    return "ours.o"


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [["ours.o"], ["libapp.a"], ["-L.", "-lapp"]], ids=["object", "archive", "library"])
def test_a_link_reads_the_modules_with_minimal_inlining(profiled_lto_object, inputs):
    create_archive("libapp.a", *compile_inputs("-flto", other="int other(void) { return 1; }"), profiled_lto_object)
    ours = link_with_launcher([], "-Os", *inputs, "-Wl,--dependency-file=link.d")
    assert "record" in read_symbols(ours)
    assert get_output(f"./{ours}", "x") == get_output("./instrumented", "x")
    assert "alternates" not in Path("link.d").read_text()


@pytest.mark.slow
def test_a_link_with_an_excluded_function_reads_the_modules_of_clang(profiled_lto_object):
    assert "record" not in read_symbols(link_with_launcher(["--exclude=fail"], "-Os", profiled_lto_object))


@pytest.mark.slow
@pytest.mark.parametrize("script_option", [["-T"], []], ids=["option", "input_file"])
def test_a_function_that_a_script_places_calls_no_helper_that_clang_inlines(profiled_lto_object, script_option):
    script = write_file("ram.ld", "SECTIONS { .ram : { *(.text*.fail) } } INSERT BEFORE .text;")
    (alternate,) = select_alternate_modules([profiled_lto_object], Path("alternates")).values()
    assert "record" in read_symbols(link_plain("-Os", alternate, *script_option, script))
    arguments = ["-Os", profiled_lto_object, *script_option, script]
    for image in (link_with_launcher([], *arguments), link_plain(*arguments, output="without_launcher")):
        symbols = read_symbols(image)
        assert symbols["fail"] == ".ram" and "record" not in symbols
        assert get_output(f"./{image}", "x") == get_output("./instrumented", "x")


@pytest.mark.parametrize(
    ("declaration", "statement"),
    [
        ("inline", ""),
        ('void reject(void) __attribute__((error("mode is 2"))); static', "if (mode == 2) reject();"),
        ("void reject(void); static", "if (mode == 2) reject();"),
        ("static", '__asm__ volatile("" : : "i"(mode));'),
    ],
    ids=["no_external_definition", "error_attribute", "undefined_symbol", "immediate_operand"],
)
def test_an_lto_compile_that_relies_on_inlining_is_clangs(declaration, statement):
    source = f"""volatile int state[5];
    {declaration} void record(int x, int mode) {{
        {statement} state[0] += x; state[1] ^= x; state[2] *= x; state[3] = state[x & 3] + x; state[1] += x;
    }}
    void fail(int x) {{ record(x, 1); record(x + state[0], 3); record(x * state[1], 4); }}
    int main(int argc, char **argv) {{ for (int i = 0; i < 9999; i++) state[4] += i; if (argc > 1) fail(argc); }}"""
    flags = ["-Os", create_profile("-Os", write_file("app.c", source)), "-flto", "app.c"]
    assert run_launcher([], *flags) == (compile_with_clang(*flags), "")


def test_an_lto_compile_for_bare_metal_is_clangs():
    flags = [*write_profiled_program(instrumentation=FRONT_END), "--target=thumbv7em-none-eabi", "-flto", "app.c"]
    assert run_launcher([], *flags) == (compile_with_clang(*flags), "")


def test_an_lto_compile_with_a_stale_profile_is_clangs():
    flags = [*write_profiled_program(), "-flto", "app.c"]
    write_file("app.c", SOURCE.replace("report_once(3);", "if (total & 1) report_once(3);"))
    data, stderr = run_launcher([], *flags)
    assert data == compile_with_clang(*flags) and stderr.count("hash mismatch") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("attribute", "is_inlined"), [("", False), ('__attribute__((section(".text.ram")))', True)])
def test_a_link_inlines_across_files_only_where_a_section_needs_it(attribute, is_inlined):
    library = write_file("library.c", f"volatile int state[5]; {RECORD.replace('state[2] *= x;', '')}")
    callers = CALLERS.replace("void fail", f"{attribute} void fail").replace("argc > 1", "argc")
    main = write_file("main.c", f"extern volatile int state[5]; void record(int); {callers}")
    arguments = ["-Os", "-w", create_profile("-Os", "-w", library, main), library, main]
    assert "record" not in read_symbols(link_plain(*arguments))
    assert ("record" not in read_symbols(link_with_launcher([], *arguments))) == is_inlined


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_constant_time_code_stays_constant_time_at_a_link():
    # Without code that can shrink, the link would keep lld's result, and no decision would be tested.
    body = "sink = a * 77777; sink = a ^ 987654; sink = a + 424242; sink = a / 1001;" * 3
    cold = "".join(f"__attribute__((used)) void cold{n}(int a) {{ {body} sink = {n}; }}\n" for n in range(8))
    sources = [*sorted(CONSTANT_TIME_CASES.glob("*.c")), write_file("cold.c", f"static volatile int sink;\n{cold}")]
    arguments = ["-Os", create_profile("-Os", *sources), *sources]
    images = link_plain(*arguments), link_with_launcher([], *arguments)
    plain, ours = (set(re.findall(r"(\w+) 0\n", get_output("valgrind", f"./{image}"))) for image in images)
    assert get_total_size("ours") < get_total_size("plain")
    assert "branch" not in ours and ours >= plain != set()
