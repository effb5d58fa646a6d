import subprocess

import pytest

from harness import get_target_flags, run_in_child
from heuristics.analysis.liveness import analyze_liveness
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain

# %wide and %scale are live through the loop without a use in it. %field and %done occupy no register.
LOOP = """
target datalayout = "e-p:POINTER_BITS:POINTER_BITS"
declare i32 @next(i32)
define i64 @f(ptr %base, i32 %count, i64 %wide, float %scale, i32 %unused) "use-soft-float"="IS_SOFT" {
entry:
  %field = getelementptr i8, ptr %base, i32 8
  br label %loop
loop:
  %index = phi i32 [0, %entry], [%increment, %loop]
  %loaded = load i32, ptr %field
  %result = call i32 @next(i32 %loaded)
  store i32 %result, ptr %field
  %increment = add i32 %index, 1
  %done = icmp eq i32 %increment, %count
  br i1 %done, label %exit, label %loop
dead:
  %ignored = call i32 @next(i32 %count)
  br label %exit
exit:
  %converted = fptosi float %scale to i64
  %sum = add i64 %wide, %converted
  ret i64 %sum
}
"""


@pytest.mark.parametrize(
    ("pointer_bits", "is_soft", "through", "floating", "in_exit"),
    [(32, "false", 4, 1, 4), (64, "false", 3, 1, 2), (32, "true", 5, 0, 4)],
)
def test_pressure_equals_a_count_by_hand(pointer_bits, is_soft, through, floating, in_exit):
    text = LOOP.replace("POINTER_BITS", str(pointer_bits)).replace("IS_SOFT", is_soft)
    bitcode = subprocess.run(["llvm-as", "-o", "-"], input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
    setup = read_setup(find_toolchain(), ["-O2", *get_target_flags("thumbv7m-none-eabi")])

    def measure_pressures():
        with Module(setup, bitcode) as module:
            function = module.get_function("f")
            liveness, [loop] = analyze_liveness(function), function.loops
            return {
                "through": liveness.get_live_through(loop),
                "across": liveness.get_max_across_calls(function.calls),
                "loop": liveness.get_max_in_blocks(loop.blocks),
                "exit": liveness.get_max_in_blocks(function.blocks[-1:]),
                "function": liveness.max_in_function,
                "no calls": liveness.get_max_across_calls([]),
            }

    assert run_in_child(measure_pressures) == {
        "through": (through, floating),
        "across": (through + 1, floating),
        "loop": (through + 2, floating),
        "exit": (in_exit, floating),
        "function": (through + 2, floating),
        "no calls": (0, 0),
    }
