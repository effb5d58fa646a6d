"""Debug information changes no shared code, and lets gdb and llvm-symbolizer name its functions and lines."""

import json
import re
from pathlib import Path

import pytest

import heuristics as hx
from harness import (
    SiteMatchPolicy,
    compile_with_policy,
    create_zero_overhead_costs,
    get_output,
    run_launcher,
    run_process,
    write_file,
)
from heuristics.decisions.decision import START
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.outline import Outline

pytestmark = pytest.mark.slow

CASES = Path(__file__).parents[1] / "cases" / "debug_info"
DEBUG_FLAGS = ["-g", "-gline-tables-only"]
MERGE, FUSE, OUTLINE = (
    Merge(costs=create_zero_overhead_costs),
    Fuse(costs=create_zero_overhead_costs),
    Outline(costs=create_zero_overhead_costs),
)
PRELUDE = """\
#define WORK(K) p[1] = p[2] * K; p[3] ^= p[4] + K; p[5] += p[6] * 77; p[7] -= p[8] * p[9];
#define FAULT p[10] += p[11] * *q;
volatile int data[16], *volatile null;
"""
PARAMETERS = "(volatile int *p, volatile int *q)"


def build_object(source, decisions, *flags):
    """Force every candidate of `decisions`, and return the verified object's path with the applied sites."""
    result = compile_with_policy(source, SiteMatchPolicy(), decisions, ("-Oz", "-w", *flags))
    assert result.yeses
    (path := Path(f"{Path(source).stem}.o")).write_bytes(result.data)
    get_output("llvm-dwarfdump", "--verify", path)
    return path, result.yeses


def read_machine_code(path):
    return get_output("llvm-objdump", "--disassemble", "--reloc", path)


