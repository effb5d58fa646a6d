"""Flow-insensitive tracking of integers through casts and local variables, for IR that has not been through `sroa`."""

from collections.abc import Iterator
from itertools import takewhile

from heuristics.llvm.binding.calls import is_optimisation_barrier
from heuristics.llvm.ir import Instruction, Value
from heuristics.support.graphs import find_reachable

_CASTS = ("zext", "sext", "trunc", "freeze")


def find_copies(value: Value) -> Iterator[Value]:
    """Yield the direct copies of `value`: casts, phis, local variables and their loads, parameters and results."""
    is_variable = is_alloca(value)
    for user in value.users:
        if is_variable:
            if user.opcode == "load":
                yield user
        elif user.opcode in _CASTS or user.opcode == "phi":
            yield user
        elif user.opcode == "store" and is_alloca(user.operands[1]):
            yield user.operands[1]
        elif user.opcode == "ret":
            function = user.function
            yield from (call for call in function.users if call.callee == function)
        elif (callee := user.callee) and callee.is_defined:
            pairs = zip(callee.parameters, user.arguments, strict=False)
            yield from (parameter for parameter, argument in pairs if argument == value)
        elif user.opcode == "call" and user.operands[-1].kind == "other" and not is_optimisation_barrier(user):
            yield user  # The program's own value barrier, which is inline assembly.


def strip_casts_and_load(value: Value) -> Value:
    """Return `value` without its casts, or the local variable that it was loaded from."""
    while (instruction := value.instruction) and instruction.opcode in _CASTS:
        value = instruction.operands[0]
    if instruction and instruction.opcode == "load" and is_alloca(instruction.operands[0]):
        return instruction.operands[0]
    return value


def find_definitions(value: Value) -> list[Instruction]:
    """List the instructions of its function that may have computed `value`, apart from casts and local variables."""

    def find_stored_values(source: Value) -> Iterator[Value]:
        if is_alloca(source):
            yield from (strip_casts_and_load(user.operands[0]) for user in source.users if user.opcode == "store")

    sources = find_reachable([strip_casts_and_load(value)], find_stored_values)
    return [instruction for source in sources if (instruction := source.instruction)]


def find_reaching_definition(value: Value) -> Instruction | None:
    """Return the instruction that computed `value`, through casts and a store to a local variable in the same block."""
    while (instruction := value.instruction) and instruction.opcode in _CASTS:
        value = instruction.operands[0]
    if not instruction or instruction.opcode != "load" or not is_private_variable(variable := instruction.operands[0]):
        return instruction
    preceding = takewhile(instruction.__ne__, instruction.block.instructions)
    stores = [other for other in preceding if other.opcode == "store" and other.operands[1] == variable]
    return find_reaching_definition(stores[-1].operands[0]) if stores else None


def is_private_variable(value: Value) -> bool:
    """Return whether `value` is a local variable that is only loaded and assigned, so that its address is unused."""
    return is_alloca(value) and all(
        user.opcode == "load"
        or (user.opcode == "store" and user.operands[0] != value)
        or (user.callee and user.callee.name.startswith("llvm.lifetime."))
        for user in value.users
    )


def is_alloca(value: Value) -> bool:
    return (instruction := value.instruction) is not None and instruction.opcode == "alloca"
