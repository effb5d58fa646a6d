"""The kind `goal`, against the code that clang generates at the level of each goal."""

import re
from pathlib import Path

import pytest

from harness import SiteMatchPolicy, compile_with_clang, compile_with_policy, get_output, write_file
from heuristics.compiling.function_policy import FunctionPolicy
from profiled import FRONT_END, SOURCE, create_profile, write_profiled_program

THUMB_FLAGS = ["--no-default-config", "--target=thumbv7m-none-eabi", "-ffunction-sections"]


def disassemble_function(data, name):
    Path("function.o").write_bytes(data)
    options = f"--disassemble-symbols={name}", "--no-show-raw-insn", "--no-leading-addr"
    return re.sub(r"0x\w+ <", "<", get_output("llvm-objdump", *options, "function.o").partition(f"<{name}>:")[2])


@pytest.mark.parametrize(
    ("level", "option", "expected_level", "function"),
    [
        ("-Os", "speed", "-O2", "add_arrays"),
        ("-Oz", "speed", "-O2", "add_arrays"),
        ("-Os", "speed", "-O2", "transform"),
        ("-Os", "minimum", "-Oz", "report_once"),
        ("-O2", "minimum", "-Oz", "add_arrays"),
        ("-O2", "size", "-Os", "add_arrays"),
    ],
)
def test_a_function_gets_the_code_of_its_goals_level(level, option, expected_level, function):
    flags = [write_profiled_program(instrumentation=FRONT_END)[1], "-ffunction-sections"]
    result = compile_with_policy("app.c", SiteMatchPolicy(name="goal", option=option), "goal", [level, *flags])
    stock, expected = (compile_with_clang(name, *flags, "app.c") for name in (level, expected_level))
    assert disassemble_function(result.data, function) == disassemble_function(expected, function)
    assert disassemble_function(result.data, function) != disassemble_function(stock, function)


def test_code_that_the_profile_never_reached_is_cold_and_correct():
    flags = write_profiled_program()

    def choose_goal(query):
        return query.option == ("speed" if query.features["profile_count"] else "minimum")

    result = compile_with_policy("app.c", FunctionPolicy(choose_goal), "goal", flags)
    assert {site.function for site in result.yeses if site.option == "minimum"} >= {"report_errors", "report_warnings"}
    Path("ours.o").write_bytes(result.data)
    get_output("clang", "ours.o", "-o", "ours")
    assert get_output("./ours", "9") == get_output("./instrumented", "9")


def test_there_is_no_goal_without_a_profile():
    assert not compile_with_policy(write_file("app.c", SOURCE), SiteMatchPolicy(), "goal", ["-Os"]).yeses


def test_attributes_in_the_source_override_the_profile():
    source = "__attribute__((minsize)) int small(int x) { return x; } __attribute__((hot)) void handler(void) {}"
    flag = create_profile("-Os", write_file("app.c", f"{source} int main(void) {{ return small(0); }}"))
    result = compile_with_policy("app.c", SiteMatchPolicy(name="goal"), "goal", ["-Os", flag])
    assert {site.function for site in result.yeses} == {"main"}


def test_minimum_size_neither_moves_firmware_code_nor_adds_runtime_calls():
    source = SOURCE + "long long shift(long long value, int count) { return value << count; }"
    flags = [*THUMB_FLAGS, create_profile("-Os", write_file("app.c", source), instrumentation=FRONT_END)]
    result = compile_with_policy("app.c", SiteMatchPolicy(option="minimum"), "goal", ["-Os", *flags])
    smallest, stock = (compile_with_clang(level, *flags, "app.c") for level in ("-Oz", "-Os"))
    assert {site.function for site in result.yeses} >= {"shift", "report_errors"}
    for symbol in (b"OUTLINED_FUNCTION", b"__aeabi_llsl"):
        assert (symbol in smallest, symbol in stock, symbol in result.data) == (True, False, False)
