"""Which x86-64 instructions may move into a shared fragment, and what they become there."""

import re
from collections.abc import Sequence
from functools import cache

from heuristics.llvm.assembly.frames import SLOT_BYTES, STACK_POINTER
from heuristics.llvm.assembly.instructions import MachineInstruction, is_constant_load

RETURN = "retq"
# A linker relaxes the sequences of dynamic TLS as a whole. The others depend on their address or on the call depth.
_IMMOVABLE = re.compile(
    r"\.L(?:BB|tmp)|@(?!(?:PLT|GOTPCREL|GOTTPOFF|TPOFF|DTPOFF)\b)|__tls_get_addr|%e?spl?\b"
    r"|^(?:endbr|nop|ud[12]|int|hlt|sys|enter|\w*ssp|x(?:begin|end|abort)|l?[il]ret|lcall|ljmp)"
)
_CONTROL_TRANSFER = re.compile(r"(?:^|[\t ])(?:j\w+|call\w?|ret\w?|loop\w*)\t|\bret\w?$")
_STACK_OPERATION = re.compile(r"\b(?:push\w*|pop(?!cnt)\w*)\t|^(?:push|pop(?!cnt)|leave)")
_STACK_OFFSET = re.compile(r"(?<=[\t *])\d*(?=\(%rsp[,)])")
_STACK_POINTER_COPY = re.compile(r"movq\t%rsp, (%r\w+)")
# A call before a stack probe would store its return address beyond the guard page.
_STACK_PROBE = re.compile(r"(?:mov|x?or)[lq]\t\$0, \(%rsp\)")
_MAX_SHORT_OFFSET, _LONG_OFFSET_EXTRA_BYTES, _LEA_EXTRA_BYTES = 127, 3, 2


@cache
def is_movable(text: str) -> bool:
    """Return whether the instruction `text` always continues with the next, and means the same at any address."""
    return not _IMMOVABLE.search(text) and not _CONTROL_TRANSFER.search(text)


def is_movable_exit(text: str) -> bool:
    """Return whether `text` is a return, or a jump that names no block of its function."""
    return (text == RETURN or text.startswith(("jmp\t", "jmpq\t"))) and not _IMMOVABLE.search(text)


def is_movable_call(text: str) -> bool:
    return text.startswith("callq\t") and not _IMMOVABLE.search(text)


def may_use_red_zone(instructions: Sequence[MachineInstruction]) -> bool:
    """Return whether a function may keep data below the stack pointer, where a new call would overwrite it."""
    texts = [instruction.text for instruction in instructions]
    return not any(map(is_movable_call, texts)) and any(STACK_POINTER in text for text in texts)


@cache
def adapt_to_return_address(text: str) -> tuple[str, int] | None:
    """Return `text` for a stack with one more return address, and how many bytes longer it is. None if impossible."""
    if copy := _STACK_POINTER_COPY.fullmatch(text):
        return f"leaq\t{SLOT_BYTES}(%rsp), {copy[1]}", _LEA_EXTRA_BYTES
    if _STACK_PROBE.fullmatch(text):
        return None
    operand = _STACK_OFFSET.search(text)
    if text.count(STACK_POINTER) != bool(operand) or (_STACK_OPERATION.search(text) and not is_constant_load(text)):
        return None
    if not operand:
        return text, 0
    offset = int(operand[0] or 0)
    extra_bytes = _LONG_OFFSET_EXTRA_BYTES if offset <= _MAX_SHORT_OFFSET < offset + SLOT_BYTES else int(not offset)
    return f"{text[: operand.start()]}{offset + SLOT_BYTES}{text[operand.end() :]}", extra_bytes


def convert_call_to_jump(text: str) -> str:
    return text.replace("callq\t*", "jmpq\t*").replace("callq\t", "jmp\t")
