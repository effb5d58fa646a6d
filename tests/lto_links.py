"""Test utilities for LTO: compiling inputs, and linking them with plain clang and through the launcher."""

import re
from pathlib import Path

from elftools.elf.elffile import ELFFile

from harness import create_constant_model, get_output, run_heuristics, write_file

LTO_FLAGS = ("-Oz", "-flto", "-fuse-ld=lld")
# lld keeps `mix` as a function, and a forced `inline` removes it.
WORK = """\
volatile int sink;
static int mix(const int *p) {
    for (int i = 0; i < p[1]; i++) { sink = p[0] * i; sink = sink ^ 3; sink = sink * 5 + i; sink = sink / 3; }
    sink = 7; sink = sink + p[1]; sink = sink * sink; sink = 0;
    return p[0] + p[1];
}
int work(void) {
    int one[2] = {sink + 1, 2}, other[2] = {3, sink + 4};
    return mix(one) * 10 + mix(other);
}
"""
PRELUDE = "int printf(const char *, ...), work(void);\n"


def compile_inputs(*flags, **sources):
    """Compile each of `sources` with `flags` into NAME.o, and return the objects' names."""
    files = [write_file(f"{name}.c", PRELUDE + text) for name, text in sources.items()]
    get_output("clang", "-Oz", "-w", *flags, "-c", *files)
    return [f"{name}.o" for name in sources]


def create_archive(name, *members):
    get_output("llvm-ar", "rcs", name, *members)
    return name


def get_forcing_options(*kinds, target="x86_64"):
    """Return the launcher's options for a model that accepts every site of `kinds`, whatever the size."""
    create_constant_model(*kinds or ("inline", "merge", "outline"), target=target).save("forcing.json")
    return ["--model", "forcing.json"]


def link_plain(*arguments, output="plain"):
    get_output("clang", *LTO_FLAGS, *arguments, "-o", output)
    return output


def link_with_launcher(options, *arguments, output="ours"):
    """Link under `--strict`, and assert that nothing is reported."""
    process = run_heuristics("cc", "--strict", *options, "clang", *LTO_FLAGS, *arguments, "-o", output)
    assert (process.returncode, process.stderr) == (0, ""), process.stderr
    return output


def link_both(*arguments, target="x86_64"):
    """Link `plain` and `ours` from inputs that include `WORK`, and assert that decisions were applied to `ours`."""
    plain, ours = link_plain(*arguments), link_with_launcher(get_forcing_options(target=target), *arguments)
    assert "mix" in read_symbols(plain)
    assert "mix" not in read_symbols(ours)
    return plain, ours


def run_both(*arguments):
    """Return the output of the program that `arguments` link, which must be the same with and without decisions."""
    plain, ours = (get_output(f"./{name}") for name in link_both(*arguments))
    assert ours == plain
    return ours


def read_symbols(path):
    """Return the name of the output section of each defined symbol, without ThinLTO's suffix."""
    with Path(path).open("rb") as file:
        elf = ELFFile(file)
        symbols = (s for s in elf.get_section_by_name(".symtab").iter_symbols() if isinstance(s["st_shndx"], int))
        return {re.sub(r"\.llvm\..*", "", s.name): elf.get_section(s["st_shndx"]).name for s in symbols}


def read_loaded_sections(path):
    """Return the name, address and contents of each section that is loaded at run time."""
    with Path(path).open("rb") as file:
        sections = ELFFile(file).iter_sections()
        return [(section.name, section["sh_addr"], section.data()) for section in sections if section["sh_flags"] & 2]
