"""A link for size starts from a module in which lld has inlined nothing, unless the program relies on that inlining."""

from pathlib import Path

import pytest

import heuristics as hx
from harness import get_output, write_file
from heuristics.compiling.policy import UNINLINED_START
from heuristics.llvm.linking.alternate_modules import attach_alternate_module, split_alternate_module
from lto_links import (
    PRELUDE,
    WORK,
    compile_inputs,
    get_forcing_options,
    link_plain,
    link_with_launcher,
    read_loaded_sections,
    read_symbols,
)

# lld inlines `work` into its only caller, which is in another file.
MAIN = 'int main(void) { printf("%d", work()); }'
MASKS = (
    "__attribute__((noinline)) int compare(const char *a, const char *b, int n) {"
    "    int difference = 0; for (int i = 0; i < n; i++) difference |= a[i] ^ b[i]; return difference; }"
    'int main(int n, char **v) { printf("%d", compare(v[0], v[n - 1], n) + work()); }'
)


def search_program(main, **settings):
    write_file("program/work.c", PRELUDE + WORK)
    write_file("program/main.c", PRELUDE + main)
    return hx.search("program", "run", flags=["-Oz", "-flto"], decisions="inline", jobs=1, **settings)


def list_forbidden_calls(run):
    rows = run.branch_points
    return set(rows[rows["option"] == "forbid"]["site"])


def starts_uninlined(run):
    return any(UNINLINED_START.name in yeses for yeses in run.trials["yeses"])


def test_a_search_can_forbid_a_call_that_lld_inlines():
    run = search_program(MAIN, strategy="each", start=hx.shipped_model("x86_64", lto=True))
    assert "work" not in read_symbols(link_plain("program/main.c", "program/work.c"))
    assert "call 1 to work" in list_forbidden_calls(run)
    assert starts_uninlined(run)
    assert run.rerun()["matches"].all()


def test_a_replay_starts_where_its_search_did():
    objects = compile_inputs("-flto", main=MAIN, work=WORK)
    link_with_launcher([*get_forcing_options("inline"), "--budget=30", "--out=run"], *objects, output="app")
    (entry,) = hx.Run("run").manifest["inputs"]
    assert list(UNINLINED_START) in map(list, entry["kept"])
    assert read_loaded_sections(link_with_launcher(["--replay=run"], *objects)) == read_loaded_sections("app")


@pytest.mark.parametrize(("main", "exclude"), [(MAIN, ["main"]), (MASKS, [])], ids=["excluded", "constant-time"])
def test_functions_that_get_no_yes_keep_the_inlining_of_lld(main, exclude):
    assert not starts_uninlined(search_program(main, exclude=exclude))


def test_a_call_that_only_inlining_removes_needs_no_definition():
    check = "void missing(void); int check(int x) { if (x > 9) missing(); return x; }"
    main = 'int check(int); int main(int n, char **v) { printf("%d", work() + check(n & 7)); }'
    objects = compile_inputs("-flto", main=main, work=WORK, check=check)
    ours = link_with_launcher(get_forcing_options("inline"), *objects)
    assert "mix" not in read_symbols(ours)
    assert get_output(f"./{ours}") == get_output(f"./{link_plain(*objects)}")


def test_a_string_of_the_program_is_no_alternate_module():
    objects = compile_inputs("-flto", main='int heuristics asm("heuristics-alternate");', work=WORK)
    main, alternate = (Path(name).read_bytes() for name in objects)
    assert b"heuristics-alternate" in main
    assert split_alternate_module(main) == (main, b"")
    assert split_alternate_module(attach_alternate_module(main, alternate)) == (main, alternate)


def test_a_fortified_call_keeps_its_check_under_thin_lto():
    copy = "#include <string.h>\nvoid copy(char *to, const char *from) { strcpy(to, from); }"
    main = 'void copy(char *, char *); int main(int n, char **v) { char s[8]; copy(s, *v); printf("%d%s", work(), s); }'
    objects = compile_inputs("-Os", "-flto=thin", "-D_FORTIFY_SOURCE=2", main=main, copy=copy, work=WORK)
    for name in (link_plain(*objects), link_with_launcher(get_forcing_options("inline"), *objects)):
        assert "__strcpy_chk" in get_output("llvm-nm", "--undefined-only", name)
