"""The base class of the kinds `merge` and `outline`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from heuristics.analysis.frequency import estimate_block_frequencies, estimate_module_frequencies
from heuristics.decisions.decision import LAST, FunctionSelector, ModuleDecision, Site, encode_option
from heuristics.features.extractors import count_opcodes
from heuristics.features.profile import CodeCount, get_block_count
from heuristics.llvm.binding.module import Module
from heuristics.support.schema import Features
from heuristics.transforms.costs import CostModel
from heuristics.transforms.similarity.candidate import Candidate, Transform, parse_site_name
from heuristics.transforms.similarity.instruction_sequence import InstructionNode, LeafOperand
from heuristics.transforms.similarity.linearized_module import LinearizedModule

_CALL_INSTRUCTIONS = 4  # What one execution of shared code adds, besides its arguments.
_BYTES_PER_INSTRUCTION = 2.6


class CodeSharingDecision[C: Candidate](ModuleDecision[C]):
    """Queries a transform's candidates in rounds, in descending order of estimated saving."""

    before = LAST

    def __init__(self, transform: Transform[C], costs: CostModel, suffixes: list[str], max_loss_ratio: float) -> None:
        """Run one round per element of `suffixes`, each on the previous round's output.

        A round's suffix ends the names of its sites. A candidate is considered if its estimated loss is less than
        `max_loss_ratio` times its size.
        """
        self.transform = transform
        self.costs = costs
        self.suffixes = suffixes
        self.max_loss_ratio = max_loss_ratio
        self.accepted: list[C] = []
        self.claimed_instructions: set[InstructionNode] = set()

    def find_module_sites(
        self, module: Module, select_functions: FunctionSelector, replayed_sites: Sequence[Site], discover_sites: bool
    ) -> Iterator[C]:
        replayed = [(site.function, *parse_site_name(site.name), site.option) for site in replayed_sites]
        seen_keys = {(function, label, option) for function, label, _, option in replayed}
        is_exhaustive = self.context.include_expensive_candidates
        for suffix in self.suffixes if is_exhaustive else self.suffixes[:1]:
            index = LinearizedModule(module, select_functions(), self.costs(self.setup), is_exhaustive)
            candidates = [
                self.transform.find_by_label(index, function, label, option)
                for function, label, site_suffix, option in replayed
                if site_suffix == suffix
            ]
            if discover_sites:
                candidates += (
                    match for match in self.transform.find_candidates(index) if _get_key(match) not in seen_keys
                )
            self.accepted, self.claimed_instructions = [], set()
            for candidate in sorted(filter(None, candidates), key=lambda match: (-match.benefit, _get_key(match))):
                candidate.round_suffix = suffix
                if remainder := candidate.remove_overlap(self.claimed_instructions):
                    seen_keys.add(_get_key(candidate))
                    yield remainder
            if self.accepted:
                self.transform.apply_candidates(index, self.accepted)
            discover_sites = discover_sites and bool(self.accepted)
        self.accepted, self.claimed_instructions = [], set()  # They keep the whole linearized module in memory.

    def apply(self, candidate: C) -> None:
        self.accepted.append(candidate)
        self.claimed_instructions.update(candidate.claimed_instructions)

    def worth_asking(self, candidate: C) -> bool:
        return candidate.benefit > -self.max_loss_ratio * candidate.size

    def priority(self, candidate: C) -> float:
        return candidate.benefit

    def touches(self, candidate: C) -> Iterable[str]:
        return candidate.modified_function_names

    def count_executions(self, candidate: C) -> Sequence[CodeCount]:
        sizes = Counter((body.function, node.block) for body in candidate.bodies for node in body.nodes)
        return [CodeCount(get_block_count(*location), size) for location, size in sizes.items()]

    def estimate_slowdown_ratio(self, candidate: C) -> float:
        """Return the percent of executed instructions that `candidate` adds, for each percent of code that it saves."""
        module = self.context.module.get_analysis(estimate_module_frequencies)
        execution_count = sum(
            module.functions[body.function.name].entry_count
            * estimate_block_frequencies(body.function)[body.nodes[0].block]
            for body in candidate.bodies
        )
        added_count = execution_count * (_CALL_INSTRUCTIONS + len(candidate.plan.parameters))
        saved_share = max(candidate.benefit, 1) / (_BYTES_PER_INSTRUCTION * module.static_instructions)
        return added_count / max(module.executed_instructions, 1) / saved_share

    def features(self, candidate: C) -> Features:
        plan, functions = candidate.plan, {body.function for body in candidate.bodies}
        shared_instructions = [row[0].instruction for row in plan.rows if row[0] and None not in row]
        leaves = [operand for column in plan.parameters for operand in column if isinstance(operand, LeafOperand)]
        return {
            **count_opcodes("shared", shared_instructions),
            **encode_option(self.kind, candidate.option),
            "estimated_saving": candidate.benefit,
            "estimated_size": candidate.size,
            "estimated_share": candidate.benefit / max(candidate.size, 1),
            "sides": len(plan.members),
            "side_functions": len(functions),
            "local_functions": sum(function.is_local for function in functions),
            "discardable_functions": sum(function.is_discardable for function in functions),
            "mean_function_instructions": sum(len(function.instructions) for function in functions) / len(functions),
            "mean_function_calls": sum(len(function.calls) for function in functions) / len(functions),
            "unshared_steps": len(plan.rows) - len(shared_instructions),
            "parameters": len(plan.parameters),
            "constant_parameters": sum(leaf.parameter_index is None for leaf in leaves) / len(plan.members),
            "selects": plan.select_count,
            "partings": plan.divergence_count,
        }


def _get_key(candidate: Candidate) -> tuple[str, str, str]:
    return candidate.function.name, candidate.label, candidate.option
