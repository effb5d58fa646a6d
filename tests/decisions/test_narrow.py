"""Narrowed tables give the values that plain clang's give, and a table is left alone unless every use is understood."""

import re
import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    SiteMatchPolicy,
    compile_with_clang,
    compile_with_policy,
    create_constant_model,
    get_output,
    get_target_flags,
    get_total_size,
    link_and_run,
    optimise_source,
    run_launcher,
    run_process,
    write_file,
)
from lto_links import compile_inputs, get_forcing_options, link_plain, link_with_launcher

VALUES = "{" + ", ".join(str(index * 37 % 101) for index in range(40)) + "}"
TABLE = f"static const int table[40] = {VALUES};\n"
READ = "int read(int i) { return table[i]; }\n"
THUMB_FLAGS = ["-Oz", "-mcpu=cortex-m4", "-fdata-sections", *get_target_flags("thumbv7em-none-eabi")]
TWO_TABLES = (
    f"{TABLE}static const int other[40] = {{1, 2}};\nint read(int i, int j) {{ return (j ? table : other)[i]; }}"
)


def narrow_source(text, flags=("-Oz",), **keywords):
    return optimise_source(text, SiteMatchPolicy(), "narrow", flags=flags, **keywords)


def get_table_type(text, flags=("-Oz",)):
    return re.search(r"@table = .*?constant (\[\d+ x \{.*?\}\])", narrow_source(text, flags).text)[1]


@pytest.mark.parametrize(
    ("element_type", "values", "expected"),
    [
        ("int", "0, 255", "[200 x { i8 }]"),
        ("int", "0, 255, 256", "[200 x { i16 }]"),
        ("int", "-128, 127, 1", "[200 x { i8 }]"),
        ("int", "-129, 127", "[200 x { i16 }]"),
        ("long", "[0 ... 198] = 1000000, 1000101", "[200 x { i8 }]"),
        ("double", "1.5, 3.0, 1e6", "[200 x { i32 }]"),
        ("char", "1, 0, 1", "[25 x { i8 }]"),
        ("char", "15, 0, 1", "[100 x { i8 }]"),
        ("char *", '"one", "two"', "[200 x { i32 }]"),
    ],
)
def test_elements_get_the_fewest_bits(element_type, values, expected):
    text = f"static {element_type} const table[200] = {{{values}}}; {element_type} read(int i) {{ return table[i]; }}"
    assert get_table_type(text) == expected


def test_records_lose_their_padding_and_the_fields_that_are_never_loaded():
    text = """static const struct { char a; double unread; int b; long c; } table[] = {
        {1, 0.1, 300, 5}, {2, 0.2, 7, 90}, {100, 0.3, 1, 6}, {4, 0.4, 0, 7}, {9, 0.5, 2, 33}};
    long read(int i) { return table[i].a * table[i].b + table[i].c; }"""
    assert get_table_type(text) == "[5 x { i16, i8, i8 }]"


def test_byte_offset_is_a_multiple_of_the_alignment_of_its_load():
    text = TABLE + "int read(int *first, int *last) { return table[last - first]; }"
    main = 'int printf(const char *, ...), read(int *, int *), a[9]; int main(void) { printf("%d", read(a, a + 2)); }'
    result = compile_with_policy(write_file("x.c", text), SiteMatchPolicy(), "narrow")
    Path("x.o").write_bytes(result.data)
    assert result.yeses
    assert link_and_run("-w", write_file("main.c", main), "x.o") == "74"


def test_bits_are_packed_only_at_oz():
    assert get_table_type("static const int table[64] = {1, 0, 1};" + READ, ["-Os"]) == "[64 x { i8 }]"
    assert not narrow_source(TABLE + READ, ["-O2"]).yeses


