"""At a link, back-end options apply to all functions but the excluded ones."""

import re
import shutil

import pytest

from harness import CASES, get_output, get_target_flags, run_process, write_file
from lto_links import WORK, compile_inputs, get_forcing_options, link_plain, link_with_launcher, read_symbols

pytestmark = pytest.mark.slow
SPILLING_FUNCTION = """{attributes} __attribute__((noinline)) int {name}(int a, int b) {{
    int c = sink, d = sink, e = sink, f = sink, g = sink, h = sink, i = sink;
    while (sink < a) {{ c += work() * d; if (c & 1) e ^= helper(f) + g; else h += i * b; sink = sink + 1; a -= 40; }}
    return c + d + e + f + g + h + i + "{name}"[a & 3] + total++;
}}
"""
PROGRAM = (
    "extern volatile int sink; static int total;\n"
    "__attribute__((noinline)) static int helper(int a) { return a * total + sink; }\n"
    + SPILLING_FUNCTION.format(attributes="static", name="excluded")
    + SPILLING_FUNCTION.format(attributes="static", name="ordinary")
    + """
__attribute__((section(".text.special"), noinline)) int jump(int a) {
    static void *const labels[] = {&&even, &&odd};
    goto *labels[a & 1];
    even: return helper(a);
    odd: sink = 1; goto *labels[sink - 1];
}
int jump_alias(int) __attribute__((weak, alias("jump")));
__attribute__((noinline)) static int twin_one(int a) { return a * sink + 77; }
__attribute__((noinline)) static int twin_two(int a) { return a * sink + 77; }
__attribute__((noinline)) static int twin_compared(int a) { return a * sink + 77; }
__attribute__((noinline)) static int twin_stored(int a) { return a * sink + 77; }
int (*volatile pointer)(int);
__attribute__((section(".text.special"), noinline)) void store_address(void) {
    pointer = twin_stored;
    pointer = twin_compared;
}
int compute(void) {
    store_address();
    int sum = excluded(sink + 90, sink) + ordinary(sink + 70, sink) + jump(sink) + jump_alias(sink + 1);
    return sum + twin_one(sink) + twin_two(sink) + pointer(sum);
}
"""
)


def disassemble(path, function):
    """Return the instructions of `function`, without addresses."""
    listing = get_output("llvm-objdump", f"--disassemble-symbols={function}", "--no-show-raw-insn", path)
    return [re.sub(r"-?0x\w+|\s*[#@] .*", "", line) for line in re.findall(r"(?m)^ +\w+:\s+(\w.*)", listing)]


def test_excluded_functions_keep_their_code_while_the_rest_gets_the_options():
    inputs = compile_inputs(
        "-flto", "-g", "-fcf-protection", main=PROGRAM + 'int main() { printf("%d", compute()); }', work=WORK
    )
    arguments = [*inputs, "-Wl,--gc-sections,--icf=safe", "-u", "jump_alias"]
    plain = link_plain(*arguments)
    ours = link_with_launcher([*get_forcing_options("regalloc"), "--exclude=excluded"], *arguments)
    assert get_output("./ours") == get_output("./plain")
    assert disassemble(ours, "excluded") == disassemble(plain, "excluded") != []
    assert disassemble(ours, "ordinary") != disassemble(plain, "ordinary")
    assert get_output("llvm-nm", "-jg", ours) == get_output("llvm-nm", "-jg", plain)
    addresses = {name: address for address, name in re.findall(r"(\w+) t (twin\w+)", get_output("llvm-nm", ours))}
    assert addresses["twin_one"] == addresses["twin_two"] != addresses["twin_compared"] != addresses["twin_stored"]
    assert disassemble(ours, "twin_compared")[0] == "endbr64"  # Only an excluded function takes its address.
    get_output("llvm-dwarfdump", "--verify", ours)


@pytest.mark.skipif(not shutil.which("qemu-arm"), reason="needs qemu-user")
def test_interrupt_handler_does_not_disable_the_options():
    start = """
    __attribute__((interrupt, used)) void handler(void) { total++; }
    __attribute__((used)) static int from_assembly(void) { return compute() & 127; }
    __attribute__((naked)) void _start(void) { __asm__("bl from_assembly; movs r7, #1; svc 0"); }"""
    flags = [*get_target_flags("thumbv7m-none-eabi"), "-mcpu=cortex-m3"]
    arguments = [*flags, "-nostdlib", *compile_inputs("-flto", *flags, main=PROGRAM + start, work=WORK)]
    plain, ours = (
        link_plain(*arguments),
        link_with_launcher(get_forcing_options("regalloc", target="thumb"), *arguments),
    )
    assert run_process("qemu-arm", ours).returncode == run_process("qemu-arm", plain).returncode > 0
    assert disassemble(ours, "ordinary") != disassemble(plain, "ordinary")
    assert "handler" in read_symbols(ours)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_constant_time_code_stays_constant_time():
    sources = sorted((CASES / "constant_time").glob("*.c"))
    options = get_forcing_options("inline", "speculate", "merge", "outline", "regalloc", "passes")
    images = link_plain(*sources), link_with_launcher(options, *sources)
    plain, ours = (set(re.findall(r"(\w+) 0\n", get_output("valgrind", f"./{image}"))) for image in images)
    assert "branch" not in ours and ours >= plain != set()


