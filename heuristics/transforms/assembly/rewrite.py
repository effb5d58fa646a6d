"""Applies the chosen rewrites to an assembly file."""

from collections.abc import Collection
from itertools import count

from heuristics.llvm.assembly.assembler import measure_instructions
from heuristics.llvm.assembly.frames import Frame
from heuristics.llvm.assembly.instructions import (
    MachineInstruction,
    format_instructions,
    index_labels,
    parse_instructions,
)
from heuristics.llvm.assembly.listing import FRAME_START, FunctionText, Listing, find_foldable_functions
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.elf.atoms import OUTLINED_PREFIX
from heuristics.transforms.assembly import FRAME_SLOTS, JUMPS, REPEATS, UNWIND_ENTRIES
from heuristics.transforms.assembly.epilogues import normalise_epilogues
from heuristics.transforms.assembly.fragments import FragmentPool
from heuristics.transforms.assembly.frame_slots import rebase_frame_slots
from heuristics.transforms.assembly.frequency import estimate_frequencies
from heuristics.transforms.assembly.jumps import chain_jumps
from heuristics.transforms.assembly.outlining import outline_repeats
from heuristics.transforms.assembly.unwind_entries import share_unwind_entries

type _Bodies = dict[FunctionText, tuple[list[MachineInstruction], list[str]]]


def rewrite_assembly(setup: Setup, text: str, function_names: Collection[str], rewrites: Collection[str]) -> str:
    """Return `text` after `rewrites`, which change only the functions `function_names`."""
    listing = Listing(text, function_names)
    foldable = find_foldable_functions(listing.functions)  # Sharing their code would keep the linker from folding it.
    if any(name in rewrites for name in (REPEATS, FRAME_SLOTS, JUMPS)):
        _rewrite_instructions(setup, listing, foldable, rewrites)
    if UNWIND_ENTRIES in rewrites:
        share_unwind_entries(function for function in listing.functions if function not in foldable)
    return str(listing)


def _rewrite_instructions(
    setup: Setup, listing: Listing, foldable: Collection[FunctionText], rewrites: Collection[str]
) -> None:
    parsed = ((function, parse_instructions(function.body, listing.debug_labels)) for function in listing.functions)
    bodies: _Bodies = {function: body for function, body in parsed if body[0]}
    rebased = {
        (instruction, instruction.text): MachineInstruction(text, instruction.frame)
        for instructions, _ in (bodies.values() if FRAME_SLOTS in rewrites else ())
        for instruction, text in rebase_frame_slots(instructions).items()
    }
    originals = (instruction for instructions, _ in bodies.values() for instruction in instructions)
    measure_instructions(setup, [*originals, *rebased.values()])
    for instructions, _ in bodies.values():
        estimate_frequencies(instructions)
    if REPEATS in rewrites:
        functions = [instructions for function, (instructions, _) in bodies.items() if function not in foldable]
        bodies |= _share_repeats(listing, functions)
    # This follows outlining, since more instructions repeat with the frame pointer, and it has replaced some of them.
    for (instruction, old_text), replacement in rebased.items():
        if instruction.text == old_text and replacement.size < instruction.size:
            instruction.text, instruction.size = replacement.text, replacement.size
    labels = (f".Lrelay{number}" for number in count())
    for function, (instructions, trailing_lines) in bodies.items():
        if JUMPS in rewrites:
            chain_jumps(instructions, labels)
        start = "" if function.body or not instructions[0].frame else FRAME_START
        function.body = start + format_instructions(instructions, trailing_lines)


def _share_repeats(listing: Listing, functions: list[list[MachineInstruction]]) -> _Bodies:
    """Outline from `functions`, and return the pools. Those without call frame information have their own."""
    old_owners = _find_label_owners(listing, functions)
    for instructions in functions:
        normalise_epilogues(instructions)
    pools: _Bodies = {}
    for suffix, entry_frame in (("pool", Frame()), ("frameless_pool", None)):
        pool = FragmentPool(OUTLINED_PREFIX + suffix, entry_frame)
        outline_repeats([other for other in functions if other[0].frame == entry_frame], pool)
        if instructions := pool.list_instructions():
            pools[listing.add_function(pool.name, has_frames=bool(entry_frame))] = instructions, []
    # A debugger that stops at a call to a fragment needs the locations from before the fragment. In a caller's frame it
    # looks up the call's last byte, which needs those from its end.
    owners = _find_label_owners(listing, functions)
    listing.delay_location_changes({label for label, owner in owners.items() if owner is not old_owners[label]})
    return pools


def _find_label_owners(listing: Listing, functions: list[list[MachineInstruction]]) -> dict[str, MachineInstruction]:
    """Map each label of debug information in `functions` to the instruction that it precedes."""
    pairs = ((label, body[index]) for body in functions for label, index in index_labels(body).items())
    return {label: instruction for label, instruction in pairs if label in listing.debug_labels}
