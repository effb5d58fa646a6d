"""For each hardening flag, a predicate on disassembled functions that holds only if the flag took effect."""

import re
from collections.abc import Callable
from typing import NamedTuple

from harness import get_output

_RETURN = r"retq?\b"
_X86_INDIRECT = r"(notrack )?(call|jmp)q? \*"
_PAGE_BYTES, _BUFFER_BYTES = 4096, 600


class Disassembly(NamedTuple):
    name: str
    is_indirect_target: bool
    text: str
    """One instruction or relocation on each line."""
    expanded: str
    """`text`, with the machine outliner's functions inserted after the references to them."""


class Hardening(NamedTuple):
    flags: str
    check: Callable[[Disassembly], bool]


def disassemble_functions(path):
    disassembly = get_output(
        "llvm-objdump", "-dr", "--no-show-raw-insn", "--no-leading-addr", "--no-print-imm-hex", path
    )
    exported = get_output("llvm-nm", "--extern-only", "--just-symbol-name", path).split()
    parts = re.split(r"^<([^.$].*)>:\n", disassembly, flags=re.MULTILINE)[1:]
    texts = {
        name: "".join(" ".join(line.split()) + "\n" for line in text.splitlines() if line[:1].isspace())
        for name, text in zip(parts[::2], parts[1::2], strict=True)
        if not name.startswith("__llvm_")  # The thunks themselves.
    }

    def expand_outlined(name):
        def insert_body(match):
            return match[0] if match[1] == name else match[0] + expand_outlined(match[1])

        return re.sub(r"(OUTLINED_FUNCTION_\w+)>?\n", insert_body, texts[name])

    return [
        Disassembly(name, "callback" in name or (name in exported and "." not in name), text, expand_outlined(name))
        for name, text in texts.items()
    ]


def find_violations(path, hardenings):
    functions = disassemble_functions(path)
    return [(flags, function.name) for flags, check in hardenings for function in functions if not check(function)]


def contains(pattern, text):
    return bool(re.search(pattern, text, re.MULTILINE))


def require_landing_pad(pattern):
    def check_function(function):
        # `routine0` to `routine2` stand for assembly code, which has a landing pad only if it is called indirectly.
        relocations = re.findall(r"(R_\w+) routine\d", function.text)
        is_direct = all(contains("PLT|CALL|JUMP", relocation) for relocation in relocations)
        return is_direct and (not function.is_indirect_target or bool(re.match(pattern, function.text)))

    return check_function


def forbid(pattern):
    return lambda function: not contains(f"^(?:{pattern})", function.text)


def require_if(condition, pattern):
    return lambda function: not contains(condition, function.text) or contains(pattern, function.text)


def find_stack_decrements(function):
    text = function.expanded
    decrements = re.findall(
        r"^(?:subq \$|sub(?:\.w|w)? sp, (?:sp, )?#|addi sp, sp, -)(\d+)(, lsl #12|, %rsp|$)", text, re.MULTILINE
    )
    return [int(size) << (12 if "lsl" in suffix else 0) for size, suffix in decrements]


def has_canary(function):
    has_buffer = sum(find_stack_decrements(function)) >= _BUFFER_BYTES and not function.name.startswith("OUTLINED")
    return not has_buffer or "__stack_chk_fail" in function.expanded


def signs_return_address(function):
    """clang's own outliner spills a leaf's x30 unsigned around a call, but it leaves inline functions alone."""
    spill = (
        r"^st[rp] .*x30"
        if function.name.startswith(("inline_", "OUTLINED"))
        else r"^st[rp] .*x30.*\n(?!bl .*(\n.*)?OUTLINED)"
    )
    return require_if(spill, "^paciasp")(function)


def has_probes(function):
    return max(find_stack_decrements(function), default=0) <= _PAGE_BYTES


def zeroes_x86_registers(function):
    return all("xorl %r11d, %r11d" in text for text in re.split(rf"\n{_RETURN}", function.text)[:-1])


def zeroes_aarch64_registers(function):
    """clang's own outliner runs here, so its functions count as parts of their callers."""
    returns = contains(f"^{_RETURN}", function.text) and not function.name.startswith("OUTLINED")
    return not returns or "mov x15, #0" in function.expanded


def obeys_bti(function):
    """`bti c` accepts a jump only through x16 or x17."""
    has_entry = require_landing_pad("bti c|paciasp")(function)
    return has_entry and require_if(r"^br x(?!16|17)", "^bti j")(function)


# The attribute that -fzero-call-used-regs gives to each function.
_ZEROING = '-DFUNCTION_ATTRIBUTE=zero_call_used_regs("all-gpr")'
_CANARY = Hardening("-fstack-protector-strong", has_canary)
_PROBES = Hardening("-fstack-clash-protection", has_probes)

# For each target, groups of flags that clang can combine without one hiding the effect of another.
HARDENING_GROUPS = {
    "x86_64-linux-gnu": [
        [
            Hardening("-fcf-protection=full", require_landing_pad("endbr64")),
            Hardening("-mfunction-return=thunk-extern", forbid(_RETURN)),
            Hardening("-mretpoline", forbid(_X86_INDIRECT)),
            _CANARY,
            _PROBES,
        ],
        [
            Hardening("-mharden-sls=all", forbid(r"(retq|jmpq \*.*)\n(?!int3|\w*:? ?R_)")),
            Hardening(_ZEROING, zeroes_x86_registers),
            Hardening("-mspeculative-load-hardening", require_if(r"^j(?!mp)", "^cmov")),
        ],
        [Hardening("-mlvi-cfi", forbid(rf"{_RETURN}|(?<!lfence\n){_X86_INDIRECT}"))],
    ],
    "aarch64-linux-gnu": [
        [
            Hardening("-mbranch-protection=bti", obeys_bti),
            Hardening("-mharden-sls=all", forbid(r"blr |(ret|br .*)\n(?!dsb)")),
            _CANARY,
            _PROBES,
        ],
        [
            Hardening("-mbranch-protection=pac-ret", signs_return_address),
            Hardening(_ZEROING, zeroes_aarch64_registers),
        ],
    ],
    "thumbv8.1m.main-none-eabi": [
        [Hardening("-mbranch-protection=bti", require_landing_pad("bti|pacbti")), _CANARY],
        [Hardening("-mbranch-protection=pac-ret", require_if(r"^(push.*lr|str lr, \[sp)", "^pac"))],
    ],
    "riscv32-linux-gnu": [[_CANARY]],
}
