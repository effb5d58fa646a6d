"""Extracts the features of instruction sequences, functions and loops that several kinds of decision use."""

from collections import Counter
from collections.abc import Sequence

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.recurrences import Recurrences
from heuristics.llvm.ir import MARKER_INTRINSICS, Function, Instruction
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features

_OPCODE_GROUPS = {
    "loads": ("load",),
    "stores": ("store",),
    "addresses": ("getelementptr",),
    "compares": ("icmp", "fcmp"),
    "branches": ("br",),
    "switches": ("switch",),
    "phis": ("phi", "select"),
    "allocas": ("alloca",),
    "invokes": ("invoke",),
    "arithmetic": ("add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor", "udiv", "sdiv", "urem", "srem"),
    "float_arithmetic": ("fadd", "fsub", "fmul", "fdiv", "fneg"),
}
_GROUP_BY_OPCODE = {opcode: group for group, opcodes in _OPCODE_GROUPS.items() for opcode in opcodes}
_NO_OP_CASTS = ("trunc", "ptrtoint", "inttoptr", "bitcast", "freeze")
_ZERO_COST_OPCODES = ("alloca", "getelementptr", "phi", "ret", "unreachable", *_NO_OP_CASTS)


def count_opcodes(prefix: str, instructions: Sequence[Instruction]) -> Features:
    """Count `instructions` by opcode group, in features whose names start with `prefix`.

    The `weight` feature estimates machine instructions: one per instruction that emits code, and one per call argument.
    """
    opcode_counts = Counter([instruction.opcode for instruction in instructions])
    call_count = argument_count = marker_count = 0
    for instruction in instructions:
        if instruction.opcode in ("call", "invoke"):
            if instruction.is_call:
                call_count += 1
                argument_count += instruction.argument_count
            elif instruction.callee and instruction.callee.name.startswith(MARKER_INTRINSICS):
                marker_count += 1
    counts, weight = dict.fromkeys(_OPCODE_GROUPS, 0), argument_count - marker_count
    for opcode, count in opcode_counts.items():
        if opcode in _GROUP_BY_OPCODE:
            counts[_GROUP_BY_OPCODE[opcode]] += count
        weight += 0 if opcode in _ZERO_COST_OPCODES else count
    counts |= {"instructions": len(instructions) - marker_count, "weight": weight, "calls": call_count}
    return {f"{prefix}_{name}": count for name, count in counts.items()}


def average_features(rows: Sequence[Features]) -> Features:
    """Return the mean of each feature over `rows`, which must have the same names in the same order."""
    if len(rows) < 2:
        return rows[0] if rows else {}
    columns = zip(*map(dict.values, rows), strict=True)
    return {name: sum(column) / len(rows) for name, column in zip(rows[0], columns, strict=True)}


@cached_analysis
def extract_function_features(function: Function, prefix: str, /) -> Features:
    return count_opcodes(prefix, function.instructions) | {
        f"{prefix}_blocks": len(function.blocks),
        f"{prefix}_parameters": len(function.parameters),
        f"{prefix}_is_local": function.is_local,
        f"{prefix}_is_discardable": function.is_discardable,
        f"{prefix}_uses": function.use_count,
    }


@cached_analysis
def extract_codegen_features(function: Function) -> Features:
    """Extract the features of `function` that affect code generation."""
    live_out_count = sum(block.live_out_count for block in function.blocks) if function.blocks[1:] else 0
    return extract_function_features(function, "function") | {
        "function_loops": len(function.loops),
        "function_instructions_in_loops": len({value for loop in function.loops for value in loop.instructions}),
        "function_calls_in_loops": len({call for loop in function.loops for call in loop.calls}),
        "function_values_across_blocks": live_out_count,
    }


@cached_analysis
def extract_loop_features(loop: Loop) -> Features:
    recurrences = Recurrences(loop)
    branching_blocks = [block for block in loop.blocks if len(block.successors) > 1]
    return count_opcodes("loop", loop.instructions) | {
        "loop_blocks": len(loop.blocks),
        "loop_depth": loop.depth,
        "loop_inner_loops": len(loop.inner_loops),
        "loop_exits": len(loop.exiting_blocks),
        "loop_carried_values": loop.header.opcode_counts["phi"],
        "loop_counters": len(loop.induction_variables),
        "loop_trip_count": float("nan") if loop.max_trip_count is None else loop.max_trip_count,
        "loop_longest_chain": recurrences.max_chain_length,
        "loop_chained_loads": sum(value.opcode == "load" for chain in recurrences.chains for value in chain),
        "loop_has_computable_trips": recurrences.has_computable_trip_count,
        "loop_looks_vectorisable": recurrences.is_likely_vectorisable,
        "loop_inner_branches": sum(loop.block_set.issuperset(block.successors) for block in branching_blocks),
        "function_instructions": len(loop.function.instructions),
        "function_calls": len(loop.function.calls),
        "function_loops": len(loop.function.loops),
    }
