"""Functions that are excluded from all decisions."""

import pytest

from harness import SiteMatchPolicy, get_target_flags, optimise_source
from heuristics.compiling.policy import Policy

SOURCE = """
volatile int port;
static void shared(int a) {{ port = a; port = a * 3; port = a * 5; port = 7; port = 8; port = 9; port = a; }}
{} void special({}) {{ for (int i = 0; i < 4; i++) shared(port); shared(port); }}
void ordinary(void) {{ for (int i = 0; i < 4; i++) port = i * port; shared(port); }}
"""


@pytest.mark.parametrize(
    ("attribute", "parameter", "flags", "exclude"),
    [
        ("", "void", [], ["spec*"]),
        ('__attribute__((section(".boot")))', "void", [], []),
        ("__attribute__((interrupt))", "void *frame", ["-mgeneral-regs-only"], []),
        ("__attribute__((interrupt))", "void", get_target_flags("riscv32-unknown-elf"), []),
        ("__attribute__((preserve_all))", "void", ["-mavx2"], []),
    ],
    ids=["--exclude", "explicit section", "x86 interrupt", "RISC-V interrupt", "preserve_all"],
)
def test_excluded_function_is_unchanged(attribute, parameter, flags, exclude):
    text, settings = SOURCE.format(attribute, parameter), {"flags": ["-Oz", *flags], "exclude": exclude}
    stock, actual = optimise_source(text, Policy(), **settings), optimise_source(text, SiteMatchPolicy(), **settings)
    assert actual.body("special") == stock.body("special")
    assert actual.body("ordinary") != stock.body("ordinary")
    assert {site.function for site in actual.yeses}.isdisjoint(["special", ""])


def test_naked_function_has_no_sites():
    assert optimise_source('__attribute__((naked)) void f(void) { __asm__("ret"); }', SiteMatchPolicy()).yeses == []
