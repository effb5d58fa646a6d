"""Prediction, from a function's IR, of the stack frame that the back end will give it."""

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.enumerations import VECTOR_TYPE
from heuristics.llvm.ir import Function

_STACK_ALIGNMENT_BYTES = 16  # On AArch64 and x86-64.
_MAX_FRAME_BYTES = 1 << 30


def has_simple_frame(function: Function) -> bool:
    """Return whether the prologue of `function` needs no scratch register.

    LLVM realigns the stack through x9 on AArch64, and allocates 2 GiB or more through rax on x86-64.
    It does not save either, even if the calling convention requires that.
    """
    allocas = [instruction for instruction in function.instructions if instruction.opcode == "alloca"]
    # A wide vector may be spilled to a stack slot that is aligned to its size.
    refs = {ref for instruction in function.instructions for ref in (instruction.ref, *instruction.operand_refs)}
    vector_types = [ref for ref in set(map(api.TypeOf, refs)) if api.GetTypeKind(ref) == VECTOR_TYPE]
    return (
        not function.has_attribute("alignstack")
        and all(api.GetAlignment(alloca.ref) <= _STACK_ALIGNMENT_BYTES for alloca in allocas)
        and sum(alloca.allocated_bytes * (alloca.operands[0].constant_int or 1) for alloca in allocas)
        < _MAX_FRAME_BYTES
        and all(
            (function.data_layout.get_size(vector_type) or 0) <= _STACK_ALIGNMENT_BYTES for vector_type in vector_types
        )
    )
