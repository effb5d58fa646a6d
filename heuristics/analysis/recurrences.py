"""Analyzes loop-carried dependences, which limit how far iterations can overlap at run time."""

from heuristics.llvm.ir import Instruction, Value
from heuristics.llvm.loops import Loop
from heuristics.support.graphs import find_reachable

_CASTS = ("zext", "sext", "trunc")
_REDUCTIONS = {"add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"}
_ADD_EQUIVALENTS = {"sub": "add", "fsub": "fadd", "fmuladd": "fadd"}
_MAX_CHAINS = 8


class Recurrences:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.body: dict[Value, Instruction] = {value: value for value in loop.instructions}
        self.varying: set[Value] = self.body.keys() - set(loop.invariants)
        phis = [value for value in loop.header.instructions if value.opcode == "phi"]
        self.backedge_values = {
            phi: {value for block, value in phi.incoming if block in loop.block_set} for phi in phis
        }
        self.inductions: set[Value] = {phi for phi in phis if self._is_induction(phi)}
        other_phis = [phi for phi in phis if phi not in self.inductions]
        self.chains = [self._find_longest_chain(phi) for phi in other_phis[:_MAX_CHAINS]]
        """For each header phi that is not an induction variable, the longest dependence chain to its next value."""

    @property
    def max_chain_length(self) -> int:
        return max([1 if self.inductions else 0, *map(len, self.chains)])

    @property
    def has_computable_trip_count(self) -> bool:
        """Whether the only exit compares an induction variable with a loop-invariant value."""
        loop = self.loop
        if len(loop.exiting_blocks) != 1 or not loop.guaranteed_exiting_blocks:
            return False
        branch = loop.exiting_blocks[0].terminator
        condition = self.body.get(branch.operands[0]) if branch.opcode == "br" else None
        if not condition or condition.opcode != "icmp":
            return False
        varying_operands = [value for value in condition.operands if value in self.varying]
        return len(varying_operands) == 1 and self._are_affine(varying_operands)

    @property
    def is_likely_vectorisable(self) -> bool:
        loop = self.loop
        if loop.inner_loops or loop.calls or not self.has_computable_trip_count:
            return False
        accesses = [value for value in loop.instructions if value.opcode in ("load", "store")]
        if not all(access.is_simple_access for access in accesses):
            return False
        return self._are_affine([access.operands[-1] for access in accesses]) and all(map(_is_reduction, self.chains))

    def _is_induction(self, phi: Instruction) -> bool:
        """Return whether `phi` changes by a loop-invariant step in each iteration."""
        first, *others = self.backedge_values[phi]
        if others or not (update := self.body.get(first)):
            return False
        is_step = update.opcode == "add" or (update.opcode in ("sub", "getelementptr") and update.operands[0] == phi)
        return is_step and [value for value in update.operands if value in self.varying] == [phi]

    def _are_affine(self, values: list[Value]) -> bool:
        def get_operands(value: Value) -> list[Value]:
            return self.body[value].operands if value in self.varying and value not in self.inductions else []

        derived_values = find_reachable(values, get_operands) & (self.varying - self.inductions)
        return all(
            value.opcode in ("add", "sub", "getelementptr", *_CASTS)
            or (value.opcode in ("mul", "shl", "or") and value.operands[1] not in self.varying)
            for value in map(self.body.__getitem__, derived_values)
        )

    def _find_longest_chain(self, phi: Instruction) -> list[Instruction]:
        # Blocks are nearly always in execution order, so one pass is sufficient.
        paths: dict[Value, tuple[int, Value]] = {phi: (0, phi)}  # The longest path's length and predecessor.
        for value in self.loop.instructions:
            if value not in self.backedge_values and (sources := [used for used in value.operands if used in paths]):
                source = max(sources, key=lambda operand: paths[operand][0])
                paths[value] = paths[source][0] + (value.opcode != "phi"), source
        ends = [value for _, value in phi.incoming if value in paths]
        chain, last = [], max(ends, key=lambda operand: paths[operand][0], default=phi)
        while last != phi:
            chain.append(self.body[last])
            last = paths[last][1]
        return [value for value in chain if value.opcode != "phi"]


def _is_reduction(chain: list[Instruction]) -> bool:
    """Return whether `chain` repeats one reassociable operation, as a sum does and a hash does not."""
    instructions = [value for value in chain if value.opcode not in (*_CASTS, "select", "icmp")]
    names = [value.callee.name.split(".")[1] if value.callee else value.opcode for value in instructions]
    operations = {_ADD_EQUIVALENTS.get(name, name) for name in names}
    return len(operations) <= 1 and (operations <= _REDUCTIONS or all(value.may_reassociate for value in instructions))
