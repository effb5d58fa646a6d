"""Reading ELF objects and images."""

lazy from heuristics.llvm.elf.reader import Elf

__all__ = ["Elf"]
