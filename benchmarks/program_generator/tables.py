"""Constant tables with random fields and values, and functions that read every element of them in various ways."""

from random import Random

_INTEGER_TYPES = {"unsigned char": 8, "signed char": 8, "short": 16, "u32": 32, "int": 32, "u64": 64, "long long": 64}
_FIELD_TYPES = (*_INTEGER_TYPES, "u32", "int", "float", "double", "const char *", "table_callback")
_REALS = ("0.0", "-0.0", "1.0", "-2.5", "1024.0", "0.75", "__builtin_inf()")
_UNUSUAL_REALS = ("0.1", "1e-40", '__builtin_nan("5")')
TABLE_DECLARATIONS = """\
typedef u32 (*table_callback)(u32, u32);
static u32 table_callback_0(u32 a, u32 b) { return a * 7 + b; }
static u32 table_callback_1(u32 a, u32 b) { record(a); return b; }
static const char table_text[] = "a named text";
static u32 hide_value(u32 value) { volatile u32 copy = value; return copy; }
static void record_bytes(const void *data, u32 size) { while (size--) record(((const unsigned char *)data)[size]); }
"""
# `@` stands for the prefix of the names, `#` for the number of records, and `READ(r)` reads fields of the record `r`.
_READERS = (
    "for (u32 i = 0; i < hide_value(#); i++) READ(@_a[i])",
    "for (u32 i = 0; i < hide_value(#); i++) READ(@_a[# - 1 - i]) READ(@_a[3])",
    "for (int i = 300; i < (int)hide_value(300 + #); i++) READ(@_a[i - 300])",
    "for (u32 i = 1; i < hide_value(#); i++) { const @_t *p = &@_a[i]; READ(p[-1]) READ(*p) }",
    "for (const @_t *p = @_a + hide_value(0); p != @_a + #; p++) READ(*p)",
    "for (const @_t *p = @_a + hide_value(#); p > @_a;) { p--; READ(*p) }",
    "for (u32 i = 0; i < hide_value(2 * #); i++) READ((i & 1 ? @_a : @_b)[i / 2])",
    "@_visit(@_a, hide_value(#)); @_visit(@_a + 2, 3);",
    "@_visit(@_a, hide_value(#)); @_visit(@_b + 1, # - 1);",
    "for (u32 i = 0; i < hide_value(# + 2); i++) { const @_t *p = @_find(i); if (p) READ(*p) else record(i); }",
    # In the rest, the address escapes or is observed.
    "@_t copy[2] = {@_b[hide_value(1)], @_b[2]}; @_visit(copy, 2); @_visit(@_a, hide_value(#));",
    "const @_t *volatile p = @_a; for (u32 i = 0; i < hide_value(#); i++) { READ(p[i]) READ(@_a[i]) }",
    "for (u32 i = 0; i < hide_value(#); i++) { READ(@_a[i]) record((const char *)@_find(i) - (const char *)@_a); }",
)


def write_tables(random: Random, prefix: str) -> tuple[str, str]:
    """Return the definitions of two tables and their readers, and a statement that reads them."""
    count = random.choice((5, 8, 17, 40, 64))
    field_types = random.choices(_FIELD_TYPES, k=random.choice((1, 1, 2, 3, 5)))
    if is_matrix := random.random() < 0.2:
        field_types = field_types[:1] * random.choice((3, 4))
    columns = [_write_values(random, field_type, 2 * count) for field_type in field_types]
    rows = [f"{{{', '.join(row)}}}" for row in zip(*columns, strict=True)]
    if is_matrix:
        members = f"{field_types[0]} row[{len(field_types)}];"
        reads = f"for (u32 j = 0; j < hide_value({len(field_types)}); j++) {_write_read(field_types[0], '(r).row[j]')}"
    else:
        members = " ".join(f"{field_type} f{index};" for index, field_type in enumerate(field_types))
        indexes = random.sample(range(len(field_types)), random.randint(1, len(field_types)))
        reads = " ".join(_write_read(field_types[index], f"(r).f{index}") for index in indexes)
    text = (
        f"typedef struct {random.choice(('', '', '', '__attribute__((packed))'))} {{ {members} }} @_t;\n"
        f"static const @_t @_a[#] = {{{', '.join(rows[:count])}}};\n"
        f"static const @_t @_b[#] = {{{', '.join(rows[count : random.choice((count + 1, 2 * count))])}}};\n"
        "__attribute__((noinline)) static void @_visit(const @_t *p, u32 n) { while (n--) { READ(*p) p++; } }\n"
        "__attribute__((noinline)) static const @_t *@_find(u32 i) { return i < # ? &@_a[i] : 0; }\n"
        f"__attribute__((noinline)) void @_test(void) {{ {random.choice(_READERS)} }}\n"
    )
    definitions = text.replace("@", prefix).replace("#", str(count))
    return f"#define READ(r) {{ {reads} }}\n{definitions}#undef READ\n", f"{prefix}_test();"


def _write_values(random: Random, field_type: str, count: int) -> list[str]:
    if bit_width := _INTEGER_TYPES.get(field_type):
        span, shift = 1 << random.choice((0, 1, 2, 4, 7, 8, 9, 15, 16, 17, 32)), random.choice((0, 0, 0, 3, 24))
        minimum = random.choice((0, 0, -span // 2, -span // 2 - 1, 1, random.getrandbits(bit_width)))
        numbers = (minimum + (random.choice((0, span - 1, random.randrange(span))) << shift) for _ in range(count))
        return [f"({field_type}){number % (1 << bit_width)}ull" for number in numbers]
    if field_type in ("float", "double"):
        return [
            f"({field_type}){real}" for real in random.choices(_REALS + _choose_extra(random, _UNUSUAL_REALS), k=count)
        ]
    if field_type == "table_callback":
        values = ("table_callback_0", "table_callback_1", *_choose_extra(random, ("0", "0", "external_0")))
    else:
        values = ('"one"', '"another"', '""', "table_text", "table_text + 2", *_choose_extra(random, ("0",)))
    return random.choices(values, k=count)


def _choose_extra(random: Random, values: tuple[str, ...]) -> tuple[str, ...]:
    return (random.choice(values),) if random.random() < 0.5 else ()


def _write_read(field_type: str, field: str) -> str:
    if field_type == "table_callback":
        return f"if ({field}) record({field}(3, 4) + ({field} == table_callback_1));"
    if field_type == "const char *":
        return f"if ({field}) {{ record_text({field}); record({field} == table_text); }}"
    return f"{{ {field_type} value = {field}; record_bytes(&value, sizeof value); }}"
