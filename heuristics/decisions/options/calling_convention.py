"""Changes the calling convention of a function with local linkage."""

import re
from collections.abc import Iterable

from heuristics.analysis.cache import cached_analysis
from heuristics.analysis.hardening import get_target_features
from heuristics.analysis.tail_calls import may_be_in_tail_call_chain
from heuristics.decisions.decision import encode_option
from heuristics.decisions.options import table
from heuristics.decisions.options.table import FunctionOption, FunctionOptionDecision
from heuristics.features.extractors import average_features, extract_codegen_features, extract_function_features
from heuristics.llvm.binding.calls import (
    get_abi_attributes,
    get_calling_convention,
    has_scalable_vectors,
    is_address_taken,
    is_must_tail,
)
from heuristics.llvm.binding.enumerations import FASTCC
from heuristics.llvm.binding.frame_layout import has_simple_frame
from heuristics.llvm.binding.inline_assembly import find_assembly_names
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.pinned_parameters import get_pinned_index
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Function, Value
from heuristics.support.schema import Features

_REGISTER_ATTRIBUTES = ("swifterror", "swiftasync", "nest", "inalloca", "preallocated", "inreg")
_SWIFT_CONVENTIONS = (16, 20)
# With these, the prologue picks its scratch registers, or the convention does not determine the saved registers.
_FRAME_ATTRIBUTES = re.compile(rb"split-stack|no_calle[er]_saved_registers|aarch64_")
# `preserve_none` passes arguments in reserved registers too. Neither convention touches x18, the platform register.
_REGISTER_FEATURES = re.compile(r"\+(reserve-(?!x18\b)|call-saved-)")
# Further arguments would be passed in registers that a prologue uses as scratch.
_MAX_PARAMETERS = 8
_MAX_CALLS = 40


class CallingConventionOption(FunctionOptionDecision):
    """Makes the callee save most registers or none. Either can remove pushes and pops."""

    def __init__(self) -> None:
        self.interned_functions: dict[Function, Function] = {}

    def _get_callers(self, function: Function) -> list[Function]:
        """Return the callers of `function` as interned wrappers, so that their cached analyses are reused."""
        callers = dict.fromkeys(call.function for call in function.users)
        return [self.interned_functions.setdefault(caller, caller) for caller in callers]

    def sites(self, function: Function) -> Iterable[FunctionOption]:
        self.interned_functions.setdefault(function, function)
        options = table.get_alternatives("conventions", self.setup)
        if not options or not has_private_convention(function, self.context.module):
            return
        if len(function.parameters) > _MAX_PARAMETERS or not all(map(_fits_in_register, function.parameters)):
            return
        if any(call.opcode != "call" for call in function.users):
            return
        functions = [function, *self._get_callers(function)]
        if get_pinned_index(function) is not None or any(map(_needs_fixed_registers, functions)):
            return
        for name, option, entry in table.find_safe_alternatives("conventions", self.setup, functions):
            if not entry.get("needs_simple_frame") or has_simple_frame(function):
                yield FunctionOption(function, name, option, entry)

    def worth_asking(self, site: FunctionOption) -> bool:
        function = site.function
        if not 0 < function.use_count <= _MAX_CALLS or (function.calls and site.entry.get("leaf_only")):
            return False
        return not may_be_in_tail_call_chain(function)  # A call between two conventions cannot be a tail call.

    def features(self, site: FunctionOption) -> Features:
        rows = [extract_function_features(caller, "caller") for caller in self._get_callers(site.function)]
        caller_features = average_features(rows) | {"callee_callers": len(rows)}
        return extract_codegen_features(site.function) | caller_features | encode_option(site.name, site.option)

    def priority(self, site: FunctionOption) -> float:
        return len(site.function.instructions) / max(site.function.use_count, 1)

    def apply(self, site: FunctionOption) -> None:
        site.function.set_calling_convention(site.entry["convention_id"])

    def touches(self, site: FunctionOption) -> Iterable[str]:
        return {site.function.name, *(call.function.name for call in site.function.users)}


def has_private_convention(function: Function, module: Module) -> bool:
    """Return whether only direct calls in `module` depend on the registers in which `function` takes its arguments."""
    # LLVM assigns `fastcc` to a local function whose uses are all direct calls.
    if not function.is_local or function.calling_convention != FASTCC or function.is_variadic:
        return False
    calls = function.users
    if is_address_taken(function) or any(call.function_type != function.function_type for call in calls):
        return False
    if function.name in module.get_analysis(find_assembly_names):
        return False
    members = {function, *(call.function for call in calls)}
    return not any(_reserves_registers(member, module.setup) for member in members)


def _reserves_registers(function: Function, setup: Setup) -> bool:
    """Return whether the user's flags give some register of `function` another role than its convention does."""
    return bool(_REGISTER_FEATURES.search(get_target_features(function, setup)))


def _fits_in_register(value: Value) -> bool:
    return value.type_kind in ("pointer", "float", "vector") or (value.type_kind == "integer" and value.bit_width <= 64)


@cached_analysis
def _needs_fixed_registers(function: Function) -> bool:
    """Return whether `function` may need a specific register: as a base pointer, for assembly or for an argument."""
    allocas = [alloca for alloca in function.instructions if alloca.opcode == "alloca"]
    if any(alloca.block != function.blocks[0] or not alloca.operands[0].is_constant for alloca in allocas):
        return True
    if any(_FRAME_ATTRIBUTES.match(name) for name, _ in function.string_attributes):
        return True
    if any(map(is_must_tail, function.calls)) or function.has_inline_assembly:
        return True
    if any(get_calling_convention(call) in _SWIFT_CONVENTIONS for call in function.calls):
        return True
    has_special_argument = bool(get_abi_attributes(function, _REGISTER_ATTRIBUTES)) or any(
        get_abi_attributes(call, _REGISTER_ATTRIBUTES) for call in function.calls
    )
    return has_special_argument or function.calling_convention in _SWIFT_CONVENTIONS or has_scalable_vectors(function)
