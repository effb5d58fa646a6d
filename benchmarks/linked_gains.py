"""Count the inlining gains that equal those of a real link. Each flip is compiled in full and relinked."""

import argparse
import shlex

from common import TARGETS, find_buildable_projects

import heuristics as hx
from heuristics.exploring.explorer import Explorer

STATIC_LINK = "ld.lld --gc-sections -e main --unresolved-symbols=ignore-all {objects} -o {exe}"
CONFIGURATIONS = {
    "thumb": ((*TARGETS["thumb"], "-fno-pic"), STATIC_LINK),
    "thumb-pic": (TARGETS["thumb"], None),
    "riscv32": ((*TARGETS["riscv32"], "-fno-pic"), STATIC_LINK),
    "riscv32-pic": (TARGETS["riscv32"], None),
    "x86_64": (TARGETS["x86_64"], None),
    "aarch64": (TARGETS["aarch64"], None),
    "mipsel": (TARGETS["mipsel"], None),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", nargs="+")
parser.add_argument("--configurations", default="thumb,riscv32,riscv32-pic", help=", ".join(CONFIGURATIONS))
parser.add_argument("--sample", type=int, default=100, help="random flips for each project")
parser.add_argument("--flags", default="", help="more flags for clang, as one argument")
parser.add_argument("--link", help="a link command, instead of the configuration's")
parser.add_argument("--show", action="store_true", help="list the flips that disagree")
options = parser.parse_args()


def compare_gains(flags: tuple[str, ...], link: str | None) -> list[tuple[int, int]]:
    """Return the predicted and the linked gain of each sampled flip for which either is not zero."""
    gains = []

    def link_flips(explorer: Explorer) -> None:
        (program,) = explorer.programs.values()
        flips = explorer.flips()
        for flip, result in explorer.label(explorer.random.sample(flips, min(len(flips), options.sample))).items():
            if any(change.changed_atoms for change in result.changes.values()):
                outcomes = explorer.compile({move.unit: [flip.site] for move in flip.moves}, with_snapshot=False)
                program.commit_trials({unit: outcome.value for unit, outcome in outcomes.items()})
                gains.append((result.gain, program.baseline_link.size.total - program.link().size.total))
                program.commit_trials({unit: unit.baseline for unit in outcomes})
                if options.show and gains[-1][0] != gains[-1][1]:
                    print(flip.moves[0].unit.name, flip.site, *gains[-1])

    for project, _ in find_buildable_projects(options.inputs, flags):
        hx.search(project, strategy=link_flips, decisions="inline", link=link, jobs=1)
    return list(filter(any, gains))


for name in options.configurations.split(","):
    target_flags, default_link = CONFIGURATIONS[name]
    pairs = compare_gains((*target_flags, *shlex.split(options.flags)), options.link or default_link)
    equal_count = sum(predicted == linked for predicted, linked in pairs)
    wrong_count = sum((predicted > 0) != (linked > 0) for predicted, linked in pairs)
    print(f"{name}: {equal_count} of {len(pairs)} gains equal the link's; {wrong_count} labels are wrong.", flush=True)