DECLINED_SOURCES = {
    "external": TABLE.removeprefix("static") + READ,
    "written": TABLE.replace("const", "") + READ + "void write(int i) { table[i] = 1000; }",
    "thread-local": TABLE.replace("const", "__thread const") + READ,
    "section": f'__attribute__((section(".tables"))) {TABLE}{READ}',
    "section pragma": f'#pragma clang section rodata=".tables"\n{TABLE}{READ}',
    "used": f"__attribute__((used)) {TABLE}{READ}",
    "aligned": f"__attribute__((aligned(64))) {TABLE}{READ}",
    "alias": TABLE + READ + 'extern const int other[40] __attribute__((alias("table")));',
    "volatile": TABLE + "int read(int i) { return ((const volatile int *)table)[i]; }",
    "atomic": TABLE + "int read(int i) { return __atomic_load_n(&table[i], __ATOMIC_RELAXED); }",
    "bytes": TABLE + READ + "int read_byte(int i) { return ((const char *)table)[i]; }",
    "other type": TABLE + READ + "float read_float(int i) { return ((const float *)table)[i]; }",
    "returned": TABLE + READ + "const int *find(int i) { return &table[i]; }",
    "stored": TABLE + READ + "const int *pointer = table + 1;",
    "passed": TABLE + READ + "void use(const int *); void f(void) { use(table); }",
    "assembly": TABLE + READ + 'void f(void) { __asm__ volatile("" : : "r"(table)); }',
    "named in assembly": TABLE + READ + 'void f(void) { __asm__ volatile("movl $table, %%eax" : : : "eax"); }',
    "named in file-scope assembly": TABLE + READ + '__asm__("get_second: movl table+4(%rip), %eax; ret");',
    "converted": TABLE + READ + "long f(void) { return (long)table; }",
    "mixed": TABLE + "int read(int i, const int *p) { return (p ? p : table)[i]; }",
    "compared": TABLE + READ + "int f(const int *p) { return p == table; }",
    "callback": TABLE + "static int get(const int *p, int i) { return p[i]; } void *callback = get;"
    "int read(int i) { return get(table, i); }",
    "variadic": TABLE + READ + "static int get(int i, ...) { __builtin_va_list list; __builtin_va_start(list, i);"
    "return __builtin_va_arg(list, int *)[i]; } int f(int i) { return get(i, table); }",
    "by value": f"typedef struct {{ int v[40]; }} row; static const row table = {{{VALUES}}};"
    "static int get(row r, int i) { r.v[i / 2]++; return r.v[i]; } int read(int i) { return get(table, i); }",
    "placed reader": TABLE + READ + '__attribute__((section(".ram"))) int f(int i) { return table[i]; }',
    "constant-time reader": TABLE + "int read(int i, int j) { return table[i] & -(i == j); }",
}


@pytest.mark.parametrize("name", DECLINED_SOURCES)
def test_table_is_declined(name):
    assert not narrow_source(DECLINED_SOURCES[name]).yeses


def test_table_is_declined_where_null_is_a_valid_address():
    text = TABLE + "int read(int i, int j) { return (j ? table : 0)[i] + (j ? table : 0)[j]; }"
    text += "static const int *find(int j) { return j ? table : 0; } int f(int i) { return find(i)[i + 1]; }"
    assert narrow_source(text).yeses
    assert not narrow_source(text, ["-Oz", "-fno-delete-null-pointer-checks"]).yeses


OUT_OF_BOUNDS_SOURCES = {
    "ordered": "int f(int n) { int s = 0; for (const int *p = table + n; p >= table; p -= 3) s += *p; return s; }",
    "compared with null": """static __attribute__((noinline)) int get(const int *p, int i) { return p ? p[i] : -1; }
        static __attribute__((noinline)) const int *find(int i) { return table + i; }
        int f(int n) { return get(find(n - 7), n) + get(0, n); }""",
    "discarded load": """static const char bits[999] = {1, 0, 1}; volatile char sink;
        int f(int n) { sink = bits[-n]; return bits[n / 3]; }""",
}


@pytest.mark.parametrize("name", OUT_OF_BOUNDS_SOURCES)
def test_pointer_outside_its_array_behaves_as_under_plain_clang(name):
    source, flags = write_file("x.c", TABLE + OUT_OF_BOUNDS_SOURCES[name]), ["-Oz", "-fno-pic"]
    main = write_file("main.c", 'int printf(const char *, ...), f(int); int main(void) { printf("%d", f(6)); }')
    result = compile_with_policy(source, SiteMatchPolicy(), "narrow", flags)
    Path("x.o").write_bytes(result.data)
    assert result.yeses
    assert link_and_run("-no-pie", main, "x.o") == link_and_run(*flags, "-no-pie", main, source)


