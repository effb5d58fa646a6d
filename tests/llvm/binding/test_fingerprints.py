"""A fingerprint depends on every input of code generation, and on nothing else in the module."""

import subprocess

import pytest

from harness import run_in_child
from heuristics.llvm.binding.fingerprints import compute_fingerprints
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain

IR = """
@table = private constant [2 x i32] [i32 1, i32 2], align 4
declare i32 @callee(i8 zeroext) nounwind
define i32 @f(ptr %p, i1 %c) !prof !5 {
entry:
  %a = load i32, ptr %p, !range !0, !alias.scope !6
  store i32 %a, ptr %p, !nontemporal !1
  %s = select i1 %c, i32 %a, i32 7, !prof !2
  call void asm sideeffect "# mov r0, #1", ""()
  br label %loop
loop:
  %r = call i32 @callee(i8 1) cold
  %t = load i32, ptr @table
  br i1 %c, label %loop, label %exit, !llvm.loop !3
exit:
  ret i32 %s
}
!0 = !{i32 0, i32 10}
!1 = !{i32 1}
!2 = !{!"branch_weights", i32 1, i32 99}
!3 = distinct !{!3, !4}
!4 = !{!"llvm.loop.align", i32 16}
!5 = !{!"function_entry_count", i64 5}
!6 = !{!7}
!7 = distinct !{!7, !8, !"scope"}
!8 = distinct !{!8}
"""
UNRELATED = """
define void @g(ptr %p) noinline !prof !20 {
  call void @g(ptr %p) nomerge
  %a = load i32, ptr %p, !range !21
  ret void
}
!20 = !{!"function_entry_count", i64 77}
!21 = !{i32 3, i32 4}
"""


def compute_fingerprint(ir):
    bitcode = subprocess.run(["llvm-as", "-o", "-"], input=ir.encode(), stdout=subprocess.PIPE, check=True).stdout
    setup = read_setup(find_toolchain(), ["-Oz"])
    return run_in_child(lambda: compute_fingerprints(Module(setup, bitcode)))["f"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (") cold", ")"),
        (") cold", ") nomerge"),
        (", !nontemporal !1", ""),
        ("i32 0, i32 10", "i32 0, i32 2"),
        ("i32 1, i32 99", "i32 99, i32 1"),
        ("!alias.scope", "!noalias"),
        ("i32 16", "i32 32"),
        ("i64 5", "i64 0"),
        ("r0, #1", "r0, #2"),
        ("nounwind", "nounwind nonlazybind"),
        ("zeroext", "signext"),
        ("align 4", "align 16"),
        ("i32 1, i32 2]", "i32 1, i32 3]"),
    ],
)
def test_fingerprint_depends_on_codegen_inputs(old, new):
    assert compute_fingerprint(IR.replace(old, new)) != compute_fingerprint(IR)


def test_fingerprint_ignores_numbering_and_linkage():
    assert compute_fingerprint(UNRELATED + IR.replace("define", "define internal")) == compute_fingerprint(IR)
