"""An LTO link through the launcher means what the plain link means."""

import re
import shutil
from pathlib import Path

import pytest

from harness import assert_error_line, get_output, get_target_flags, run_heuristics, run_process, write_file
from lto_links import (
    LTO_FLAGS,
    WORK,
    compile_inputs,
    create_archive,
    get_forcing_options,
    link_both,
    link_plain,
    link_with_launcher,
    read_symbols,
    run_both,
)

pytestmark = pytest.mark.slow
MAIN = 'int main(void) { printf("%d\\n", work()); }\n'


def define_constructor(name, definitions=""):
    return f'__attribute__((constructor)) static void announce(void) {{ printf("{name} "); }}\n{definitions}'


@pytest.mark.parametrize("lto_flag", ["-flto", "-flto=thin"])
def test_archives_give_the_same_members_and_constructor_order(lto_flag):
    main = define_constructor("main", "int used(void), folded(void), native(void); int never(void);\n") + (
        'int main(void) { if (never()) folded(); printf("%d\\n", work() + used() + native()); }'
    )
    compile_inputs(
        lto_flag,
        main=main,
        work=WORK + "int never(void) { return 0; }",
        used=define_constructor("used", "int used(void) { return 1; }"),
        unused=define_constructor("unused", "int unused(void) { return 2; }"),
        forced=define_constructor("forced", "int forced(void) { return 3; }"),
        whole=define_constructor("whole"),
    )
    compile_inputs(
        folded=define_constructor("folded", "int folded(void) { return 4; }"),
        native=define_constructor("native", "int native(void) { return 5; }"),
        idle=define_constructor("idle", "int idle(void) { return 6; }"),
        whole_native=define_constructor("whole_native"),
    )
    create_archive("libbitcode.a", "unused.o", "work.o", "forced.o")
    create_archive("libnative.a", "idle.o", "folded.o")
    create_archive("libmixed.a", "native.o", "used.o")
    create_archive("libwhole.a", "whole.o", "whole_native.o")
    whole = "-Wl,--whole-archive,libwhole.a,--no-whole-archive"
    output = run_both(lto_flag, "main.o", "-L.", "-lbitcode", "libnative.a", "-lmixed", whole, "-u", "forced")
    assert sorted(output.split()[:-1]) == ["folded", "forced", "main", "native", "used", "whole", "whole_native"]


def test_weak_definitions_prevail_as_in_the_plain_link():
    weak = "__attribute__((weak)) "
    uses = "int one(void), two(void), three(void); int use(void) { return one() * 100 + two() * 10 + three(); }"
    compile_inputs(
        "-flto",
        main=f'int use(void); {weak}int missing(void); int main(void) {{ work(); printf("%d %d", use(), !missing); }}',
        work=WORK
        + f"{weak}int one(void) {{ return 1; }} {weak}int two(void) {{ return 1; }} int three() {{ return 1; }}",
    )
    compile_inputs(
        native=f"int one(void) {{ return 2; }} {weak}int two() {{ return 2; }} {weak}int three() {{ return 2; }}"
    )
    compile_inputs(uses=uses)
    assert run_both("main.o", "work.o", "native.o", "uses.o") == "211 1"


def test_wrap_and_defsym_redirect_calls():
    inputs = compile_inputs(
        "-flto",
        main='int value(void), alias(void); int main(void) { work(); printf("%d %d", value(), alias()); }',
        work=WORK + "int value(void) { return 1; } int target(void) { return 30; }",
        wrapper="int __real_value(void); int __wrap_value(void) { return __real_value() + 100; }",
    )
    assert run_both(*inputs, "-Wl,--wrap=value,--defsym=alias=target") == "101 30"


@pytest.mark.parametrize("lto_flag", ["-flto", "-flto=thin"])
def test_shared_library_exports_the_same_versioned_symbols(lto_flag):
    versions = (
        'int old(void) { return 1; } __asm__(".symver old, get@V1");\n'
        'int new(void) { return work(); } __asm__(".symver new, get@@V2");\n'
        "int hook(void) { return 1; } int call_hook(void) { return hook(); }"
    )
    inputs = compile_inputs(lto_flag, "-fPIC", "-fsemantic-interposition", work=WORK, versions=versions)
    script = write_file("exports.map", "V1 { global: get; hook; call_hook; local: *; }; V2 { global: get; } V1;")
    libraries = link_both("-shared", *inputs, f"-Wl,--version-script={script}")
    plain, ours = (re.sub(r"(?m)^\w* +", "", get_output("llvm-nm", "-D", name)) for name in libraries)
    assert ours == plain and "get@V1" in ours
    host = 'int get(), call_hook(); int hook() { return 2; } int main(void) { printf("%d %d", get(), call_hook()); }'
    compile_inputs(host=host)
    for name in libraries:
        get_output("clang", "host.o", f"./{name}", "-o", f"{name}.exe")
    assert get_output("./ours.exe") == get_output("./plain.exe") == "37 2"


