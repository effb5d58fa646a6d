"""Peels a loop, or unrolls it without a run-time remainder. LLVM has no hint for either.

LLVM's unroller still makes the copies, since it knows how to duplicate alias scopes and debug records. Temporary
instructions make it choose the requested form.
"""

from heuristics.llvm.binding import metadata, rewriter
from heuristics.llvm.binding.builder import Builder, create_boolean
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Function
from heuristics.llvm.loops import Loop

PEEL_HINT, KEEP_EXITS_HINT = "heuristics.peel", "heuristics.unroll.keep_exits"
"""The hints that `copy_marked_loops` acts on. The operand of the second is the factor."""
DISABLE_HINT, COUNT_HINT = "llvm.loop.unroll.disable", "llvm.loop.unroll.count"
_BARRIER_TAG = "heuristics.barrier"
_UNROLLER = "loop-unroll<O2;no-partial;no-runtime;no-upperbound;no-profile-peeling;peeling;full-unroll-max=0>"
_CLEANUP_PASSES = "instcombine<max-iterations=1;no-verify-fixpoint>,simplifycfg<no-keep-loops>"


def copy_marked_loops(module: Module, function: Function) -> None:
    """Transform each loop of `function` that has one of the two hints, and simplify the function."""
    with Builder(function) as builder:
        for loop in function.loops:
            latches = [latch.terminator for latch in loop.latches]
            hints = metadata.get_loop_hints(latches[0])
            if KEEP_EXITS_HINT in hints:
                _hide_trip_count(builder, loop)
                metadata.add_loop_hint(latches, COUNT_HINT, hints[KEEP_EXITS_HINT][0] or 1, without=DISABLE_HINT)
            elif PEEL_HINT in hints:
                _add_first_iteration_flag(builder, loop)
                metadata.add_loop_hint(latches, PEEL_HINT, without=DISABLE_HINT)
            elif DISABLE_HINT not in hints:
                loop.add_hint(DISABLE_HINT)
    module.run_passes(_UNROLLER, function)
    for instruction in Function(function.ref).instructions:
        if instruction.opcode == "call" and metadata.get_metadata(instruction, _BARRIER_TAG):
            rewriter.replace_all_uses(instruction, instruction.operands[0])
            rewriter.erase_instructions([instruction])
    module.run_passes(_CLEANUP_PASSES, function)


def _hide_trip_count(builder: Builder, loop: Loop) -> None:
    """Make each exit condition opaque. Without a trip count, the unroller keeps the exit test in every copy."""
    for block in loop.exiting_blocks:
        if (branch := block.terminator).opcode == "br":
            builder.position_at(branch)
            barrier = builder.insert_optimisation_barrier(branch.operands[0])
            metadata.set_metadata(barrier, _BARRIER_TAG, metadata.create_node(builder.context, _BARRIER_TAG))
            rewriter.set_operand(branch, 0, barrier)


def _add_first_iteration_flag(builder: Builder, loop: Loop) -> None:
    """Add an unused phi that is invariant after one iteration, which makes the unroller peel that iteration."""
    builder.position_at_start(loop.header)
    flag = builder.phi(create_boolean(builder.context, True).type_ref)
    for branch in loop.header.users:
        rewriter.add_incoming(flag, create_boolean(builder.context, branch.block in loop.block_set), branch.block)
