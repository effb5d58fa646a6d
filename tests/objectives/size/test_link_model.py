"""`LinkSizeModel` in a search, compared with the real linker."""

import pytest

import heuristics as hx
from harness import write_file

SHARED = """
void note(int);
inline int shared(int a) { for (int i = 0; i < 15; i++) note(a + i); return a; }
"""
LOOP = "for (int i = 0; i < 5; i++) port = port * a + i;"


def measure_gains(directory, **settings):
    """Return the predicted and the linked gain of each flip, by function name."""
    gains = {}

    def link_each_flip(explorer):
        (program,) = explorer.programs.values()
        for flip, measured in explorer.label(explorer.flips()).items():
            if flip.site.option in ("full", "force"):
                outcomes = explorer.compile({move.unit: [flip.site] for move in flip.moves})
                program.commit_trials({unit: outcome.value for unit, outcome in outcomes.items()})
                gains[flip.site.function] = measured.gain, program.baseline_link.size.total - program.link().size.total
                program.commit_trials({unit: unit.baseline for unit in outcomes})

    hx.search(directory, strategy=link_each_flip, jobs=1, **settings)
    return gains


def test_inline_function_in_two_files_is_counted_once():
    for name in "ab":
        write_file(f"p/{name}.cpp", f"{SHARED} int {name}(int x) {{ return shared(x) + shared(x + 1); }}")
    predicted, linked = measure_gains("p", decisions="unroll")["_Z6sharedi"]
    assert linked < -10
    assert predicted == pytest.approx(linked, abs=4)  # Padding is not counted.


@pytest.mark.parametrize(
    ("visibility", "link", "is_dropped"),
    [
        ("hidden", None, True),
        ("default", None, False),
        ("default", "clang -fuse-ld=lld -Wl,--gc-sections {objects} -o {exe}", True),
        ("hidden", "clang -fuse-ld=lld {objects} -o {exe}", False),
    ],
)
def test_code_counts_only_if_the_link_keeps_it(visibility, link, is_dropped):
    unused = f'__attribute__((visibility("{visibility}"))) void unused(int a) {{ {LOOP} }}'
    write_file("p/x.c", f"static volatile int port; {unused} int main(int a, char **b) {{ {LOOP} }}")
    gains = measure_gains("p", decisions="unroll", link=link)
    assert gains["main"][1] < 0
    assert (gains.get("unused", (0, 0))[1] == 0) == is_dropped
    for predicted, linked in gains.values():
        assert predicted == pytest.approx(linked, abs=4)
