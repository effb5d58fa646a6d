"""Linearize functions into sequences of instruction nodes, which merging, fusion and outlining compare."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from typing import Any, NamedTuple

from heuristics.analysis.tail_calls import is_in_tail_position
from heuristics.llvm.binding.cloning import DROPPED_METADATA, INTERSECTED_METADATA, get_removable_flags
from heuristics.llvm.binding.printed_module import PrintedModule
from heuristics.llvm.ir import Block, Function, Instruction, Value
from heuristics.transforms.similarity.legality import (
    Mobility,
    get_codegen_attributes,
    get_mobility,
    may_parameterize_operand,
)

_DROPPABLE_METADATA = re.compile(rf", !(?:{'|'.join(map(re.escape, INTERSECTED_METADATA + DROPPED_METADATA))}) !\d+")
_VALUE_ATTRIBUTES = re.compile(r" (?:noundef|nonnull|dereferenceable(?:_or_null)?\(\d+\)|range\(.*?\))(?= )")
_ALIGNMENT = re.compile(r" align \d+(?= )")
_INLINE_COST_ATTRIBUTE = re.compile(r' \{ "function-inline-cost"="-?\d+" \}| "function-inline-cost"="-?\d+"')
_LOCAL_NAME = re.compile(r"%\d+")

type Operand = InstructionNode | LeafOperand
type Nodes = Sequence[InstructionNode]
type NodesByRef = dict[int, InstructionNode]


class InstructionNode:
    """One instruction. Two nodes with equal `signature` differ at most in their operands and successors.

    The classes of this module are not dataclasses, because creating those would add 12 ms to every compile.
    """

    text = ""
    """The printed instruction, without its variable operands and the flags and attributes that a merge may drop."""
    signature: tuple[object, ...] = ()
    mobility = Mobility.ANYWHERE
    operands: tuple[Operand, ...] = ()
    """The operands that a copy may replace."""
    operand_indices: tuple[int, ...] = ()
    """The index in `instruction` of each of `operands`."""
    successors: tuple[InstructionNode, ...] = ()
    """For a terminator, the first node of each successor block."""
    incoming_terminators: tuple[InstructionNode, ...] = ()
    """For a phi, the terminator of each operand's incoming block."""
    index = 0
    is_constant_gep = False
    """Whether the node is a GEP with a constant offset. As in machine code, a copy of it precedes each user."""

    def __init__(self, instruction: Instruction, block: Block) -> None:
        self.instruction = instruction
        self.value: Value = instruction  # Every `Operand` has this attribute.
        self.opcode = instruction.opcode
        self.block = block
        self.predecessors: list[InstructionNode] = []
        self.users: list[InstructionNode] = []

    def copy_address(self, block: Block) -> InstructionNode:
        """Return a copy of this address for one user in `block`."""
        copy = InstructionNode(self.instruction, block)
        copy.mobility, copy.text, copy.signature, copy.is_constant_gep = self.mobility, self.text, self.signature, True
        copy.operands, copy.operand_indices = self.operands, self.operand_indices
        return copy

    def get_incoming_value(self, terminator: InstructionNode) -> Operand:
        """Return the operand of this phi for the block that ends in `terminator`."""
        return self.operands[self.incoming_terminators.index(terminator)]

    @property
    def is_terminator(self) -> bool:
        return self.opcode in ("br", "switch", "invoke", "ret", "resume", "unreachable")

    @property
    def is_lifetime_marker(self) -> bool:
        return self.mobility == Mobility.WITHIN_FUNCTION and "@llvm.lifetime" in self.text

    @property
    def emits_code(self) -> bool:
        """Whether the node is emitted in sequence. Phis and landing pads go on edges, allocas first, hints nowhere."""
        return self.opcode not in ("phi", "landingpad", "alloca") and self.mobility != Mobility.DROPPABLE_HINT


class LeafOperand:
    """A constant, or the function's parameter with the index `parameter`."""

    def __init__(self, value: Value, text: str, parameter: int | None = None) -> None:
        self.value = value
        self.text = text
        self.parameter_index = parameter


