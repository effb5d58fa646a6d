"""Extracts the features of a group of hoisted values: what keeping them costs, and what recomputing them does."""

import math
from collections import defaultdict
from collections.abc import Iterable

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.dataflow import is_alloca
from heuristics.analysis.frequency import estimate_block_frequencies, get_loop_depths
from heuristics.analysis.hoisted_values import HoistedGroup, Use
from heuristics.analysis.liveness import analyze_liveness
from heuristics.features.speed import scale_logarithmically
from heuristics.llvm.ir import Block, Value
from heuristics.llvm.loops import Loop
from heuristics.support.schema import Features

_MIN_FREQUENCY = 1e-9


def extract_sinking_features(group: HoistedGroup) -> Features:
    return _describe_expressions(group) | _describe_uses(group) | _describe_registers(group)


def _describe_expressions(group: HoistedGroup) -> Features:
    values, inputs = group.values, group.values[0].inputs
    return {
        "sunk_values": len(values),
        "sunk_cost": sum(len(value.expression) for value in values) / len(values),
        "sunk_copies": sum(len({use.block for use in value.uses}) for value in values) / len(values),
        "sunk_field_addresses": sum(value.instruction.byte_offset is not None for value in values) / len(values),
        "sunk_stack_inputs": sum(map(is_alloca, inputs)),
    }


def _describe_uses(group: HoistedGroup) -> Features:
    loop, values = group.loop, group.values
    frequencies, depths = estimate_block_frequencies(loop.function), get_loop_depths(loop.function)
    uses = [use for value in values for use in value.uses]
    definition_frequency = max(sum(frequencies[value.instruction.block] for value in values), _MIN_FREQUENCY)
    use_frequency = sum(_sum_block_frequencies(value.uses, frequencies) for value in values)
    iteration_frequency = max(len(values) * frequencies[loop.header], _MIN_FREQUENCY)
    return {
        "call_use_share": sum(use.user.opcode in ("call", "invoke") for use in uses) / len(uses),
        "phi_use_share": sum(use.user.opcode == "phi" for use in uses) / len(uses),
        "outside_use_share": sum(use.block not in loop.block_set for use in uses) / len(uses),
        "use_loop_depth": max(depths[use.block] for use in uses) - depths[loop.header],
        "uses_per_definition": scale_logarithmically(use_frequency / definition_frequency),
        "uses_per_iteration": scale_logarithmically(use_frequency / iteration_frequency),
    }


def _describe_registers(group: HoistedGroup) -> Features:
    loop, instructions = group.loop, [value.instruction for value in group.values]
    liveness, weights = analyze_liveness(loop.function), _estimate_spill_weights(loop)
    frequencies = estimate_block_frequencies(loop.function)

    def count_hotter_values(values: Iterable[Value], default: float) -> int:
        weight = min((weights.get(value, 0) for value in values if not is_alloca(value)), default=default)
        return sum(other > weight for other in weights.values())

    value_rank = count_hotter_values(instructions, 0)
    input_rank = count_hotter_values(group.values[0].inputs, math.inf)
    call_frequency = sum(frequencies[call.block] for call in loop.calls)
    return {
        "freed_registers": liveness.get_pressure(instructions).integer
        - liveness.get_pressure(group.extended_inputs).integer,
        "extended_inputs": len(group.extended_inputs),
        "hotter_than_value": value_rank,
        "hotter_than_input": input_rank,
        "spill_rank_margin": value_rank - input_rank,
        "use_pressure": liveness.get_max_in_blocks(use.block for value in group.values for use in value.uses).integer,
        "calls_per_iteration": scale_logarithmically(call_frequency / max(frequencies[loop.header], _MIN_FREQUENCY)),
    }


def _sum_block_frequencies(uses: Iterable[Use], frequencies: dict[Block, float]) -> float:
    return sum(frequencies[block] for block in dict.fromkeys(use.block for use in uses))


@cached_analysis
def _estimate_spill_weights(loop: Loop) -> dict[Value, float]:
    """Sum the frequencies of the uses in `loop` of each value that enters it. The allocator spills the lowest first."""
    liveness, frequencies = analyze_liveness(loop.function), estimate_block_frequencies(loop.function)
    weights: dict[Value, float] = defaultdict(float)
    for block in loop.blocks:
        for instruction in block.instructions:
            for operand in instruction.operands if instruction.byte_offset is None else ():
                is_field = instruction.opcode in ("load", "store") and not liveness.is_live_in(operand, loop.header)
                address = operand.instruction if is_field else None
                value = address.operands[0] if address and address.byte_offset is not None else operand
                if liveness.is_live_in(value, loop.header):
                    weights[value] += frequencies[block]
    return weights
