"""Rewrites of a whole program's machine code, between clang's back end and its assembler.

None of them reorders instructions or changes a register, so debug information stays valid.
"""

REPEATS, FRAME_SLOTS, JUMPS, UNWIND_ENTRIES = "repeats", "frame-slots", "jumps", "unwind-entries"
"""The names of the rewrites, as in the table `compact` of alternatives.toml."""
OWN_SECTION_ATTRIBUTE = "heuristics-own-section"
"""Marks a function that the link discards or puts in a given order. It does both by section."""
