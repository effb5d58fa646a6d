"""The names that the binding gives to the C API's numbers agree with the IR that libLLVM prints."""

import re

import pytest

from harness import load_source, run_in_child, write_file
from heuristics.errors import HeuristicsError
from heuristics.llvm.binding import enumerations
from heuristics.llvm.binding.constants import get_bit_pattern
from heuristics.llvm.binding.module import Module

SOURCE = """
typedef int Vector __attribute__((vector_size(16)));
int variable;
void use(int, float, void *, int *, Vector, int, int), other(void);
int f(int x, float y, _Atomic int *counter) {
    use(7, 1.0f, 0, &variable, (Vector){3, 3, 3, 3}, x, x * x);
    __asm__("");
    try { other(); } catch (int) { return ++*counter; }
    for (int i = 0; i < x; i++) y = y > i ? -y : y / 3;
    switch (x) { case 1: return y; case 5: return (char)x >> 2; }
    return x ? variable % x : (long)counter;
}
"""


def inspect_function(inspect):
    recipe, bitcode = load_source(write_file("x.cpp", SOURCE))

    def work():
        with Module(recipe.setup, bitcode) as module:
            [function] = module.get_defined_functions()
            module.run_passes("mem2reg", function)
            return inspect(function)

    return run_in_child(work)


def test_opcodes_are_the_printed_keywords():
    pairs = inspect_function(lambda function: [(item.opcode, str(item)) for item in function.instructions])
    printed = [re.match(r" *(?:%\d+ = )?(\w+)", text)[1] for _, text in pairs]
    assert [opcode for opcode, _ in pairs] == printed
    assert len(set(printed)) > 20 and {text.split()[1] for opcode, text in pairs if opcode == "br"} == {"i1", "label"}


def test_operands_have_their_kinds_and_values():
    def describe_operands(function):
        use, assembly = function.calls[:2]
        operands = [*use.operands, assembly.operands[-1], function.entry_block]
        return [(value.kind, value.constant_int, get_bit_pattern(value)) for value in operands]

    rows = inspect_function(describe_operands)
    assert rows[:3] == [("integer", 7, 7), ("constant", None, 0x3F800000), ("constant", None, 0)]
    kinds = ["variable", "constant", "argument", "instruction", "function", "other", "block"]
    assert rows[3:] == [(kind, None, None) for kind in kinds]


@pytest.mark.parametrize(
    ("name", "keyword"),
    [("POINTER_TYPE", "ptr"), ("NO_TAIL", "notail"), ("SUBPROGRAM_NODE", "!2"), ("UNIT_OPERAND", "unit")],
)
def test_a_library_with_other_numbers_is_refused(name, keyword, monkeypatch):
    monkeypatch.setattr(enumerations, name, 99)
    with pytest.raises(HeuristicsError, match=rf"libLLVM\S* is not supported: `{keyword}` has the number \d+, not 99$"):
        inspect_function(str)
