"""Linking a project's objects with a real linker, to measure their size."""

import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from heuristics.errors import CompileError, HeuristicsError
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.elf import reader
from heuristics.llvm.elf.reader import Elf, Section, Size
from heuristics.llvm.linking.linker_script import enlarge_regions, has_linker_script, parse_overflows
from heuristics.llvm.linking.options import append_linker_option, parse_link_options, remove_strip_options
from heuristics.llvm.toolchain import run_tool
from heuristics.support.faults import was_killed

NO_LINK_COMMAND = "objects"
"""The link command that sums the sizes of the objects instead of linking them."""
# lld is called directly, since clang's driver drops -shared for bare-metal targets. Start files and libraries are left
# out: they are the same in every build, and a cross compiler may have none.
SHARED_LIBRARY_ARGS = "-shared --gc-sections --eh-frame-hdr -z notext --undefined=main {objects} -o {exe}"
_CACHE_PLACEHOLDER = re.compile(r"--thinlto-cache-dir=\{objects:([-\w,]+)\}")


class LinkResult(NamedTuple):
    size: Size
    method: str
    """How the size was measured: `shared library`, `custom link`, `whole program`, or `objects` (no link)."""
    has_gc_sections: bool = False
    defined_symbols: frozenset[str] = frozenset()
    """The symbols that the image defines. Empty if the image is stripped."""
    is_shared: bool = False
    flash_bytes: int | None = None
    """The bytes stored in flash. None unless the command names a linker script."""
    overflow_bytes: int = 0
    """The largest overflow of a memory region, in bytes."""
    gc_roots: frozenset[str] = frozenset()
    """The entry point, the exported symbols, and those that the command retains with -u."""
    symbol_addresses: Mapping[str, int] = MappingProxyType({})
    """The address of each symbol, in symbol-table order."""
    code_sections: tuple[Section, ...] = ()
    is_dynamic: bool = False
    is_symbolic: bool = False
    is_lld: bool = False
    has_relaxation: bool = False
    has_function_sections: bool = True
    has_unwind_tables: bool = True
    """Whether the image has unwind tables, which a linker script may discard."""
    has_unwind_index: bool = False


def check_link_command(command: str) -> None:
    if command != NO_LINK_COMMAND:
        split_link_command(command)


def split_link_command(command: str) -> list[str]:
    try:
        args = shlex.split(command)
    except ValueError as error:
        raise HeuristicsError(f"--link {command!r} cannot be read: {error}") from None
    has_objects = "{objects}" in args or any(map(_CACHE_PLACEHOLDER.fullmatch, args))
    if not has_objects or not any("{exe}" in arg for arg in args):
        example = "clang {objects} -o {exe}"
        raise HeuristicsError(f"--link {command!r} must contain {{objects}} and {{exe}}, as in {example!r}")
    return args


def link_objects(setup: Setup, objects: Sequence[bytes], command: str | None = None) -> LinkResult:
    """Link `objects` with the `--link` command `command`, or by default as a shared library.

    If the default link fails or retains no code, or `command` is `NO_LINK_COMMAND`, sum the sizes of `objects` instead.
    """
    if command and command != NO_LINK_COMMAND:
        method = "whole program" if _CACHE_PLACEHOLDER.search(command) else "custom link"
        try:
            return _link_and_inspect(setup, remove_strip_options(shlex.split(command)), objects, method)
        except CompileError as error:
            raise HeuristicsError(f"--link failed: {error}") from None
    if not command:
        try:
            lld = setup.toolchain.run(["-print-prog-name=ld.lld"]).stdout.decode().strip()
            result = _link_and_inspect(setup, [lld, *SHARED_LIBRARY_ARGS.split()], objects, "shared library")
            if result.size.code:
                return result
        except CompileError as error:
            if was_killed(error):
                raise
    sizes = [Elf(data).size for data in objects]
    return LinkResult(Size(sum(size.code for size in sizes), sum(size.total for size in sizes)), NO_LINK_COMMAND)


