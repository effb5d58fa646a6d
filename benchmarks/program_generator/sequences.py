"""Hand-unrolled code: consecutive copies of a statement that differ in their constants."""

from random import Random

SEQUENCE_DECLARATIONS = "static u32 sequence_a[4], sequence_b[4], sequence_c[4];\n"
# `{i}` is an index, `{k}` and `{m}` are constants, and `{v}` is a variable's name.
_STATEMENTS = (
    "a = (a + p[{i}] * {k}u) * 31;",
    "a ^= p[{i}]; b += a; b = b << 5 | b >> 27;",
    "p[{i}] = p[{i}] * a + {k}u;",
    "p[{i}] = {k}u;",
    "record({k}u);",
    "record(p[{i}] ^ {k}u); record(a += {m}u);",
    "a = external_0(a, {k}u);",
    "b = external_1({k}u, a); a += b;",
    'record_text("text {k}");',
    "record({v}[a & 3]++ + {k}u);",
    "w = w * 77 + ({k}ull << 31) + {m}; record(w >> 32);",
    "((unsigned char *)p)[{i}] += (unsigned char)(a + {k}u);",
    "a = a * 3 + (p[{i}] < {k}u ? b : {m}u);",
    "a += p[{i}] / ({k}u | 1);",
    "a = (a + p[{i}]) * 5; volatile_0 = {k}u;",
    "{{ u32 t = a; a = b + p[{i}]; b = t ^ {k}u; }}",
    "record(a + {k}u); p = memory + (p[{i}] & 0);",
    "record((u32)((float)(a & 255) + (float)({k}u & 1023)));",
)


def write_sequences(random: Random, name: str) -> tuple[str, str]:
    """Return the definition of a function with two repetitions, and a statement that calls it."""
    body = _write_repetition(random) + random.choice(("", "record(a);\n", "if (a & 1) record(b);\n"))
    body += _write_repetition(random)
    if random.random() < 0.3:
        body = f"u32 count = (a & 1) + 1;\ndo {{\n{body}}} while (--count);\n"
    definition = (
        f"__attribute__((noinline)) u32 {name}(u32 a, u32 b, u32 *p) {{\n"
        f"u64 w = a; u32 early = 0;\n{body}return a + b + (u32)w + early;\n}}\n"
    )
    return definition, f"record({name}(memory[1], memory[2], memory));"


def _write_repetition(random: Random) -> str:
    statement, count = random.choice(_STATEMENTS), random.choice((3, 4, 7, 8, 12))
    indexes = random.choice((range(count), range(15, 15 - count, -1), random.choices(range(16), k=count)))
    names = random.choices(("sequence_a", "sequence_b", "sequence_c"), k=count)
    rows = zip(indexes, _choose_constants(random, count), _choose_constants(random, count), names, strict=True)
    lines = [statement.format(i=index, k=first, m=second, v=name) for index, first, second, name in rows]
    if random.random() < 0.25:  # The value of an iteration other than the last is used afterwards.
        lines.insert(random.randrange(count), "early = a;")
    return "\n".join(lines) + "\n"


def _choose_constants(random: Random, count: int) -> list[int]:
    start, increment = random.getrandbits(random.choice((3, 8, 32))), random.choice((0, 1, -3, 0x9E3779B9))
    progression = [(start + index * increment) % 2**32 for index in range(count)]
    bit_count = random.choice((7, 8, 16, 32))
    return random.choice((progression, [random.getrandbits(bit_count) for _ in range(count)]))
