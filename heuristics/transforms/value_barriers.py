"""Hides the masks of constant-time idioms from LLVM, as cryptographic libraries do with empty inline assembly.

LLVM can turn masking into a `select`, and that into a branch or an address, only if it knows that the mask is 0 or all
ones. It knows nothing about the result of inline assembly, whatever is inlined where and whichever passes run.
"""

import re

from heuristics.analysis.constant_time import find_idioms
from heuristics.llvm.binding import metadata, rewriter
from heuristics.llvm.binding.builder import Builder
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Instruction

_ARITHMETIC_OPCODES = ("and", "or", "xor", "lshr", "ashr", "add", "sub", "mul")
_REGISTER_WIDTHS = (8, 16, 32, 64)
# Thumb-1 turns a comparison into 0 or 1 with a branch, which LLVM may avoid if it sees how the result is used.
_BRANCHLESS_COMPARISON_TRIPLES = re.compile(r"x86_64|aarch64|thumbv(7|8(\.1)?m\.main)")
_LOOP_TAG = "heuristics.loop"


def can_insert_value_barriers(setup: Setup, bitcode: bytes) -> bool:
    """Return whether barriers can hide every mask in the unoptimised `bitcode`, and leave its loops vectorisable.

    They slow down code that consists of masks by more than it shrinks, so they serve only a level for size.
    """
    if not setup.optimises_for_size or not _BRANCHLESS_COMPARISON_TRIPLES.match(setup.triple):
        return False
    with Module(setup, bitcode) as module:
        if not all(map(_fits_register, _list_operations(module))):
            return False
        if not (expected := _find_vectorised_loops(module)):
            return True
    with Module(setup, bitcode) as module:
        insert_value_barriers(module)
        return _find_vectorised_loops(module) >= expected


def insert_value_barriers(module: Module) -> None:
    """Pass the operands and the result of each operation of an idiom through a barrier. `module` is unoptimised."""
    for operation in _list_operations(module):
        with Builder(operation.function) as builder:
            builder.position_at(operation)
            for index, operand in enumerate(operation.operands):
                if not operand.is_constant and operand.bit_width > 1:
                    rewriter.set_operand(operation, index, builder.insert_optimisation_barrier(operand))
            assert operation.next, "only a terminator ends a block"
            builder.position_at(operation.next)
            barrier = builder.insert_optimisation_barrier(operation)
        rewriter.replace_all_uses(operation, barrier)
        rewriter.set_operand(barrier, 0, operation)
        if operation.opcode == "select":  # Otherwise a profile can turn `c ? 0xFF : 0` into a branch.
            metadata.set_metadata(operation, "unpredictable", metadata.create_node(module.context, "mask"))
    module.analysis_cache.clear()


def _list_operations(module: Module) -> list[Instruction]:
    """List the computations of the idioms, and each `and` of two variables in their functions, which may be masking."""
    idioms = find_idioms(module)
    functions = {idiom.function for idiom in idioms}
    return [
        instruction
        for function in filter(functions.__contains__, module.get_defined_functions())
        for instruction in function.instructions
        if (instruction in idioms or _is_variable_conjunction(instruction)) and _computes_integer(instruction)
    ]


def _fits_register(operation: Instruction) -> bool:
    """A wider value would be tied to a pair of registers, which makes code such as Keccak much slower on Arm."""
    width = operation.bit_width
    return width in _REGISTER_WIDTHS and width <= operation.function.data_layout.pointer_bits


def _is_variable_conjunction(instruction: Instruction) -> bool:
    return instruction.opcode == "and" and not any(operand.is_constant for operand in instruction.operands)


def _computes_integer(instruction: Instruction) -> bool:
    """Return whether `instruction` gives a scalar integer other than an `i1`, and is no mere copy of one."""
    if instruction.type_kind != "integer":
        return False
    if instruction.opcode in ("zext", "sext"):
        return instruction.operands[0].bit_width == 1
    return instruction.opcode in (*_ARITHMETIC_OPCODES, "select") and instruction.bit_width > 1


def _find_vectorised_loops(module: Module) -> set[int | None]:
    """Optimise `module` for speed, and return the indices of its original loops that have a vectorised copy."""
    functions = module.get_defined_functions()
    for function in functions:
        function.remove_attribute("optsize")
    for index, loop in enumerate(loop for function in functions for loop in function.loops):
        loop.add_hint(_LOOP_TAG, index)
    module.run_passes("default<O2>")
    return {
        index
        for function in module.get_defined_functions()
        for loop in function.loops
        if "llvm.loop.isvectorized" in loop.hints and any(item.type_kind == "vector" for item in loop.instructions)
        for index in metadata.get_loop_hints(loop.latches[0].terminator).get(_LOOP_TAG, ())
    }
