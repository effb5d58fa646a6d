"""The strategy `priority`: each compile replays a prefix of a unit's decision tree, flips one no, and adds a leaf."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

from heuristics.decisions.decision import Site
from heuristics.exploring.explorer import Explorer
from heuristics.llvm.elf.atoms import diff_atoms
from heuristics.measurement.full_compile import Change
from heuristics.measurement.tracing import DecisionRecord
from heuristics.measurement.trial import Trial
from heuristics.objectives.state import Move, Unit


class _Branch(NamedTuple):
    """A decision on the path to `leaf` whose yes edge is unexplored."""

    leaf: Trial
    gain: float
    record: DecisionRecord


class _Tree:
    def __init__(self, unit: Unit, explorer: Explorer) -> None:
        self.unit, self.explorer = unit, explorer
        self.best_leaf, self.best_gain = unit.current, 0.0
        self.frontier: dict[str, list[_Branch]] = {kind: [] for kind in explorer.kinds}
        self.kind_cycle = itertools.cycle(self.frontier)
        self.flip_counts: Counter[Site] = Counter()
        self.add_leaf(unit.current, 0)

    def add_leaf(self, leaf: Trial, gain: float) -> None:
        assert leaf.trace
        if gain > self.best_gain:
            self.best_leaf, self.best_gain = leaf, gain
        # The decisions up to the last yes are nodes that this leaf shares with earlier leaves.
        suffix = list(itertools.takewhile(lambda record: record.site not in leaf.yeses, reversed(leaf.trace.decisions)))
        for record in self.explorer.random.sample(suffix, len(suffix)):
            if self.explorer.objective.get_site_weight(self.unit, record.site):
                self.frontier.get(record.site.kind, []).append(_Branch(leaf, gain, record))

    def pop_branch(self) -> _Branch | None:
        """Select kinds round-robin; within a kind, by fewest flips, then highest priority, then best leaf."""
        for kind in itertools.islice(self.kind_cycle, len(self.frontier)):
            if branches := self.frontier[kind]:
                ranks = [(self.flip_counts[record.site], -record.priority, -gain) for _, gain, record in branches]
                branch = branches.pop(ranks.index(min(ranks)))
                self.flip_counts[branch.record.site] += 1
                return branch
        return None


def priority(explorer: Explorer) -> None:
    """Count the baseline as iteration 1. With no limit, stop a unit after as many gainless compiles as it has sites."""
    scheduler, trees = explorer.scheduler, {unit: _Tree(unit, explorer) for unit in explorer.units}
    is_limited = scheduler.max_iterations is not None or scheduler.budget < math.inf
    stall_counts: Counter[Unit] = Counter()
    for iteration in itertools.count(1):
        active_units = (unit for unit in trees if is_limited or stall_counts[unit] < len(unit.decisions))
        branches = {unit: branch for unit in active_units if (branch := trees[unit].pop_branch())}
        seconds = sum(unit.compile_seconds for unit in branches) / 2
        if not (branches and scheduler.check_iteration_limit(iteration) and scheduler.check_time_budget(seconds)):
            break
        scheduler.progress.set_iteration_target(iteration + 1, scheduler.max_iterations or 0)
        accepted_sites = {unit: (*branch.leaf.yeses, branch.record.site) for unit, branch in branches.items()}
        for unit, (leaf, error, _) in explorer.compile(accepted_sites, with_snapshot=False).items():
            tree, (parent, parent_gain, record) = trees[unit], branches[unit]
            gain = explorer.compare_trials(unit, leaf).saved if leaf else parent_gain
            diff = diff_atoms(parent.atoms, leaf.atoms) if leaf else {}
            change = Change(diff, frozenset(), "exact", str(error or ""), leaf)
            comparison = explorer.compare_trials(unit, leaf or parent, parent)
            explorer.recorder.add_branch_point(Move(unit, (record,)), parent, change, comparison)
            stall_counts[unit] = 0 if gain > tree.best_gain else stall_counts[unit] + 1
            if leaf:
                tree.add_leaf(leaf, gain)
    explorer.keep_better({unit: tree.best_leaf for unit, tree in trees.items() if tree.best_gain})
