"""Advice on a linker option that would make the user's program smaller, and that only the user can add."""

from contextlib import suppress

from heuristics.compiling.whole_program import WholeProgram
from heuristics.errors import CompileError
from heuristics.launcher.build_warnings import warn_once_per_build
from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.linker import run_link

_MIN_SAVED_BYTES, _MIN_SAVED_FRACTION = 256, 0.01


def advise_code_folding(program: WholeProgram, object_file: bytes, total_bytes: int) -> None:
    """Report what `--icf=safe` would save of `total_bytes`, the image's size with `object_file`, if it is much."""
    command = program.substitution.command
    if command.has_folding_option or not program.setup.optimises_for_size:
        return
    with suppress(CompileError):  # The user's own link does not depend on this one.
        image = run_link([*program.substitution.template, "--icf=safe"], [object_file])
        saved_bytes = total_bytes - Elf(image).size.total
        if saved_bytes >= max(_MIN_SAVED_BYTES, _MIN_SAVED_FRACTION * total_bytes):
            saving = f"another {saved_bytes:,} bytes ({saved_bytes / total_bytes:.1%})"
            warn_once_per_build("icf", f"{command.output}: linking with -Wl,--icf=safe would save {saving}")
