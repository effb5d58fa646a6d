"""The candidates of merging, fusion and outlining: groups of bodies that one copy of the code can replace."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Protocol, Self

from heuristics.llvm.ir import Instruction
from heuristics.transforms.numbering import Numbering, NumberingTable, exact
from heuristics.transforms.similarity.instruction_sequence import Body, InstructionNode, Nodes
from heuristics.transforms.similarity.linearized_module import LinearizedModule, compute_dataflow_signature
from heuristics.transforms.similarity.merge_plan import Alignment, MergePlan
from heuristics.transforms.similarity.minhash import find_similar_pairs
from heuristics.transforms.similarity.sequence_alignment import PlanFactory, align_sequences

_MAX_PARTNER_COUNT = 3
_MAX_DIVERGENCE_COUNT = 64  # Each divergence may need a phi for every live value.


class Candidate:
    """A site of `merge` or `outline`: several functions, branch arms or regions that one copy of the code can replace.

    Attributes
    ----------
    function : Function
        The function that contains the first of them.
    """

    label: str
    """With `function`, it identifies the candidate, so that it can be found again in a subset of the module."""
    option: str
    """For `merge`: `identical`, `family`, `aligned` or `branches`. For `outline`, the name of the numbering."""
    plan: MergePlan
    """The alignment of the instructions, and the parameters of the shared code. Its interface is internal."""
    round_suffix = ""
    """Identifies the round in which the candidate was found."""

    def __init__(self, index: LinearizedModule, bodies: Sequence[Body]) -> None:
        self.linearized_module = index
        self.bodies = bodies
        self.function = bodies[0].function

    @property
    def name(self) -> str:
        """The `label`, followed by the `suffix`."""
        return self.label + self.round_suffix

    @property
    def instructions(self) -> list[Instruction]:
        """The instructions that a yes replaces, in all of the copies."""
        return [node.instruction for body in self.bodies for node in body.nodes]

    @property
    def location(self) -> str:
        """The first source location in the first copy as `file:line`, or "" without debug information."""
        return next(filter(None, (node.instruction.location for node in self.bodies[0].nodes)), "")

    @cached_property
    def size(self) -> float:
        """The total size of `instructions` under the cost model."""
        return sum(map(self.linearized_module.costs.get_instruction_cost, self.claimed_instructions))

    @cached_property
    def benefit(self) -> float:
        """The size reduction that the cost model estimates."""
        raise NotImplementedError

    @cached_property
    def modified_function_names(self) -> frozenset[str]:
        """The names of the functions that the rewrite modifies."""
        return frozenset(body.function.name for body in self.bodies)

    @cached_property
    def is_cross_file(self) -> bool:
        """Whether other files may define the same functions, and so can share the new code."""
        return all(body.function.linkage in ("linkonce_odr", "weak_odr") for body in self.bodies)

    @property
    def claimed_instructions(self) -> Iterable[InstructionNode]:
        """The nodes that no other accepted candidate of the round may contain."""
        return (node for body in self.bodies for node in body.nodes)

    def remove_overlap(self, claimed: set[InstructionNode]) -> Self | None:
        """Return the part of this candidate that does not overlap `claimed`, or None if no valid part remains."""
        return self if claimed.isdisjoint(self.claimed_instructions) else None


def parse_site_name(name: str) -> tuple[str, str]:
    """Split a stored `Candidate.name` into its label and its suffix."""
    label, bracket, rest = name.partition(" (")
    return label, bracket + rest


class Transform[C: Candidate](Protocol):
    def find_candidates(self, index: LinearizedModule) -> Iterable[C]: ...

    def find_by_label(self, index: LinearizedModule, function: str, label: str, option: str) -> C | None: ...

    def apply_candidates(self, index: LinearizedModule, candidates: Sequence[C]) -> None:
        """Apply all `candidates` together, because the first rewrite invalidates `index`."""


def _find_equivalence_classes(bodies: Sequence[Body], table: NumberingTable) -> Iterator[list[Body]]:
    """Yield the groups of two or more `bodies` that have equal numbers in `table` and equal dataflow signatures."""
    buckets = defaultdict(list)
    for body in bodies:
        buckets[tuple(table(body.nodes))].append(body)
    for bucket in buckets.values():
        classes: dict[Hashable, list[Body]] = defaultdict(list)
        for body in bucket if len(bucket) > 1 else ():
            classes[compute_dataflow_signature(body.nodes, table, lambda node, index: node.successors[index])] += [body]
        yield from (members for members in classes.values() if len(members) > 1)


def find_candidate_groups(
    bodies: Sequence[Body], index: LinearizedModule, numbering: Numbering, include_pairs: bool
) -> Iterable[Sequence[Body]]:
    """Return the distinct equivalence classes under `exact` and `numbering`, and similar pairs if `include_pairs`."""
    tables = [index.get_numbering_table(key) for key in dict.fromkeys((exact, numbering))]
    groups = [tuple(members) for table in tables for members in _find_equivalence_classes(bodies, table)]
    if include_pairs:
        sequences = [tables[-1](node for node in body.nodes if node.emits_code) for body in bodies]
        groups += [(bodies[left], bodies[right]) for left, right in find_similar_pairs(sequences, _MAX_PARTNER_COUNT)]
    return dict.fromkeys(groups)


def build_merge_plan[P: MergePlan](
    bodies: Sequence[Body], index: LinearizedModule, numbering: Numbering, create_plan: PlanFactory[P]
) -> P | None:
    """Match `bodies` node by node if they are equivalent, or else align them if they are two. Return None otherwise."""
    members = [body.nodes for body in bodies]
    for table in map(index.get_numbering_table, (exact, numbering)):
        if len(next(_find_equivalence_classes(bodies, table), ())) == len(bodies) and _may_merge_lifetimes(members):
            plan = create_plan(Alignment(members, list(zip(*members, strict=True)), table.commuted_nodes))
            return plan if len(bodies) == 2 or not plan.needs_member_selector else None
    if len(bodies) > 2:
        return None
    plan = align_sequences(members[0], members[1], index, index.get_numbering_table(numbering), create_plan)
    return plan if plan.divergence_count <= _MAX_DIVERGENCE_COUNT else None


def _may_merge_lifetimes(members: Sequence[Nodes]) -> bool:
    """A lifetime marker must refer to its alloca directly, so an alloca outside `members` cannot become a parameter."""
    inner_nodes = set(members[0])
    markers = (row for row in zip(*members, strict=True) if row[0].is_lifetime_marker and row[0].operands)
    return all(row[0].operands[-1] in inner_nodes or len({node.operands[-1] for node in row}) == 1 for row in markers)
