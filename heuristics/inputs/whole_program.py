"""Projects that are built with link-time optimisation (LTO): recognising them, and their default links."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from heuristics.inputs.bare_metal import get_link_command
from heuristics.inputs.project import Project, Source
from heuristics.llvm.driver.clang import Setup, read_setup
from heuristics.llvm.driver.flags import split_options
from heuristics.llvm.elf.reader import Size
from heuristics.llvm.linking.link_time_setup import read_link_time_setup
from heuristics.llvm.linking.linker import SHARED_LIBRARY_ARGS
from heuristics.llvm.linking.lld_command import USE_LLD_FLAG
from heuristics.llvm.linking.lto_flags import enables_lto
from heuristics.llvm.toolchain import Toolchain, find_tool

_FOLDING_OPTION = "--icf=safe"


@dataclass(frozen=True, kw_only=True)
class ProgramSource(Source):
    """The module of a whole program, as a bitcode file. It is the only source of its project."""

    link_command: str
    """The `--link` command that takes the module's object. It overrides any other."""
    stock_size: Size
    """The size of the plain LTO link."""
    colocated: Sequence[str] | None = field(compare=False)
    """As in `Recipe`."""
    local_names: Mapping[str, str] = field(compare=False)
    """The name of each `static` function, by a key that does not depend on the link order."""

    def select_local_names(self, sites: Iterable[Sequence[str]]) -> dict[str, str]:
        """Return the part of `local_names` that a replay of `sites` needs."""
        words = {word for site in sites for text in site for word in re.findall(r"[\w.$]+", text)}
        return {key: name for key, name in self.local_names.items() if name in words}


def read_source_setup(toolchain: Toolchain, source: Source) -> Setup:
    return (read_link_time_setup if isinstance(source, ProgramSource) else read_setup)(toolchain, source.flags)


def get_program_source(sources: Sequence[Source]) -> ProgramSource | None:
    """Return the module of a project's `sources` if the project is a whole program."""
    return sources[0] if sources and isinstance(sources[0], ProgramSource) else None


def uses_lto(project: Project) -> bool:
    return any(enables_lto(source.flags) for source in project.sources)


def list_default_links(toolchain: Toolchain, project: Project) -> list[list[str]]:
    """Return the commands to try in turn for `project`: a link as an executable, then one as a shared library.

    They give the smallest build that needs no other tool than clang and lld.
    """
    flags = next(source.flags for source in project.sources if enables_lto(source.flags))
    setup = read_setup(toolchain, [*flags, "-fno-lto"])
    lld_options = [_FOLDING_OPTION, *([f"-plugin-opt=mcpu={setup.cpu}"] if setup.cpu else [])]
    library_link = [find_tool("ld.lld", toolchain), *SHARED_LIBRARY_ARGS.split(), *lld_options]
    if setup.is_bare_metal:
        has_runtime = setup.target == "thumb" and "-ffreestanding" not in flags
        return [[*shlex.split(get_link_command(setup)), *lld_options], library_link] if has_runtime else [library_link]
    is_c = all(Path(source.path).suffix in (".c", ".i") for source in project.sources)
    command = [toolchain.clang, *["--driver-mode=g++"] * (not is_c), "-Qunused-arguments", USE_LLD_FLAG, "{objects}"]
    command += [arg for option in split_options(flags) if not option[0].startswith("-x") for arg in option]
    command += ["-no-pie"] * (setup.relocation == "static")
    return [[*command, f"-Wl,--gc-sections,{_FOLDING_OPTION}", "-lm", "-pthread", "-o", "{exe}"], library_link]
