"""Run an image under `qemu-arm`, and stream the blocks that it executes from QEMU's log.

Logging a block takes about a hundred times as long as executing it, so a run can be limited to ranges of addresses.
"""

import binascii
import fcntl
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from heuristics.errors import CompileError, HeuristicsError
from heuristics.objectives.cycles.timing import Integers

_PIPE_BYTES = 1 << 20
# QEMU writes each line of its log separately, and waking the reader for each would cost more than the line does.
_POLL_SECONDS = 0.005
_TRANSLATION = re.compile(rb"IN: \n0x(\w+):.*\n(?:0x(\w+):.*\n)*")
_EXECUTION_END = b"] \n"
_SECTION_HEADER_COUNT = slice(48, 50)  # e_shnum


class Blocks(NamedTuple):
    """A part of a run. A block is a sequence of instructions that only its last one can leave."""

    addresses: Integers
    """The address of each executed block, in order."""
    last_addresses: dict[int, int]
    """For each block that is executed for the first time, the address of its last instruction."""


def find_emulator() -> str:
    if not (path := shutil.which("qemu-arm")):
        raise HeuristicsError("counting cycles needs qemu-arm, which was not found: install the package qemu-user")
    return path


def run_image(
    image: bytes, args: Sequence[str], directory: str, ranges: Sequence[range], on_blocks: Callable[[Blocks], None]
) -> bytes:
    """Run `image` with `args` in `directory`, pass its blocks within `ranges` to `on_blocks`, and return its output.

    Raise `CompileError` if the program fails. An exception from `on_blocks` kills it.
    """
    with tempfile.TemporaryDirectory(prefix="heuristics-") as temporary:
        program, output = Path(temporary, "program"), Path(temporary, "output")
        stripped = bytearray(image)
        stripped[_SECTION_HEADER_COUNT] = bytes(2)  # Otherwise QEMU looks up a symbol for each line.
        program.write_bytes(stripped)
        program.chmod(0o700)
        read_fd, write_fd = os.pipe()
        with suppress(PermissionError):  # The user's quota of pipe buffers is exhausted.
            fcntl.fcntl(write_fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        address_filter = ",".join(f"{addresses.start:#x}+{len(addresses):#x}" for addresses in ranges)
        options = ["-d", "in_asm,exec,nochain", "-dfilter", address_filter, "-D", f"/dev/fd/{write_fd}"]
        # The program's name and environment are constant, since they determine the addresses of its arguments.
        command = [find_emulator(), *options, "-0", program.name, str(program), *args]
        with open(read_fd, "rb"), output.open("wb") as stdout:
            with open(write_fd, "wb"):
                null = subprocess.DEVNULL
                process = subprocess.Popen(
                    command, stdin=null, stdout=stdout, stderr=null, cwd=directory, env={}, pass_fds=[write_fd]
                )
            try:
                for text in _read_log(read_fd):
                    on_blocks(_parse_log(text))
            except BaseException:
                process.kill()
                raise
            finally:
                status = process.wait()
        if status:
            cause = f"crashed: {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"
            raise CompileError(f"it {cause}", exit_status=status)
        return output.read_bytes()


def _read_log(read_fd: int) -> Iterator[bytes]:
    """Yield the log in parts of a few `_PIPE_BYTES`, each of which ends with the line of an execution."""
    chunks: list[bytes] = []
    while chunk := os.read(read_fd, _PIPE_BYTES):
        chunks.append(chunk)
        if sum(map(len, chunks)) < _PIPE_BYTES:
            time.sleep(_POLL_SECONDS)
            continue
        text, separator, rest = b"".join(chunks).rpartition(_EXECUTION_END)
        chunks = [rest]
        yield text + separator
    yield b"".join(chunks)


def _parse_log(text: bytes) -> Blocks:
    """Parse lines such as `Trace 0: 0x7f1770000200 [00800480/000200b6/00000000/00000200]`, and disassembly."""
    if b"OBJD" in text[:200]:
        raise HeuristicsError("counting cycles needs a qemu-arm that can disassemble: install one built with Capstone")
    address_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("/"))[1::3]
    words_at_each_byte = np.ndarray(max(len(text) - 7, 0), np.uint64, text, strides=(1,))
    addresses = np.frombuffer(binascii.unhexlify(words_at_each_byte[address_ends - 8].tobytes()), ">u4")
    translations = {int(first, 16): int(last or first, 16) for first, last in _TRANSLATION.findall(text)}
    return Blocks(addresses.astype(np.int64), translations)
