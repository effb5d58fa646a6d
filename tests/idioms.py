"""Constant-time idioms, and a check of their machine code under valgrind."""

import shutil
from pathlib import Path

from harness import get_output

CASES = Path(__file__).parent / "cases/constant_time"
IDIOMS = {
    "negated_comparison": "return -(a == b) & c;",
    "decremented_bit": "return ((a & 1) - 1) & c;",
    "complemented_decrement": "return ~((a >> 31) - 1) & c;",
    "complement_plus_one": "return (~a + 1) & c;",
    "narrow_sign_bit": "unsigned char x = a; return (x >> 7) * c;",
    "arithmetic_shift": "return ((int)(a - b) >> 31) & c;",
    "conditional_mask": "unsigned mask = a < b ? ~0u : 0; return mask & c;",
    "narrow_conditional_mask": "unsigned char mask = a == b ? 0xFF : 0; return mask & c;",
    "narrow_multiplied_mask": "return (a == b) * 0xFF & c;",
    "conditional_bit": "unsigned bit = a == b ? 1 : 0; return bit * c;",
    "borrow": "return ((a - b) >> 8) & c;",
    "is_zero": "return 1 & ((a - 1) >> 8);",
    "is_nonzero": "return (a | -a) >> 31;",
    "negated_parameter": "unsigned long mask = -(long)a; return c & mask;",
    "masked_select": "unsigned inverse = ~a; return (b & a) | (c & inverse);",
    "masked_xor": "unsigned x = b ^ c; x &= a; return b ^ x;",
    "value_barrier": 'unsigned bit = a == b; __asm__("" : "+r"(bit)); return (bit - 1) & c;',
    "stored_mask": "*p = -(a == b); return 0;",
    "escaping_mask": "void use(unsigned *); unsigned mask = -(a == b); use(&mask); return 0;",
    "reused_variable": "unsigned n = a << 1; *p = n; n = b & 1; n |= c & 1; return n * a;",
    "comparison": "unsigned d = 0; while (c--) d |= p[c] ^ p[c + a]; return d == 0;",
}


def format_functions(bodies):
    """Return a C function for each name and body in `bodies`."""
    signature = "unsigned {}(unsigned a, unsigned b, unsigned c, unsigned *p) {{ {} }}\n"
    return "".join(signature.format(name, body) for name, body in bodies.items())


def count_memcheck_errors(data):
    Path("checked.o").write_bytes(data)
    valgrind_prefix = Path(shutil.which("valgrind")).parent.parent
    get_output("clang", "-idirafter", valgrind_prefix / "include", CASES / "main.c", "checked.o", "-o", "checked")
    counts = dict(map(str.split, get_output("valgrind", "-q", "./checked").splitlines()))
    assert counts.pop("branch") == "1"
    return {name: int(count) for name, count in counts.items()}