def test_library_calls_that_code_generation_adds_extract_their_members():
    main = 'volatile unsigned __int128 a = 100, b = 7; int main(void) { work(); printf("%d", (int)(a / b % 1000)); }'
    inputs = compile_inputs("-flto", main=main, work=WORK)
    wide = "unsigned __int128"
    compile_inputs("-flto", divide=f"{wide} __udivti3({wide} a, {wide} b) {{ return 42; }}")
    compile_inputs(modulo=define_constructor("modulo", f"{wide} __umodti3({wide} a, {wide} b) {{ return a + 1; }}"))
    assert run_both(*inputs, create_archive("libruntime.a", "divide.o", "modulo.o"), "-static-libgcc") == "modulo 43"


ALLOCATE = """void *malloc(unsigned long), *memset(void *, int, unsigned long); extern volatile int sink;
static char *allocate(unsigned long size) {
    for (int i = 0; i < sink; i++) { sink = sink ^ 3; sink = sink * 5 + i; sink = sink / 3; sink = sink - 7; }
    sink = 1; sink = sink + 2; sink = sink * sink; sink = 0;
    return malloc(size);
}
char *volatile first, *volatile second;
"""


def test_library_call_that_inlining_adds_is_accepted():
    main = "int main(void) { int n = sink + 99; first = memset(allocate(n), 0, n); second = allocate(work()); }"
    plain, ours = link_both(*compile_inputs("-flto", main=ALLOCATE + main, work=WORK))
    assert "calloc" in get_output("llvm-nm", ours) and "calloc" not in get_output("llvm-nm", plain)


def test_fat_objects_are_optimised():
    run_both("-ffat-lto-objects", *compile_inputs("-flto", "-ffat-lto-objects", main=MAIN, work=WORK))


def test_full_and_thin_inputs_are_optimised_together():
    helper = '__attribute__((noinline)) static int helper(void) {{ return printf("{}"); }}\n'
    compile_inputs("-flto", main=helper.format("a") + "int other(); int main() { helper(); other(); helper(); }")
    compile_inputs("-flto=thin", work=WORK, other=helper.format("b") + "int other() { helper(); return work(); }")
    assert run_both("main.o", "work.o", "other.o", "-Wl,--thinlto-cache-dir=cache") == "aba"


def test_file_scope_assembly_is_linked_once():
    assembly = '__asm__(".text; .globl five; five: call four; inc %eax; ret");\n'
    main = (
        '__attribute__((used)) static int four(void) { return 4; } int five(void); int main() { printf("%d", five()); }'
    )
    assert run_both(*compile_inputs("-flto", main=assembly + main, work=WORK), "-u", "work") == "5"


def test_response_files_reports_and_debug_information():
    Path("my objects").mkdir()
    for name in compile_inputs("-flto", "-g", main=MAIN, work=WORK):
        Path(name).rename(f"my objects/{name}")
    write_file("driver.rsp", '"my objects/main.o" -Wl,@linker.rsp')
    write_file("linker.rsp", '"my objects/work.o" -Map link.map --dependency-file=link.d')
    link_plain("-g", "@driver.rsp", output="ours")
    expected_inputs = set(Path("link.d").read_text().split())
    run_both("-g", "@driver.rsp")
    assert set(Path("link.d").read_text().split()) == expected_inputs | {"forcing.json", "forcing.json:"}
    link_map = Path("link.map").read_text()
    assert " ours.lto.o:(.text.main)" in link_map and "mix" not in link_map and "heuristics-" not in link_map
    get_output("llvm-dwarfdump", "--verify", "ours")
    address = re.search(r"(\w+) T main", get_output("llvm-nm", "ours"))[1]
    assert "main.c:2" in get_output("llvm-symbolizer", "--obj=ours", f"0x{address}")


@pytest.mark.parametrize("lto_flag", ["-flto", "-flto=thin"])
def test_control_flow_protection_note_is_kept(lto_flag):
    flags = [*get_target_flags("aarch64-none-elf"), "-mbranch-protection=standard", lto_flag]
    start = (
        '__asm__(".text; nop"); void _start(void) { work(); }' if lto_flag == "-flto" else "int _start() { work(); }"
    )
    images = link_both(*flags, "-nostdlib", *compile_inputs(*flags, start=start, work=WORK), target="aarch64")
    assert all("BTI, PAC" in get_output("llvm-readelf", "-n", name) for name in images)


def test_cxx_exceptions_and_whole_program_vtables():
    source = """extern "C" int printf(const char *, ...), work();
    struct Base { virtual int get() = 0; };
    struct Thrower : Base { int get() override { throw work(); } };
    Base *volatile object = new Thrower;
    int main() { try { object->get(); } catch (int value) { printf("%d", value); } }"""
    flags = ["-Oz", "-flto", "-fwhole-program-vtables", "-fvisibility=hidden"]
    get_output("clang++", *flags, "-c", write_file("main.cpp", source))
    assert run_both("--driver-mode=g++", "main.o", *compile_inputs("-flto", work=WORK)) == "37"


