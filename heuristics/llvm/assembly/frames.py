"""Call frame information as a state for each instruction, so that a rewrite need not edit `.cfi_*` directives."""

from functools import cache
from typing import NamedTuple

STACK_POINTER, FRAME_POINTER, SLOT_BYTES = "%rsp", "%rbp", 8
_ARGUMENTS_SIZE_OPCODE = "0x2e"  # DW_CFA_GNU_args_size


class Frame(NamedTuple):
    """How to unwind at one instruction. The defaults describe a function's entry."""

    register: str = STACK_POINTER
    offset: int = SLOT_BYTES
    """The canonical frame address (CFA) is `register` plus this."""
    saved: frozenset[tuple[str, int]] = frozenset()
    """The saved registers, each with the offset of its slot from the CFA."""
    argument_bytes: tuple[str, ...] = ("0x00",)
    """The size of the pushed arguments, as the bytes of a ULEB128 number."""

    @property
    def without_popped_registers(self) -> Frame:
        if self.register != STACK_POINTER:
            return self
        return self._replace(saved=frozenset(pair for pair in self.saved if pair[1] >= -self.offset))


@cache
def apply_directive(frame: Frame, directive: str) -> Frame | None:
    """Return `frame` after the `.cfi_*` line `directive`, or None if a `Frame` cannot represent the result."""
    match directive.replace(",", " ").split():
        case ".cfi_def_cfa", register, offset:
            return frame._replace(register=register, offset=int(offset))
        case ".cfi_def_cfa_register", register:
            return frame._replace(register=register)
        case ".cfi_def_cfa_offset", offset:
            return frame._replace(offset=int(offset))
        case ".cfi_adjust_cfa_offset", change:
            return frame._replace(offset=frame.offset + int(change))
        case ".cfi_offset" | ".cfi_restore", register, *offsets:
            others = frozenset(pair for pair in frame.saved if pair[0] != register)
            return frame._replace(saved=others | {(register, int(offset)) for offset in offsets})
        case ".cfi_escape", opcode, *size if opcode == _ARGUMENTS_SIZE_OPCODE:
            return frame._replace(argument_bytes=tuple(size))
    return None


@cache
def format_transition(old: Frame | None, new: Frame | None) -> tuple[str, ...]:
    """Return the directives that turn `old` into `new`. Both are None in a function without frame information."""
    if old == new or not old or not new:
        return ()
    directives = []
    if old.register != new.register:
        is_same_offset = old.offset == new.offset
        directives += [
            f"def_cfa_register {new.register}" if is_same_offset else f"def_cfa {new.register}, {new.offset}"
        ]
    elif old.offset != new.offset:
        directives.append(f"def_cfa_offset {new.offset}")
    directives += [f"restore {register}" for register in sorted(dict(old.saved).keys() - dict(new.saved).keys())]
    directives += [f"offset {register}, {offset}" for register, offset in sorted(new.saved - old.saved)]
    if old.argument_bytes != new.argument_bytes:
        directives.append(f"escape {', '.join((_ARGUMENTS_SIZE_OPCODE, *new.argument_bytes))}")
    return tuple(f"\t.cfi_{directive}" for directive in directives)


def estimate_transition_bytes(old: Frame | None, new: Frame | None) -> int:
    """Return about how many bytes of `.eh_frame` the directives from `old` to `new` take."""
    return 1 + 2 * count if (count := len(format_transition(old, new))) else 0
