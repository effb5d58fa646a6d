"""Access to a profile in the IR: the summary of the whole program, and the entry count of each function."""

from collections.abc import Sequence
from typing import NamedTuple

from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.binding.metadata import (
    get_global_metadata,
    get_kind_id,
    get_metadata,
    get_node_name,
    get_operands,
    set_branch_weights,
    set_global_metadata,
)
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Function, Instruction, Value

_SUMMARY_FLAG, _ENTRY_COUNT_NAME = b"ProfileSummary", "function_entry_count"
_NAME_KIND = "PGOFuncName"
_MUST_MATCH_BEHAVIOUR = 0  # LLVMModuleFlagBehaviorError
_CUTOFFS_PER_PERCENT, _MAX_WEIGHT = 10_000, 2**31


class ProfileSummary(NamedTuple):
    """The counters of the whole profiled program, of which a module may hold a small part."""

    total_count: int
    counter_count: int
    cutoffs: list[tuple[float, int]]
    """Ascending percentages of `total_count`, each with the least count among the hottest counters that make it up."""


class ProfileIdentity(NamedTuple):
    """The metadata nodes that a profile adds beside the counts."""

    summary: int
    function_names: dict[str, int]
    """For each local function, the name by which a value profile refers to it."""


def has_profile(module: Module) -> bool:
    return bool(api.GetModuleFlag(module.ref, _SUMMARY_FLAG, len(_SUMMARY_FLAG)))


def read_profile_summary(module: Module) -> ProfileSummary | None:
    if not (flag := api.GetModuleFlag(module.ref, _SUMMARY_FLAG, len(_SUMMARY_FLAG))):
        return None
    nodes = filter(None, get_operands(api.MetadataAsValue(module.context, flag)))
    fields = {get_node_name(node): get_operands(node)[1] or 0 for node in nodes}
    rows = (list(map(_get_integer, get_operands(row))) for row in filter(None, get_operands(fields["DetailedSummary"])))
    cutoffs = [(cutoff / _CUTOFFS_PER_PERCENT, min_count) for cutoff, min_count, _ in rows]
    return ProfileSummary(_get_integer(fields["TotalCount"]), _get_integer(fields["NumCounts"]), cutoffs)


def get_entry_count(function: Function) -> int | None:
    """Return how often `function` was called, or None if the profile has no valid record of it."""
    node = get_global_metadata(function, "prof")
    if not node or get_node_name(node) != _ENTRY_COUNT_NAME:
        return None
    count = _get_integer(get_operands(node)[1])
    return count if count >= 0 else None


def set_entry_count(function: Function, count: int) -> None:
    context = function.context
    operands = [
        api.MDStringInContext2(context, _ENTRY_COUNT_NAME.encode(), len(_ENTRY_COUNT_NAME)),
        api.ValueAsMetadata(api.ConstInt(api.Int64TypeInContext(context), count, 0)),
    ]
    node = api.MDNodeInContext2(context, create_pointer_array(operands), len(operands))
    api.GlobalSetMetadata(function.ref, get_kind_id(context, "prof"), node)


def set_branch_counts(branch: Instruction, counts: Sequence[float]) -> None:
    """Weigh `branch` by how often each of its successors ran. One that never ran keeps its weights."""
    if len(counts) > 1 and (total_count := round(sum(counts))):
        set_branch_weights(branch, [round(count / max(total_count / _MAX_WEIGHT, 1)) for count in counts])


def get_value_profile(instruction: Instruction) -> int | None:
    """Return the `!prof` node with the outcomes of a `select`, or the targets or lengths of a call."""
    node = get_metadata(instruction, "prof") if instruction.opcode in ("select", "call", "invoke") else None
    return node if node and (instruction.opcode == "select" or get_node_name(node) == "VP") else None


def read_profile_identity(module: Module) -> ProfileIdentity:
    names = {function.name: get_global_metadata(function, _NAME_KIND) for function in module.get_defined_functions()}
    summary = api.GetModuleFlag(module.ref, _SUMMARY_FLAG, len(_SUMMARY_FLAG))
    return ProfileIdentity(summary, {name: node for name, node in names.items() if node})


def write_profile_identity(module: Module, identity: ProfileIdentity) -> None:
    """Add `identity`, which is from a module in the same context, to `module`."""
    api.AddModuleFlag(module.ref, _MUST_MATCH_BEHAVIOUR, _SUMMARY_FLAG, len(_SUMMARY_FLAG), identity.summary)
    for name, node in identity.function_names.items():
        if function := module.get_function(name):
            set_global_metadata(function, _NAME_KIND, node)


def has_stale_profile(function: Function) -> bool:
    """Return whether an IR-level profile has a record of `function` for another control flow graph."""
    node = get_global_metadata(function, "annotation")
    return bool(node and get_node_name(node) == "instr_prof_hash_mismatch")


def _get_integer(ref: int | None) -> int:
    return Value(ref or 0).constant_int or 0
