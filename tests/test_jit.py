import ctypes

import pytest
from llvmlite import binding, ir

import heuristics as hx
from harness import create_constant_model

INTEGER = ir.IntType(32)


def create_loop_module():
    """Return a module whose function `f` calls libc's `rand` 80 times, and returns the sum of its counter."""
    module = ir.Module("jit")
    callee, function = (ir.Function(module, ir.FunctionType(INTEGER, []), name) for name in ("rand", "f"))
    entry, loop, exit_block = map(function.append_basic_block, ("entry", "loop", "exit"))
    ir.IRBuilder(entry).branch(loop)
    builder = ir.IRBuilder(loop)
    counter, total = builder.phi(INTEGER), builder.phi(INTEGER)
    builder.call(callee, [])
    next_counter, next_total = builder.add(counter, INTEGER(1)), builder.add(total, counter)
    for phi, update in ((counter, next_counter), (total, next_total)):
        phi.add_incoming(INTEGER(0), entry)
        phi.add_incoming(update, loop)
    builder.cbranch(builder.icmp_signed("<", next_counter, INTEGER(80)), loop, exit_block)
    ir.IRBuilder(exit_block).ret(next_total)
    return module


@pytest.mark.parametrize(("kinds", "call_count"), [((), 1), (("unroll", "regalloc"), 80)])
@pytest.mark.parametrize("convert", [lambda module: module, lambda module: binding.parse_assembly(str(module))])
def test_optimised_module_follows_model_and_runs(kinds, call_count, convert):
    optimised = hx.optimise(convert(create_loop_module()), create_constant_model(*kinds, level="-O2"))
    assert str(optimised).count("call i32 @rand") == call_count
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    engine = binding.create_mcjit_compiler(optimised, binding.Target.from_default_triple().create_target_machine())
    assert ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("f"))() == sum(range(80))


def test_invalid_module_raises_error_and_later_calls_work():
    broken = ir.Module()
    ir.Function(broken, ir.FunctionType(INTEGER, []), "f").append_basic_block()
    wasm_module = binding.parse_assembly('target triple = "wasm32-unknown-unknown"')
    for module, cause in ((broken, "error"), ("text", "must be an llvmlite module"), (wasm_module, "is for wasm32")):
        with pytest.raises(hx.HeuristicsError, match=cause):
            hx.optimise(module, create_constant_model(level="-O2"))
    assert hx.optimise(create_loop_module(), create_constant_model(level="-O2")).get_function("f")