def link_split(exclude, *arguments):
    """Link `plain` and `ours`, and assert that `ordinary` got the back-end options."""
    plain = link_plain(*arguments)
    ours = link_with_launcher([*get_forcing_options("regalloc"), f"--exclude={exclude}"], *arguments)
    assert disassemble(ours, "ordinary") != disassemble(plain, "ordinary")
    return plain, ours


def list_dynamic_symbols(path):
    return sorted(re.sub(r"(?m)^\w* +", "", get_output("llvm-nm", "-D", path)).splitlines())


def test_split_keeps_a_section_group_whole():
    source = """void note(int);
    template <class T> struct Box { virtual ~Box() { note(1); note(2); } };
    template struct Box<int>;"""
    get_output("clang++", "-Oz", "-flto", "-fPIC", "-c", write_file("box.cpp", source))
    inputs = compile_inputs("-flto", "-fPIC", main=PROGRAM, work=WORK)
    plain, ours = map(list_dynamic_symbols, link_split("*D0Ev", "-shared", "box.o", *inputs))
    assert ours == plain and "W _ZN3BoxIiED0Ev" in ours


@pytest.mark.parametrize("scope", ["{}", "void declare_symbols(void) {{ {} }}"])
def test_split_keeps_the_effect_of_assembler_directives(scope):
    source = scope.format('__asm__(".symver api_old, api@V1; .set ANSWER, 42");') + (
        """int api_old(void) { return 1; }
        int api_answer(void) { int x; __asm__("movl $ANSWER, %0" : "=r"(x)); return x; }"""
    )
    inputs = compile_inputs("-flto", "-fPIC", main=PROGRAM + source, work=WORK)
    script = write_file("exports.map", "V1 { global: *; };")
    libraries = link_split("api_*", "-shared", *inputs, f"-Wl,--version-script={script}")
    plain, ours = map(list_dynamic_symbols, libraries)
    assert ours == plain and "T api@V1" in ours


def test_split_supports_ifuncs_and_aliases():
    source = """static int select_me(void) { return sink + 5; }
    __attribute__((section(".text.special"))) static void *resolve(void) { return select_me; }
    int selected(void) __attribute__((ifunc("resolve")));
    __attribute__((section(".text.special"), noinline)) int base(void) { return selected() + 1; }
    int first(void) __attribute__((weak, alias("base")));
    int main(void) { printf("%d %d %d", compute(), selected(), first()); }"""
    link_split("excluded", *compile_inputs("-flto", main=PROGRAM + source, work=WORK), "-rdynamic")
    assert get_output("./ours") == get_output("./plain")


def test_split_keeps_local_binding_in_a_shared_library():
    source = """__attribute__((noinline)) int hook(void) { return sink; }
    int api(void) { return hook(); }"""
    inputs = compile_inputs("-flto", "-fPIC", "-fno-semantic-interposition", main=PROGRAM + source)
    compile_inputs("-fPIC", work=WORK, host='int api(); int hook() { return 2; } int main() { printf("%d", api()); }')
    for name in link_split("api", "-shared", *inputs, "work.o"):
        get_output("clang", "host.o", f"./{name}", "-o", f"{name}.exe")
    assert get_output("./ours.exe") == get_output("./plain.exe") == "0"


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_debugger_finds_the_functions_and_variables_of_every_part():
    flags = "-ggnu-pubnames", "-Wl,--gdb-index"
    source = "static volatile int counter = 7; int main(void) { counter++; return !compute(); }"
    link_split("excluded", *compile_inputs("-flto", "-g", *flags, main=PROGRAM + source, work=WORK), *flags)
    commands = "info scope ordinary", "break excluded", "run", "print counter", "info scope excluded"
    output = get_output("gdb", "-batch", *(f"-ex={command}" for command in commands), "ours")
    assert "$1 = 8" in output and "Scope for ordinary" in output and "Scope for excluded" in output
    dump = get_output("llvm-dwarfdump", "--gdb-index", "--debug-info", "ours")
    assert f"CU list offset = 0x18, has {dump.count('DW_TAG_compile_unit')} entries" in dump


def test_split_keeps_a_constructor_that_is_its_own_key():
    module = """@sink = external global i32
    @llvm.global_ctors = appending global [1 x {i32, ptr, ptr}]
        [{i32, ptr, ptr} {i32 1, ptr @construct, ptr @construct}]
    define internal void @construct() { store volatile i32 9, ptr @sink  ret void }"""
    get_output("clang", "-w", "-flto", "-c", write_file("constructor.ll", module))
    inputs = compile_inputs("-flto", main=PROGRAM + 'int main() { printf("%d ", sink); compute(); }', work=WORK)
    link_split("excluded", *inputs, "constructor.o")
    assert get_output("./ours") == get_output("./plain") == "9 "
