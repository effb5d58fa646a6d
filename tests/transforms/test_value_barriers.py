"""Under a profile, code with constant-time idioms gets yeses, and the idioms gain no branch or secret address."""

from pathlib import Path

import pytest

from harness import SiteMatchPolicy, compile_with_clang, get_output, load_source, run_in_child, run_launcher, write_file
from heuristics.analysis.constant_time import find_idioms
from heuristics.compiling.build import build
from heuristics.compiling.deferred_inlining import undo_pre_inlining
from heuristics.llvm.binding.module import Module
from heuristics.llvm.linking.alternate_modules import attach_alternate_module
from heuristics.transforms import value_barriers
from idioms import CASES, IDIOMS, count_memcheck_errors, format_functions
from profiled import FRONT_END, create_profile

pytestmark = pytest.mark.slow

LOOP = """unsigned data[999];
__attribute__((noinline)) void decode(int n) { for (int i = 0; i < n; i++) data[i] = %s; }
int main(int argc, char **argv) { decode(argc + 900); }"""


def write_profiled_idioms(level):
    source = write_file("secret.c", (CASES / "idioms.c").read_text())
    return [level, create_profile(level, source, CASES / "main.c")]


def force_yeses(flags, kinds):
    recipe, bitcode = load_source("secret.c", kinds, flags)
    policy = SiteMatchPolicy()
    policy.defers_inlining = True
    bitcode = attach_alternate_module(bitcode, undo_pre_inlining(recipe, bitcode))
    result = run_in_child(lambda: build(recipe, bitcode, policy))
    assert "select_by_comparison" in {site.function for site in result.yeses}
    return result.data


@pytest.mark.parametrize("kinds", [None, "goal,inline", "passes"])
def test_forced_yeses_in_the_idioms_add_no_leak(kinds):
    assert not any(count_memcheck_errors(force_yeses(write_profiled_idioms("-Os"), kinds)).values())


def test_the_same_yeses_leak_without_barriers(monkeypatch):
    monkeypatch.setattr(value_barriers, "_list_operations", lambda module: [])
    assert any(count_memcheck_errors(force_yeses(write_profiled_idioms("-Os"), "passes")).values())


def test_the_shipped_model_adds_no_leak():
    arguments = [*write_profiled_idioms("-Os"), "secret.c"]
    data, _ = run_launcher([], *arguments)
    assert data != compile_with_clang(*arguments)
    assert not any(count_memcheck_errors(data).values())


def test_each_idiom_keeps_its_results_and_needs_no_protection_at_a_link():
    calls = "".join(f'printf("%u\\n", {name}(i % 5, i / 5 % 5 * 0x41000001u, i % 3, table));' for name in IDIOMS)
    source = f"""{format_functions(IDIOMS)}
    int printf(const char *, ...); void use(unsigned *p) {{}}
    int main(void) {{ unsigned table[9] = {{1, 2}}; for (unsigned i = 0; i < 75; i++) {{ {calls} }} }}"""
    source = write_file("app.c", source.replace("while (c--)", "if (c--)"))  # That loop is vectorised.
    recipe, bitcode = load_source(source, flags=["-Os", create_profile("-Os", source)])
    Path("app.bc").write_bytes(undo_pre_inlining(recipe, bitcode))
    get_output("clang", "-O2", "app.bc", "-o", "ours")
    assert get_output("./ours") == get_output("./instrumented")

    def count_idioms(path):
        get_output("clang", "-O2", "-flto", "-c", path, "-o", "optimised.bc")
        data = Path("optimised.bc").read_bytes()
        return run_in_child(lambda: len(find_idioms(Module(recipe.setup, data), is_optimised=True)))

    assert count_idioms("app.bc") == 0 < count_idioms("app.c")


@pytest.mark.parametrize(
    ("expression", "flags", "has_barriers"),
    [
        ("data[i] >> 1 ^ -(data[i] & 1)", [], False),
        ("data[data[i] >> 1 ^ -(data[i] & 1)]", [], True),
        ("data[data[i] >> 1 ^ -(data[i] & 1)]", ["-O2"], False),
        ("data[i] >> 1 ^ -(data[i] & 1)", ["--target=thumbv7em-none-eabi"], True),
        ("data[i] >> 1 ^ -(data[i] & 1)", ["--target=thumbv6m-none-eabi"], False),
        ("(_BitInt(40))data[i] & -(_BitInt(40))(n & 1)", [], False),
        ("(long long)data[i] * n & -(long long)(n & 1)", ["--target=thumbv7em-none-eabi"], False),
    ],
    ids=["vectorised", "scalar", "speed", "thumb2", "thumb1", "odd_width", "register_pair"],
)
def test_a_file_that_barriers_do_not_suit_keeps_clangs_inlining(expression, flags, has_barriers):
    source = write_file("app.c", LOOP % expression)
    profile_flag = create_profile("-Os", source, instrumentation=FRONT_END)
    assert bool(undo_pre_inlining(*load_source(source, flags=["-Os", profile_flag, *flags]))) == has_barriers