FIRMWARE_SCRIPT = """\
ENTRY(_start)
INPUT(work.o)
SECTIONS {
  . = 0x10000;
  .table : { table_start = .; KEEP(*(.table)) }
  .ram_code : { *(.text.ram_*) }
  .text : { *(.text .text.*) }
  . = ALIGN(0x1000);
  .data : { *(.data .data.* .bss .bss.*) }
}
"""
SIMILAR_FUNCTION = """__attribute__((noinline)) int {name}(int a) {{
    for (int i = 0; i < (a & 7); i++) {{ sink = sink ^ {mask}; sink = sink + a; sink = sink ^ 5; sink = sink * a + 9; }}
    return sink + a / sink;
}}
"""
FIRMWARE_START = """\
extern int (*const table_start[])(void);
static int from_table(void) { return 3; }
__attribute__((used, section(".table"))) static int (*const entry)(void) = from_table;
void _start(void) {
    int sum = work() + table_start[0]() + ram_one(sink) + ram_two(sink) + flash_one(sink) + flash_two(sink);
    register int status __asm__("r0") = sum & 127, number __asm__("r7") = 1;
    __asm__ volatile("svc 0" : : "r"(status), "r"(number));
}
"""


@pytest.mark.skipif(not shutil.which("qemu-arm"), reason="needs qemu-user")
def test_bare_metal_image_follows_its_script_and_shares_code_within_one_section():
    names = ("ram_one", "ram_two", "flash_one", "flash_two")
    functions = "".join(SIMILAR_FUNCTION.format(name=name, mask=index + 8) for index, name in enumerate(names))
    flags = [*get_target_flags("thumbv7m-none-eabi"), "-mcpu=cortex-m3", "-fomit-frame-pointer", "-mno-outline"]
    compile_inputs("-flto", *flags, start=f"extern volatile int sink;\n{functions}{FIRMWARE_START}", work=WORK)
    arguments = [*flags, "-nostdlib", "start.o", "-T", write_file("link.ld", FIRMWARE_SCRIPT), "-Wl,--gc-sections"]
    plain, ours = link_both(*arguments, target="thumb")
    assert run_process("qemu-arm", ours).returncode == run_process("qemu-arm", plain).returncode > 0
    arguments.remove("-mno-outline")
    link_with_launcher(get_forcing_options("merge", target="thumb"), *arguments)
    symbols = read_symbols(ours)
    assert {section for name, section in symbols.items() if name.startswith("merged.")} == {".text"}
    assert symbols["ram_one"] == symbols["ram_two"] == ".ram_code"
    assert "merged." not in get_output("llvm-objdump", "-d", "--section=.ram_code", ours)
    assert run_process("qemu-arm", ours).returncode == run_process("qemu-arm", plain).returncode


@pytest.mark.parametrize(("lto_flags", "archive_flags"), [("-flto", "rcsT"), ("-flto=thin -fsplit-lto-unit", "rcs")])
def test_globals_with_the_attribute_used_survive(lto_flags, archive_flags):
    source = """extern "C" { __attribute__((used)) static int counter asm("counter"); void count() { counter++; } }
    struct Base { virtual int get(); };
    int Base::get() { return 1; }"""
    get_output("clang++", "-Oz", *lto_flags.split(), "-c", write_file("used.cpp", source), "-fno-rtti")
    get_output("llvm-ar", archive_flags, "libused.a", "used.o")
    inputs = compile_inputs(*lto_flags.split(), main="void count(); int main() { count(); return work(); }", work=WORK)
    assert all("counter" in read_symbols(name) for name in link_both(*inputs, "libused.a"))


def test_wrapped_library_function_is_not_exchanged_for_another():
    main = """void *calloc(unsigned long, unsigned long); extern volatile int count;
    int main(void) { int n = sink + 99; first = memset(allocate(n), 0, n); second = allocate(work());
        second = calloc(n, 1); printf("%d", count); }"""
    wrapper = """volatile int count; void *__real_malloc(long);
    void *__wrap_malloc(long size) { count++; return __real_malloc(size); }"""
    inputs = compile_inputs("-flto", main=ALLOCATE + main, work=WORK, wrapper=wrapper)
    assert run_both(*inputs, "-Wl,--wrap=malloc") == "2"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('__asm__(".text; getpid: ret"); int getpid(void);', "int getpid(void);"),
        ('__asm__(".symver getpid, getpid@GLIBC_2.2.5"); int getpid(void);', "int getpid(void);"),
        (
            '__attribute__((naked, noinline)) static int jump(void) { __asm__("jmp getpid"); }\n#define getpid jump',
            "extern volatile int sink; __attribute__((noinline)) static int getpid(void) { return sink; }",
        ),
    ],
    ids=["local label", "version", "reference"],
)
def test_assembly_of_one_thin_module_does_not_capture_the_symbols_of_another(first, second):
    inputs = compile_inputs(
        "-flto=thin",
        first=first + "\nint other(void); int main(void) { return work() + getpid() + other(); }",
        second=second + "\n__attribute__((noinline)) int other(void) { return getpid(); }",
        work=WORK,
    )
    process = run_heuristics("cc", "--strict", *get_forcing_options(), "clang", *LTO_FLAGS, *inputs)
    assert "assembly code may refer to getpid" in assert_error_line(process)
