"""Runs the user's clang to print a module as assembly, to assemble it, and to measure single instructions."""

import os
import re
from collections.abc import Collection, Sequence

from heuristics.errors import CompileError
from heuristics.llvm.assembly.instructions import MachineInstruction
from heuristics.llvm.driver.clang import Setup, emit_assembly
from heuristics.llvm.elf.comparison import are_objects_equivalent
from heuristics.llvm.elf.reader import Elf

_ENCODING = "latin-1"  # It preserves every byte.
_SIZES_SECTION = ".sizes"
_INTEL_SYNTAX = "\t.intel_syntax"
_DWARF_UNIT_HEADER = re.compile(r"\t\.(?P<size>long|quad)\t\.Ldebug_info_end\d+-.*\n.*\n\t\.short\t(?P<version>\d)\n")
_RELATIVE_SOURCE_DIRECTORY = re.compile(
    r'^(?P<directive>\t\.file\t[1-9]\d* )"(?P<directory>[^/"][^"]*)" (?=")', re.MULTILINE
)


def print_assembly(setup: Setup, bitcode: bytes, options: Sequence[str], expected_object: bytes) -> str:
    """Return the optimised `bitcode` as assembly without comments, or "" unless that assembles to `expected_object`.

    LLVM's text is not always equivalent to its object. It omits `.nops`, lets the `.arch` of inline assembly reach
    later functions, and does not quote a symbol that is named like a register.
    """
    try:
        text = emit_assembly(setup.add_cc1_flags("-fno-verbose-asm"), bitcode, options).data.decode(_ENCODING)
        return (
            text if _INTEL_SYNTAX not in text and are_objects_equivalent(assemble(setup, text), expected_object) else ""
        )
    except CompileError:
        return ""


def assemble(setup: Setup, text: str) -> bytes:
    args = ["-cc1as", "-triple", setup.triple, "-target-cpu", setup.cpu, "-mrelocation-model", setup.relocation]
    if setup.target == "aarch64":  # Each function has its own features, which the text does not declare.
        args += ["-target-feature", "+all"]
    args += [arg for option in setup.job.get_values("-mllvm") for arg in ("-mllvm", option)]
    if header := _DWARF_UNIT_HEADER.search(text):  # The assembler writes the line table, which must match the units.
        args += [f"-dwarf-version={header['version']}", *["-gdwarf64"] * (header["size"] == "quad")]
    directory, text = _extract_compilation_directory(text)
    args += [f"-fdebug-compilation-dir={directory}", "-filetype", "obj", "-o", "-", "-"]
    return setup.toolchain.run(args, stdin=text.encode(_ENCODING)).stdout


def _extract_compilation_directory(text: str) -> tuple[str, str]:
    """Return the compilation directory for the line table of the assembly `text`, and `text` with paths relative to it.

    All units share that table, so LLVM gives each file the directory of its unit. A reader prepends the unit's
    directory to a relative one, which doubles it. The table can omit only one directory.
    """
    directories = {match["directory"] for match in _RELATIVE_SOURCE_DIRECTORY.finditer(text)}
    if len(directories) != 1:
        return ".", text
    directory = directories.pop().encode(_ENCODING).decode("unicode_escape").encode(_ENCODING)
    return os.fsdecode(directory), _RELATIVE_SOURCE_DIRECTORY.sub(r"\g<directive>", text)


def measure_instructions(setup: Setup, instructions: Collection[MachineInstruction]) -> None:
    """Set the `size` of each of `instructions`."""
    texts = list(dict.fromkeys(instruction.text for instruction in instructions))
    # Without their dot, local labels become undefined symbols.
    code = "".join(f".L{index}:\t{text.replace('.L', 'L')}\n" for index, text in enumerate([*texts, ""]))
    table = "".join(f"\t.byte .L{index + 1}-.L{index}\n" for index in range(len(texts)))
    file = Elf(assemble(setup, f"{code}\t.section {_SIZES_SECTION}\n{table}"))
    sizes = file.get_contents(next(section for section in file.sections if section.name == _SIZES_SECTION))
    size_by_text = dict(zip(texts, sizes, strict=True))
    for instruction in instructions:
        instruction.size = size_by_text[instruction.text]
