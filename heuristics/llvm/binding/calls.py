"""Queries about the ABI requirements of a call, and of the stack frame of its caller."""

from collections.abc import Sequence

from heuristics.llvm.binding.capi import api, take_message
from heuristics.llvm.binding.enumerations import MUST_TAIL, TAIL
from heuristics.llvm.ir import FUNCTION_INDEX, Function, Instruction, Value, get_attribute_kind

EXTENSION_ATTRIBUTES = ("zeroext", "signext")
_ABI_ATTRIBUTES = (*EXTENSION_ATTRIBUTES, "sret", "byval", "inreg", "nest", "inalloca", "swiftself", "swifterror")
BARRIER_ATTRIBUTE = "heuristics-barrier"
_MIN_STACK_ALIGNMENT_BYTES = {64: 16, 32: 8}


def is_marked_tail(call: Instruction) -> bool:
    """Return whether `call` has the marker `tail` or `musttail`."""
    return api.GetTailCallKind(call.ref) in (TAIL, MUST_TAIL)


def is_must_tail(call: Instruction) -> bool:
    return call.opcode == "call" and api.GetTailCallKind(call.ref) == MUST_TAIL


def is_optimisation_barrier(instruction: Instruction) -> bool:
    """Return whether `instruction` comes from `Builder.insert_optimisation_barrier`."""
    name = BARRIER_ATTRIBUTE.encode()
    return instruction.opcode == "call" and bool(
        api.GetCallSiteStringAttribute(instruction.ref, FUNCTION_INDEX, name, len(name))
    )


def has_scalable_vectors(function: Function) -> bool:
    """Return whether a parameter, a value or a stack slot of `function` has a scalable vector in its type."""
    types = {value.type_ref for value in (*function.parameters, *function.instructions)}
    types.update(api.GetAllocatedType(value.ref) for value in function.instructions if value.opcode == "alloca")
    types.update(value.type_ref for call in function.calls for value in call.arguments)
    return any("<vscale x " in take_message(api.PrintTypeToString(type_ref)) for type_ref in types)


def get_calling_convention(call: Instruction) -> int:
    return int(api.GetInstructionCallConv(call.ref))


def get_signature(call: Instruction) -> str:
    return take_message(api.PrintTypeToString(call.function_type))


def get_called_value(call: Instruction) -> Value:
    return Value(api.GetCalledValue(call.ref))


def is_address_taken(function: Function) -> bool:
    """Return whether `function` has a use other than as the callee of a direct call."""
    return function.use_count > sum(user.callee == function for user in dict.fromkeys(function.users))


def get_abi_attributes(owner: Function | Instruction, names: Sequence[str] = _ABI_ATTRIBUTES) -> list[tuple[int, str]]:
    """List the (index, name) of each attribute in `names` on the result (index 0) and parameters of `owner`."""
    if isinstance(owner, Function):
        get_attribute, arity = api.GetEnumAttributeAtIndex, len(owner.parameters)
    else:
        get_attribute, arity = api.GetCallSiteEnumAttribute, owner.argument_count
    ref, kinds = owner.ref, [(name, get_attribute_kind(name)) for name in names]
    return [(index, name) for index in range(arity + 1) for name, kind in kinds if get_attribute(ref, index, kind)]


def get_size_in_bits(user: Instruction, value: Value) -> int:
    """Return the size of `value`, an operand of `user`, or 0 if it has no fixed size."""
    return 8 * (user.function.data_layout.get_size(value.type_ref) or 0)


def returns_argument(call: Instruction, value: Value) -> bool:
    """Return whether `call` passes `value` as a parameter with the attribute `returned`."""
    kind = get_attribute_kind("returned")
    return any(
        api.GetCallSiteEnumAttribute(call.ref, index, kind)
        or (call.callee and api.GetEnumAttributeAtIndex(call.callee.ref, index, kind))
        for index, argument in enumerate(call.arguments, 1)
        if argument == value
    )


def needs_frame_pointer(instruction: Instruction) -> bool:
    """Return whether `instruction` allocates a stack slot that is dynamic, or aligned beyond the stack pointer."""
    if instruction.opcode != "alloca":
        return False
    is_static = instruction.operands[0].is_constant and instruction.block == instruction.function.entry_block
    stack_alignment = _MIN_STACK_ALIGNMENT_BYTES.get(get_size_in_bits(instruction, instruction), 1)
    return not is_static or api.GetAlignment(instruction.ref) > stack_alignment
