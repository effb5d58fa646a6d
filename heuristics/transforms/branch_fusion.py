"""Branch fusion: merge the arms of one branch or switch within their function."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from heuristics.llvm.binding import rewriter
from heuristics.llvm.binding.builder import Builder, create_boolean
from heuristics.support.graphs import build_dominator_tree
from heuristics.transforms.numbering import Numbering, by_value
from heuristics.transforms.similarity.candidate import Candidate, build_merge_plan, find_candidate_groups
from heuristics.transforms.similarity.emitter import CLEANUP_PIPELINE, MergedCodeEmitter
from heuristics.transforms.similarity.instruction_sequence import Body, InstructionNode, Nodes
from heuristics.transforms.similarity.legality import Mobility
from heuristics.transforms.similarity.linearized_module import LinearizedModule
from heuristics.transforms.similarity.merge_plan import (
    Alignment,
    ExitTarget,
    MergePlan,
    OperandSource,
    drop_none,
    get_operand_type,
)
from heuristics.transforms.source_locations import create_fused_locations

_MIN_INSTRUCTION_COUNT, _MAX_INSTRUCTION_COUNT = 4, 400
_MAX_PARAMETER_COUNT = 8


def _format_label(arms: Sequence[Body]) -> str:
    return "arms at " + " and ".join(str(arm.nodes[0].index) for arm in arms)


def _parse_label(label: str) -> list[str]:
    return label.removeprefix("arms at ").split(" and ")


class _FusionPlan(MergePlan):
    """The live-ins of an arm dominate all arms, so they need no parameters. Phis at exits get negative slot numbers."""

    def __init__(self, parent: Body, alignment: Alignment) -> None:
        super().__init__(alignment)
        self.parent = parent

    def needs_parameter(self, source: OperandSource) -> bool:
        return False

    def get_phis(self, member: int, leader: InstructionNode) -> Iterator[InstructionNode]:
        return self.parent.get_phis(leader)

    def get_phi_slot(self, member: int, phi: InstructionNode) -> int:
        return self.slot_by_node[member].get(phi, ~phi.index)

    @cached_property
    def slot_types(self) -> dict[int, int]:
        leaders = (leader for nodes in self.members for node in nodes for leader in node.successors)
        phis = (phi for leader in leaders for phi in self.parent.get_phis(leader))
        return super().slot_types | {~phi.index: phi.instruction.type_ref for phi in phis}


class FusionCandidate(Candidate):
    option = "branches"

    def __init__(self, index: LinearizedModule, arms: Sequence[Body], plan: _FusionPlan) -> None:
        super().__init__(index, arms)
        self.plan: _FusionPlan = plan
        self.label = _format_label(arms)

    @cached_property
    def benefit(self) -> float:
        costs, move_count = self.linearized_module.costs, len(self.plan.parameters) + self.plan.needs_member_selector
        return self.plan.estimate_benefit(costs) - len(self.bodies) * (move_count * costs.move + costs.jump / 2)


class BranchFusion(NamedTuple):
    numbering: Numbering = by_value

    def find_candidates(self, index: LinearizedModule) -> Iterator[FusionCandidate]:
        for body in index.get_bodies():
            for arms in _find_sibling_arms(body):
                groups = find_candidate_groups(arms, index, self.numbering, include_pairs=True)
                yield from filter(None, (self._create_candidate(index, body, group) for group in groups))

    def find_by_label(self, index: LinearizedModule, function: str, label: str, option: str) -> FusionCandidate | None:
        starts = _parse_label(label)
        for body in index.get_bodies([function]):
            for arms in _find_sibling_arms(body):
                if len(group := [arm for arm in arms if str(arm.nodes[0].index) in starts]) == len(starts) > 1:
                    return self._create_candidate(index, body, group)
        return None

    def apply_candidates(self, index: LinearizedModule, fusions: Sequence[FusionCandidate]) -> None:
        for fusion in fusions:
            _fuse_arms(fusion)
        for function in dict.fromkeys(fusion.function for fusion in fusions):
            index.module.run_passes(CLEANUP_PIPELINE, function)

    def _create_candidate(self, index: LinearizedModule, parent: Body, arms: Sequence[Body]) -> FusionCandidate | None:
        plan = build_merge_plan(arms, index, self.numbering, partial(_FusionPlan, parent))
        return FusionCandidate(index, arms, plan) if plan and len(plan.parameters) <= _MAX_PARAMETER_COUNT else None


def _find_sibling_arms(body: Body) -> Iterator[list[Body]]:
    """Yield the arms of each branch in `body`: the dominator subtrees of the successors with no other predecessor."""
    blocks: dict[InstructionNode, list[InstructionNode]] = {}
    for node in body.nodes:
        if not node.index or body.nodes[node.index - 1].is_terminator:
            blocks[node] = block = []
        block.append(node)
    dominator_tree = build_dominator_tree(body.nodes[0], lambda leader: blocks[leader][-1].successors)
    dominated: dict[InstructionNode, list[InstructionNode] | None] = {}
    for leader in reversed(dominator_tree):
        subtrees = [blocks[leader], *(dominated[child] for child in dominator_tree[leader])]
        is_small = None not in subtrees and sum(map(len, drop_none(subtrees))) <= _MAX_INSTRUCTION_COUNT
        dominated[leader] = [node for nodes in drop_none(subtrees) for node in nodes] if is_small else None
    for leader, children in dominator_tree.items():
        branch = blocks[leader][-1]
        entries = [child for child in children if set(child.predecessors) == {branch} and child.opcode != "phi"]
        arms = [nodes for entry in entries if (nodes := dominated[entry]) and len(nodes) >= _MIN_INSTRUCTION_COUNT]
        if len(arms) > 1 and branch.opcode != "invoke":
            arms.sort(key=lambda nodes: nodes[0].index)
            arms = [sorted(nodes, key=lambda node: (node.index < nodes[0].index, node.index)) for nodes in arms]
            yield [Body(body.function, nodes, body.attributes) for nodes in arms if _may_fuse(nodes)]


def _may_fuse(nodes: Nodes) -> bool:
    arm_nodes = set(nodes)
    return all(
        node.mobility > Mobility.WITH_FUNCTION
        and (node.opcode != "invoke" or node.successors[1] in arm_nodes)
        and (node is nodes[0] or arm_nodes.issuperset(node.predecessors))  # An unreachable block may branch into it.
        for node in nodes
    )


def _fuse_arms(fusion: FusionCandidate) -> None:
    """Emit the merged arms of `fusion` and redirect its branch to them. The original arms become unreachable."""
    plan, branch = fusion.plan, fusion.bodies[0].nodes[0].predecessors[0].instruction
    with Builder(fusion.function) as builder:

        def emit_exit(exit: ExitTarget) -> None:
            assert isinstance(exit.key, InstructionNode)
            for phi in plan.parent.get_phis(exit.key):
                value = emitter.load_slot(~phi.index, phi.instruction.type_ref)
                rewriter.add_incoming(phi.instruction, value, builder.block)
            builder.branch(exit.key.block)

        emitter = MergedCodeEmitter(fusion, builder, create_fused_locations(branch), emit_exit)
        merged_entry = builder.append_block()
        selectors = [create_boolean(builder.context, member == 0) for member in range(len(fusion.bodies))]
        allocas = list(map(builder.alloca, (*map(get_operand_type, plan.parameters), selectors[0].type_ref)))
        for member, arm in enumerate(fusion.bodies):
            builder.position_at(arm_entry := builder.append_block())
            for alloca, value in zip(allocas, [*plan.get_arguments(member), selectors[member]], strict=True):
                builder.store(value, alloca)
            builder.branch(merged_entry)
            rewriter.replace_successor(branch, arm.nodes[0].block, arm_entry)
        builder.position_at(merged_entry)
        *parameters, member_selector = map(builder.load, allocas)
        emitter.emit_body(parameters, member_selector)
