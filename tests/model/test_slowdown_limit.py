"""A model's `max_slowdown_ratio` keeps shared code out of busy loops."""

import pytest

from harness import create_constant_model, optimise_source
from heuristics.model.policy import ModelPolicy

STORES = "".join(f"sink = (sink ^ {1000 + index}) * 77777; " for index in range(8))
LOOPS = "for (int i = 0; i < n; i++) for (int j = 0; j < sink; j++) for (int k = 0; k < sink; k++)"
SOURCE = f"""volatile int sink;
void log_a(void), log_b(void);
void hot_a(int n) {{ {LOOPS} {{ log_a(); {STORES} }} }}
void hot_b(int n) {{ log_a(); {LOOPS} {{ {STORES} log_b(); }} }}
void cold_a(void) {{ log_a(); {STORES.replace("^", "+")} log_a(); }}
void cold_b(void) {{ log_b(); {STORES.replace("^", "+")} log_b(); }}
"""


@pytest.mark.parametrize(
    ("provenance", "is_search", "expected"),
    [
        ({}, False, {"hot", "cold"}),
        ({"max_slowdown_ratio": 0.1}, False, {"cold"}),
        ({"max_slowdown_ratio": 0.1}, True, {"hot", "cold"}),
    ],
    ids=["no limit", "limit", "search"],
)
def test_only_rarely_executed_code_is_outlined(provenance, is_search, expected):
    model = create_constant_model("outline")
    model.provenance |= provenance
    result = optimise_source(SOURCE, ModelPolicy(model, include_expensive_candidates=is_search), ["outline"])
    assert {name for name in ("hot", "cold") if "@outlined" in result.body(f"{name}_a")} == expected
