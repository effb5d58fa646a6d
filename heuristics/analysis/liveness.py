"""Register pressure, estimated from the liveness of SSA values.

A set of values is an integer with one bit for each register that a value occupies, so its pressure is a bit count.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from heuristics.analysis.cache import cached_analysis
from heuristics.llvm.ir import Block, Function, Instruction, Value
from heuristics.llvm.loops import Loop
from heuristics.support.graphs import search_depth_first

_NO_OP_CASTS = ("ptrtoint", "inttoptr", "bitcast", "freeze")


class Pressure(NamedTuple):
    """A number of registers in each class."""

    integer: int = 0
    """General-purpose registers. An integer that is wider than a pointer occupies several."""
    floating: int = 0
    """Floating-point and vector registers. Under soft float, these values occupy general-purpose registers."""


class Liveness:
    """The values that are live at each point of one function. Get it with `analyze_liveness`.

    Constants and stack slots occupy no register. Nor does a value that instruction selection folds into its users:
    each use of it counts as a use of its operands.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self._bits_by_ref: dict[int, int] = {}
        self._floating_bits = 0
        self._use_bits_by_ref: dict[int, int] = {}
        self._assign_bits()
        self._live_in: dict[Block, int] = {}
        self._live_out: dict[Block, int] = {}
        self._solve_dataflow()
        self._max_by_block: dict[Block, Pressure] = {}
        self._live_across: dict[Instruction, int] = {}

    @cached_property
    def max_in_function(self) -> Pressure:
        """The maximum pressure at any point of the function."""
        return self.get_max_in_blocks(self.function.blocks)

    def get_max_in_blocks(self, blocks: Iterable[Block]) -> Pressure:
        """Return the maximum pressure at any point of `blocks`, such as those of a loop."""
        return _compute_maximum(map(self._scan_block, blocks))

    def get_live_through(self, loop: Loop) -> Pressure:
        """Return the pressure of the values that are defined before `loop` and are live in all of it."""
        return self._count_registers(self._live_in.get(loop.header, 0))

    def get_live_across(self, call: Instruction) -> Pressure:
        """Return the pressure of the values that are live both before and after `call`, which `is_call`."""
        self._scan_block(call.block)
        return self._count_registers(self._live_across[call])

    def get_max_across_calls(self, calls: Iterable[Instruction]) -> Pressure:
        """Return the maximum of `get_live_across` over `calls`, such as those of a loop or function."""
        return _compute_maximum(map(self.get_live_across, calls))

    def get_pressure(self, values: Iterable[Value]) -> Pressure:
        """Return the registers that `values` occupy together."""
        return self._count_registers(sum({self._bits_by_ref.get(value.ref, 0) for value in values}))

    def is_live_in(self, value: Value, block: Block) -> bool:
        """Return whether `value`, which is defined outside `block`, occupies a register on entry to `block`."""
        return bool(self._bits_by_ref.get(value.ref, 0) & self._live_in.get(block, 0))

    def is_live_out(self, value: Value, block: Block) -> bool:
        """Return whether `value` occupies a register at the end of `block`."""
        return bool(self._bits_by_ref.get(value.ref, 0) & self._live_out.get(block, 0))

    def _count_registers(self, bits: int) -> Pressure:
        floating_count = (bits & self._floating_bits).bit_count()
        return Pressure(bits.bit_count() - floating_count, floating_count)

    @cached_property
    def _postorder(self) -> list[Block]:
        blocks = {block: block for block in self.function.blocks}  # These wrappers have cached their instructions.
        postorder, _ = search_depth_first(self.function.blocks[:1], lambda block: blocks[block].successors)
        return [blocks[block] for block in postorder]

    def _assign_bits(self) -> None:
        function, layout, bit_count = self.function, self.function.data_layout, 0
        word_bytes = layout.get_size(function.type_ref) or 1
        has_float_registers = function.get_attribute("use-soft-float") != "true"
        classes: dict[int, tuple[int, bool]] = {}
        instructions = [instruction for block in reversed(self._postorder) for instruction in block.instructions]
        for value in (*function.parameters, *instructions):
            if isinstance(value, Instruction) and _is_folded(value):
                self._use_bits_by_ref[value.ref] = self._get_use_bits(value.operands)
                continue
            if (type_ref := value.type_ref) not in classes:
                kind = value.type_kind
                byte_count = 0 if kind in ("void", "other") else layout.get_size(type_ref) or 0
                is_floating = has_float_registers and kind in ("float", "vector")
                classes[type_ref] = (1 if is_floating else -(-byte_count // word_bytes), is_floating)
            register_count, is_floating = classes[type_ref]
            bits = ((1 << register_count) - 1) << bit_count
            self._bits_by_ref[value.ref] = self._use_bits_by_ref[value.ref] = bits
            self._floating_bits |= bits if is_floating else 0
            bit_count += register_count

    def _get_use_bits(self, values: Iterable[Value]) -> int:
        bits = 0
        for value in values:
            bits |= self._use_bits_by_ref.get(value.ref, 0)
        return bits

    def _solve_dataflow(self) -> None:
        """Compute the live sets. A phi's operand is live out of its predecessor, and its result is not live in."""
        live_in, live_out, definitions = self._live_in, self._live_out, {}
        live_out.update(dict.fromkeys(self._postorder, 0))
        for block in self._postorder:
            used = defined = 0
            for instruction in block.instructions:
                defined |= self._bits_by_ref.get(instruction.ref, 0)
                if instruction.opcode == "phi":
                    for predecessor, value in instruction.incoming:
                        live_out[predecessor] = live_out.get(predecessor, 0) | self._get_use_bits([value])
                elif instruction.ref in self._bits_by_ref:
                    used |= self._get_use_bits(instruction.operands)
            live_in[block], definitions[block] = used & ~defined, defined
        has_changed = True
        while has_changed:
            has_changed = False
            for block in self._postorder:
                for successor in block.successors:
                    live_out[block] |= live_in[successor]
                if added := live_out[block] & ~definitions[block] & ~live_in[block]:
                    live_in[block] |= added
                    has_changed = True

    def _scan_block(self, block: Block) -> Pressure:
        """Return the maximum pressure in `block`, and record what is live across its calls."""
        if block not in self._max_by_block:
            live = self._live_out.get(block, 0)
            live_sets = {live}
            for instruction in reversed(block.instructions):
                if instruction.opcode == "phi":
                    break
                live &= ~self._bits_by_ref.get(instruction.ref, 0)
                if instruction.is_call:
                    self._live_across[instruction] = live
                if instruction.ref in self._bits_by_ref:
                    live_sets.add(live := live | self._get_use_bits(instruction.operands))
            self._max_by_block[block] = _compute_maximum(map(self._count_registers, live_sets))
        return self._max_by_block[block]


@cached_analysis
def analyze_liveness(function: Function) -> Liveness:
    """Return the liveness of the values of `function`, which must be defined."""
    return Liveness(function)


def _compute_maximum(pressures: Iterable[Pressure]) -> Pressure:
    return Pressure(*map(max, zip(*pressures, strict=True)))


def _is_folded(instruction: Instruction) -> bool:
    """Return whether `instruction` becomes a part of its users: an addressing mode, a condition code, or nothing."""
    if instruction.opcode == "getelementptr":
        return all(index.is_constant for index in instruction.operands[1:]) and all(
            user.opcode == "load" or (user.opcode == "store" and user.operands[0] != instruction)
            for user in instruction.users
        )
    if instruction.opcode == "icmp":
        return all(user.opcode in ("br", "select") for user in instruction.users)
    return instruction.opcode == "alloca" or instruction.opcode in _NO_OP_CASTS
