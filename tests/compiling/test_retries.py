import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import get_output, get_total_size, write_file
from heuristics.compiling.policy import UncertainDecision
from heuristics.compiling.retries import find_smaller_inversions
from heuristics.decisions.decision import Site
from heuristics.support.package_data import DATA_DIRECTORY
from lto_links import link_plain, link_with_launcher


def test_only_inversions_that_reduce_their_functions_are_kept():
    changes = {("f", "a"): 4, ("f", "b"): -3, ("f", "c"): -1, ("g", "a"): -2, ("g", "b"): 0}
    sites = {key: Site("passes", key[0], key[1], "", key[0]) for key in changes}

    def measure(inverted_sites, names):
        return {name: 50 + sum(changes[site[1:3]] for site in inverted_sites if site.host == name) for name in names}

    pending = [UncertainDecision(site, frozenset([site.function])) for site in sites.values()]
    kept = find_smaller_inversions(pending, {"f": 50, "g": 50}, measure, max_round_count=2)
    assert set(kept) == {sites["f", "b"], sites["g", "a"]}


@pytest.mark.slow
def test_a_link_checks_the_answers_of_a_model_for_size_and_keeps_them_if_the_check_crashes():
    shutil.copytree(DATA_DIRECTORY / "samples" / "json", ".", dirs_exist_ok=True)
    get_output("clang", "-Oz", "-flto", "-c", *Path().glob("*.c"))
    arguments = [*sorted(Path().glob("*.o")), "-lm", "-Wl,--gc-sections"]
    model = hx.shipped_model("x86_64", lto=True)
    hx.Model(model.target, model.level, model.classifiers, {"objective": "time"}).save("unchecked.json")
    unchecked = link_with_launcher(["--model", "unchecked.json"], *arguments, output="unchecked")
    checked = link_with_launcher([], *arguments, output="checked")
    assert get_total_size(checked) < get_total_size(unchecked)
    assert get_output(f"./{checked}") == get_output(f"./{link_plain(*arguments)}")
    plugin = "import os\nfrom heuristics.compiling import retries\nretries.measure_functions = lambda *_: os.abort()"
    crashed = link_with_launcher(["--plugin", write_file("crash.py", plugin)], *arguments, output="crashed")
    assert get_total_size(crashed) == get_total_size(unchecked)
