"""Emulation of the options that clang passes to its back end only when the input is source code."""

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.enumerations import ALLOW_CONTRACT
from heuristics.llvm.binding.module import Module
lazy from heuristics.llvm.binding.module_linking import get_module_assembly

_FINITE_MATH_DIRECTIVE = b".eabi_attribute 23, 1\n"  # Tag_ABI_FP_number_model: no NaN and no infinity


def emulate_source_options(module: Module) -> None:
    if module.setup.has_fast_fp_contract:
        _allow_contraction(module)
    if module.setup.has_finite_math_attribute:
        assembly = _FINITE_MATH_DIRECTIVE + get_module_assembly(module)
        api.SetModuleInlineAsm2(module.ref, assembly, len(assembly))


def _allow_contraction(module: Module) -> None:
    """Let the back end fuse every multiplication with an addition, as clang's does, even under a pragma."""
    for function in module.get_defined_functions():
        for instruction in function.instructions:
            if instruction.opcode in ("fadd", "fsub", "fmul"):
                api.SetFastMathFlags(instruction.ref, api.GetFastMathFlags(instruction.ref) | ALLOW_CONTRACT)
