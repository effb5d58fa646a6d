"""The launcher recommends `--icf=safe` where it would pay, with the saving that a real link gives."""

import re

import pytest

from harness import get_total_size, run_heuristics
from lto_links import LTO_FLAGS, WORK, compile_inputs, get_forcing_options, link_with_launcher

pytestmark = pytest.mark.slow

BODY = " ".join(f'printf("%d", a * {factor});' for factor in range(3, 40))
COPIES = "".join(f"void {name}(int a) {{ {BODY} }}\n" for name in ("first", "second"))
MAIN = "void first(int), second(int); int main(void) { first(work()); second(2); }"


def test_advice_names_the_saving_unless_the_link_has_an_option_for_folding():
    inputs = [*compile_inputs("-flto", work=WORK, main=MAIN), *compile_inputs("-ffunction-sections", copies=COPIES)]
    options = get_forcing_options("inline")
    process = run_heuristics("cc", "--strict", *options, "clang", *LTO_FLAGS, *inputs, "-o", "app")
    match = re.fullmatch(
        r"heuristics: app: linking with -Wl,--icf=safe would save another (\d+) bytes .*\n", process.stderr
    )
    assert match, process.stderr
    folded, unfolded = (link_with_launcher(options, *inputs, f"-Wl,--icf={x}", output=x) for x in ("safe", "none"))
    assert int(match[1]) == get_total_size("app") - get_total_size(folded)
    assert get_total_size(unfolded) == get_total_size("app")
