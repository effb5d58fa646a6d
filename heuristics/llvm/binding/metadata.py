"""Access to metadata: hook tags, branch weights, loop hints and module flags."""

import ctypes

from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.ir import Global, Instruction, Value


def get_kind_id(context: int, name: str) -> int:
    return int(api.GetMDKindIDInContext(context, name.encode(), len(name)))


def get_metadata(instruction: Instruction, kind: str) -> int | None:
    return api.GetMetadata(instruction.ref, get_kind_id(instruction.context, kind)) or None


def set_metadata(instruction: Instruction, kind: str, node: int | None) -> None:
    """Attach `node`, which is wrapped as a value, to `instruction`. None removes the attachment `kind`."""
    api.SetMetadata(instruction.ref, get_kind_id(instruction.context, kind), node)


def get_global_metadata(value: Global, kind: str) -> int | None:
    """Return the metadata `kind` of `value`, wrapped as a value."""
    context, count = value.context, ctypes.c_size_t()
    entries, kind_id = api.GlobalCopyAllMetadata(value.ref, ctypes.byref(count)), get_kind_id(context, kind)
    indices = (index for index in range(count.value) if api.ValueMetadataEntriesGetKind(entries, index) == kind_id)
    node = next((api.ValueMetadataEntriesGetMetadata(entries, index) for index in indices), None)
    api.DisposeValueMetadataEntries(entries)
    return int(api.MetadataAsValue(context, node)) if node else None


def set_global_metadata(value: Global, kind: str, node: int) -> None:
    """Attach `node`, which is wrapped as a value, to the function or variable `value`."""
    api.GlobalSetMetadata(value.ref, get_kind_id(value.context, kind), api.ValueAsMetadata(node))


def create_node(context: int, text: str, *numbers: int) -> int:
    """Return the node `!{!"text", i32 number...}`, wrapped as a value."""
    operands = [api.MDStringInContext2(context, text.encode(), len(text))]
    operands += [api.ValueAsMetadata(api.ConstInt(api.Int32TypeInContext(context), number, 0)) for number in numbers]
    node = api.MDNodeInContext2(context, create_pointer_array(operands), len(operands))
    return int(api.MetadataAsValue(context, node))


def has_module_flag(value: Global, name: str) -> bool:
    """Return whether the module that contains `value` has the flag `name`."""
    return bool(api.GetModuleFlag(api.GetGlobalParent(value.ref), name.encode(), len(name)))


def set_branch_weights(branch: Instruction, weights: list[int]) -> None:
    """Set the `!prof` metadata of `branch`. `weights` has one entry for each successor."""
    set_metadata(branch, "prof", create_node(branch.context, "branch_weights", *weights))


def get_branch_weights(branch: Instruction) -> list[int]:
    """Return the integers in the `!prof` metadata of `branch`, or an empty list if it has none."""
    operands = get_operands(node) if (node := get_metadata(branch, "prof")) else []
    return [weight % 2**32 for ref in operands if ref and (weight := Value(ref).constant_int) is not None]


def get_loop_hints(latch: Instruction) -> dict[str, list[int | None]]:
    """Map the name of each loop hint on the terminator `latch` to its integer operands."""
    nodes = {name: node for node in _get_hint_nodes(latch) if (name := get_node_name(node))}
    return {name: [Value(ref).constant_int for ref in get_operands(node)[1:] if ref] for name, node in nodes.items()}


def get_node_name(node: int) -> str:
    """Return the string that is the first operand of `node`, or "" if that is something else."""
    head, length = next(iter(get_operands(node)), None), ctypes.c_uint()
    name = head and api.GetMDString(head, ctypes.byref(length))
    return name[: length.value].decode(errors="replace") if name else ""


def add_loop_hint(latches: list[Instruction], name: str, *numbers: int, without: str = "") -> None:
    """Add the hint `name`, with the operands `numbers`, to the loop whose back edges are the terminators `latches`.

    Any hint named `without` is removed. LLVM reads a loop's hints only if every latch has the same node, whose
    first operand must be the node itself.
    """
    context = latches[0].context
    placeholder = api.TemporaryMDNode(context, None, 0)
    existing_hints = max((_get_hint_nodes(latch) for latch in latches), key=len)
    existing_hints = [node for node in existing_hints if get_node_name(node) != without or not without]
    refs = [placeholder, *map(api.ValueAsMetadata, [*existing_hints, create_node(context, name, *numbers)])]
    # The wrapper follows the node, which may be replaced as it becomes self-referential.
    wrapper = api.MetadataAsValue(context, api.MDNodeInContext2(context, create_pointer_array(refs), len(refs)))
    api.MetadataReplaceAllUsesWith(placeholder, api.ValueAsMetadata(wrapper))
    for latch in latches:
        set_metadata(latch, "llvm.loop", wrapper)


def _get_hint_nodes(latch: Instruction) -> list[int]:
    loop_id = get_metadata(latch, "llvm.loop")
    return [node for node in get_operands(loop_id)[1:] if node] if loop_id else []


def get_operands(value: int) -> list[int | None]:
    operands = create_pointer_array([None] * api.GetMDNodeNumOperands(value))
    api.GetMDNodeOperands(value, operands)
    return list(operands)
