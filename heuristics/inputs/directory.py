"""Reading a source directory that has no compilation database."""

import os
from pathlib import Path

from heuristics.errors import HeuristicsError
from heuristics.inputs.paths import get_directory_name
from heuristics.inputs.project import DEFAULT_FLAGS, IR_SUFFIXES, Project, create_project
from heuristics.llvm.driver.flags import SOURCE_SUFFIXES

# Left by -save-temps beside the real source, whose symbols they would define a second time.
_PREPROCESSED_SUFFIXES = (".i", ".ii")


def read_directory(directory: Path, *, include_ir: bool = False) -> Project:
    directory = directory.resolve()
    if not (files := find_sources(directory, include_ir=include_ir)):
        raise HeuristicsError(f"{directory} holds no C, C++, .ll or .bc files; name a directory that does")
    includes = [f"-I{path}" for path in (directory, directory / "include") if path.is_dir()]
    return create_project(get_directory_name(directory), files, [*DEFAULT_FLAGS, *includes], directory)


def find_sources(directory: Path, *, include_ir: bool = False) -> list[Path]:
    """Return the C and C++ files at any depth below `directory` or, if there are none, the IR files.

    If `include_ir`, return both, with one file per directory and stem: `x.c` hides `x.bc`, which hides `x.ll`.
    """
    files: list[Path] = []
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".") and name != "CMakeFiles"]
        files += (Path(parent, name) for name in names if not name.startswith("."))
    files = [file for file in files if file.suffix in SOURCE_SUFFIXES and file.is_file()]
    sources = [file for file in files if file.suffix not in IR_SUFFIXES + _PREPROCESSED_SUFFIXES]
    ir_files = [file for file in files if file.suffix in IR_SUFFIXES]
    if not include_ir:
        return sources or ir_files
    source_stems = {file.with_suffix("") for file in sources}
    ir_by_stem = {file.with_suffix(""): file for file in sorted(ir_files, reverse=True)}
    return sources + [file for stem, file in ir_by_stem.items() if stem not in source_stems]
