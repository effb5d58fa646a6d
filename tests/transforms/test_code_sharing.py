"""Merging and outlining find the expected candidates and preserve program output."""

import random
import re
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    SiteMatchPolicy,
    compile_with_policy,
    create_zero_overhead_costs,
    get_output,
    link_and_run,
    optimise_source,
    write_file,
)
from heuristics.compiling.policy import Replay
from heuristics.decisions.decision import START
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.outline import Outline
from heuristics.llvm.elf.reader import Elf
from heuristics.transforms.numbering import by_value, exact, structural
from heuristics.transforms.outlining.search import Outlining
from heuristics.transforms.repeats import find_repeats
from heuristics.transforms.similarity.minhash import find_similar_pairs

pytestmark = pytest.mark.slow

PRELUDE = """
int printf(const char *, ...);
#define NOINLINE __attribute__((noinline))
NOINLINE void print_a(long x) { printf("%ld ", x); }
NOINLINE void print_b(long x) { printf("%ld! ", x); }
#define WORK(x) print_a(x * 3); print_a(x + 11); print_b(x ^ 5); print_a(x / 3);
"""
PAIRS = {
    "identical": "int f(int a) { WORK(a) return a; } int g(int a) { WORK(a) return a; }",
    "constants and callees": "int f(int a) { WORK(a) print_a(4); return 1; }"
    "int g(int a) { WORK(a) print_b(9); return 2; }",
    "parameters": "int f(int a) { WORK(a) return a; } static NOINLINE int h(double d, int a) { WORK(a) return d * a; }"
    "int g(int a) { return h(a / 2., a); }",
    "results": "static NOINLINE double h(int a) { WORK(a) return a / 8.; } int f(int a) { WORK(a) return a; }"
    "int g(int a) { return h(a) * 99; }",
    "control flow": "int f(int a) { WORK(a) for (int i = 0; i < a; i++) { WORK(i) } return a; }"
    "int g(int a) { if (a & 1) { WORK(a) } else print_a(0); for (int i = a; i > 0; i -= 2) { WORK(i) } return 3; }",
}
MAIN = "int main(void) { for (int i = 0; i < 5; i++) { print_a(f(i)); print_a(g(i)); } }"


def compile_and_compare_output(text, decision, flags=("-Oz",)):
    source = write_file("x.c", text)
    result = compile_with_policy(source, SiteMatchPolicy(), [decision], flags)
    Path("x.o").write_bytes(result.data)
    assert link_and_run("x.o") == link_and_run(source)
    return result


@pytest.mark.parametrize("name", PAIRS)
def test_two_functions_merge(name):
    result = compile_and_compare_output(
        PRELUDE + PAIRS[name].replace("int f", "NOINLINE int f").replace("int g", "NOINLINE int g") + MAIN, Merge()
    )
    assert any({site.function, site.name} in ({"f", "with g"}, {"f", "with h"}) for site in result.yeses)


def test_equivalence_class_becomes_one_function():
    members = "".join(f"NOINLINE void f{n}(int a) {{ WORK(a) print_a({n + 70}); }}" for n in range(4))
    result = compile_and_compare_output(PRELUDE + members + "int main(void) { f0(1); f1(2); f2(3); f3(4); }", Merge())
    assert ("f0", "with f1 and f2 and f3", "family") in {site[1:4] for site in result.yeses}


def test_a_merged_function_merges_again():
    text = PRELUDE + "".join(
        f"static NOINLINE void {name}(int a) {{ WORK(a) {statement}; WORK(a) }}"
        for name, statement in zip(
            "fgh", ("print_a(a * a)", "if (a) print_b(a - 9)", "while (a > 5) print_a(a--)"), strict=True
        )
    )
    result = compile_and_compare_output(text + "int main(int n, char **v) { f(n); g(n + 1); h(n + 7); }", Merge())
    assert any(site.name.endswith("(round 2)") and "merged." in str(site) for site in result.yeses)


def test_identical_functions_merge_before_the_inliner():
    duplicates = "".join(f"static int {name}(int a) {{ WORK(a) WORK(a) return a; }}" for name in "fg")
    result = compile_and_compare_output(PRELUDE + duplicates + MAIN, Merge(before=START), ("-Oz", "-g"))
    assert [site.name for site in result.yeses] == ["with g (early)"]


def test_the_arms_of_a_branch_fuse():
    arms = "if (a & 1) { print_b(a); WORK(a) a += 5; } else { WORK((a - 2)) print_a(a); a *= 3; }"
    result = compile_and_compare_output(
        f"{PRELUDE} NOINLINE int f(int a) {{ {arms} return a; }} int g(int a) {{ return a; }} {MAIN}", Fuse()
    )
    assert {site.function for site in result.yeses} == {"f"}


def test_region_with_a_loop_two_exits_and_a_live_out_is_outlined():
    region = "do { print_a(a); a = a * 3 + 1; } while (a < 50); if (a % 7 == 4) return -1; a = a * a + K; print_b(a);"
    functions = [
        f"NOINLINE int {name}(int a) {{ {region.replace('K', k)} return {end}; }}"
        for name, k, end in (("f", "9", "a / 5"), ("g", "4", "a ^ 3"))
    ]
    text = PRELUDE + "".join(functions) + MAIN
    compile_and_compare_output(text, Outline(costs=create_zero_overhead_costs))
    result = optimise_source(text, SiteMatchPolicy(), [Outline(costs=create_zero_overhead_costs)])
    assert "@print_a" not in result.body("f")
    assert "@print_b" not in result.body("g")


