"""Models with a `goal` classifier: which model decides where, and the bound on size."""

import pytest

from harness import (
    compile_with_clang,
    create_constant_model,
    get_output,
    get_total_size,
    load_source,
    run_in_child,
    run_launcher,
    write_file,
)
from heuristics.compiling.build import build
from heuristics.model.model import Model
from heuristics.model.policy import ModelPolicy, select_model_decisions
from heuristics.model.shipped import get_shipped_path, load_cold_code_model
from lto_links import link_plain, link_with_launcher
from profiled import FRONT_END, SOURCE, create_profile, write_profiled_program


def create_model(*kinds):
    """Return a model that accepts the first option of each goal and of each of `kinds`."""
    classifiers = create_constant_model("goal", *kinds).classifiers
    return Model("x86_64", "-Os", classifiers, {"objective": "cycles", "size_weight": 0.2})


def list_yeses(model, flags):
    recipe, bitcode = load_source("app.c", flags=flags)
    recipe = recipe._replace(kinds=select_model_decisions(model))
    return run_in_child(lambda: build(recipe, bitcode, ModelPolicy(model))).yeses


def test_the_model_for_size_decides_in_cold_code_only():
    yeses = list_yeses(create_model("unroll"), write_profiled_program())
    assert {site.function for site in yeses if site.kind == "unroll"} == {"add_arrays"}
    size_sites = {site for site in yeses if site.kind not in ("goal", "unroll")}
    assert any(site.kind in ("merge", "outline") for site in size_sites)
    assert {site.function for site in size_sites}.isdisjoint({"add_arrays", ""})


@pytest.mark.slow
@pytest.mark.parametrize("lto_flag", ["-flto", "-flto=thin"])
def test_a_link_finds_the_profile_in_the_bitcode(lto_flag):
    create_model().save("model.json")
    get_output("clang", *write_profiled_program(), lto_flag, "-c", "app.c")
    plain, ours = link_plain("-Os", "app.o"), link_with_launcher(["--model", "model.json"], "-Os", "app.o")
    assert get_output(f"./{ours}", "9") == get_output("./instrumented", "9")
    assert get_total_size(ours) < get_total_size(plain)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-Os", "-O2"])
def test_a_profile_selects_the_shipped_thumb_model_which_saves_flash(level):
    flags = [
        *write_profiled_program(level, instrumentation=FRONT_END),
        "--no-default-config",
        "--target=thumbv7em-none-eabi",
        "app.c",
    ]
    data, stderr = run_launcher([], *flags)
    assert (data, stderr) == run_launcher(["--model", get_shipped_path("thumb", level, profile=True)], *flags)
    compile_with_clang(*flags)
    assert stderr == "" and get_total_size("ours.o") < get_total_size("clang.o")


def test_a_compile_loads_only_the_model_for_size_that_it_needs():
    setup = load_source("app.c", flags=write_profiled_program())[0].setup
    load_cold_code_model.cache_clear()
    assert "outline" in {kind.decision.kind for kind in select_model_decisions(create_model(), setup)}
    assert load_cold_code_model.cache_info().currsize == 1


def test_large_cold_code_stays_out_of_a_hot_caller():
    statements = "".join(f"if (p[{index}] > n) p[n + {index}] += {index} * p[n];" for index in range(20))
    source = f"""volatile int table[64], total;
    static void recover(volatile int *p, int n) {{ {statements} }}
    int main(int argc, char **argv) {{
        for (int i = 0; i < 99999; i++) total += i;
        if (total) recover(table, argc);
    }}"""
    flags = ["-O2", create_profile("-O2", write_file("app.c", source)), "app.c"]
    assert b"recover" not in compile_with_clang(*flags)
    assert b"recover" in run_launcher([], *flags)[0]


def test_a_function_with_a_stale_profile_is_left_to_llvm():
    flags = write_profiled_program()
    write_file("app.c", SOURCE.replace("out[i] = (", "if (in[i] > 5) out[i] = ("))
    functions = {site.function for site in list_yeses(create_model("unroll"), flags)}
    assert "transform" in functions and "add_arrays" not in functions
