"""The linearized and numbered functions of a module, valid until the module is next rewritten."""

import gc
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

from heuristics.llvm.binding import function_utils
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.printed_module import PrintedModule
from heuristics.llvm.elf.atoms import SHARED_CODE_PREFIX
from heuristics.llvm.ir import Function
from heuristics.support.cache import compute_sha256
from heuristics.transforms.costs import Costs
from heuristics.transforms.numbering import Numbering, NumberingTable
from heuristics.transforms.similarity.instruction_sequence import Body, InstructionNode, Linearizer, Nodes
from heuristics.transforms.similarity.legality import may_rewrite

_MIN_COLLECTED_NODE_COUNT = 100_000
_SYMBOL_REFERENCE = re.compile(r'@("[^"]*"|[-\w$.]+)')


class _LinearizationAnalysis(Linearizer):
    """Linearization dominates the run time, so consecutive transforms share it."""

    uncollected_node_count = 0
    """The number of nodes that this process has created since its last full garbage collection."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.get_analysis(PrintedModule))
        if self.uncollected_node_count > _MIN_COLLECTED_NODE_COUNT:
            gc.collect()  # The nodes of the previous analysis refer to each other, and full collections are rare.
            type(self).uncollected_node_count = 0
        self.get_body = cache(self._create_body)
        self.get_numbering_table = cache(NumberingTable)

    def _create_body(self, function: Function) -> Body | None:
        type(self).uncollected_node_count += len(function.instructions)
        return self.linearize_function(function) if may_rewrite(function, self.printed_module) else None


class LinearizedModule:
    def __init__(
        self, module: Module, functions: Iterable[Function], costs: Costs, include_expensive_candidates: bool = True
    ) -> None:
        self.module = module
        self.include_expensive_candidates = include_expensive_candidates
        self.functions = {function.name: function for function in functions}
        self.costs = costs
        self.analysis_cache: dict[object, Any] = {}

    @property
    def printed_module(self) -> PrintedModule:
        return self._analysis.printed_module

    @cached_property
    def comdat_members(self) -> set[Function]:
        return function_utils.find_comdat_sharing_functions(self.module)

    def get_bodies(self, names: Iterable[str] | None = None) -> list[Body]:
        """Return the bodies of the functions in `names` (default: all), omitting those that may not be rewritten."""
        functions = self.functions.values() if names is None else filter(None, map(self.functions.get, names))
        return [body for function in functions if (body := self._analysis.get_body(function))]

    def get_numbering_table(self, numbering: Numbering) -> NumberingTable:
        return self._analysis.get_numbering_table(numbering)

    @cached_property
    def _analysis(self) -> _LinearizationAnalysis:
        return self.module.get_analysis(_LinearizationAnalysis)


def compute_dataflow_signature(
    nodes: Nodes, table: NumberingTable, get_exit_key: Callable[[InstructionNode, int], Hashable]
) -> Hashable:
    """Encode the def-use and control-flow edges among `nodes` by position.

    Sequences with equal numbers and equal signatures differ only in their inputs. The `repr` of the result is hashed
    into stored labels, so its structure must not change.
    """
    indices: dict[object, int] = {node: position for position, node in enumerate(nodes)}
    return tuple(
        (
            tuple(map(indices.get, node.operands[::-1] if node in table.commuted_nodes else node.operands)),
            tuple(indices.get(target) or (get_exit_key(node, index),) for index, target in enumerate(node.successors)),
            tuple(map(indices.get, node.incoming_terminators)),
        )
        for node in nodes
    )


def enable_link_time_deduplication(module: Module, functions: Sequence[Function]) -> None:
    """Name the new `functions` by their content hash and make them `linkonce_odr`, so the linker keeps one copy."""
    if not functions:
        return
    printed_module, setup = PrintedModule(module), module.setup
    symbols = [*module.get_defined_functions(), *module.get_used_declarations(), *module.get_all_variables()]
    public_names = {symbol.name for symbol in (*symbols, *module.get_aliases()) if not symbol.is_local}
    texts = [printed_module.canonicalize(printed_module.get_function_text(function)) for function in functions]
    for function, named_text in zip(functions, texts, strict=True):
        text = named_text.replace(f"@{function.name}(", "(")
        # A local symbol or a numbered metadata node has a different meaning in another file.
        if public_names.issuperset(_SYMBOL_REFERENCE.findall(text)) and not re.search(r"!\d", text):
            name = (
                SHARED_CODE_PREFIX
                + compute_sha256(f"{setup.triple} {setup.relocation} {setup.code_model} {text}".encode())[:24]
            )
            if not module.get_function(name):
                function_utils.make_linkonce_odr(module, function, name)
