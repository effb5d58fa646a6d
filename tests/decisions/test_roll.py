"""A rolled loop computes what its copies did, in fewer bytes."""

from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    CASES,
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    get_output,
    get_target_flags,
    get_total_size,
    optimise_source,
    run_launcher,
    write_file,
)

THUMB_FLAGS = ["-Oz", "-mcpu=cortex-m3", *get_target_flags("thumbv7m-none-eabi")]
NUMBERS = (3, 100, 7, 55, 21, 90, 14, 68, 33, 41)


def write_function(statement, declarations="void note(int);", ending="return a;"):
    body = " ".join(statement.replace("#", str(number)) for number in NUMBERS)
    return f"{declarations}\nint f(int a, int *p) {{ int early = 0; {body} {ending} }}\n"


def roll_source(text, flags=()):
    return optimise_source(text, SiteMatchPolicy(), "roll", flags=["-Oz", "-w", *flags])


def test_shipped_model_rolls_hand_unrolled_rounds():
    source = CASES / "missed/rolled.c"
    compile_with_clang(*THUMB_FLAGS, source)
    run_launcher([], *THUMB_FLAGS, source)
    assert get_total_size("ours.o") < 0.5 * get_total_size("clang.o")


def test_constants_without_a_common_difference_come_from_a_table_of_bytes():
    result = roll_source(write_function("note(#);"))
    assert result.body("f").count("@note") == 1
    assert "constant [10 x { i8 }]" in result.text


@pytest.mark.parametrize(
    "text",
    [
        write_function("*(volatile int *)p = #;"),
        write_function("__atomic_store_n(p + #, a, __ATOMIC_SEQ_CST);"),
        write_function('__asm__ volatile("" : : "i"(#));'),
        write_function("note(#);", "__attribute__((nomerge)) void note(int);"),
        write_function("note(#);", "__attribute__((returns_twice)) void note(int);"),
        write_function("note(p[#] / #);"),
        write_function(
            "use(&variable#);", "void use(int *); extern int " + ", ".join(f"variable{n}" for n in NUMBERS) + ";"
        ),
    ],
    ids=["volatile", "atomic", "assembly", "nomerge", "returns twice", "divisor", "external addresses"],
)
def test_repetition_is_declined(text):
    assert not roll_source(text).yeses


def test_no_table_is_created_under_no_jump_tables():
    assert not roll_source(write_function("note(#);"), ["-fno-jump-tables"]).yeses
    assert roll_source(write_function("note(a);"), ["-fno-jump-tables"]).yeses


@pytest.mark.parametrize(
    ("flags", "has_table"),
    [
        (THUMB_FLAGS, True),
        (["-fPIC"], True),
        ([*THUMB_FLAGS, "-frwpi"], False),
        ([*THUMB_FLAGS, "-fPIC"], False),
        (["-fPIC", "-ffreestanding"], False),
    ],
)
def test_table_of_addresses_needs_a_static_image_or_a_dynamic_loader(flags, has_table):
    declarations = "void use(int *); static int " + ", ".join(f"variable{number}" for number in NUMBERS) + ";"
    assert ("@rolled.f" in roll_source(write_function("use(&variable#);", declarations), flags).text) == has_table


@pytest.mark.parametrize(("target", "is_rolled"), [("thumbv6m-none-eabi", False), ("thumbv7m-none-eabi", True)])
def test_loop_needs_no_multiplication_routine(target, is_rolled):
    calls = "".join(f"use({number * 0x123456789AB}LL);" for number in range(12))
    source = write_file("x.c", f"void use(long long); void f(void) {{ {calls} }}")
    result = compile_with_policy(source, SiteMatchPolicy(), "roll", ["-Oz", *get_target_flags(target)])
    Path("x.o").write_bytes(result.data)
    assert get_output("llvm-nm", "-uj", "x.o").split() == ["use"]
    assert bool(result.yeses) == is_rolled


def test_comparisons_are_rolled_only_if_their_flags_can_be_cleared(monkeypatch):
    text = write_function("note(p[#] < #);")
    assert roll_source(text).yeses
    monkeypatch.setattr("heuristics.llvm.binding.operations.get_removable_flags", lambda opcode: [])
    assert not roll_source(text).yeses


def test_loop_ends_at_a_value_that_is_used_afterwards():
    text = write_function("a = get(a, #);", "int get(int, int);", "return a + early;")
    result = roll_source(text.replace("get(a, 68);", "get(a, 68); early = a;"))
    assert result.body("f").count("@get") == 3


def test_tail_call_stays_out_of_the_loop():
    result = roll_source(write_function("a = get(a, #);", "int get(int, int);"))
    assert result.body("f").count("@get") == 2


@pytest.mark.slow
def test_slice_gives_the_gain_of_a_whole_compile():
    source = write_file("x.c", write_function("note(p[#] + #);"))
    gains = [
        hx.search(source, decisions="roll", strategy="each", exact=is_exact, jobs=1).branch_points["gain"].tolist()
        for is_exact in (False, True)
    ]
    compile_with_clang("-Oz", source)
    Path("ours.o").write_bytes(compile_with_policy(source, SiteMatchPolicy(), "roll").data)
    assert gains[0] == gains[1] == [pytest.approx(get_total_size("clang.o") - get_total_size("ours.o"), abs=4)]
