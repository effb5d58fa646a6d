"""Finds the calls that the back end can compile as jumps. State machines rely on those to keep their stacks flat."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heuristics.analysis.runtime_library import is_library_name
from heuristics.llvm.binding import calls
from heuristics.llvm.binding.enumerations import FASTCC
from heuristics.llvm.binding.global_variables import is_undefined
from heuristics.llvm.binding.pinned_parameters import PINNING_ATTRIBUTE
from heuristics.llvm.ir import MARKER_INTRINSICS, Function, Instruction, Value

# The back end looks through these between a call's result and the return.
_CONVERSIONS = ("trunc", "zext", "sext", "ptrtoint", "inttoptr", "bitcast", "freeze", "extractvalue", "insertvalue")
_SPECULATABLE = (*_CONVERSIONS, "getelementptr", "add", "sub", "mul", "and", "or", "xor", "shl", "icmp", "select")
_MAX_EMPTY_BLOCKS = 4
_CXX_RUNTIME = re.compile(r"_Z(d[la]Pv|n[wa][jm])|__cxa_(begin_catch|free_exception|guard_)|_Unwind_")


class _ArgumentRegisters(NamedTuple):
    bits: int
    integer_count: int
    float_count: int = 0
    """The number of floating-point registers, or 0 if some ABI of the target passes floats in integer registers."""


_ARGUMENT_REGISTERS = {
    "x86_64": _ArgumentRegisters(64, 6, 8),
    "aarch64": _ArgumentRegisters(64, 8, 8),
    "thumb": _ArgumentRegisters(32, 4),
    "arm": _ArgumentRegisters(32, 4),
    "riscv32": _ArgumentRegisters(32, 8),
    "riscv64": _ArgumentRegisters(64, 8),
}


class TailPosition(NamedTuple):
    """A call after which its function does nothing but return."""

    call: Instruction
    path: tuple[str, ...]
    """The opcodes between the call and the `ret` that the back end may fail to look through."""


def find_tail_positions(function: Function) -> Iterator[TailPosition]:
    """Yield every call in `function` that the back end may regard as being in tail position."""
    for block in function.blocks:
        if block.terminator.opcode not in ("ret", "br") or len(block.successors) > 1:
            continue
        call = block.terminator.previous
        while call and (call.opcode in _SPECULATABLE or _is_marker_intrinsic(call)):
            call = call.previous
        if call and call.opcode == "call" and (path := _trace_to_return(call)) is not None:
            yield TailPosition(call, path)


def _trace_to_return(call: Instruction) -> tuple[str, ...] | None:
    """Return the opcodes that follow `call`, or None if the function does more than return the call's result."""
    result_copies: set[Value] = {call}
    path: list[str] = []
    block, previous_block, instruction, branch_count = call.block, None, call.next, 0
    while instruction:
        opcode = instruction.opcode
        if opcode == "ret":
            if not instruction.operands or instruction.operands[0] in result_copies:
                # The back end copies a `ret` to a call's own block only for no value, or for a phi of the call.
                is_ret_duplicated = not instruction.operands or (len(result_copies) == 2 and call.use_count == 1)
                return tuple(path) if is_ret_duplicated or not branch_count else (*path, "br")
            returned = instruction.operands[0]
            return (*path, "ret") if is_undefined(returned) or calls.returns_argument(call, returned) else None
        if opcode == "br":
            if len(block.successors) > 1 or (branch_count := branch_count + 1) > _MAX_EMPTY_BLOCKS:
                return None
            path += ["br"] * (branch_count > 1 or instruction != call.next)
            block, previous_block = block.successors[0], block
            instruction = block.first_instruction
            continue
        if opcode == "phi":
            # A generated lexer has many phis with thousands of operands, so those are read only if one is a copy.
            uses_copy = any(instruction in copy.users for copy in result_copies)
            if uses_copy and any(
                pair[0] == previous_block and pair[1] in result_copies for pair in instruction.incoming
            ):
                result_copies.add(instruction)
        elif opcode in _SPECULATABLE:
            path.append(opcode)
            if opcode in _CONVERSIONS and not result_copies.isdisjoint(instruction.operands):
                result_copies.add(instruction)
        elif not _is_marker_intrinsic(instruction):
            return None
        elif branch_count and not (instruction.callee and instruction.callee.name.startswith("llvm.lifetime.end")):
            path.append(opcode)
        instruction = instruction.next
    return None


