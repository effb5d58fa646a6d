"""Per-function variants of a pass."""

from itertools import pairwise

import pytest

from harness import SiteMatchPolicy, get_function_body, load_source, optimise_source, run_stock_passes

REDUNDANT_LOAD = "int {}(int *p, int *q, int c) {{ int a = 0; if (c) a = *p; else *q = 1; return a + *p; }}\n"
SOURCE = (
    REDUNDANT_LOAD.format("varied")
    + REDUNDANT_LOAD.format("stock")
    + "__attribute__((optnone, noinline)) void unoptimised() {}"
)


@pytest.mark.parametrize(("option", "variant"), [("skip", "verify"), ("no-pre", "gvn<no-load-pre>")])
def test_each_function_matches_stock_llvm_with_its_pass_variant(option, variant):
    actual = optimise_source(SOURCE, SiteMatchPolicy(function="varied", name="gvn", option=option), "passes")
    recipe, bitcode = load_source("x.c")
    assert [(site.function, site.name, site.option) for site in actual.yeses] == [("varied", "gvn", option)]
    stock, varied = (
        run_stock_passes(recipe.setup, bitcode, pipeline)
        for pipeline in (recipe.setup.pipeline, recipe.setup.pipeline.replace("gvn<>", variant))
    )
    assert actual.body("varied") == get_function_body(varied, "varied") != get_function_body(stock, "varied")
    assert actual.body("stock") == get_function_body(stock, "stock")


def test_only_optnone_from_the_source_remains():
    lines = optimise_source(SOURCE, SiteMatchPolicy(), "passes").text.splitlines()
    masked = [
        header for comment, header in pairwise(lines) if comment.startswith("; Function") and "optnone" in comment
    ]
    assert len(masked) == 1 and "@unoptimised(" in masked[0]
