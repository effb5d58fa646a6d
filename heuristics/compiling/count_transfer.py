"""Moving the counts of an IR-level profile back onto the code as it was before the pre-inliner.

That inliner copies small functions into all their callers, cold ones too, and the profile fits only its result. So it
runs on a tagged copy of the module. An instruction of the original ran as often as all its copies together.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from heuristics.analysis.flow_inference import FlowSolver
from heuristics.analysis.profile_counts import compute_block_counts
from heuristics.llvm.binding import metadata, profile_metadata
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Block, Function, Instruction
from heuristics.support.graphs import search_depth_first

_TAG_KIND = "heuristics.origin"
_UNTAGGED_OPCODES = ("alloca", "phi")  # The inliner moves these to blocks with other counts.


class _Counts(NamedTuple):
    """What the profile says about the tagged instructions. Each key is a tag."""

    executions: Counter[int]
    annotations: dict[int, int]
    """The `!prof` node of the hottest copy of a `select` or a call."""


def transfer_counts(module: Module, passes: str, transform: Callable[[], None] | None = None) -> None:
    """Give `module` the counts that `passes`, which inline and then read the profile, give to a copy of it.

    `transform` changes `module` before it gets the counts, but not the copy. It must not duplicate code.
    """
    for index, instruction in enumerate(_list_taggable_instructions(module)):
        metadata.set_metadata(instruction, _TAG_KIND, metadata.create_node(module.context, _TAG_KIND, index))
    with module.revert_changes():
        module.run_passes(passes)
        counts, identity = _read_counts(module), profile_metadata.read_profile_identity(module)
    if transform:
        transform()
    profile_metadata.write_profile_identity(module, identity)
    tags = {item: metadata.get_metadata(item, _TAG_KIND) or 0 for item in _list_taggable_instructions(module)}
    lower_bounds: dict[Function, dict[Block, int]] = defaultdict(dict)
    for instruction, tag in tags.items():
        metadata.set_metadata(instruction, _TAG_KIND, None)
        if tag in counts.executions:
            bounds = lower_bounds[instruction.function]
            bounds[instruction.block] = max(bounds.get(instruction.block, 0), counts.executions[tag])
    _annotate_functions(module, lower_bounds)
    for instruction, tag in tags.items():
        if tag in counts.annotations:
            metadata.set_metadata(instruction, "prof", counts.annotations[tag])


def _list_taggable_instructions(module: Module) -> list[Instruction]:
    instructions = (item for function in module.get_defined_functions() for item in function.instructions)
    return [instruction for instruction in instructions if instruction.opcode not in _UNTAGGED_OPCODES]


def _read_counts(module: Module) -> _Counts:
    counts = _Counts(Counter(), {})
    functions = module.get_defined_functions()
    block_counts = [item for function in functions for item in (compute_block_counts(function) or {}).items()]
    for block, count in sorted(block_counts, key=lambda item: item[1]):
        for instruction in block.instructions:
            if tag := metadata.get_metadata(instruction, _TAG_KIND):
                counts.executions[tag] += round(count)
                if node := profile_metadata.get_value_profile(instruction):
                    counts.annotations[tag] = node
    return counts


def _annotate_functions(module: Module, lower_bounds: dict[Function, dict[Block, int]]) -> None:
    """Annotate callers first, since only its calls show how often a function ran whose copies were all folded away."""
    functions = {function: function for function in module.get_defined_functions()}
    postorder, _ = search_depth_first(
        functions, lambda caller: [call.callee for call in functions[caller].calls if call.callee in functions]
    )
    call_counts: Counter[Function | None] = Counter()
    for function in map(functions.__getitem__, reversed(postorder)):
        bounds, entry = lower_bounds[function], function.entry_block
        if not bounds and not (function.is_discardable and function in call_counts):
            continue
        bounds[entry] = max(bounds.get(entry, 0), call_counts[function])
        _annotate_function(function, flow := FlowSolver(function, bounds))
        for call in function.calls:
            call_counts[call.callee] += flow.block_counts.get(call.block, 0)


def _annotate_function(function: Function, flow: FlowSolver) -> None:
    for block in function.blocks:
        multiplicities = Counter(block.successors)
        counts = [flow.edge_counts.get((block, target), 0) / multiplicities[target] for target in block.successors]
        profile_metadata.set_branch_counts(block.terminator, counts)
    total_count = sum(flow.block_counts.values())
    profile_metadata.set_entry_count(function, 1)
    # As in LLVM, the entry count is the one that makes the sum of all counts right, should the flow not be conserved.
    entry_count = total_count / sum((compute_block_counts(Function(function.ref)) or {}).values())
    profile_metadata.set_entry_count(function, max(round(entry_count), min(total_count, 1)))
