"""The files that inline assembly reads with `.incbin` and `.include`.

clang's assembler searches the working directory and the include path for them. LLVM also parses module-level assembly
whenever it writes bitcode, and then has no include path. These names are therefore made absolute after the front end.
"""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from heuristics.llvm.driver.commands import EMIT_BITCODE, EMIT_IR_TEXT, DriverJob
from heuristics.llvm.toolchain import run_tool

_MISSING_FILE_MESSAGE = re.compile(r"Could not find (?:incbin|include) file")
_ASSEMBLY_STRING = re.compile(rb'\basm (?:[a-z]+ )*"[^"\n]*"')
_FILE_NAME = re.compile(rb"(\.(?:incbin|include)(?: |\\09)*\\22)(.*?)(?=\\22)")
_INCLUDE_OPTIONS = ("-I", "-iquote", "-isystem", "-internal-isystem")
_NO_PASS_FLAGS = ("-disable-llvm-passes", "-emit-llvm-uselists")


def is_missing_include_error(error: Exception) -> bool:
    return bool(_MISSING_FILE_MESSAGE.search(str(error)))


def may_include_files(bitcode: bytes) -> bool:
    """Return whether inline assembly in `bitcode` may contain `.inc`: 12 bits a character, at any bit offset."""
    pattern = sum((code & 31 | 32 | code >> 5 << 6) << 12 * index for index, code in enumerate(b".inc"))
    return any((pattern << shift).to_bytes(7, "little")[1:6] in bitcode for shift in range(8))


def resolve_included_files(job: DriverJob, run_job: Callable[..., bytes], cwd: str | None = None) -> bytes:
    """Return unoptimised bitcode for `job`, with absolute paths. `run_job` runs `job` with given action flags."""
    directories = [Path(cwd or "", name).absolute() for name in ("", *job.get_values(*_INCLUDE_OPTIONS))]
    resolve_name = partial(_resolve_name, directories)
    text = _ASSEMBLY_STRING.sub(
        lambda match: _FILE_NAME.sub(resolve_name, match[0]), run_job(EMIT_IR_TEXT, *_NO_PASS_FLAGS)
    )
    flags = ["-triple", job.get_value("-triple"), EMIT_BITCODE, *_NO_PASS_FLAGS]
    return run_tool([job.args[0], "-cc1", *flags, "-o", "-", "-x", "ir", "-"], stdin=text).stdout


def _resolve_name(directories: Sequence[Path], match: re.Match[bytes]) -> bytes:
    name = os.fsdecode(re.sub(rb"\\([0-9A-F]{2})", lambda escape: bytes([int(escape[1], 16)]), match[2]))
    for directory in directories:
        if os.path.isfile(path := directory / name):
            # The assembler's octal escapes. \5C is a backslash in IR.
            return match[1] + re.sub(rb"[^\w/.-]", lambda byte: rb"\5C%03o" % ord(byte[0]), os.fsencode(path))
    return match[0]
