"""The objective of linked size. A model of the link predicts gains, in bytes, and a real link confirms the result."""

from collections.abc import Mapping, Sequence

from heuristics.measurement.full_compile import Change
from heuristics.objectives.comparison import Comparison, SequentialTestPlan
from heuristics.objectives.objective import Objective
from heuristics.objectives.size.batching import measure_in_batches
from heuristics.objectives.size.firmware import get_flash_columns
from heuristics.objectives.state import Build, Move, Program, Unit, diff_trials
from heuristics.support.schema import SIZE_OBJECTIVE


class SizeObjective(Objective):
    name = SIZE_OBJECTIVE
    is_relative = False
    supports_slicing = True
    flips_per_batch = None

    def compare(self, program: Program, candidate: Build, reference: Build, plan: SequentialTestPlan) -> Comparison:
        return Comparison(program.compute_build_bytes(candidate, reference))

    def get_function_weights(self, unit: Unit) -> None:
        return None

    def measure_moves(self, moves: Sequence[Move], deadline: float, allow_estimates: bool) -> dict[Move, Change]:
        return measure_in_batches(self.scheduler, moves, deadline, allow_estimates=allow_estimates)

    def compare_changes(self, program: Program, changes: Mapping[Move, Change], plan: SequentialTestPlan) -> Comparison:
        return Comparison(program.compute_change_bytes(changes))

    def select_trials(self, program: Program, trials: Build) -> tuple[Build, float]:
        diffs = diff_trials(trials)
        # The gain is joint: the linker drops a shared inline function only when no unit uses it.
        gain = program.compute_saved_bytes(diffs)
        for unit in trials:
            if program.compute_saved_bytes({unit: diffs[unit]}) <= 0:
                other_diffs = {other: diff for other, diff in diffs.items() if other is not unit}
                if (other_gain := program.compute_saved_bytes(other_diffs)) >= gain:
                    diffs, gain = other_diffs, other_gain
        return {unit: trials[unit] for unit in diffs if gain > 0}, gain

    def finalize_project(self, program: Program) -> dict[str, object]:
        before, after = program.baseline_link, program.link() if program.has_changed else program.baseline_link
        if after.method != before.method or after.size.total >= before.size.total:
            program.commit_trials({unit: unit.baseline for unit in program.units})
            after = before
        return {"after": after.size} | get_flash_columns(before, after)