@pytest.mark.parametrize(("numbering", "match_count"), [(exact, 1), (structural, 2), (by_value, 3)])
def test_coarser_numbering_matches_more_functions(numbering, match_count):
    def define_function(name, constant=77, condition="a < b"):
        return (
            f"void {name}(long a, long b) {{ print_a(a * {constant}); print_a({condition}); print_a(b ^ {constant}); }}"
        )

    text = (
        PRELUDE
        + define_function("f")
        + define_function("same")
        + define_function("constant", 99)
        + define_function("flipped", condition="b > a")
    )
    result = optimise_source(
        text, SiteMatchPolicy(function="f"), [Outline(Outlining([numbering]), create_zero_overhead_costs)]
    )
    outlined = [name for name in ("same", "constant", "flipped") if not re.search("@print_a|icmp", result.body(name))]
    assert outlined == ["same", "constant", "flipped"][:match_count]


@pytest.mark.parametrize("sample", ["json", "ledger"])
def test_debug_information_stays_valid_and_changes_no_code(sample):
    source = max(
        (source.path for source in hx.corpus(f"samples/{sample}")[0].sources),
        key=lambda path: Path(path).stat().st_size,
    )
    baseline = compile_with_policy(source, SiteMatchPolicy(), "merge,outline")
    debug_result = compile_with_policy(source, Replay(baseline.yeses), "merge,outline", ("-Oz", "-g"))
    assert debug_result.yeses == baseline.yeses != frozenset()
    assert Elf(debug_result.data).size == Elf(baseline.data).size
    Path("x.o").write_bytes(debug_result.data)
    get_output("llvm-dwarfdump", "--verify", "x.o")


def compile_with_all_sharing(source, *flags):
    decisions = [
        Merge(costs=create_zero_overhead_costs),
        Fuse(costs=create_zero_overhead_costs),
        Outline(costs=create_zero_overhead_costs),
    ]
    return compile_with_policy(source, SiteMatchPolicy(), decisions, ("-Oz", "-fPIC", "-w", *flags))


@pytest.mark.parametrize("sample", ["codec", "geometry", "ledger", "vm"])
def test_applying_every_legal_candidate_preserves_sample_output(sample):
    sources = [source.path for source in hx.corpus(f"samples/{sample}")[0].sources]
    results = {f"{Path(source).stem}.o": compile_with_all_sharing(source) for source in sources}
    for name, result in results.items():
        Path(name).write_bytes(result.data)
    assert {site.option for result in results.values() for site in result.yeses} >= {"aligned", "branches", "exact"}
    flags = ["--driver-mode=g++"] if sample == "ledger" else ["-lm"]
    assert link_and_run(*results, *flags) == link_and_run(*sources, *flags)


@pytest.mark.skipif(not shutil.which("csmith"), reason="needs csmith and its headers: see .ci/run")
@pytest.mark.parametrize("seed", [1, 2, 4, 6])
def test_applying_every_legal_candidate_preserves_csmith_output(seed):
    get_output("csmith", "--seed", seed, "--max-funcs", 5, "-o", "x.c")
    result = compile_with_all_sharing("x.c", "-I/usr/include/csmith")
    assert result.yeses
    Path("x.o").write_bytes(result.data)
    assert link_and_run("x.o") == link_and_run("x.c", "-w", "-I/usr/include/csmith")


def test_find_repeats_matches_brute_force_search():
    numbers = random.Random(1).choices(range(3), k=80)
    expected = set()
    for start in range(len(numbers)):
        for end in range(start + 2, len(numbers) + 1):
            length = end - start
            starts = tuple(
                index for index in range(len(numbers)) if numbers[index : index + length] == numbers[start:end]
            )
            contexts = (
                {tuple(numbers[index : index + 1]) for index in indices}
                for indices in ([x - 1 for x in starts], [x + length for x in starts])
            )
            if all(len(context) > 1 for context in contexts):
                expected.add((length, starts))
    assert {(length, tuple(starts)) for length, starts in find_repeats(numbers)} == expected


def test_minhash_pairs_each_sequence_with_its_mutated_copy():
    generator = random.Random(2)
    originals = [generator.choices(range(40), k=generator.randrange(30, 90)) for _ in range(300)]
    copies = [[x if generator.random() > 0.1 else 99 for x in sequence] for sequence in originals]
    pairs = set(find_similar_pairs(originals + copies, 1))
    assert len(pairs & {(index, index + 300) for index in range(300)}) >= 290


def test_no_debug_record_outlives_its_function():
    source = next(source.path for source in hx.corpus("samples/ledger")[0].sources if source.name == "report.cpp")
    flags = ("-Oz", "-g", f"-I{Path(source).parent}")
    result = optimise_source(
        Path(source).read_text(),
        SiteMatchPolicy(),
        [Merge(costs=create_zero_overhead_costs)],
        name="x.cpp",
        flags=flags,
    )
    members = {name for site in result.yeses for name in (site.function, *site.name.split())}
    thunks = members.intersection(re.findall(r"^define [^@]*@(_Z\w+)", result.text, re.MULTILINE))
    assert thunks
    assert not any("#dbg_" in result.body(name) for name in thunks)
