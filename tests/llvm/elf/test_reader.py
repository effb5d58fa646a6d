"""The ELF reader, compared with pyelftools on 32-bit and 64-bit objects of both byte orders."""

import io
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_SH_TYPE_BASE

from harness import compile_with_clang, get_output, write_file
from heuristics.llvm.elf import Elf
from heuristics.llvm.elf.relocations import RELOCATION_SECTION_TYPES, read_relocations

TRIPLES = ["x86_64-linux-gnu", "thumbv7m-none-eabi", "riscv32-unknown-elf", "mips-linux-gnu", "mips64el-linux-gnuabi64"]
SOURCE = """
extern int undefined(const char *);
static volatile int counter;
int table[3] = {1, 2, 3}, *pointer = table + 2;
__attribute__((weak)) int overridable(void) { return counter; }
__attribute__((visibility("hidden"))) int hidden(void) { return undefined("text") + overridable(); }
"""
HEADER_FIELDS = ["flags", "addr", "offset", "size", "link", "info", "entsize"]


@pytest.fixture(params=TRIPLES)
def parsed_object(request):
    """Return one object, as parsed by `Elf` and by pyelftools."""
    data = compile_with_clang(f"--target={request.param}", "-Oz", "-ffunction-sections", write_file("x.c", SOURCE))
    return Elf(data), ELFFile(io.BytesIO(data))


def test_sections_match_pyelftools(parsed_object):
    elf, oracle = parsed_object
    for section, expected in zip(elf.sections, oracle.iter_sections(), strict=True):
        fields = [section.flags, section.address, section.offset, section.size, section.link, section.info]
        assert [*fields, section.entry_size] == [expected[f"sh_{field}"] for field in HEADER_FIELDS]
        assert (section.name, section.alignment) == (expected.name, expected["sh_addralign"] or 1)
        if expected["sh_type"] in ENUM_SH_TYPE_BASE:
            assert section.type == ENUM_SH_TYPE_BASE[expected["sh_type"]]


def test_symbols_match_pyelftools(parsed_object):
    elf, oracle = parsed_object
    assert {"undefined", "counter", "overridable", "hidden"} <= {symbol.name for symbol in elf.symbols}
    for symbol, expected in zip(elf.symbols, oracle.get_section_by_name(".symtab").iter_symbols(), strict=True):
        assert (symbol.name, symbol.value, symbol.size) == (expected.name, expected["st_value"], expected["st_size"])
        assert symbol.is_local == (expected["st_info"]["bind"] == "STB_LOCAL")
        assert symbol.is_weak == (expected["st_info"]["bind"] == "STB_WEAK")
        assert symbol.is_function_or_object == (expected["st_info"]["type"] in ("STT_OBJECT", "STT_FUNC", "STT_TLS"))
        assert symbol.has_default_visibility == (expected["st_other"]["visibility"] == "STV_DEFAULT")
        assert symbol.section_index == (expected["st_shndx"] if isinstance(expected["st_shndx"], int) else 0)


def test_relocations_match_pyelftools(parsed_object):
    elf, oracle = parsed_object
    tables = [section for section in elf.sections if section.type in RELOCATION_SECTION_TYPES]
    assert tables
    for table in tables:
        entries = (relocation.entry for relocation in oracle.get_section_by_name(table.name).iter_relocations())
        expected = [(entry.r_offset, entry.r_info_type, entry.r_info_sym, entry.get("r_addend")) for entry in entries]
        assert read_relocations(elf, table) == expected


def test_extended_section_indexes_match_pyelftools():
    section_count = 0xFF00  # SHN_LORESERVE
    write_file("x.s", "".join(f'.section .s{index},"a"\n' for index in range(section_count)) + "last: .byte 1\n")
    get_output("clang", "--target=x86_64-linux-gnu", "-c", "x.s", "-o", "x.o")
    data = Path("x.o").read_bytes()
    elf, oracle = Elf(data), ELFFile(io.BytesIO(data))
    assert len(elf.sections) == oracle.num_sections() > section_count
    (symbol,) = (symbol for symbol in elf.symbols if symbol.name == "last")
    assert oracle.get_section(symbol.section_index).name == f".s{section_count - 1}"