def run_link(template: Sequence[str], objects: Sequence[bytes], names: Sequence[str] | None = None) -> bytes:
    """Run `template` on `objects`, and return the image. `names` are the objects' relative paths, if they matter."""
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        paths = [f"{directory}/{index}.o" for index in range(len(objects))]
        if names:
            paths = [f"{directory}/{index}/{name.replace('../', '')}" for index, name in enumerate(names)]
        for path, data in zip(paths, objects, strict=True):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(data)
        output = Path(directory, "linked")
        args: list[str] = []
        for arg in template:
            if cache := _CACHE_PLACEHOLDER.fullmatch(arg):
                args.append(write_cache(Path(directory, "cache"), cache[1].split(","), objects))
            else:
                args += paths if arg == "{objects}" else [arg.replace("{exe}", str(output))]
        run_tool(args, is_link=True, LC_ALL="C")
        if not output.exists():
            raise CompileError("the command did not write {exe}")
        return output.read_bytes()


def format_cache_placeholder(entry_names: Sequence[str]) -> str:
    """Return an argument that stands for `{objects}` in a template, and passes them to lld by `write_cache`."""
    return f"--thinlto-cache-dir={{objects:{','.join(entry_names)}}}"


def write_cache(directory: Path, entry_names: Sequence[str], objects: Sequence[bytes]) -> str:
    """Create a ThinLTO cache with the only one of `objects` as its first entry, and return the option for lld."""
    directory.mkdir()
    (object_file,) = objects
    for name in entry_names:
        (directory / name).write_bytes(object_file if name == entry_names[0] else b"")
    return f"--thinlto-cache-dir={directory}"


def link_allowing_overflow(
    args: Sequence[str], objects: Sequence[bytes], names: Sequence[str] | None = None
) -> tuple[bytes, int]:
    """Return the linked image, even if it overflows a memory region, and the largest overflow in bytes."""
    try:
        return run_link(args, objects, names), 0
    except CompileError as error:
        overflows = parse_link_overflows(error)
        if not all(overflows.values()):  # GNU ld may omit the amount, but its table of regions has it.
            try:
                run_link(append_linker_option(args, "--print-memory-usage"), objects, names)
            except CompileError as retry_error:
                overflows = parse_link_overflows(retry_error)
        if not overflows or not all(overflows.values()):
            raise
    with tempfile.TemporaryDirectory(prefix="heuristics-") as directory:
        return run_link(enlarge_regions(args, overflows, Path(directory)), objects, names), max(overflows.values())


def parse_link_overflows(error: CompileError) -> dict[str, int]:
    return parse_overflows("".join(getattr(error, "__notes__", ())))


def _link_and_inspect(setup: Setup, args: Sequence[str], objects: Sequence[bytes], method: str) -> LinkResult:
    data, overflow_bytes = link_allowing_overflow(args, objects)
    image, options = Elf(data), parse_link_options(args)
    addresses: dict[str, int] = {}
    for symbol in image.symbols:
        addresses.setdefault(symbol.name, symbol.value)
    exported_names = {symbol.name for symbol in image.read_symbols(reader.SHT_DYNSYM) if symbol.section_index}
    defined_symbols = [symbol for symbol in image.symbols if symbol.section_index]
    entry_symbols = {
        symbol.name for symbol in defined_symbols if symbol.value == image.entry_address and not symbol.is_local
    }
    sections = {section.name: section for section in image.sections}
    loaded_sections = [section for section in image.sections if section.flags & reader.SHF_ALLOC]
    return LinkResult(
        image.size,
        method,
        options.has_gc_sections,
        defined_symbols=frozenset(symbol.name for symbol in defined_symbols),
        is_shared=options.is_shared,
        flash_bytes=image.stored_bytes if has_linker_script(args) else None,
        overflow_bytes=overflow_bytes,
        gc_roots=options.gc_roots | exported_names | entry_symbols,
        symbol_addresses=addresses,
        code_sections=tuple(section for section in loaded_sections if section.flags & reader.SHF_EXECINSTR),
        is_dynamic=".dynamic" in sections,
        is_symbolic=options.is_symbolic,
        is_lld=".comment" in sections and b"Linker: " in image.get_contents(sections[".comment"]),
        has_relaxation=options.has_relaxation,
        has_function_sections=setup.has_function_sections,
        has_unwind_tables=any(item.name == ".eh_frame" or item.type == reader.SHT_UNWIND for item in loaded_sections),
        has_unwind_index=".eh_frame_hdr" in sections,
    )