def run_backtrace(*objects):
    """Link and run `objects` under gdb. Return the faulting address and each frame's function and line."""
    get_output("clang", "-no-pie", *objects, "-o", "program")
    output = run_process("gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "-ex", "p/x $pc", "./program").stdout
    assert "SIGSEGV" in output
    frames = re.findall(r"^#\d+ +(?:0x\w+ in )?(.+?)(?:\(void\))? \(.*\)(?: at \S+:(\d+))?$", output, re.MULTILINE)
    return output.split()[-1], [(name, int(line or 0)) for name, line in frames]


def symbolize_address(address):
    output = get_output("llvm-symbolizer", "--output-style=JSON", "--obj=program", address)
    return [(frame["FunctionName"], frame["Line"]) for frame in json.loads(output)[0]["Symbol"]]


def find_line(source, marker):
    return next(index for index, line in enumerate(Path(source).read_text().splitlines(), 1) if marker in line)


def define_equivalent_functions(names, prefix=""):
    """Define one function per name in `names`. They differ in a constant, and each faults on a separate line."""
    return "".join(
        f"{prefix} int {name}{PARAMETERS} {{\n WORK({1001 + 2 * index})\n"
        f" WORK(5) FAULT /* {name} faults */\n return p[0];\n}}\n"
        for index, name in enumerate(names)
    )


def define_indirect_call(name):
    return f"int (*volatile chosen){PARAMETERS} = {name};\nint main(void) {{ return 1 + chosen(data, null); }}\n"


def test_outlining_the_end_of_a_single_block_loop_keeps_debug_records_after_phis():
    machine_code = set()
    for flag in ("-g0", "-g"):
        run_launcher([], "-Oz", flag, CASES / "phi.c")
        machine_code.add(read_machine_code("ours.o"))
    assert len(machine_code) == 1
    assert "outlined." in machine_code.pop()


@pytest.mark.parametrize("flag", DEBUG_FLAGS)
def test_the_shipped_model_keeps_the_name_and_line_of_an_indirectly_called_function(flag):
    run_launcher([], "-Oz", flag, CASES / "backtrace.c")
    assert "merged." in read_machine_code("ours.o")
    address, frames = run_backtrace("ours.o")
    assert {("parse_body", 4), ("parse_header", 3), ("main", 8)} <= set(frames)
    assert ("parse_body", 4) in symbolize_address(address)


@pytest.mark.parametrize("flag", [*DEBUG_FLAGS, "-gdwarf-4"])
@pytest.mark.parametrize("decision", [MERGE, OUTLINE], ids=["merge", "outline"])
def test_backtrace_gives_the_line_of_every_member(decision, flag):
    source = write_file("x.c", PRELUDE + define_equivalent_functions("fgh") + define_indirect_call("g"))
    address, frames = run_backtrace(build_object(source, [decision], flag)[0])
    expected = {(name, find_line(source, f"{name} faults")) for name in "fgh"}
    assert expected <= set(frames)
    assert expected <= set(symbolize_address(address))
    assert ("<shared by f | g | h>", 0) in frames


def test_a_redirected_call_keeps_the_frame_of_the_deleted_member():
    main = "int main(void) { return g(data, null) + f(data, null) + f(null, data) + g(null, data); }\n"
    source = write_file("x.c", PRELUDE + define_equivalent_functions("fg", "static __attribute__((noinline))") + main)
    path, _ = build_object(source, [MERGE], "-g")
    assert "<g>" not in read_machine_code(path)
    frames = run_backtrace(path)[1]
    assert ("g", find_line(source, "g faults")) in frames
    assert [name for name, _ in frames[-3:]] == ["<shared by f | g>", "g", "main"]


def test_virtual_functions_that_are_replaced_outright_keep_their_qualified_names():
    classes = "".join(
        f"struct {name} : Base {{ int get{PARAMETERS} {{ WORK(3) FAULT return 1; }} }}; // {name} faults\n"
        for name in "AB"
    )
    source = write_file(
        "x.cpp",
        f"{PRELUDE}struct Base {{ virtual int get{PARAMETERS} = 0; }};\nnamespace n {{\n{classes}}}\n"
        "n::A a; n::B b; Base *volatile chosen = &b;\nint main() { return 1 + chosen->get(data, null); }\n",
    )
    path, _ = build_object(source, [MERGE], "-g", "-fno-rtti")
    assert "3get" not in get_output("llvm-nm", path)
    frames = run_backtrace(path)[1]
    assert ("n::B::get", find_line(source, "B faults")) in frames
    assert ("<shared by n::A::get | n::B::get | ...>", 0) in frames


def test_a_later_round_names_the_original_functions_and_the_owner_of_an_instruction():
    statements = {"f": "p[12] = 1;", "g": "if (p[13]) p[14] /= 9;", "h": "p[12] <<= 1; FAULT /* h faults */"}
    functions = "".join(
        f"int {name}{PARAMETERS} {{\n WORK(3)\n {statement}\n WORK(5) return 0;\n}}\n"
        for name, statement in statements.items()
    )
    source = write_file("x.c", PRELUDE + functions + define_indirect_call("h"))
    path, sites = build_object(source, [MERGE], "-g")
    assert any(site.name.endswith("(round 2)") for site in sites)
    address, frames = run_backtrace(path)
    line = find_line(source, "h faults")
    assert symbolize_address(address)[0] == ("h", line)
    assert frames[0][1] == line
    assert ["f", "g", "h"] in [sorted(re.findall(r"\b[fgh]\b", name)) for name, _ in frames], frames


def test_the_early_merge_keeps_lines_through_the_inliner():
    duplicates = define_equivalent_functions("f", "static") + define_equivalent_functions("g", "static")
    source = write_file("x.c", PRELUDE + duplicates + "int main(void) { return g(data, null) + f(data, null); }\n")
    frames = run_backtrace(build_object(source, [Merge(before=START)], "-g")[0])[1]
    assert ("g", find_line(source, "g faults")) in frames


@pytest.mark.parametrize("flag", DEBUG_FLAGS)
def test_fused_arms_give_the_line_of_each_arm(flag):
    first_arm = "p[12] = 1; WORK(3) FAULT WORK(7) p[13] = 2; /* first */"
    second_arm = "WORK(9) FAULT WORK(7) /* second */"
    function = f"int f{PARAMETERS} {{\nif (p[15]) {{\n{first_arm}\n}} else {{\n{second_arm}\n}}\nreturn 0;\n}}\n"
    source = write_file("x.c", PRELUDE + function + define_indirect_call("f"))
    path, _ = build_object(source, [FUSE], flag)
    address, frames = run_backtrace(path)
    expected = {("f", find_line(source, marker)) for marker in ("first", "second")}
    assert expected <= set(frames)
    assert expected <= set(symbolize_address(address))


def test_large_equivalence_class_is_named_in_one_frame_with_its_common_line():
    template = f"template <int K> int f{PARAMETERS} {{ WORK(K) FAULT return 0; }} // faults\n"
    instances = "".join(f"template int f<{1001 + 2 * index}>{PARAMETERS};\n" for index in range(20))
    source = write_file("x.cpp", PRELUDE + template + instances + define_indirect_call("f<1039>"))
    address, frames = run_backtrace(build_object(source, [MERGE], "-g")[0])
    for name, line in (frames[0], symbolize_address(address)[0]):
        assert name.count("f<") == 20
        assert line == find_line(source, "faults")


def test_code_that_files_share_has_one_name_with_and_without_debug_information():
    header = PRELUDE.replace("volatile int data", "inline volatile int data") + define_equivalent_functions(
        "fg", "inline"
    )
    first = write_file("first.cpp", header + "auto first_f = f, first_g = g;\n" + define_indirect_call("g"))
    second = write_file("second.cpp", header + "auto second_f = f, second_g = g;\n")
    objects = [build_object(first, [MERGE], "-g")[0], build_object(second, [MERGE], "-g0")[0]]
    assert ("g", find_line(first, "g faults")) in run_backtrace(*objects)[1]
    assert get_output("llvm-nm", "program").count("__heuristics_shared_") == 1


def test_a_member_without_debug_information_is_named_by_its_symbol():
    functions = define_equivalent_functions("f", "__attribute__((nodebug))") + define_equivalent_functions("g")
    source = write_file("x.c", PRELUDE + functions + define_indirect_call("f"))
    assert "<shared by f | g>" in dict(run_backtrace(build_object(source, [MERGE], "-g")[0])[1])


def assert_same_code_with_debug_information(source):
    results = []
    for flag in ("-g0", "-g"):
        path, sites = build_object(source, [Merge(before=START), MERGE, FUSE, OUTLINE], flag)
        results.append((read_machine_code(path), sites))
    assert results[0] == results[1]


def test_debug_information_changes_no_instruction_when_all_sharing_is_forced():
    [source] = [source.path for source in hx.corpus("samples/geometry")[0].sources if source.name == "matrix.c"]
    assert_same_code_with_debug_information(source)


def test_debug_information_changes_no_instruction_in_shared_exception_handlers():
    functions = "".join(
        f"int {name}{PARAMETERS} {{ Guard guard;\n try {{ WORK({index + 3}) check({index}); {statement} }}\n"
        " catch (int code) { FAULT return code; }\n return 0; }\n"
        for index, (name, statement) in enumerate({"f": "", "g": "check(*q);", "h": "Guard inner; check(9);"}.items())
    )
    declarations = "void check(int);\nstruct Guard { Guard(); ~Guard(); };\n"
    assert_same_code_with_debug_information(write_file("x.cpp", PRELUDE + declarations + functions))
