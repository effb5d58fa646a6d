"""Select which of a round's profitable flips to apply together."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from heuristics.compiling.stages import Stage
from heuristics.exploring.explorer import Explorer, FlipResult
from heuristics.measurement.full_compile import Change
from heuristics.objectives.state import Flip, Move, Unit

_STEP_COUNT = 6
_MIN_REALISED_GAIN_RATIO = 0.6


@dataclass(eq=False)
class Candidate:
    changes: dict[Move, Change]
    gain: float
    conflicts: list[Candidate] = field(default_factory=list)
    """Profitable moves that affect the same functions, best first. Only a measurement shows whether the gains add."""


class _Bisection:
    """Adds the conflicts of `candidate` to it: all at once if their gains add up, and otherwise in halves."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate = candidate
        (self.accepted_move,), self.accepted_gain = candidate.changes, candidate.gain
        self.pending_groups = [candidate.conflicts]

    def create_next_move(self) -> Move | None:
        """Return the accepted move with the last of `pending_groups`, from which it deletes repeated chains."""
        while self.pending_groups:
            records, group = {record.site.key_without_option: record for record in self.accepted_move.flips}, []
            for conflict in self.pending_groups.pop():
                (move,) = conflict.changes
                if records.keys().isdisjoint(site.key_without_option for site in move.sites):
                    records |= {record.site.key_without_option: record for record in move.flips}
                    group.append(conflict)
            if group:
                self.pending_groups.append(group)
                return Move(self.accepted_move.unit, tuple(records.values()))
        return None

    def record_result(self, move: Move, change: Change, gain: float) -> None:
        group = self.pending_groups.pop()
        if gain > self.candidate.gain:
            self.candidate.changes, self.candidate.gain = {move: change}, gain
        min_gain = _MIN_REALISED_GAIN_RATIO * sum(conflict.gain for conflict in group) if len(group) > 1 else 0
        if gain - self.accepted_gain > min_gain:
            self.accepted_move, self.accepted_gain = move, gain
        elif len(group) > 1:
            self.pending_groups += group[len(group) // 2 :], group[: len(group) // 2]


def combine_flips(explorer: Explorer, results: Mapping[Flip, FlipResult], seconds: float) -> list[Candidate]:
    """Return independent candidates, best first, each extended by the conflicting moves that increase its gain."""
    deadline = explorer.scheduler.spent_seconds + seconds
    candidates = _select_independent(_create_candidates(explorer, results))
    bisections = [_Bisection(candidate) for candidate in candidates if candidate.conflicts]
    for _ in range(_STEP_COUNT):
        moves = {move: bisection for bisection in bisections if (move := bisection.create_next_move())}
        changes = explorer.measure(list(moves), deadline - explorer.scheduler.spent_seconds, allow_estimates=True)
        for move, change in changes.items():
            moves[move].record_result(move, change, explorer.compute_gain({move: change}))
    return candidates if explorer.objective.is_relative else _omit_invalidated(candidates)


def _omit_invalidated(candidates: list[Candidate]) -> list[Candidate]:
    """Omit the candidates whose functions a file-wide one resizes by half of their gain, or else omit that one.

    Both often owe their gain to another register allocation of the same function, which the combination does not have.
    """
    omitted: set[Candidate] = set()
    candidates_by_unit: dict[Unit, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        if len(candidate.changes) == 1:
            candidates_by_unit[next(iter(candidate.changes)).unit].append(candidate)
    for unit, members in candidates_by_unit.items():
        if not (file_wide := next((item for item in members if next(iter(item.changes)).is_file_wide), None)):
            continue
        (change,), old_atoms = file_wide.changes.values(), unit.current.atoms
        size_changes = {
            name: abs(atom.total_bytes - old_atoms[name].total_bytes)
            for name, atom in change.changed_atoms.items()
            if atom and name in old_atoms
        }
        invalidated = [
            item
            for item in members
            for move, item_change in item.changes.items()
            if not move.is_file_wide
            and sum(size_changes.get(name, 0) for name in item_change.changed_atoms) > item.gain / 2
        ]
        omitted.update(invalidated if sum(item.gain for item in invalidated) < file_wide.gain else [file_wide])
    return [candidate for candidate in candidates if candidate not in omitted]


def _create_candidates(explorer: Explorer, results: Mapping[Flip, FlipResult]) -> list[Candidate]:
    candidates = []
    for changes, gain in results.values():
        unit_changes = [{move: change} for move, change in changes.items() if len(changes) > 1]
        parts = [Candidate(changes, explorer.compute_gain(changes)) for changes in unit_changes]
        # A shared flip is applied in all of its units only if that beats applying it where it gains by itself.
        is_split = parts and sum(max(part.gain, 0) for part in parts) >= gain
        candidates += parts if is_split else [Candidate(changes, gain)]
    return sorted((candidate for candidate in candidates if candidate.gain > 0), key=lambda candidate: -candidate.gain)


def _select_independent(candidates: list[Candidate]) -> list[Candidate]:
    selected = []
    owners: dict[tuple[Unit, str, bool], Candidate] = {}
    for candidate in candidates:
        symbols = [key for move, change in candidate.changes.items() for key in _list_conflict_keys(move, change)]
        conflicts = {owners[symbol] for symbol in symbols if symbol in owners}
        if not conflicts:
            selected.append(candidate)
        elif len(conflicts) == 1 and len(candidate.changes) == len((owner := conflicts.pop()).changes) == 1:
            owner.conflicts.append(candidate)
            candidate = owner
        else:
            continue  # Deferred to the next round.
        owners |= dict.fromkeys(symbols, candidate)
    return selected


def _list_conflict_keys(move: Move, change: Change) -> list[tuple[Unit, str, bool]]:
    """Return a key for each function that `move` can affect, and that it names or did change.

    Flips of the last stage have keys of their own. Their gains depend little on earlier flips, with which they are
    slow to measure.
    """
    names = (name for record in move.flips for name in (record.site.host, *record.touched_functions))
    is_last = move.flips[0].stage == Stage.FINISH
    return [(move.unit, name, is_last) for name in change.affected_names.intersection((*names, *change.changed_atoms))]
