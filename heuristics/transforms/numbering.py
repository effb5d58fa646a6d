"""Numberings: equivalence relations on instructions. Merging and outlining compare only the resulting integers."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import NamedTuple

from heuristics.transforms.similarity.instruction_sequence import InstructionNode, LeafOperand, Operand

_COMMUTATIVE_OPERATION = re.compile(r"(add|mul|and|or|xor|fadd|fmul|icmp eq|icmp ne) ")


class CanonicalForm(NamedTuple):
    key: Hashable
    is_commuted: bool = False
    """Whether `key` describes the instruction with its two operands swapped."""


type Numbering = Callable[[InstructionNode], CanonicalForm]


def exact(node: InstructionNode) -> CanonicalForm:
    """Treat instructions as equivalent if they apply the same operation to the same constants.

    Parameters
    ----------
    node : InstructionNode
        The instruction to number.

    Returns
    -------
    CanonicalForm
        A key that is equal for equivalent instructions.
    """
    constants = (
        leaf if isinstance(leaf, LeafOperand) and leaf.parameter_index is None else None for leaf in node.operands
    )
    return CanonicalForm((node.signature, tuple(constants)))


def structural(node: InstructionNode) -> CanonicalForm:
    """Treat instructions as equivalent if they differ only in operands for which LLVM allows a variable.

    Parameters
    ----------
    node : InstructionNode
        The instruction to number.

    Returns
    -------
    CanonicalForm
        A key that is equal for equivalent instructions.
    """
    return CanonicalForm(node.signature)


def by_value(node: InstructionNode) -> CanonicalForm:
    """Number as `structural` does, after rewriting `a > b` as `b < a` and sorting commutative operands by definition.

    Parameters
    ----------
    node : InstructionNode
        The instruction to number.

    Returns
    -------
    CanonicalForm
        A key that is equal for equivalent instructions, and whether the operands were swapped.
    """
    if is_commutative(node):
        return CanonicalForm(node.signature, _get_sort_key(node.operands[0]) > _get_sort_key(node.operands[1]))
    if _is_greater_than(node):
        return CanonicalForm(_get_commuted_signature(node), True)
    return CanonicalForm(node.signature)


NUMBERING_IDS: dict[object, str] = {exact: "exact", structural: "structural", by_value: "by_value"}
"""The id of each built-in numbering. Ids must not change: they are stored in site options and feature names."""


def get_numbering_id(numbering: Numbering) -> str:
    """Return the stable id of a built-in `numbering`, or the name of a user's function."""
    return NUMBERING_IDS.get(numbering) or numbering.__name__


def is_commutative(node: InstructionNode) -> bool:
    return len(node.operands) == 2 and bool(_COMMUTATIVE_OPERATION.match(node.text))


def _get_commuted_signature(node: InstructionNode) -> tuple[object, ...]:
    """Return the signature of the instruction that computes the result of `node` from its swapped operands."""
    if is_commutative(node):
        return node.signature
    if _is_greater_than(node):
        return (re.sub(r"^icmp ([su])g", r"icmp \1l", node.text), *node.signature[1:])
    return (node,)


def _is_greater_than(node: InstructionNode) -> bool:
    return node.text.startswith(("icmp sg", "icmp ug")) and len(node.operands) == 2


def _get_sort_key(operand: Operand) -> tuple[int, str]:
    return (0, operand.text) if isinstance(operand, InstructionNode) else (1 + (operand.parameter_index is None), "")


class NumberingTable:
    """Maps the nodes of one module to integers, which are equal for nodes that `numbering` treats as equivalent."""

    def __init__(self, numbering: Numbering) -> None:
        self.numbering = numbering
        self.numbers: dict[Hashable, int] = {}
        self.commuted_nodes: set[InstructionNode] = set()
        self.get_number = cache(self._assign_number)

    def __call__(self, nodes: Iterable[InstructionNode]) -> list[int]:
        return list(map(self.get_number, nodes))

    def _assign_number(self, node: InstructionNode) -> int:
        key, is_commuted = self.numbering(node)
        if is_commuted:
            self.commuted_nodes.add(node)
        # The signature is part of the key, so that a user's numbering cannot equate incompatible instructions.
        signature = _get_commuted_signature(node) if is_commuted else node.signature
        return self.numbers.setdefault((key, signature), len(self.numbers))
