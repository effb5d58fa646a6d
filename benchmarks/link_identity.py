"""Check that an LTO link through `heuristics cc --stock --strict` has lld's own code and data."""

import argparse
import sys
import tempfile
from pathlib import Path

from common import CC
from linked_programs import TARGET_FLAGS, iterate_programs

from heuristics.llvm.elf.reader import SHF_ALLOC, SHT_NOBITS, Elf


def read_loaded_sections(path: Path) -> set[tuple[str, int, bytes]]:
    """Return the name, size and contents of each loaded section but the build ID, which also hashes symbol tables."""
    elf = Elf(path.read_bytes())
    return {
        (section.name, section.size, b"" if section.type == SHT_NOBITS else elf.get_contents(section))
        for section in elf.sections
        if section.flags & SHF_ALLOC and section.name != ".note.gnu.build-id"
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=["train", "validation"], metavar="CORPUS")
parser.add_argument("--target", choices=TARGET_FLAGS, default="x86_64")
options = parser.parse_args()

has_differences = False
for program in iterate_programs(options.target, *options.names):
    build = program.build()
    with tempfile.TemporaryDirectory() as directory:
        stock = program.link(build.objects, Path(directory, "stock"), *CC, "--stock")
        names = sorted({name for name, *_ in read_loaded_sections(build.executable) ^ read_loaded_sections(stock)})
    print(f"{program.project.name} on {options.target}:", f"{names} differ" if names else "identical", flush=True)
    has_differences |= bool(names)
sys.exit(has_differences)