@pytest.mark.parametrize(("index", "is_narrowed"), [(3, True), (4, False)])
def test_pointer_to_the_end_of_an_array_does_not_become_null(index, is_narrowed):
    text = f"""static const int row[4] = {{1, 2, 3, 4}}, *const table[16] = {{row, 0, row + {index}}};
    const int *read(int i) {{ return table[i]; }}"""
    main = 'int printf(const char *, ...), *read(int); int main(void) { printf("%d", read(2) == read(1)); }'
    result = compile_with_policy(write_file("x.c", text), SiteMatchPolicy(), "narrow", ["-Oz", "-fno-pic"])
    Path("x.o").write_bytes(result.data)
    assert link_and_run("-w", "-no-pie", write_file("main.c", main), "x.o") == "0"
    assert bool(result.yeses) == is_narrowed


def test_record_size_needs_no_multiplication_routine():
    rows = ", ".join("{" + ", ".join(str((row * 37 + n) % 101) for n in range(11)) + "}" for row in range(20))
    terms = " + ".join(f"table[i][{n}]" for n in range(11))
    text = f"static const int table[][16] = {{{rows}}}; int read(int i) {{ return {terms}; }}"
    flags = ["-Oz", *get_target_flags("riscv32-unknown-elf")]
    assert narrow_source(text, [*flags, "-march=rv32im"]).yeses
    result = compile_with_policy(write_file("x.c", text), SiteMatchPolicy(), "narrow", [*flags, "-march=rv32i"])
    Path("x.o").write_bytes(result.data)
    assert not get_output("llvm-nm", "-u", "x.o")


def test_tables_are_joined_only_with_an_operating_system():
    assert len(narrow_source(TWO_TABLES).yeses) == 1
    assert not narrow_source(TWO_TABLES, THUMB_FLAGS).yeses


@pytest.mark.parametrize("flags", [["-mcmodel=large"], get_target_flags("aarch64-none-elf")])
def test_pointers_stay_whole_where_their_targets_may_be_far(flags):
    text = 'static const char *const table[9] = {"one", "two"}; const char *read(int i) { return table[i]; }'
    assert narrow_source(text).yeses
    assert not narrow_source(text, ["-Oz", *flags]).yeses


def test_table_keeps_its_section_name_on_bare_metal():
    source = write_file("x.c", "static const int table[16] = {100, 7, 33};" + READ)
    Path("x.o").write_bytes(compile_with_policy(source, SiteMatchPolicy(), "narrow", THUMB_FLAGS).data)
    assert re.findall(r"(\.rodata\S*) +(\d+)", get_output("llvm-size", "-A", "x.o")) == [(".rodata.table", "17")]


def test_index_may_have_high_bits_that_the_stride_discards():
    ir = f"""@table = internal constant [40 x i32] [{", ".join(f"i32 {index * 3}" for index in range(40))}]
    define i32 @read(i64 %i) minsize optsize {{
      %address = getelementptr i32, ptr @table, i64 %i
      %value = load i32, ptr %address
      ret i32 %value
    }}"""
    result = compile_with_policy(write_file("x.ll", ir), SiteMatchPolicy(), "narrow")
    Path("x.o").write_bytes(result.data)
    main = 'int printf(const char *, ...), read(long); int main(void) { printf("%d", read(7 + (1l << 62))); }'
    assert result.yeses
    assert link_and_run("-w", write_file("main.c", main), "x.o") == "21"


def test_debug_information_does_not_describe_the_narrowed_table_or_change_the_code():
    source = write_file(
        "x.c", TABLE + "int sum(int n) { int s = 0; for (const int *p = table; n--;) s += *p++; return s; }"
    )
    listings = []
    for flags in (["-Oz"], ["-Oz", "-g"]):
        result = compile_with_policy(source, SiteMatchPolicy(), "narrow", flags)
        Path("x.o").write_bytes(result.data)
        listings.append(get_output("llvm-objdump", "-d", "x.o"))
    assert result.yeses
    assert listings[0] == listings[1]
    assert "DW_AT_location" not in get_output("llvm-dwarfdump", "--name=table", "--name=p", "x.o")


