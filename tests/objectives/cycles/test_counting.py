"""The counter against assembly whose cycles are counted by hand from Arm's tables."""

import shutil
from pathlib import Path

import pytest

import heuristics as hx
from harness import compile_with_clang, write_file
from heuristics.errors import HeuristicsError
from heuristics.inputs.loader import read_inputs
from heuristics.llvm.toolchain import find_toolchain
from heuristics.objectives.cycles.harness import measure_cycles

CORES = ("cortex-m0plus", "cortex-m3", "cortex-m4")
RETURN_CYCLES = (2, 3, 3)
# For each function: its instructions before `bx lr`, and their cycles on each of `CORES`. r0 and r1 are addresses.
CASES = {
    "arithmetic": ("movs r2, #3; adds r2, r2; lsls r2, #1; muls r2, r2", 4, 4, 4),
    "loop": ("movs r2, #10; 1: subs r2, #1; bne 1b", 1 + 10 + 9 * 2 + 1, 1 + 10 + 9 * 3 + 1, 1 + 10 + 9 * 3 + 1),
    "independent_loads": ("ldr r2, [r0]; ldrh r3, [r0, #4]; ldrb r2, [r1]", 6, 2 + 1 + 1, 2 + 1 + 1),
    "dependent_loads": ("ldr r2, [r0]; ldr r3, [r2]", 4, 4, 4),
    "stores": ("movs r2, #4; str r2, [r0, #4]; str r2, [r0, r2]", 1 + 2 + 2, 1 + 1 + 2, 1 + 1 + 2),
    "multiple": ("push {r4-r6}; ldm r0!, {r2, r3}; pop {r4-r6}", 4 + 3 + 4, 4 + 3 + 4, 4 + 3 + 4),
    # QEMU ends a block at the end of a page, here between the loads.
    "across_pages": ("b.w 1f; .balign 4096; .space 4094; 1: ldr r2, [r0]; ldr r3, [r1]", None, 3 + 3, 3 + 3),
    "wide_loads": ("ldr.w r12, [r0]; ldr.w r2, [r12, #4]; ldr.w r3, [r1]; ldrd r2, r3, [r0]", None, 8, 8),
    "multiplies": ("mul r2, r2, r3; mla r2, r2, r3, r1; umull r2, r3, r0, r1; smlal r2, r3, r0, r1", None, 12, 4),
    "divide": ("udiv r2, r0, r1", None, 7, 7),
    "folded_it": ("cmp r0, r0; it eq; moveq r2, #1", None, 2, 2),
    "unfolded_it": ("cmp.w r0, #256; it eq; moveq r2, #1", None, 3, 3),
    "table_branch": ("movs r2, #1; tbb [pc, r2]; .byte 1, 2; nop; nop", None, 1 + 4 + 1, 1 + 4 + 1),
    "wide_multiple": ("push {r4-r11}; pop {r4-r11}", None, 18, 18),
    "float_arithmetic": ("vadd.f32 s0, s0; vmul.f32 s0, s0; vfma.f32 s0, s1, s2; vmla.f32 s0, s1, s2", None, None, 8),
    "float_divides": ("vdiv.f32 s0, s0, s1; vsqrt.f32 s0, s0; vcmp.f32 s0, s1; vmov r2, s0", None, None, 30),
    "float_memory": ("vldr s0, [r1]; vpush {d8, d9}; vpop {d8, d9}; vmov r2, r3, d0", None, None, 2 + 5 + 5 + 2),
}


def get_flags(cpu="cortex-m4"):
    return ["--target=arm-none-eabi", f"-mcpu={cpu}", *(["-mfloat-abi=hard"] if cpu == "cortex-m4" else [])]


def measure_assembly(functions, cpu="cortex-m4"):
    lines = [".syntax unified; .global main; .data; .balign 4; cell: .word cell, 0, 0, 0; .text"]
    lines += [f".thumb_func; {name}: {code}; .size {name}, . - {name}" for name, code in functions.items()]
    data = compile_with_clang(*get_flags(cpu), write_file("program.s", "\n".join(lines)))
    return measure_cycles(read_inputs(write_file("flags.c", ""), get_flags(cpu))[0], [data])


