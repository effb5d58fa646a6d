"""Detects a function's security hardening from the IR, which reflects both compiler flags and source attributes."""

import re

from heuristics.llvm.binding.metadata import has_module_flag
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import Function

# The keys are the values of `weakens` in alternatives.toml.
_HARDENING_ATTRIBUTES = {
    "branch-targets": ("branch-target-enforcement",),
    "return-signing": ("sign-return-address", "ptrauth-returns", "shadowcallstack", "hw-shadow-stack"),
    "return-thunks": ("fn_ret_thunk_extern",),
    "speculation-barriers": ("speculative_load_hardening",),
    "stack-protector": ("ssp", "sspstrong", "sspreq"),
    "stack-probes": ("probe-stack",),
    "register-zeroing": ("zero-call-used-regs",),
    # A tracer's trampoline preserves only the registers of the C calling convention.
    "entry-tracing": (
        "patchable-function-entry",
        "fentry-call",
        "instrument-function-entry-inlined",
        "xray-instruction-threshold",
        "function-instrument",
    ),
}
_HARDENING_FEATURES = {
    "indirect-thunks": re.compile(r"\+(retpoline|lvi-|seses)"),
    "straight-line-speculation": re.compile(r"\+harden-sls-"),
}
_MODULE_FLAGS = {"branch-targets": "cf-protection-branch"}
HARDENING_NAMES = frozenset((*_HARDENING_ATTRIBUTES, *_HARDENING_FEATURES))
# LLVM's inliner carries the other attributes over to the caller, or else refuses to inline.
_LOST_BY_INLINING = (*_HARDENING_ATTRIBUTES["stack-protector"], "zero-call-used-regs", "fn_ret_thunk_extern")


def find_hardening(function: Function, setup: Setup) -> set[str]:
    """Return the elements of `HARDENING_NAMES` that apply to `function`."""
    features = get_target_features(function, setup)
    return (
        {name for name, attributes in _HARDENING_ATTRIBUTES.items() if any(map(function.has_attribute, attributes))}
        | {name for name, pattern in _HARDENING_FEATURES.items() if pattern.search(features)}
        | {name for name, flag in _MODULE_FLAGS.items() if has_module_flag(function, flag)}
    )


def get_target_features(function: Function, setup: Setup) -> str:
    return function.get_attribute("target-features") or setup.features


def find_hardened_callees(module: Module) -> set[str]:
    """Return the functions that have hardening which one of their callers lacks, and that inlining would remove."""
    hardening = {
        function: {(name, function.get_attribute(name)) for name in _LOST_BY_INLINING if function.has_attribute(name)}
        for function in module.get_defined_functions()
    }
    common_hardening = set.intersection(*hardening.values()) if hardening else set()
    return {
        function.name
        for function, attributes in hardening.items()
        if attributes != common_hardening and any(not attributes <= hardening[call.function] for call in function.users)
    }
