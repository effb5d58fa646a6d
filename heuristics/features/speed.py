"""Extracts the features that predict run time. They are computed at every level but -Oz."""

import math
from collections.abc import Sequence

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.frequency import (
    estimate_block_frequencies,
    estimate_module_frequencies,
    get_loop_depths,
)
from heuristics.analysis.liveness import analyze_liveness
from heuristics.llvm.binding.calls import is_address_taken
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Block, Function, Instruction
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features

_is_address_taken = cached_analysis(is_address_taken)  # Each call site of a function asks.
_MIN_FREQUENCY = 2.0**-12
_BIT_OPCODES = ("shl", "lshr", "ashr", "and", "or", "xor")
_MULTIPLY_OPCODES, _DIVIDE_OPCODES = ("mul", "fmul"), ("udiv", "sdiv", "urem", "srem", "fdiv")


def scale_logarithmically(frequency: float) -> float:
    return round(math.log2(max(frequency, _MIN_FREQUENCY)), 2)


def extract_frequency_features(module: Module, function: Function, block: Block) -> Features:
    """Estimate how often `block` of `function` executes. Frequencies are base-2 logarithms."""
    estimates = module.get_analysis(estimate_module_frequencies)
    entry_count, call_depth, instruction_count = estimates.functions.get(function.name, (1, 0, 0))
    frequency, depth = estimate_block_frequencies(function)[block], get_loop_depths(function)[block]
    total = max(estimates.executed_instructions, 1)
    return {
        "block_frequency": scale_logarithmically(frequency),
        "entry_frequency": scale_logarithmically(entry_count),
        "site_frequency": scale_logarithmically(entry_count * frequency),
        "relative_frequency": scale_logarithmically(entry_count * frequency * estimates.static_instructions / total),
        "function_share": scale_logarithmically(entry_count * instruction_count / total),
        "block_loop_depth": depth,
        "total_loop_depth": depth + call_depth,
        "is_address_taken": _is_address_taken(function),
    }


@cached_analysis
def extract_function_speed_features(function: Function, module: Module, /) -> Features:
    """Extract the frequency of the hottest block of `function`, and its costly operations."""
    frequencies = estimate_block_frequencies(function)
    return {
        **extract_frequency_features(module, function, max(frequencies, key=frequencies.__getitem__)),
        **count_slow_operations("function", function.instructions),
    }


def extract_call_speed_features(module: Module, caller: Function) -> dict[Instruction, Features]:
    """Extract the frequency and the register pressure of each call in `caller`."""
    liveness = analyze_liveness(caller)
    return {
        call: extract_frequency_features(module, caller, call.block)
        | {"live_across_call": liveness.get_live_across(call).integer}
        for call in caller.calls
    }


@cached_analysis
def extract_callee_speed_features(callee: Function, module: Module, /) -> Features:
    frequencies = estimate_block_frequencies(callee)
    executed_count = sum(frequency * len(block.instructions) for block, frequency in frequencies.items())
    return count_slow_operations("callee", callee.instructions) | {
        "callee_executed_instructions": scale_logarithmically(executed_count),
        "callee_frequency": extract_frequency_features(module, callee, callee.entry_block)["entry_frequency"],
        "callee_pressure": analyze_liveness(callee).max_in_function.integer,
        "callee_entry_instructions": len(callee.blocks[0].instructions),
    }


def count_slow_operations(prefix: str, instructions: Sequence[Instruction]) -> Features:
    """Count the operations that distinguish computation from control code, in features that start with `prefix`."""
    intrinsics = [value.callee.name for value in instructions if value.callee and value.callee.is_intrinsic]
    return {
        f"{prefix}_multiplies": sum(value.opcode in _MULTIPLY_OPCODES for value in instructions)
        + sum(name.startswith("llvm.fmuladd") for name in intrinsics),
        f"{prefix}_divides": sum(value.opcode in _DIVIDE_OPCODES for value in instructions),
        f"{prefix}_bit_operations": sum(value.opcode in _BIT_OPCODES for value in instructions)
        + sum(name.startswith(("llvm.fsh", "llvm.bswap")) for name in intrinsics),
        f"{prefix}_wide_operations": sum(
            value.type_kind == "integer" and value.bit_width > 32 for value in instructions
        ),
        f"{prefix}_memory_intrinsics": sum(name.startswith("llvm.mem") for name in intrinsics),
    }


@cached_analysis
def extract_loop_speed_features(loop: Loop) -> Features:
    liveness, frequencies = analyze_liveness(loop.function), estimate_block_frequencies(loop.function)
    pressure = liveness.get_max_in_blocks(loop.blocks)
    executed_count = sum(frequencies[block] * len(block.instructions) for block in loop.blocks)
    return count_slow_operations("loop", loop.instructions) | {
        "loop_constant_trip_count": _estimate_constant_trip_count(loop),
        "loop_pressure": pressure.integer,
        "loop_float_pressure": pressure.floating,
        "loop_live_through": liveness.get_live_through(loop).integer,
        "loop_live_across_calls": liveness.get_max_across_calls(loop.calls).integer,
        "loop_executed_instructions": executed_count / max(frequencies[loop.header], _MIN_FREQUENCY),
    }


def _estimate_constant_trip_count(loop: Loop) -> float:
    """Return `loop.max_trip_count`, or else an induction variable's steps to a constant bound, or NaN."""
    conditions = [block.terminator.operands[0].instruction for block in loop.guaranteed_exiting_blocks]
    counts = [
        abs((bound - variable.start) // variable.step)
        for variable in loop.induction_variables
        for test in conditions
        if test and test.opcode == "icmp" and test.operands[0] in (variable.phi, variable.update)
        if variable.start is not None and (bound := test.operands[1].constant_int) is not None
    ]
    return loop.max_trip_count or min(counts, default=math.nan)
