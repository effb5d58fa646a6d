"""Replaces repetitions with loops."""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from heuristics.llvm.binding import global_variables, metadata, rewriter
from heuristics.llvm.binding.arithmetic import ArithmeticBuilder, create_integer, get_integer_type
from heuristics.llvm.binding.cloning import clone_with_common_flags
from heuristics.llvm.binding.constants import get_bit_width
from heuristics.llvm.binding.module_linking import rename_global
from heuristics.llvm.binding.operations import set_common_alignment
from heuristics.llvm.ir import Block, Instruction, Value
from heuristics.transforms.loop_copying import DISABLE_HINT
from heuristics.transforms.rolling.plan import Column, LoopPlan, Source, get_increment
from heuristics.transforms.rolling.search import get_signed_bits


def roll_loops(plans: Sequence[LoopPlan]) -> None:
    """Apply `plans`. The old instructions stay until the end, since one plan may use the results of another."""
    bodies = []
    for plan in plans:
        with ArithmeticBuilder(plan.instructions[0].function) as builder:
            bodies.append(_LoopEmitter(builder, plan).emit_loop())
    for plan, body in zip(plans, bodies, strict=True):
        for step, clone in zip(plan.iterations[-1], body, strict=True):
            if step.instruction.type_kind != "void":
                rewriter.replace_all_uses(step.instruction, clone)
        rewriter.erase_instructions(plan.instructions)


class _LoopEmitter:
    def __init__(self, builder: ArithmeticBuilder, plan: LoopPlan) -> None:
        self.builder, self.plan = builder, plan
        self.clones: list[Instruction] = []
        self.phis: dict[tuple[Value, int], Instruction] = {}
        """The phi for each initial value and step."""
        self.select_constant = cache(self._select_constant)

    def emit_loop(self) -> list[Instruction]:
        """Insert the loop before the first instruction of the plan, and return its copy of each step."""
        builder, plan = self.builder, self.plan
        exit_block = plan.instructions[0].block
        preheader, body = rewriter.insert_block_before(exit_block), rewriter.insert_block_before(exit_block)
        for branch in dict.fromkeys(exit_block.users):
            rewriter.replace_successor(branch, exit_block, preheader)
        builder.position_at(preheader)
        rewriter.move_instructions(builder, list(takewhile(plan.instructions[0].__ne__, exit_block.instructions)))
        builder.branch(body)
        builder.position_at(body)
        self.index = builder.phi(builder.index_type)
        for column in (column for row in plan.columns for column in row if column.source == Source.PREVIOUS_ITERATION):
            if (key := (column.bases[0], column.step_index)) not in self.phis:
                self.phis[key] = builder.phi(column.bases[0].type_ref)
        for steps, columns in zip(zip(*plan.iterations, strict=True), plan.columns, strict=True):
            originals = [step.instruction for step in steps]
            set_common_alignment(clone := clone_with_common_flags(originals), originals)
            for index, column in enumerate(columns):
                rewriter.set_operand(clone, index, self._emit_operand(column))
            builder.insert(clone)
            self.clones.append(clone)
        self._emit_latch(preheader, body, exit_block)
        return self.clones

    def _emit_latch(self, preheader: Block, body: Block, exit_block: Block) -> None:
        builder, trip_count = self.builder, len(self.plan.iterations)
        next_index = builder.compute("add", self.index, 1)
        builder.cbranch(builder.icmp("ne", next_index, trip_count), body, exit_block)
        metadata.set_branch_weights(body.terminator, [trip_count - 1, 1])
        for hint in ((DISABLE_HINT,), ("llvm.loop.isvectorized", 1)):
            metadata.add_loop_hint([body.terminator], *hint)
        incoming = [(self.index, create_integer(builder.index_type, 0), next_index)]
        incoming += ((phi, initial, self.clones[step_index]) for (initial, step_index), phi in self.phis.items())
        for phi, initial, update in incoming:
            rewriter.add_incoming(phi, initial, preheader)
            rewriter.add_incoming(phi, update, body)

    def _emit_operand(self, column: Column) -> Value:
        builder = self.builder
        match column.source:
            case Source.INVARIANT:
                base = column.bases[0]
            case Source.SAME_ITERATION:
                base = self.clones[column.step_index]
            case Source.PREVIOUS_ITERATION:
                base = self.phis[column.bases[0], column.step_index]
            case Source.CONSTANTS:
                base = self.select_constant(column.bases)
        if not any(column.offsets):
            return base
        offsets = tuple(create_integer(builder.index_type, offset) for offset in column.offsets)
        return builder.advance(base, self.select_constant(offsets))

    def _select_constant(self, constants: tuple[Value, ...]) -> Value:
        """Return the element of `constants` for the current iteration."""
        builder, first = self.builder, constants[0]
        if len(set(constants)) == 1:
            return first
        if first.type_kind != "integer":
            is_pointer = first.type_kind == "pointer"
            return self._load_from_table(
                constants, builder.function.data_layout.pointer_bits if is_pointer else get_bit_width(first)
            )
        numbers = [constant.constant_int or 0 for constant in constants]
        if increment := get_increment(numbers, first.bit_width):
            return builder.compute(
                "add", builder.compute("mul", builder.resize(self.index, first.type_ref), increment), first
            )
        bit_width = get_signed_bits(numbers)
        stored = [create_integer(get_integer_type(builder.context, bit_width), number) for number in numbers]
        return builder.resize(self._load_from_table(stored, bit_width), first.type_ref, is_signed=True)

    def _load_from_table(self, constants: Sequence[Value], bit_width: int) -> Value:
        function = self.builder.function
        table = global_variables.add_record_array(function, [constants[0].type_ref], len(constants), bit_width // 8)
        global_variables.set_records(table, [[constant] for constant in constants])
        rename_global(table, f"rolled.{function.name}")
        return self.builder.load_field(table, self.index, 0)
