"""Detection of constant-time idioms: masked select, conditional copy and swap, table scan and comparison.

Once LLVM sees that a mask comes from a boolean, it may replace the arithmetic by a `select`, and that by a branch or by
a load from a selected address. Any decision can cause that, so functions that work with masks get none,
unless `transforms/value_barriers.py` has hidden the masks from LLVM.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from heuristics.analysis.dataflow import (
    find_copies,
    find_definitions,
    find_reaching_definition,
    is_alloca,
    is_private_variable,
    strip_casts_and_load,
)
from heuristics.llvm.binding.calls import is_address_taken, is_optimisation_barrier
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Function, Global, Instruction, Value
from heuristics.support.graphs import find_reachable

_MARKER_ATTRIBUTE = "heuristics-constant-time"
_BITWISE_OPCODES = ("and", "or", "xor")
_RIGHT_SHIFTS = ("lshr", "ashr")
_SEED_OPCODES = (*_BITWISE_OPCODES, *_RIGHT_SHIFTS, "sub", "zext", "sext", "select")
_NUMERIC_OPCODES = ("add", "sub", "getelementptr", "icmp", "switch")
_BYTE_BITS = 8
_ALL_ONES = (-1, 0xFF, 0xFFFF, 0xFFFF_FFFF)  # C promotes a narrow mask to a wider type.


def mark_constant_time_functions(module: Module, *, is_link_time: bool = False) -> None:
    """Mark the functions that compute or apply masks, and unless `is_link_time` all their callers and callees.

    At a link, a marked function is neither optimised again nor inlined, so its callers and callees cannot affect it.
    Elsewhere `module` must not have been through `instcombine`, which turns some masks into selects like those of `?:`.
    The mark is an attribute, so it follows a function into clones and stored bitcode. It changes no machine code.
    """
    seeds = {instruction.function.ref for instruction in find_idioms(module, is_optimised=is_link_time)}
    # A decision in a callee changes what LLVM inlines into the idiom. One in a caller acts on its inlined copy.
    roots = set() if is_link_time else seeds
    callers = find_reachable(roots, lambda ref: Global(ref).referrer_refs)
    callees = find_reachable(roots, lambda ref: (call.callee.ref for call in Function(ref).calls if call.callee))
    for function in module.get_analysis(Module.get_defined_functions):
        if function.ref in seeds or function.ref in callers or function.ref in callees:
            function.set_attribute(_MARKER_ATTRIBUTE)


def is_constant_time(function: Function) -> bool:
    """Return whether `mark_constant_time_functions` has marked `function`."""
    return function.has_attribute(_MARKER_ATTRIBUTE)


def find_idioms(module: Module, *, is_optimised: bool = False) -> set[Instruction]:
    """Return the instructions that compute, copy or apply a mask, except those whose result is behind our barrier."""
    functions = module.get_analysis(Module.get_defined_functions)
    instructions = (instruction for function in functions for instruction in function.instructions)
    candidates = [instruction for instruction in instructions if instruction.opcode in _SEED_OPCODES]
    # `~x + 1` is found from its `xor`, since other additions are too many to look at.
    candidates += [user for seed in candidates if seed.opcode == "xor" for user in seed.users if user.opcode == "add"]
    idioms = _match_idioms([value for value in candidates if value.type_kind == "integer"], is_optimised)
    return {idiom for idiom in idioms if not (idiom.is_used and all(map(is_optimisation_barrier, idiom.users)))}


def _match_idioms(instructions: list[Instruction], is_optimised: bool) -> Iterator[Instruction]:
    # `instcombine` makes such extensions of `count -= a < b` and of `failed ? -1 : 0`, which are no idioms in a source.
    yield from (mask for mask in filter(_extends_sign_bit, instructions) if not (is_optimised and _is_number(mask)))
    for is_idiom in (_is_masked_select, _accumulates_difference):
        yield from filter(is_idiom, instructions)
    yield from _trace_flows(filter(_is_zero_or_one, instructions), _preserves_boolean, _converts_boolean_to_mask)
    yield from _trace_flows(filter(_may_be_mask, instructions), _preserves_mask, _applies_mask)


def _trace_flows(
    sources: Iterable[Instruction],
    is_preserving: Callable[[Instruction], bool],
    is_sink: Callable[[Instruction, Value], bool],
) -> list[Instruction]:
    """Return the instructions on any path of copies and preserving operations from one of `sources` to a sink."""
    predecessors: dict[Value, list[Value]] = defaultdict(list)
    sinks: list[Value] = []

    def visit_value(value: Value) -> list[Value]:
        users = value.users
        matches = [user for user in users if is_sink(user, value)]
        successors = [*find_copies(value), *filter(is_preserving, users)]
        for successor in (*successors, *matches):
            predecessors[successor].append(value)
        sinks.extend(matches)
        return successors

    find_reachable(list[Value](sources), visit_value)
    return [
        instruction for value in find_reachable(sinks, predecessors.__getitem__) if (instruction := value.instruction)
    ]


def _preserves_mask(user: Instruction) -> bool:
    """Match a bitwise operation, or `1 - bit`."""
    return user.opcode in _BITWISE_OPCODES or (user.opcode == "sub" and user.operands[0].constant_int == 1)


def _preserves_boolean(user: Instruction) -> bool:
    """Match as `_preserves_mask` does, except for `bits << 1 | bit`, which assembles a number."""
    definitions = map(find_reaching_definition, user.operands if user.opcode == "or" else ())
    return _preserves_mask(user) and not any(
        source and source.opcode == "shl" and source.operands[1].constant_int for source in definitions
    )


def _is_zero_or_one(instruction: Instruction) -> bool:
    """Match `a == b`, `x & 1` or `x >> 31`."""
    if instruction.opcode == "zext":
        return instruction.operands[0].bit_width == 1
    if instruction.opcode == "and":
        return _has_constant_operand(instruction, 1)
    if instruction.opcode == "select":
        return {operand.constant_int for operand in instruction.operands[1:]} == {0, 1}
    return _shifts_sign_bit(instruction)


def _converts_boolean_to_mask(user: Instruction, boolean: Value) -> bool:
    """Match `bit * x`, and `-bit` or `bit - 1` unless the result is only a number, as in `pointer -= bit`."""
    if user.opcode == "mul":
        return all(operand.constant_int in _ALL_ONES for operand in user.operands if operand.is_constant)
    return (_is_negation(user) or _is_decrement(user)) and not _is_number(user)


def _may_be_mask(instruction: Instruction) -> bool:
    """Match `-x`, `c ? -1 : 0`, or the borrow `(a - b) >> 8`. Ordinary code has these too, so their uses decide."""
    if instruction.opcode == "select":
        return any({operand.constant_int for operand in instruction.operands[1:]} == {0, ones} for ones in _ALL_ONES)
    if instruction.opcode in _RIGHT_SHIFTS and (instruction.operands[1].constant_int or 0) >= _BYTE_BITS:
        sources = find_definitions(instruction.operands[0])
        return any(source.opcode == "sub" or _is_decrement(source) for source in sources)
    return _is_negation(instruction)


def _applies_mask(user: Instruction, mask: Value) -> bool:
    """Match `mask & x`, or a reduction to one bit as in `(x | -x) >> 31`."""
    if user.opcode != "and":
        return _shifts_sign_bit(user)
    if _has_any_constant_operand(user):
        return _has_constant_operand(user, 1)
    negated = {strip_casts_and_load(source.operands[1]) for source in find_definitions(mask) if _is_negation(source)}
    return negated.isdisjoint(map(strip_casts_and_load, user.operands))  # `x & -x` is the lowest set bit.


def _extends_sign_bit(instruction: Instruction) -> bool:
    if instruction.opcode == "sext":
        return instruction.operands[0].bit_width == 1
    return instruction.opcode == "ashr" and instruction.operands[1].constant_int == instruction.bit_width - 1


def _is_number(value: Value) -> bool:
    """Return whether `value` and all its copies are only added, compared or used as an index."""
    copies = find_reachable([value], find_copies)

    def is_numeric_use(user: Instruction) -> bool:
        if user.opcode == "ret":  # Only direct calls are among the copies.
            return user.function.is_local and not is_address_taken(user.function)
        if user.opcode in ("call", "invoke"):
            return bool(user.callee and user.callee.is_defined and not user.callee.is_variadic)
        if user.opcode == "store":
            return user.operands[1] in copies
        return user.opcode in _NUMERIC_OPCODES or user in copies

    return all(
        is_private_variable(copy) if is_alloca(copy) else all(map(is_numeric_use, copy.users)) for copy in copies
    )


def _is_masked_select(conjunction: Instruction) -> bool:
    """Match an `and` that is part of `(a & mask) | (b & ~mask)` or of `a ^ ((a ^ b) & mask)`."""
    if conjunction.opcode != "and" or _has_any_constant_operand(conjunction):
        return False
    xor_operands = _find_operand_definitions(conjunction, "xor")
    if not xor_operands:
        return False
    masks = {strip_casts_and_load(xor.operands[0]) for xor in xor_operands if _has_constant_operand(xor, -1)}
    has_difference = not all(_has_constant_operand(xor, -1) for xor in xor_operands)
    copies = [conjunction, *find_reachable(find_copies(conjunction), find_copies)]
    for user in (user for copy in copies for user in copy.users):
        if user.opcode == "xor" and has_difference:
            return True
        if user.opcode in ("or", "xor", "add"):
            and_operands = _find_operand_definitions(user, "and")
            if any(not masks.isdisjoint(map(strip_casts_and_load, term.operands)) for term in and_operands):
                return True
    return False


def _accumulates_difference(disjunction: Instruction) -> bool:
    """Match `difference |= a[i] ^ b[i]`. Unrolled and compared with 0, it can become a chain of early exits."""
    if disjunction.opcode != "or" or _has_any_constant_operand(disjunction):
        return False
    return not all(map(_has_any_constant_operand, _find_operand_definitions(disjunction, "xor")))


def _shifts_sign_bit(instruction: Instruction) -> bool:
    if instruction.opcode not in _RIGHT_SHIFTS or instruction.type_kind != "integer":
        return False
    shifted, distance = instruction.operands
    if (cast := shifted.instruction) and cast.opcode in ("zext", "sext"):  # C promotes narrow operands.
        shifted = cast.operands[0]
    return distance.constant_int in (instruction.bit_width - 1, shifted.bit_width - 1)


def _is_negation(instruction: Instruction) -> bool:
    """Match `0 - x`, or `~x + 1`."""
    if instruction.opcode == "add" and _has_constant_operand(instruction, 1):
        return any(_has_constant_operand(xor, -1) for xor in _find_operand_definitions(instruction, "xor"))
    return instruction.opcode == "sub" and instruction.operands[0].constant_int == 0


def _is_decrement(instruction: Instruction) -> bool:
    if instruction.opcode == "add":
        return _has_constant_operand(instruction, -1)
    return instruction.opcode == "sub" and instruction.operands[1].constant_int == 1


def _find_operand_definitions(user: Instruction, opcode: str) -> list[Instruction]:
    return [source for value in user.operands for source in find_definitions(value) if source.opcode == opcode]


def _has_constant_operand(instruction: Instruction, constant: int) -> bool:
    return any(operand.constant_int == constant for operand in instruction.operands)


def _has_any_constant_operand(instruction: Instruction) -> bool:
    return any(operand.is_constant for operand in instruction.operands)
