"""Speculation hoists the same instructions as LLVM's pass, and none that may trap."""

import re

import pytest

from harness import disassemble_bitcode, get_function_body, get_output, load_source, run_in_child, write_file
from heuristics.llvm.binding.module import Module
from heuristics.transforms.speculation import find_speculations

BRANCHES = {
    "triangle": "br i1 %c, label %arm, label %join",
    "mirrored triangle": "br i1 %c, label %join, label %arm",
    "diamond": "br i1 %c, label %arm, label %other\nother:\nbr label %join",
    "full diamond": "br i1 %c, label %arm, label %other\nother:\nstore i32 0, ptr %p\nbr label %join",
}
ARMS = {
    "arithmetic": "%x = add i32 %a, 1\n%y = shl i32 %x, %a\nstore i32 %y, ptr %p",
    "around a load": "%q = getelementptr i32, ptr %p, i32 %a\n%x = load i32, ptr %q\n%y = add i32 %x, 1",
    "around a division": "%x = udiv i32 7, %a\n%y = xor i32 %a, 3\n%z = sub i32 %x, %y",
    "calls": "%x = call i32 @llvm.smax.i32(i32 %a, i32 2)\n%y = call i32 @f(i1 %c, i32 %x, ptr %p, float %r)",
    "casts": "%x = zext i32 %a to i64\n%y = icmp eq i64 %x, 4\n%z = select i1 %y, float %r, float 1.0",
}


def apply_speculation(arm, topology="triangle"):
    text = f"define i32 @f(i1 %c, i32 %a, ptr %p, float %r) {{\n{BRANCHES[topology]}\narm:\n{arm}\nbr label %join\n"
    recipe, bitcode = load_source(write_file("x.ll", text + "join:\nret i32 0\n}"))

    def rewrite_module():
        with Module(recipe.setup, bitcode) as module:
            for speculation in list(find_speculations(module.get_function("f"))):
                speculation.apply()
            module.verify()
            return module.write_bitcode()

    return disassemble_bitcode(run_in_child(rewrite_module))


def get_hoisted_instructions(text):
    return re.findall(r"= (.*)", re.sub(r"%\w+", "%", get_function_body(text, "f").split("br i1")[0]))


@pytest.mark.parametrize(
    ("arm", "topology"),
    [*((arm, "triangle") for arm in ARMS), *(("arithmetic", topology) for topology in list(BRANCHES)[1:])],
)
def test_hoisting_matches_llvm_speculative_execution(arm, topology):
    hoisted = get_hoisted_instructions(apply_speculation(ARMS[arm], topology))
    assert hoisted == get_hoisted_instructions(get_output("opt", "-S", "-passes=speculative-execution", "x.ll"))
    assert bool(hoisted) == (topology != "full diamond")


def test_instructions_that_may_trap_are_not_hoisted():
    divisions = "\n".join(f"%{name} = {name} i32 7, %a" for name in ("sdiv", "udiv", "srem", "urem"))
    assert (
        get_hoisted_instructions(apply_speculation(f"%x = load i32, ptr %p\n{divisions}\nstore i32 %a, ptr %p")) == []
    )


def test_hoisting_drops_poison_generating_flags_and_attributes():
    arm = """%x1 = add nsw nuw i32 %a, 1
        %x2 = lshr exact i32 %a, 1
        %x3 = or disjoint i32 %a, 1
        %x4 = zext nneg i32 %a to i64
        %x5 = icmp samesign ult i32 %a, 9
        %x6 = getelementptr inbounds nuw i32, ptr %p, i32 %a
        %x7 = call noundef range(i32 0, 9) i32 @llvm.smax.i32(i32 noundef %a, i32 2)"""
    hoisted = get_hoisted_instructions(apply_speculation(arm))
    assert len(hoisted) == 7
    assert not re.findall("nsw|nuw|exact|disjoint|nneg|samesign|inbounds|noundef|range", " ".join(hoisted))


def test_finite_math_flags_are_not_hoisted():
    hoisted = get_hoisted_instructions(apply_speculation("%x = fadd nnan ninf float %r, 1.0\n%y = fmul float %r, 2.0"))
    assert hoisted and not re.findall("nnan|ninf", " ".join(hoisted))