class Body:
    """The nodes of a function, or of a single-entry part of it. Only bodies with equal `attributes` share code."""

    return_type: int | None = None
    """The type of the returned value, or None if the function never returns one."""
    original_geps: Nodes = ()
    """The address nodes in their original blocks. `nodes` holds only their copies."""

    def __init__(self, function: Function, nodes: Nodes, attributes: str) -> None:
        self.function = function
        self.nodes = nodes
        self.attributes = attributes
        self.parameters: list[LeafOperand] = []
        self.analysis_cache: dict[object, Any] = {}

    def get_phis(self, leader: InstructionNode) -> Iterator[InstructionNode]:
        """Return the phis of the block whose first node is `leader`."""
        return takewhile(lambda node: node.opcode == "phi", map(self.nodes.__getitem__, count(leader.index)))


class _Form(NamedTuple):
    """The attributes of an `InstructionNode` that do not depend on its variable operands."""

    text: str
    mobility: Mobility
    operand_indices: tuple[int, ...]
    signature: tuple[object, ...]


class Linearizer:
    """Converts the functions of one module to bodies, which share one `LeafOperand` per constant."""

    def __init__(self, printed_module: PrintedModule) -> None:
        self.printed_module = printed_module
        self.leaf_by_ref: dict[int, LeafOperand] = {}
        self._form_by_line: dict[tuple[str, str, bool], _Form] = {}

    def linearize_function(self, function: Function) -> Body:
        sequence: list[InstructionNode] = []
        body = Body(function, sequence, get_codegen_attributes(function, self.printed_module))
        body.parameters = [LeafOperand(value, "%", index) for index, value in enumerate(function.parameters)]
        self.leaf_by_ref.update((parameter.value.ref, parameter) for parameter in body.parameters)
        nodes = {value.ref: InstructionNode(value, block) for block in function.blocks for value in block.instructions}
        text = "\n".join(self.printed_module.get_instruction_lines(function))
        lines = _LOCAL_NAME.sub("%", _DROPPABLE_METADATA.sub("", text)).split("\n")
        for node, line in zip(nodes.values(), lines, strict=True):
            self._decode_node(node, line, nodes, body.attributes)
        _mark_addresses(list(nodes.values()))
        body.original_geps = [node for node in nodes.values() if node.is_constant_gep]
        results = (value for node in nodes.values() if node.opcode == "ret" for value in node.instruction.operands)
        body.return_type = next((value.type_ref for value in results), None)
        leader_by_block = {}
        for block in function.blocks:
            start = len(sequence)
            for node in (nodes[instruction.ref] for instruction in block.instructions):
                sequence += () if node.is_constant_gep else (*_rematerialize_addresses(node), node)
            leader_by_block[block.ref] = sequence[start]
        for index, node in enumerate(sequence):
            node.index = index
        for node in sequence:
            _add_edges(node, nodes, leader_by_block)
        for node in sequence:
            if node.opcode == "alloca":  # Without lifetime markers it is always live, and must not acquire another's.
                node.signature += (frozenset(user.text for user in node.users if user.is_lifetime_marker),)
        return body

    def _decode_node(self, node: InstructionNode, line: str, nodes: NodesByRef, attributes: str) -> None:
        """Set the form and the operands of `node` from its printed `line`. Most lines occur many times in a module."""
        key = line, attributes, node.opcode == "call" and is_in_tail_position(node.instruction)
        if not (form := self._form_by_line.get(key)):
            form = self._compute_form(node.instruction, line, nodes, attributes)
            if _determines_form(line):
                self._form_by_line[key] = form
        node.text, node.mobility, node.operand_indices, node.signature = form
        refs = node.instruction.operand_refs
        node.operands = tuple([nodes.get(refs[i]) or self.leaf_by_ref[refs[i]] for i in form.operand_indices])

    def _compute_form(self, instruction: Instruction, line: str, nodes: NodesByRef, attributes: str) -> _Form:
        text = self._normalize_line(instruction.opcode, line)
        mobility, types, is_phi = get_mobility(instruction, text), [instruction.type_ref], instruction.opcode == "phi"
        immediates, indices, cursor = [], [], 0
        for index, ref in enumerate(instruction.operand_refs):
            if not (operand := nodes.get(ref) or self._intern_leaf(ref)):
                continue
            value = operand.value
            if isinstance(operand, LeafOperand) and operand.parameter_index is None and not is_phi:
                if not may_parameterize_operand(instruction, index, value, text, self.printed_module):
                    immediates.append(value.ref)
                    continue
                text, cursor = _mask_constant(text, operand.text, 0 if value.kind == "function" else cursor)
            indices.append(index)
            types.append(value.type_ref)
        if is_phi:
            text, types = text[: text.index(" [ ")], types[:1]
        elif instruction.opcode in ("call", "invoke"):
            types.append(instruction.function_type)
        # `text` names types by their layout, but the types of merged values must be identical.
        signature = (text, attributes, tuple(types), tuple(immediates), () if is_phi else tuple(indices))
        return _Form(text, mobility, tuple(indices), signature)

    def _normalize_line(self, opcode: str, line: str) -> str:
        tokens = line.split(" ", 4)
        line = " ".join([token for token in tokens[:-1] if token not in get_removable_flags(opcode)] + tokens[-1:])
        if opcode in ("call", "invoke"):
            line = line if " byval(" in line or " @llvm." in line else _ALIGNMENT.sub("", line)
            return _INLINE_COST_ATTRIBUTE.sub("", self.printed_module.canonicalize(_VALUE_ATTRIBUTES.sub("", line)))
        return self.printed_module.canonicalize(line)

    def _intern_leaf(self, ref: int) -> LeafOperand | None:
        if ref not in self.leaf_by_ref:
            if (kind := (value := Value(ref)).kind) == "block":
                return None
            text = "" if kind == "other" else self.printed_module.canonicalize(value.operand_text)
            self.leaf_by_ref[ref] = LeafOperand(value, text)
        return self.leaf_by_ref[ref]