@pytest.mark.slow
def test_link_narrows_a_table_of_another_file_that_is_loaded_as_vectors():
    rows = ", ".join(f"{{{index}, {-index}, {index * 3}, 7}}" for index in range(50))
    inputs = compile_inputs(
        "-flto",
        data=f"const int table[][4] = {{{rows}}};",
        main="""typedef int row __attribute__((vector_size(16), aligned(4), may_alias));
        extern const row table[];
        volatile int count = 50;
        int main(void) {
            row sum = {0};
            for (int i = 0; i < count; i++) sum = sum * 3 + table[i];
            printf("%d %d %d %d", sum[0], sum[1], sum[2], sum[3]);
        }""",
    )
    plain, ours = link_plain(*inputs), link_with_launcher(get_forcing_options("narrow"), *inputs)
    assert get_output(f"./{ours}") == get_output(f"./{plain}")
    assert get_total_size(ours) < get_total_size(plain) - 400


@pytest.mark.slow
def test_search_measures_the_gain_and_replays_it():
    source = write_file("x.c", TABLE + READ)
    run = hx.search(source, "run", decisions="narrow", jobs=1)
    compile_with_clang("-Oz", source)
    run_launcher(["--replay", "run"], "-Oz", source)
    assert get_total_size("clang.o") - get_total_size("ours.o") == run.branch_points["gain"].max() >= 110


@pytest.mark.parametrize("flags", [["-Oz"], ["-Os"], THUMB_FLAGS, ["-Oz", *get_target_flags("aarch64-linux-gnu")]])
def test_shipped_model_narrows_a_table(flags):
    source = write_file("x.c", TABLE + READ)
    compile_with_clang(*flags, source)
    run_launcher([], *flags, source)
    assert get_total_size("ours.o") <= get_total_size("clang.o") - 110


BIG_ENDIAN_PROGRAM = """typedef int pair __attribute__((vector_size(8), aligned(4), may_alias));
static const int pairs[40] = {1, -300, 7, 9000, 2, 5};
static const struct { short a; double b; long c; } records[9] = {{1, 0.5, 70000}, {2, -3.0, 5}, {-9, 8.0, 66}};
static const char flags[99] = {1, 0, 3, 2, 0, 1, 1};
volatile int count = 7;
void _start(void) {
    unsigned hash = 0;
    for (int i = 0; i < count; i++) {
        pair lanes = *(const pair *)&pairs[i];
        hash = (hash * 7 + lanes[0] * 3 + lanes[1]) * 5 + records[i].a * records[i].c + (int)(2 * records[i].b);
        hash = hash * 11 + flags[i];
    }
    register long status __asm__("x0") = hash % 251, number __asm__("x8") = 93;
    __asm__ volatile("svc 0" : : "r"(status), "r"(number));
}"""


@pytest.mark.skipif(not shutil.which("qemu-aarch64_be"), reason="needs qemu-user")
def test_values_do_not_depend_on_the_byte_order():
    source, flags = write_file("x.c", BIG_ENDIAN_PROGRAM), ["-Oz", *get_target_flags("aarch64_be-linux-gnu")]
    result, statuses = compile_with_policy(source, SiteMatchPolicy(), "narrow", flags), []
    for data in (result.data, compile_with_clang(*flags, source)):
        Path("x.o").write_bytes(data)
        get_output("ld.lld", "x.o", "-o", "x.exe")
        statuses.append(run_process("qemu-aarch64_be", "x.exe").returncode)
    assert len(result.yeses) == 3
    assert statuses[0] == statuses[1] > 0


@pytest.mark.slow
def test_slices_are_exact_beside_a_table_of_distances():
    functions = "".join(f"static int f{n}(int a) {{ while (a--) note(a * {n} + 1); return {n}; }}\n" for n in range(9))
    table = f"static int (*const table[])(int) = {{{', '.join(f'f{n}' for n in range(9))}}};\n"
    caller = "int call(int i) { for (int j = 0; j < 9; j++) note(j); return table[i](i) + 1; }"
    source, start = write_file("x.c", f"void note(int);\n{functions}{table}{caller}"), create_constant_model("narrow")
    runs = [
        hx.search(source, decisions="narrow,rotate", strategy="each", start=start, exact=is_exact, jobs=1)
        for is_exact in (False, True)
    ]
    sliced, exact = (run.branch_points.set_index("kind") for run in runs)
    assert sliced.loc["rotate", "method"] == "slice"
    assert sliced["gain"].to_dict() == exact["gain"].to_dict()
