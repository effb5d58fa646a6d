"""Initialization of libLLVM for a `Setup`: its command-line options and its target machine."""

import ctypes
import re
from functools import cache

from heuristics.errors import CompileError
from heuristics.llvm.binding.capi import api, load_library, set_options, take_message
from heuristics.llvm.binding.enumerations import load_enumerations
from heuristics.llvm.driver.clang import Setup

_REQUIRED_OPTIONS = (
    "-pass-remarks-analysis=annotation-remarks",  # Enables hooks.
    "-inline-cost-full",  # Otherwise the inliner stops its analysis before it reads a forced cost.
    "-preserve-bc-uselistorder=true",
)
_BACK_ENDS = {
    "x86_64|i.86": "X86",
    "aarch64.*|arm64": "AArch64",
    "(arm|thumb).*": "ARM",
    "riscv..": "RISCV",
    "mips.*": "Mips",
    "nvptx.*": "NVPTX",
    "(ppc|powerpc).*": "PowerPC",
}
_CODEGEN_OPT_LEVELS = {"-O1": 1, "-Og": 1, "-O": 1, "-O3": 3}
_RELOCATION_MODELS = {"static": 1, "pic": 2, "dynamic-no-pic": 3, "ropi": 4, "rwpi": 5, "ropi-rwpi": 6}
_CODE_MODELS = {"tiny": 2, "small": 3, "kernel": 4, "medium": 5, "large": 6}


@cache
def get_target_machine(setup: Setup) -> int:
    load_library(setup.toolchain)
    load_enumerations(setup.toolchain)
    set_options([*_REQUIRED_OPTIONS, *setup.options])
    back_end = next((name for pattern, name in _BACK_ENDS.items() if re.fullmatch(pattern, setup.target)), None)
    if not back_end:
        raise CompileError(f"the target {setup.triple} is not supported")
    for component in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"):
        if initialize := getattr(api, f"Initialize{back_end}{component}", None):
            initialize()
    target, error = ctypes.c_void_p(), ctypes.c_void_p()
    if api.GetTargetFromTriple(setup.triple.encode(), ctypes.byref(target), ctypes.byref(error)):
        raise CompileError(take_message(error.value or 0))
    options = api.CreateTargetMachineOptions()
    api.TargetMachineOptionsSetCPU(options, setup.cpu.encode())
    api.TargetMachineOptionsSetFeatures(options, setup.features.encode())
    api.TargetMachineOptionsSetABI(options, setup.abi.encode())
    api.TargetMachineOptionsSetCodeGenOptLevel(options, _CODEGEN_OPT_LEVELS.get(setup.level, 2))
    api.TargetMachineOptionsSetRelocMode(options, _RELOCATION_MODELS.get(setup.relocation, 0))
    api.TargetMachineOptionsSetCodeModel(options, _CODE_MODELS.get(setup.code_model, 0))
    machine = api.CreateTargetMachineWithOptions(target, setup.triple.encode(), options)
    api.DisposeTargetMachineOptions(options)
    return int(machine)