def _determines_form(line: str) -> bool:
    """Return whether all instructions that print as `line`, in which each local name is `%`, have the same constants.

    The mobility of an `alloca` also depends on its block.
    """
    has_masked_string = any("%" in string for string in line.split('"')[1::2])
    return not (has_masked_string or line.startswith("alloca ") or "blockaddress(" in line or "metadata " in line)


def _mask_constant(text: str, constant: str, start: int) -> tuple[str, int]:
    """Replace the first `constant` after `start` by `%`, and return the text and the offset of the replacement.

    If `constant` is not found, `text` is unchanged. That is safe: it can only make two nodes unequal.
    """
    offset = text.find(f" {constant}", start)
    while offset >= 0 and text[(end := offset + 1 + len(constant)) : end + 1] not in ("", ",", ")", "(", " "):
        offset = text.find(f" {constant}", offset + 1)
    return (text, start) if offset < 0 else (f"{text[:offset]} %{text[end:]}", offset)


def _mark_addresses(nodes: Nodes) -> None:
    # A constant that cannot become a parameter, such as a wide vector of indices, is not among `operands`.
    geps = (
        node
        for node in nodes
        if node.opcode == "getelementptr" and len(node.instruction.operand_refs) == len(node.operands) == 2
    )
    const_geps = {
        gep for gep in geps if isinstance(index := gep.operands[1], LeafOperand) and index.parameter_index is None
    }
    pinned = {operand for node in nodes if node.opcode == "phi" or node in const_geps for operand in node.operands}
    for node in const_geps - pinned:
        node.is_constant_gep = node.operands[0] not in const_geps


def _rematerialize_addresses(user: InstructionNode) -> Nodes:
    """Replace each address operand of `user` by a private copy, and return the copies."""
    addresses = [node for node in user.operands if isinstance(node, InstructionNode) and node.is_constant_gep]
    copies: dict[Operand, InstructionNode] = {address: address.copy_address(user.block) for address in addresses}
    if copies:
        user.operands = tuple(copies.get(operand, operand) for operand in user.operands)
    return list(copies.values())


def _add_edges(node: InstructionNode, nodes: NodesByRef, leaders: NodesByRef) -> None:
    """Add the def-use and control-flow edges of `node`. `leaders` maps each block to its first node."""
    for operand in node.operands:
        if isinstance(operand, InstructionNode):
            operand.users.append(node)
    if node.opcode == "phi":
        terminators = [nodes[block.terminator.ref] for block, _ in node.instruction.incoming]
        incoming = dict(zip(terminators, node.operands, strict=True))
        node.incoming_terminators = tuple(sorted(incoming, key=lambda terminator: terminator.index))
        node.operands = tuple(incoming[terminator] for terminator in node.incoming_terminators)
    elif node.is_terminator:
        node.successors = tuple(leaders[block.ref] for block in node.block.successors)
        for successor in node.successors:
            successor.predecessors.append(node)
        if node.opcode == "invoke":  # Its landing pad is copied with it, so the pads must match too.
            landing_pad = next(value for value in node.block.successors[1].instructions if value.opcode != "phi")
            node.signature += (nodes[landing_pad.ref].signature,)
