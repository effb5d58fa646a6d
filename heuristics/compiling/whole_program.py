"""The whole program of an LTO link: one module, its setup, and a link that takes an object in place of the bitcode."""

import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from heuristics.compiling.build import compute_compile_timeout
from heuristics.compiling.module_joining import JoinedModule, join_modules
from heuristics.errors import CompileError
from heuristics.inputs.bitcode_header import read_bitcode_header
from heuristics.llvm.driver.clang import emit_object
from heuristics.llvm.elf.reader import EM_ARM, Elf
from heuristics.llvm.linking.link_time_setup import (
    EMBEDDED_PROFILE_FLAG,
    LinkTimeSetup,
    list_link_time_flags,
    read_link_time_setup,
)
from heuristics.llvm.linking.linker import link_allowing_overflow
from heuristics.llvm.linking.linker_script import has_linker_script
from heuristics.llvm.linking.lld_command import LldCommand
from heuristics.llvm.linking.placement import SHARED_FUNCTION_NAMES, find_placements
from heuristics.llvm.linking.reference_link import (
    ReferenceLink,
    read_output_sections,
    read_unoptimised_module,
    run_reference_link,
)
from heuristics.llvm.linking.substitution import Substitution, prepare_substitution
from heuristics.llvm.toolchain import Toolchain, require_matching_lld
from heuristics.support.isolation import run_isolated
lazy from heuristics.inputs.whole_program import ProgramSource

_CODE_MODELS = ("tiny", "small", "kernel", "medium", "large")
_ORDERING_OPTION = re.compile(r"--?(?:symbol|call-graph)-ordering-file")
_LEVEL_FLAG = re.compile(r"-O[023sz]")


class WholeProgram(NamedTuple):
    setup: LinkTimeSetup
    bitcode: bytes
    """The module as lld's optimiser left it. With ThinLTO, all modules joined. It may carry an alternate."""
    reference: ReferenceLink
    substitution: Substitution
    colocated: list[str] | None
    """As in `Recipe`."""
    local_names: dict[str, str]
    """As in `ProgramSource`. Empty unless the functions were renamed."""
    has_placed_functions: bool = False
    """Whether `colocated` lacks a function."""

    @property
    def link_command(self) -> str:
        """A `--link` command that takes the object of `bitcode`."""
        return shlex.join(self.substitution.template)

    def write_source(self, name: str) -> ProgramSource:
        """Write the module beside the link's other files, and return it as the source `name`."""
        (path := self.substitution.directory / "module.bc").write_bytes(self.bitcode)
        return ProgramSource(
            name,
            str(path),
            (*self.setup.flags, *[EMBEDDED_PROFILE_FLAG] * self.setup.has_profile),
            str(path.parent),
            has_explicit_level=True,
            link_command=self.link_command,
            stock_size=Elf(self.reference.image).size,
            colocated=self.colocated,
            local_names=self.local_names,
        )

    def link_object(self, object_file: bytes) -> bytes:
        """Return the image with `object_file` as its LTO output. Raise `CompileError` unless it can replace lld's."""
        file = Elf(object_file)  # On Arm, the ABI is in the triple, and the linker ignores the flags.
        if file.machine != EM_ARM and file.flags != Elf(self.reference.objects[-1]).flags:
            raise CompileError("clang and lld generate code for different ABIs: give the link the compiles' -m flags")
        with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
            map_path = Path(directory, "link.map")
            image, _ = link_allowing_overflow([*self.substitution.template, f"-Map={map_path}"], [object_file])
            output_sections = read_output_sections(map_path)
        for name, expected in self.reference.output_sections.items():
            if (actual := output_sections.get(name, expected)) != expected:
                raise CompileError(f"the section {name} would move from {max(expected)} to {max(actual)}")
        return image


def load_whole_program(
    toolchain: Toolchain,
    command: LldCommand,
    driver_flags: Sequence[str],
    directory: Path,
    local_names: Mapping[str, str] | None = None,
    reference_arguments: Sequence[str] = (),
) -> WholeProgram | None:
    """Run the link `command`, which clang derived from `driver_flags`. Return None if it has no bitcode input.

    If sites will be stored or replayed, pass as `local_names` the names that a run gave to `static` functions, or an
    empty mapping. `reference_arguments` apply only to the link that yields the module. The result refers to files in
    `directory`. This forks, so call it in a worker or in the launcher.
    """
    require_matching_lld(toolchain, command.args[0])
    command.get_codegen_flags()  # An unsupported option is reported before the slow part.
    reference_command = LldCommand((*command.args, *reference_arguments))
    if not (reference := run_reference_link(reference_command, directory / "reference")):
        return None
    modules = reference.modules
    triple = read_bitcode_header(modules[-1]).triple
    flags = list_link_time_flags(command, triple, driver_flags)
    needs_files = local_names is not None and len(modules) == 1
    unoptimised = read_unoptimised_module(command, directory / "unoptimised.bc") if needs_files else b""
    arguments = read_link_time_setup(toolchain, [*flags, "-Oz"]), reference, unoptimised, local_names
    orders_sections = has_linker_script(command.args) or any(map(_ORDERING_OPTION.match, command.args))
    work = partial(join_modules, *arguments, orders_sections=orders_sections)
    joined: JoinedModule = run_isolated(work, compute_compile_timeout(b"".join(modules))).unwrap()
    flags.append(next(filter(_LEVEL_FLAG.fullmatch, reversed(driver_flags)), joined.level))
    if joined.has_profile:
        flags.append(EMBEDDED_PROFILE_FLAG)
    if joined.code_model is not None:
        flags.append(f"-mcmodel={_CODE_MODELS[joined.code_model]}")
    # `find_placements` knows the first object by this name.
    substitution = prepare_substitution(
        toolchain, command, directory / "0", triple, has_assembly=joined.has_assembly, is_split=joined.is_split
    )
    new_sections = {f".text.{name.old_name}": f".text.{name.new_name}" for name in joined.local_names}
    sections = {new_sections.get(name, name): outputs for name, outputs in reference.output_sections.items()}
    setup, names = read_link_time_setup(toolchain, flags), {name.key: name.new_name for name in joined.local_names}
    program = WholeProgram(
        setup, joined.bitcode, reference._replace(output_sections=sections), substitution, None, names
    )
    colocated = _find_colocated_functions(program, joined.function_names)
    has_placed_functions = colocated is not None and len(colocated) < len(joined.function_names)
    return program._replace(colocated=colocated, has_placed_functions=has_placed_functions)


def _find_colocated_functions(program: WholeProgram, function_names: Sequence[str]) -> list[str] | None:
    """Return the functions that the link puts in the output section of shared code, or None if it puts all there."""
    setup, objects, expected = program.setup, program.reference.objects, program.reference.output_sections
    code_outputs = set[str]().union(*(outputs for name, outputs in expected.items() if name.startswith(".text.")))
    if len(code_outputs) <= 1 and not has_linker_script(program.substitution.command.args):
        return sorted(function_names) if setup.is_bare_metal else None
    object_file = objects[0] if len(objects) == 1 else emit_object(setup, program.bitcode).data
    probes = [f".text.{name}" for name in (*SHARED_FUNCTION_NAMES, *function_names)]
    by_function, by_section = find_placements([object_file], program.link_command, [probes])[0]
    shared_outputs = {by_section.get(f".text.{name}") for name in SHARED_FUNCTION_NAMES}
    outputs = {name: by_function.get(name) or by_section.get(f".text.{name}") for name in function_names}
    return sorted(
        name
        for name, output in outputs.items()
        if output and {output} == shared_outputs == expected.get(f".text.{name}", shared_outputs)
    )
