"""Linking an object of ours as if lld's own LTO had generated it.

Replacing the bitcode on the command line would change which archive members are extracted, which weak definitions
prevail, and the order of constructors. So the user's command runs with all of its inputs, and lld resolves the symbols
exactly as before. A pipeline of stock passes then deletes all of the bitcode, and our object arrives through the
ThinLTO cache, as the entry of an empty module that is added to the link.
"""

import os
from pathlib import Path
from typing import NamedTuple

from heuristics.errors import ClangFailedError, CompileError
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import format_cache_placeholder, write_cache
from heuristics.llvm.linking.lld_command import LldCommand
from heuristics.llvm.linking.reference_link import list_trial_arguments, read_lto_objects
from heuristics.llvm.toolchain import Toolchain, get_clang_cache_key, run_tool
from heuristics.support.cache import load_or_compute

# `internalize` skips ifuncs. `lower-ifunc` deletes one that has no uses, and adds a constructor.
_DELETING_PASSES = "rewrite-symbols,strip,internalize,globaldce,lower-ifunc,rewrite-symbols,internalize,globaldce"
# `internalize` keeps these globals, and all that they refer to, unless they are renamed.
_ROOTS = {
    "global variable": "llvm.used llvm.compiler.used llvm.global_ctors llvm.global_dtors __stack_chk_guard",
    "function": "__stack_chk_fail",
    "global alias": "__stack_chk_guard __stack_chk_fail",
}
_PLACEHOLDER_NAME = "heuristics-whole-program"


class Substitution(NamedTuple):
    """A link command that takes one object in place of its bitcode. It is valid while `directory` exists."""

    command: LldCommand
    """The user's command, with the inputs and options that discard its bitcode."""
    directory: Path
    cache_entries: tuple[str, ...]
    """The file name of the entry that holds our object, then those of the ThinLTO inputs, which stay empty."""

    @property
    def template(self) -> list[str]:
        """The arguments for `run_link`, which write none of the user's files."""
        return [*list_trial_arguments(self.command), format_cache_placeholder(self.cache_entries), "-o", "{exe}"]

    def write_output(self, object_file: bytes) -> tuple[bytes, bytes]:
        """Link `object_file` into the user's output, and return lld's standard output and standard error.

        Neither those nor the reports, such as the link map, name a temporary file.
        """
        cache_option = write_cache(self.directory / "cache", self.cache_entries, [object_file])
        try:
            process = run_tool([*self.command.args, cache_option], is_link=True)
        except CompileError as error:  # The same link has succeeded into a temporary file.
            raise ClangFailedError(error) from None
        for path in filter(Path.is_file, map(Path, (*self.command.report_files, self.command.dependency_file))):
            path.write_bytes(self._hide_temporary_files(path.read_bytes()))
        return self._hide_temporary_files(process.stdout), self._hide_temporary_files(process.stderr)

    def _hide_temporary_files(self, report: bytes) -> bytes:
        """Give our object the name that lld's has, and delete the lines that name one of the additional inputs."""
        output = Path(self.command.output)
        object_path = self.directory / f"{output.name}.lto.{output.name}.lto.o"
        report = report.replace(os.fsencode(object_path), os.fsencode(f"{self.command.output}.lto.o"))
        marker = os.fsencode(f"{self.directory.parent.name}/{self.directory.name}/")  # Make's escapes cannot split it.
        return b"".join(line for line in report.splitlines(keepends=True) if marker not in line)


def prepare_substitution(
    toolchain: Toolchain, command: LldCommand, directory: Path, triple: str, *, has_assembly: bool, is_split: bool
) -> Substitution:
    """Write the additional inputs of `command` into `directory`, and run it once to find the names of cache entries.

    `has_assembly` says whether the module of full LTO has file-scope assembly, and `is_split` whether the inputs were
    compiled with -fsplit-lto-unit.
    """
    directory.mkdir()
    flags = ["-flto=thin", *["-fsplit-lto-unit"] * is_split]
    # lld names the object after this file, and a linker script may select the usual name.
    inputs = {f"{Path(command.output).name}.lto.o": _assemble(toolchain, triple, "", flags)}
    if has_assembly:  # No pass deletes assembly, but the assembler ignores all that follows this directive.
        inputs["assembly.bc"] = _assemble(toolchain, triple, 'module asm ".end"', [])
    for name, bitcode in inputs.items():
        (directory / name).write_bytes(bitcode)
    roots = [(kind, name) for kind, names in _ROOTS.items() for name in names.split()]
    rules = (f'{kind}: {{ source: "{name}", target: "heuristics.{name}" }}\n' for kind, name in roots)
    (rules_path := directory / "renames.yaml").write_text("".join(rules))
    options = ["-mllvm", f"-rewrite-map-file={rules_path}", f"--lto-newpm-passes={_DELETING_PASSES}"]
    command = LldCommand((command.args[0], *(str(directory / name) for name in inputs), *command.args[1:], *options))
    return Substitution(command, directory, _find_cache_entries(command, directory / "probe"))


def _assemble(toolchain: Toolchain, triple: str, text: str, flags: list[str]) -> bytes:
    """Return the bitcode of a module that defines nothing, with `text` as its contents."""
    args = ["-cc1", "-triple", triple, "-emit-llvm-bc", *flags, "-x", "ir", "-", "-o", "-"]
    source = f'source_filename = "{_PLACEHOLDER_NAME}"\ntarget triple = "{triple}"\n{text}\n'.encode()
    key = get_clang_cache_key(toolchain.clang), args, source
    return bytes.fromhex(load_or_compute("placeholders", key, lambda: toolchain.run(args, stdin=source).stdout.hex()))


def _find_cache_entries(command: LldCommand, directory: Path) -> tuple[str, ...]:
    cause = "lld did not use its ThinLTO cache"
    options = [f"--thinlto-cache-dir={directory}", f"--lto-obj-path={directory}/object.", "-o", os.devnull]
    try:  # The link usually fails after LTO, since the program is missing.
        run_tool([*list_trial_arguments(command), *options], is_link=True)
    except CompileError as error:
        cause = str(error)
    entries = {path.name: path.read_bytes() for path in sorted(directory.glob("llvmcache-*"))}
    if not (ours := [name for name, data in entries.items() if _PLACEHOLDER_NAME.encode() in data]):
        raise CompileError(f"its bitcode cannot be replaced: {cause}")
    for file in map(Elf, read_lto_objects(directory)):
        if file.size.total or any(symbol.section_index and not symbol.is_local for symbol in file.symbols):
            raise CompileError("its bitcode has definitions that cannot be replaced")
    return (*ours, *(name for name in entries if name not in ours))