def _is_marker_intrinsic(instruction: Instruction) -> bool:
    return bool(instruction.callee and instruction.callee.name.startswith(MARKER_INTRINSICS))


def describe_tail_call_constraints(function: Function, position: TailPosition, target: str) -> str:
    """Describe what may keep the back end for `target` from compiling a call that is marked `tail` as a jump.

    The result is empty if nothing can. Two calls with equal descriptions are compiled alike.
    """
    call = position.call
    # The register of the caller's pinned parameter is restored before a jump, like any other callee-saved one.
    caller_attributes = [pair for pair in calls.get_abi_attributes(function) if pair[1] != PINNING_ATTRIBUTE]
    call_attributes = calls.get_abi_attributes(call)
    conventions = function.calling_convention, calls.get_calling_convention(call)
    needs_frame_pointer = any(map(calls.needs_frame_pointer, function.instructions))
    is_weak = bool(call.callee and call.callee.linkage == "extern_weak")
    if (
        not (position.path or needs_frame_pointer or is_weak)
        and {*conventions} <= {0, FASTCC}
        and (call.type_kind in ("void", "integer", "pointer") or target in ("x86_64", "aarch64"))
        and all(name in calls.EXTENSION_ATTRIBUTES for _, name in (*caller_attributes, *call_attributes))
        and (not call.is_used or all(index for index, _ in {*caller_attributes} ^ {*call_attributes}))
        and _fit_in_registers(call, target)
    ):
        return ""
    parameters = function.parameters
    forwarded = [parameters.index(value) if value in parameters else None for value in call.arguments]
    signatures = function.signature, calls.get_signature(call)
    return repr(
        (signatures, conventions, caller_attributes, call_attributes, forwarded, position.path, needs_frame_pointer)
    )


def _fit_in_registers(call: Instruction, target: str) -> bool:
    if not (registers := _ARGUMENT_REGISTERS.get(target)):
        return False
    # With return addresses signed, Arm needs one of the argument registers for an indirect call's address.
    integer_count = int(not call.callee and target in ("thumb", "arm"))
    float_count = 0
    for argument in call.arguments:
        bits = calls.get_size_in_bits(call, argument)
        if argument.type_kind == "float" and registers.float_count and bits <= 64:
            float_count += 1
        elif argument.type_kind not in ("integer", "pointer", "float") or bits > 64:
            return False
        else:  # A pair of registers starts at an even one.
            integer_count += 1 if bits <= registers.bits else 2 + integer_count % 2
    return integer_count <= registers.integer_count and float_count <= registers.float_count


def is_library_leaf(function: Function) -> bool:
    """Return whether `function` is declared by the C or C++ library and never calls back into the program."""
    if function.is_defined:
        return False
    # LLVM also infers `nofree` for a user's `pure` function, which can be part of a cycle.
    is_libc_function = function.has_attribute("nofree") and is_library_name(function.name)
    has_leaf_attribute = function.has_attribute("nocallback") or function.has_attribute("alloc-family")
    return is_libc_function or has_leaf_attribute or function.is_intrinsic or bool(_CXX_RUNTIME.match(function.name))


def is_in_tail_position(call: Instruction) -> bool:
    """Return whether `call` is in tail position."""
    return call.opcode == "call" and _trace_to_return(call) is not None


def tail_calls_only_leaves(function: Function) -> bool:
    """Return whether every tail call in `function` goes to a function that makes none itself."""
    callees = (position.call.callee for position in find_tail_positions(function))
    return all(
        callee and (not any(find_tail_positions(callee)) if callee.is_defined else is_library_leaf(callee))
        for callee in callees
    )


def may_be_in_tail_call_chain(function: Function) -> bool:
    """Return whether `function` is called in tail position, and can continue that chain of calls."""
    return any(map(is_in_tail_position, function.users)) and not tail_calls_only_leaves(function)