@pytest.mark.parametrize("cpu", CORES)
def test_cycles_equal_the_hand_count(cpu):
    index = CORES.index(cpu)
    cases = {name: (code, cycles[index]) for name, (code, *cycles) in CASES.items() if cycles[index]}
    calls = "".join(f"mov r0, r4; mov r1, r4; bl {name}; " for name in cases)
    main = f"push {{r4, lr}}; ldr r4, =cell; {calls} movs r0, #0; pop {{r4, pc}}; .ltorg"
    functions = {name: f"{code}; bx lr" for name, (code, _) in cases.items()}
    measured = measure_assembly({"main": main} | functions, cpu)
    expected = {name: cycles + RETURN_CYCLES[index] for name, (_, cycles) in cases.items()}
    expected["main"] = 3 + 2 + len(cases) * (2 + 3) + 1 + (4, 5, 5)[index]
    assert measured.function_cycles == expected
    assert measured.cycles == sum(expected.values()) < measured.total_cycles


def test_a_tail_call_to_the_next_function_is_a_taken_branch():
    measured = measure_assembly({"main": "movs r0, #0; b.w next", "next": "bx lr"})
    assert measured.function_cycles == {"main": 1 + 3, "next": 3}
    assert measured.flash >= 2 + 4 + 2


def test_a_long_run_is_counted_across_the_chunks_of_the_log():
    main = "movw r0, #50000; 1: subs r0, #1; bne 1b; bx lr"
    measured = measure_assembly({"main": main})
    assert measured.cycles == 1 + 50_000 + 49_999 * 3 + 1 + 3
    assert max(measured.block_counts.values()) == 49_999
    assert measured == measure_assembly({"main": main})


def test_library_cycles_are_charged_to_the_caller():
    def measure_division(count):
        caller = f"push {{r4, lr}}; {'movs r0, #100; movs r1, #7; bl __aeabi_uidiv; ' * count} pop {{r4, pc}}"
        main = "push {r4, lr}; bl caller; movs r0, #0; pop {r4, pc}"
        return measure_assembly({"main": main, "caller": caller}, "cortex-m0plus")

    once, thrice = measure_division(1), measure_division(3)
    assert thrice.cycles - once.cycles == 2 * 5
    assert thrice.library_cycles == {"caller": 3 * once.library_cycles["caller"]}
    assert thrice.total_cycles - once.total_cycles == 2 * (5 + once.library_cycles["caller"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"flags": get_flags("cortex-m7")}, "cannot be counted for the CPU 'cortex-m7'.*cortex-m4"),
        ({"flags": ["--no-default-config", "--target=aarch64-linux-gnu"]}, "--target=arm-none-eabi"),
        ({"run": "env {exe}"}, "must start with {exe}"),
        ({"run": "{exe} argument"}, "before any flip: it ended with status 1"),
        ({"size_weight": -1}, "size_weight must be a finite number from 0 up, not -1"),
        ({"size_weight": 0.2, "objective": "size"}, "no use when the objective is size"),
    ],
)
def test_bad_input_has_a_one_line_error(arguments, message):
    source = write_file("main.c", "int main(int count, char **arguments) { return count - 1; }")
    with pytest.raises(HeuristicsError, match=message) as error:
        hx.search(source, **{"objective": "cycles", "flags": get_flags(), "jobs": 1} | arguments)
    assert "\n" not in str(error.value)


def test_a_missing_emulator_is_named(monkeypatch):
    monkeypatch.setenv("HEURISTICS_CLANG", find_toolchain().clang)
    Path("arm-none-eabi-gcc").symlink_to(shutil.which("arm-none-eabi-gcc"))
    monkeypatch.setenv("PATH", str(Path.cwd()))
    with pytest.raises(HeuristicsError, match="needs qemu-arm, which was not found: install the package qemu-user"):
        hx.search(write_file("main.c", "int main(void) {}"), objective="cycles", flags=get_flags())
