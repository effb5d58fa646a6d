"""Modification and deletion of existing instructions. No pass may be running."""

from collections.abc import Sequence

from heuristics.llvm.binding.builder import Builder, create_poison
from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.binding.enumerations import MUST_TAIL, NO_TAIL, TAIL
from heuristics.llvm.ir import FUNCTION_INDEX, Block, Function, Instruction, Value, get_attribute_kind

_ATTRIBUTES_LOST_BY_INLINING = ("noinline", "nomerge")


def set_operand(instruction: Instruction, index: int, value: Value) -> None:
    api.SetOperand(instruction.ref, index, value.ref)


def set_successor(terminator: Instruction, index: int, target: Block) -> None:
    api.SetSuccessor(terminator.ref, index, target.ref)


def replace_successor(terminator: Instruction, old: Block, new: Block) -> None:
    for index, successor in enumerate(terminator.block.successors):
        if successor == old:
            set_successor(terminator, index, new)


def add_incoming(phi: Instruction, value: Value, source: Block) -> None:
    api.AddIncoming(phi.ref, create_pointer_array([value.ref]), create_pointer_array([source.ref]), 1)


def replace_all_uses(old: Value, new: Value) -> None:
    api.ReplaceAllUsesWith(old.ref, new.ref)


def replace_operands(user: Instruction, old: Value, new: Value) -> None:
    for index, ref in enumerate(user.operand_refs):
        if ref == old.ref:
            set_operand(user, index, new)


def drop_debug_uses(value: Value) -> None:
    """Make the debug records of the argument or instruction `value` say that it is optimised out."""
    uses = [
        (user, index)
        for user in dict.fromkeys(value.users)
        for index, ref in enumerate(user.operand_refs)
        if ref == value.ref
    ]
    replace_all_uses(value, create_poison(value.type_ref))
    for user, index in uses:
        set_operand(user, index, value)


def remove_attributes(function: Function, index: int, names: Sequence[str]) -> None:
    """Remove attributes from the result (`index` 0) or a parameter of `function`, which only has calls as users."""
    for kind in filter(None, map(get_attribute_kind, names)):
        api.RemoveEnumAttributeAtIndex(function.ref, index, kind)
        for call in function.users:
            api.RemoveCallSiteEnumAttribute(call.ref, index, kind)


def make_tail_call(call: Instruction) -> None:
    api.SetTailCallKind(call.ref, TAIL)


def forbid_tail_call(call: Instruction) -> None:
    api.SetTailCallKind(call.ref, NO_TAIL)


def is_plain_call_to(user: Instruction, function: Function) -> bool:
    """Return whether `user` only calls `function`, with its type and convention and no call-site constraint."""
    kinds = map(get_attribute_kind, _ATTRIBUTES_LOST_BY_INLINING)
    return (
        user.callee == function
        and user.function_type == function.function_type
        and api.GetInstructionCallConv(user.ref) == function.calling_convention
        and function not in user.arguments
        and not api.GetNumOperandBundles(user.ref)
        and not any(api.GetCallSiteEnumAttribute(user.ref, FUNCTION_INDEX, kind) for kind in kinds)
        and (user.opcode == "invoke" or api.GetTailCallKind(user.ref) not in (MUST_TAIL, NO_TAIL))
    )


def erase_instructions(instructions: Sequence[Instruction]) -> None:
    """Erase `instructions`, and replace their remaining uses with poison."""
    for instruction in instructions:
        if instruction.is_used:
            replace_all_uses(instruction, create_poison(instruction.type_ref))
        api.InstructionEraseFromParent(instruction.ref)


def erase_body(function: Function) -> None:
    """Delete the blocks of `function`. Each keeps a terminator until then, or its debug records would outlive it."""
    function = Function(function.ref)
    for instruction in function.instructions:
        if instruction.is_used:
            replace_all_uses(instruction, create_poison(instruction.type_ref))
    with Builder(function) as builder:
        for block in function.blocks:
            builder.position_at(block)
            builder.unreachable()
            api.InstructionEraseFromParent(block.instructions[-1].ref)
    for block in function.blocks:
        api.DeleteBasicBlock(block.ref)
    api.SetPersonalityFn(function.ref, None)


def detach_terminator(builder: Builder, block: Block) -> None:
    """Move the terminator of `block` to a new, unreachable block.

    The C API cannot remove an incoming value from a phi, but LLVM does so when it deletes the unreachable block.
    """
    dead_block, terminator = builder.append_block(), block.terminator
    # Replacing a block renames it in its successors' phis. If it is its own successor, its phis must move first.
    fresh_block = Block(block.ref)
    phis = [phi for phi in fresh_block.instructions if phi.opcode == "phi" and block in fresh_block.successors]
    builder.position_at(dead_block)
    move_instructions(builder, phis)
    replace_all_uses(block, dead_block)
    for predecessor in dead_block.users:
        replace_successor(predecessor, dead_block, block)
    builder.position_at_start(block)
    move_instructions(builder, phis)
    builder.position_at(dead_block)
    move_instructions(builder, [terminator])


def insert_block_before(block: Block) -> Block:
    """Return a new, empty block that precedes `block` in the layout."""
    new_block = Block(api.AppendBasicBlockInContext(block.context, block.function.ref, b""))
    api.MoveBasicBlockBefore(new_block.ref, block.ref)
    return new_block


def move_instructions(builder: Builder, instructions: Sequence[Instruction]) -> None:
    """Move `instructions` to the insertion point of `builder`."""
    for instruction in instructions:
        api.InstructionRemoveFromParent(instruction.ref)
        builder.insert(instruction)


def sink_to_users(builder: Builder, instruction: Instruction) -> None:
    """Replace `instruction` with a clone in front of each of its users. No user may be a phi."""
    for user in dict.fromkeys(instruction.users):
        builder.position_at(user)
        builder.insert(clone := Instruction(api.InstructionClone(instruction.ref)))
        for index, operand in enumerate(user.operands):
            if operand == instruction:
                set_operand(user, index, clone)
    erase_instructions([instruction])
