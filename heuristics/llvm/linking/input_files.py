"""Reading the bitcode of a link's inputs, given the names by which lld's LTO knows them."""

import os
import re
from pathlib import Path

from heuristics.llvm.elf.reader import Elf
from heuristics.llvm.linking.lld_command import THIN_ARCHIVE_MAGIC

_MEMBER_NAME = re.compile(r"(?P<archive>.*)\((?P<member>.*) at (?P<offset>\d+)\)")
_ELF_MAGIC = b"\x7fELF"
_HEADER_BYTES, _NAME_FIELD, _SIZE_FIELD = 60, slice(0, 16), slice(48, 58)
_FAT_OBJECT_SECTION = ".llvm.lto"


def get_file_name(input_name: str) -> str:
    """Return the base name of the file or archive member `input_name`."""
    member = _MEMBER_NAME.fullmatch(input_name)
    return member["member"] if member else os.path.basename(input_name)


def read_input_bitcode(input_name: str) -> bytes:
    """Return the bitcode of `input_name`, which is a path or has the form `libx.a(x.o at 68)`."""
    if member := _MEMBER_NAME.fullmatch(input_name):
        data = _read_archive_member(Path(member["archive"]), int(member["offset"]))
    else:
        data = Path(input_name).read_bytes()
    if not data.startswith(_ELF_MAGIC):
        return data
    file = Elf(data)
    return file.get_contents(next(section for section in file.sections if section.name == _FAT_OBJECT_SECTION))


def _read_archive_member(archive: Path, offset: int) -> bytes:
    with archive.open("rb") as file:

        def read_member(header_offset: int) -> tuple[bytes, bytes]:
            file.seek(header_offset)
            header = file.read(_HEADER_BYTES)
            return header[_NAME_FIELD].rstrip(), file.read(int(header[_SIZE_FIELD]))

        is_thin = file.read(len(THIN_ARCHIVE_MAGIC)) == THIN_ARCHIVE_MAGIC
        name, data = read_member(offset)
        if not is_thin:  # BSD's format stores a long name before the contents.
            return data[int(name[3:]) :] if name.startswith(b"#1/") else data
        # The member is a separate file. Its path is in the table `//`, which follows the symbol table if there is one.
        table_name, table = read_member(len(THIN_ARCHIVE_MAGIC))
        if table_name != b"//":
            table = read_member(file.tell() + file.tell() % 2)[1]
    return (archive.parent / os.fsdecode(table[int(name[1:].rstrip(b" /")) :].partition(b"/\n")[0])).read_bytes()
