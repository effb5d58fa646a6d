"""The search for objectives whose measurements are expensive."""

import pytest

import heuristics as hx
from harness import write_file

SOURCE = "".join(
    f"int {name}(int *p, int n) {{ int s = 0; while (n--) s = s * 3 + *p++; return s; }}\n" for name in "fg"
)


class NeedsBothTuned(hx.Objective):
    """Saves nothing until both functions have the tuning for Zen, so no single flip is a gain."""

    name, default_level = "both", "-O2"

    def get_site_weight(self, unit, site):
        return float(site.name == "tuning")

    def compare(self, program, candidate, reference, plan):
        (unit,) = program.units
        after, before = (
            sum(site.option == "zen" for site in build.get(unit, unit.current).yeses) == 2
            for build in (candidate, reference)
        )
        return hx.Comparison(*[5.0 * (after - before)] * 3)


@pytest.mark.slow
def test_tuning_is_tried_in_all_hot_functions_at_once(tmp_path):
    source, flags = write_file(tmp_path / "sums.c", SOURCE), ["--target=x86_64-linux-gnu"]
    run = hx.search(source, objective=NeedsBothTuned(), decisions="passes", flags=flags, jobs=1)
    (entry,) = run.manifest["inputs"]
    assert {(function, option) for _, function, _, option, _ in entry["kept"]} == {("f", "zen"), ("g", "zen")}
