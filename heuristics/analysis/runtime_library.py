"""The names of the functions that LLVM knows, and may call where the source does not."""

import re

from heuristics.analysis.hardening import get_target_features
from heuristics.llvm.driver.clang import Setup
from heuristics.llvm.ir import MARKER_INTRINSICS, Function

_LIBRARY_NAME = re.compile(
    r"""(?:__)?(?:
        mem(?:cpy|pcpy|ccpy|move|set|cmp|r?chr)|b(?:cmp|copy|zero)|wcsn?len
        |st[rp][nl]?cpy|str(?:n?len|[nl]?cat|n?cmp|r?chr|n?dup|c?spn|pbrk|str|to(?:u?ll?|f|l?d))|ato(?:i|f|ll?)
        |[cm]alloc|realloc|aligned_alloc|f?put(?:s|c|char)|fwrite|fread|fflush|(?:small_)?v?(?:f|s|sn)?i?printf
        |(?:a?(?:sin|cos|tan)h?|atan2|sincos|exp(?:2|10|m1)?|log(?:2|10|1p|b)?|pow|sqrt|cbrt|hypot|ldexp|frexp|modf
            |fmod|remainder|fma|fmin|fmax|fdim|fabs|copysign|floor|ceil|trunc|l{0,2}(?:round|rint)|roundeven|nearbyint
        )[fl]?
    )(?:_chk|_unlocked)?
    |__aeabi_\w+|__(?:atomic|sync)_\w+|__stack_chk_fail
    |__[a-z]+(?:[qhsdt]i|[hsdtx][fc])[234]?  # The compiler's runtime: `__udivdi3`, `__fixsfsi`, `__mulsc3`
    """,
    re.VERBOSE,
)
_ALWAYS_EXPANDED_INTRINSICS = (
    *MARKER_INTRINSICS,
    *(f"llvm.{name}." for name in ("smin", "smax", "umin", "umax", "abs", "fabs", "fmuladd", "bswap", "usub", "uadd")),
)
_DIVISION_OPCODES = ("udiv", "sdiv", "urem", "srem")
_DIVIDER_FEATURES = {"thumb": "+hwdiv", "riscv32": "+m"}
"""For each target whose divide instruction is optional, the feature that provides it."""
_THUMB_1_TRIPLE = re.compile(r"thumb(eb)?v([45]|6(?!t2)|8m\.base)")


def is_library_name(name: str) -> bool:
    return bool(_LIBRARY_NAME.fullmatch(name))


def find_runtime_division_widths(function: Function, target: str) -> set[int]:
    """Return the bit widths of the divisions in `function` for which `target` has no instruction."""
    features = (function.get_attribute("target-features") or "").split(",")
    has_divider = target not in _DIVIDER_FEATURES or _DIVIDER_FEATURES[target] in features
    word_bits = function.data_layout.pointer_bits
    widths = {
        max(instruction.bit_width, word_bits)
        for instruction in function.instructions
        if instruction.opcode in _DIVISION_OPCODES and instruction.type_kind == "integer"
        if abs(instruction.operands[1].constant_int or 0).bit_count() != 1  # A power of two needs only shifts.
    }
    return widths - {word_bits} if has_divider else widths


def may_call_runtime_to_multiply(function: Function, setup: Setup, factor: int, bit_width: int) -> bool:
    """Return whether `function` may need a runtime routine to multiply a `bit_width`-bit integer by `factor`."""
    if min(factor, -factor % (1 << bit_width)).bit_count() <= 1:  # A power of two needs only shifts.
        return False
    if setup.target.startswith("riscv"):
        return {"+m", "+zmmul"}.isdisjoint(get_target_features(function, setup).split(","))
    return bit_width > 32 and bool(_THUMB_1_TRIPLE.match(setup.triple))


def may_call_runtime_for_size(function: Function, target: str = "") -> bool:
    """Return whether code generation for size may replace an inline expansion in `function` with a library call.

    A freestanding program may lack that routine. With `target`, a division that is one instruction there is exempt.
    """
    word_bits = function.data_layout.pointer_bits
    divides_inline = bool(target) and not find_runtime_division_widths(function, target)
    for instruction in function.instructions:
        if instruction.opcode in _DIVISION_OPCODES:
            may_call = instruction.operands[1].is_constant and not divides_inline
        elif instruction.opcode in ("shl", "lshr", "ashr") and instruction.type_kind == "integer":
            may_call = instruction.bit_width > word_bits and not instruction.operands[1].is_constant
        elif (callee := instruction.callee) and callee.name.startswith(("llvm.mem", "memcmp", "bcmp")):
            may_call = any(length.is_constant for length in instruction.arguments[2:3])
        else:
            may_call = bool(callee and callee.is_intrinsic and not callee.name.startswith(_ALWAYS_EXPANDED_INTRINSICS))
        if may_call:
            return True
    return False
