"""The folding estimates on unoptimised IR with unusual instructions."""

import subprocess

import pytest

from harness import run_in_child
from heuristics.analysis.folding.estimate import estimate_full_unroll, estimate_inlining
from heuristics.features.extractors import extract_loop_features
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain

LOOP = """
@table = constant [2 x i32] [i32 1, i32 2]
@outside = external constant [4 x i32]
@empty = constant {{}} zeroinitializer
@undefined = constant [4 x i32] poison
declare void @use(...)
define void @f(i32 %k, ptr %p) {{
entry:
  br label %head
head:
  %i = phi i32 [0, %entry], [%next, %latch]
  %n = add i32 %i, %k
  {body}
  br label %latch
latch:
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, 4
  br i1 %again, label %head, label %done
done:
  ret void
}}
define void @g() {{
  call void @f(i32 0, ptr null)
  ret void
}}
"""


def use_result(value_type, *lines):
    return "\n".join([*lines, f"call void (...) @use({value_type} %v)"])


def load_element(table, load="load i32, ptr %a", value_type="i32"):
    return use_result(value_type, f"%a = getelementptr i32, ptr {table}, i32 %i", f"%v = {load}")


# Each case has a loop body, the instructions that remain of its four copies, and the loads that fold.
CASES = {
    "division by zero": (use_result("i32", "%z = srem i32 7, %i", "%v = udiv i32 %z, %i"), 4, 0),
    "overflowing division": (use_result("i32", "%m = sub i32 %i, 1", "%v = sdiv i32 -2147483648, %m"), 4, 0),
    "huge shift": (use_result("i64", "%w = zext i32 %i to i64", "%m = sub i64 -1, %w", "%v = shl i64 1, %m"), 4, 0),
    "i128": (use_result("i128", "%w = zext i32 %i to i128", "%v = mul i128 %w, 18446744073709551617"), 4, 0),
    "poison": (use_result("i32", "%v = add i32 %i, poison"), 4, 0),
    "infinity": (use_result("i32", "%f = uitofp i32 %i to float", "%q = fdiv float 1.0, %f",
                      "%h = fmul float %q, 0x7FF0000000000000", "%v = fptosi float %h to i32"), 4, 0),
    "long double": (use_result("x86_fp80", "%f = sitofp i32 %i to x86_fp80", "%v = fmul x86_fp80 %f, %f"), 4, 0),
    "intrinsic named as an opcode": (use_result("i32", "%v = call i32 @llvm.sdiv.fix.i32(i32 %i, i32 3, i32 1)"), 8, 0),
    "vector": (use_result("<2 x ptr>", "%w = insertelement <2 x i32> poison, i32 %i, i32 0",
                    "%v = getelementptr i32, ptr %p, <2 x i32> %w"), 8, 0),
    "scalable vector": (use_result("ptr", "%v = getelementptr <vscale x 4 x i32>, ptr %p, i32 %i"), 8, 0),
    "past a table's end": (load_element("@table"), 6, 2),
    "before a table": (load_element("getelementptr (i8, ptr @table, i64 -8)"), 6, 2),
    "across entries": (load_element("getelementptr (i8, ptr @table, i64 1)"), 8, 0),
    "another type": (load_element("@table", "load i64, ptr %a", "i64"), 8, 0),
    "volatile": (load_element("@table", "load volatile i32, ptr %a"), 8, 0),
    "external table": (load_element("@outside"), 8, 0),
    "empty table": (load_element("@empty"), 8, 0),
    "table of poison": (load_element("@undefined"), 4, 4),
    "null table": (load_element("null"), 8, 0),
    "cycle with two entries": ("""%c = icmp eq i32 %i, 1
        br i1 %c, label %one, label %other
        one: %x = phi i32 [0, %head], [%y, %other]
        br label %other
        other: %y = phi i32 [%n, %head], [%x, %one]
        call void (...) @use(i32 %y)
        %d = load volatile i1, ptr %p
        br i1 %d, label %one, label %out
        out:""", None, 0),
}  # fmt: skip


@pytest.mark.parametrize(("body", "remaining", "loads"), CASES.values(), ids=CASES)
def test_unusual_ir_is_estimated_without_modification(body, remaining, loads):
    ir = LOOP.format(body=body).encode()
    bitcode = subprocess.run(["llvm-as", "-o", "-"], input=ir, stdout=subprocess.PIPE, check=True).stdout
    setup = read_setup(find_toolchain(), ["-Oz"])

    def estimate_both():
        with Module(setup, bitcode) as module:
            before, function = module.write_bitcode(), module.get_function("f")
            constants = zip(function.parameters, module.get_function("g").calls[0].arguments, strict=True)
            extract_loop_features(function.loops[0])
            estimates = (
                estimate_full_unroll(function.loops[0]),
                estimate_inlining(function, tuple(constants)),
            )
            return *estimates, module.write_bitcode() == before

    unrolled, inlined, is_unchanged = run_in_child(estimate_both)
    assert is_unchanged
    assert unrolled.folded_load_count == loads
    assert unrolled.size_after == remaining if remaining else 8 <= unrolled.size_after < unrolled.size_before
    assert inlined.removed_count == body.count("%n")  # It adds zero.
