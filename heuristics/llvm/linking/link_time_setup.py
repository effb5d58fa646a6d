"""The `Setup` of a whole program, whose module lld has already optimised."""

from collections.abc import Sequence

from heuristics.llvm.driver.clang import Setup, add_profile, read_setup
from heuristics.llvm.driver.commands import parse_target
from heuristics.llvm.linking.lld_command import LldCommand
from heuristics.llvm.toolchain import Toolchain

EMBEDDED_PROFILE_FLAG = "-DHEURISTICS_EMBEDDED_PROFILE"
"""Among the flags of a whole program, it says that the bitcode holds a profile. As a macro, it is inert in clang."""


class LinkTimeSetup(Setup):
    """A setup for the module that lld would generate code from.

    The decisions are made in a second run of clang's pipeline, from the inliner on. With no yes, it does not run.
    """

    __slots__ = ()


def read_link_time_setup(toolchain: Toolchain, flags: Sequence[str]) -> LinkTimeSetup:
    """Return the setup for `flags`, which come from `list_link_time_flags`."""
    setup = read_setup(toolchain, flags)
    if EMBEDDED_PROFILE_FLAG in flags:  # lld has already added the module flag of this pass, which must be unique.
        setup = add_profile(setup)._replace(pipeline=setup.pipeline.replace(",cg-profile", ""))
    return LinkTimeSetup(*setup)


def list_link_time_flags(command: LldCommand, triple: str, driver_flags: Sequence[str]) -> list[str]:
    """Return the flags, except for the level, with which clang generates the code that `command` would.

    Functions carry their own target features, so of the link's `driver_flags` only those for the ABI are used.
    """
    target = parse_target(triple)
    flags = ["--no-default-config", f"--target={triple}", "-ffunction-sections", "-fdata-sections", "-faddrsig"]
    flags.append(command.relocation_flag)
    if command.cpu:
        flags.append(f"{'-march' if target.startswith(('x86', 'i', 'mips')) else '-mcpu'}={command.cpu}")
    if target in ("arm", "thumb"):  # Unlike `soft`, `softfp` leaves the CPU's features as lld has them.
        flags += [f"-m{target}", f"-mfloat-abi={'hard' if triple.endswith('hf') else 'softfp'}"]
    abi_options = ("-mtls-dialect=", *(("-march=", "-mabi=") if target.startswith(("riscv", "mips")) else ()))
    flags += [flag for flag in driver_flags if flag.startswith(abi_options)]
    return [*flags, *command.get_codegen_flags()]
