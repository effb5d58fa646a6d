"""Spills bitcode that only workers read to disk, so that the coordinator's memory does not grow with it."""

import os
from collections.abc import Callable
from typing import IO, Any, Protocol, Self, runtime_checkable

type Blob = bytes | BlobRef
"""Data that may have been spilled. Read it with `bytes(blob)`."""
type SpillFunction = Callable[[Blob], BlobRef]


@runtime_checkable
class Spillable(Protocol):
    def spill(self, store: SpillFunction) -> Self:
        """Return a copy in which each blob is replaced by `store(blob)`."""


class BlobRef:
    """A range of bytes in a file. It is pickled as those bytes, so a worker never receives a reference."""

    def __init__(self, file: IO[bytes], offset: int, length: int) -> None:
        self.file, self.offset, self.length = file, offset, length

    def __bytes__(self) -> bytes:
        return os.pread(self.file.fileno(), self.length, self.offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (bytes(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, get_schema: Callable[[type], Any]) -> Any:
        return get_schema(bytes)  # The journal stores a result before it is spilled.


def spill_blob(file: IO[bytes], blob: Blob) -> BlobRef:
    """Append `blob` to `file`, and return a reference to it."""
    reference = BlobRef(file, file.seek(0, os.SEEK_END), file.write(bytes(blob)))
    file.flush()
    return reference
