"""The kind `narrow`: stores constant tables in fewer bytes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from heuristics.analysis.runtime_library import may_call_runtime_to_multiply
from heuristics.analysis.table_accesses import TableAccesses, find_table_accesses
from heuristics.decisions.decision import START, FunctionSelector, ModuleDecision, Site, encode_option
from heuristics.features.profile import CodeCount, get_block_count
from heuristics.llvm.binding.data_layout import DataLayout
from heuristics.llvm.binding.global_variables import get_alignment, get_size, has_default_properties, is_local_constant
from heuristics.llvm.binding.inline_assembly import find_assembly_names
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Function, Global, Instruction
from heuristics.support.schema import Features
from heuristics.transforms.tables.layout import TableLayout, list_layouts
from heuristics.transforms.tables.rewrite import narrow_tables

_MIN_TABLE_BYTES, _MIN_SAVING_BYTES = 24, 8
_MAX_DEFAULT_ALIGNMENT = 16
_NUMERIC_SUFFIX = re.compile(r"\.\d+\b")  # It depends on the link order, and on the other tables of the file.


class TableSite(NamedTuple):
    """A site of `narrow`: a constant table, with any others that the same pointers can reach."""

    function: Function
    """The first by name of the functions that use the table."""
    name: str
    """Identifies the table, such as `table lengths`."""
    option: str
    """`bits` if several records would share a byte, or else `bytes`."""
    layout: TableLayout
    """The layout after a yes."""

    @property
    def instructions(self) -> list[Instruction]:
        """The loads from the table."""
        return self.layout.accesses.loads

    @property
    def location(self) -> str:
        """The source location of a load as `file:line`, or "" without debug information."""
        return min(load.location for load in self.instructions)


class NarrowTable(ModuleDecision[TableSite]):
    """Drops the fields of a table that are never loaded, and stores the others in as few bits as their values need."""

    kind = "narrow"
    before = START

    def is_enabled(self) -> bool:
        return self.setup.optimises_for_size

    def find_module_sites(
        self, module: Module, select_functions: FunctionSelector, replayed_sites: Sequence[Site], discover_sites: bool
    ) -> Iterator[TableSite]:
        setup, visited, name_counts = self.setup, set[Global](), Counter[tuple[str, str]]()
        has_small_image = setup.code_model in ("", "small") and not setup.is_bare_metal
        allows_offsets = has_small_image and setup.target in ("x86_64", "aarch64")
        for table in module.get_defined_variables():
            if table in visited or not is_local_constant(table) or get_size(table) < _MIN_TABLE_BYTES:
                continue
            if not (accesses := find_table_accesses(table)):
                continue
            visited.update(accesses.tables)
            accesses.tables.sort(key=lambda member: member.name)
            layouts = [
                layout
                for layout in list_layouts(accesses, allows_offsets=allows_offsets)
                if layout.new_bytes < layout.old_bytes and (setup.level == "-Oz" or not layout.is_bit_packed)
                if not self._may_call_runtime(layout)
            ]
            if layouts and self._may_replace(accesses):
                function = min(accesses.functions, key=lambda user: user.name)
                name = f"table {_NUMERIC_SUFFIX.sub('', accesses.tables[0].name)}"
                name_counts[function.name, name] += 1
                name += f" {count}" if (count := name_counts[function.name, name]) > 1 else ""
                if layouts[0].estimated_saving <= layouts[-1].estimated_saving:
                    del layouts[:-1]
                yield from (TableSite(function, name, "bits" if x.is_bit_packed else "bytes", x) for x in layouts)

    def _may_replace(self, accesses: TableAccesses) -> bool:
        tables = accesses.tables
        # On bare metal, a linker script may put each table in another memory.
        if (len(tables) > 1 and self.setup.is_bare_metal) or DataLayout(tables[0].ref).pointer_bits < 32:
            return False
        if any(get_alignment(table) > _MAX_DEFAULT_ALIGNMENT or not has_default_properties(table) for table in tables):
            return False
        return self.context.module.get_analysis(find_assembly_names).isdisjoint(table.name for table in tables)

    def _may_call_runtime(self, layout: TableLayout) -> bool:
        """Return whether indexing the records of `layout` may call a runtime routine, which the link may lack."""
        accesses = layout.accesses
        factors = {scale // accesses.stride for displacement in accesses.geps.values() for scale in displacement.scales}
        return any(
            may_call_runtime_to_multiply(function, self.setup, factor, function.data_layout.pointer_bits)
            for function in accesses.functions
            for factor in (layout.record_bytes, *factors)
        )

    def worth_asking(self, site: TableSite) -> bool:
        return site.layout.estimated_saving >= _MIN_SAVING_BYTES

    def priority(self, site: TableSite) -> float:
        return site.layout.estimated_saving

    def touches(self, site: TableSite) -> Iterable[str]:
        return [function.name for function in site.layout.accesses.functions]

    def count_executions(self, site: TableSite) -> Sequence[CodeCount]:
        return [CodeCount(get_block_count(load.function, load.block), 1) for load in site.instructions]

    def features(self, site: TableSite) -> Features:
        layout, accesses = site.layout, site.layout.accesses
        return {
            **encode_option("table", site.option),
            "estimated_saving": layout.estimated_saving,
            "table_bytes": layout.old_bytes,
            "table_narrowed_bytes": layout.new_bytes,
            "table_fields": len(layout.fields),
            "table_loads": len(accesses.loads),
            "table_decoding_operations": layout.operation_count,
            "table_functions": len(accesses.functions),
        }

    def apply(self, site: TableSite) -> None:
        narrow_tables(site.layout, keeps_section_name=self.setup.is_bare_metal)
