"""Creation of instructions, through LLVM's IRBuilder."""

from collections.abc import Sequence
from typing import Self

from heuristics.llvm.binding import debug_info
from heuristics.llvm.binding.calls import BARRIER_ATTRIBUTE, EXTENSION_ATTRIBUTES
from heuristics.llvm.binding.capi import api, create_pointer_array
from heuristics.llvm.ir import Block, Function, Instruction, Value, get_attribute_kind


def create_poison(type_ref: int) -> Value:
    return Value(api.GetPoison(type_ref))


def create_boolean(context: int, value: bool) -> Value:
    return Value(api.ConstInt(api.Int1TypeInContext(context), value, 0))


class Builder:
    """Inserts instructions into one function. Its methods are named after the instructions, as in llvmlite."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.context = function.context
        self.ref = api.CreateBuilderInContext(self.context)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        api.DisposeBuilder(self.ref)

    @property
    def block(self) -> Block:
        return Block(api.GetInsertBlock(self.ref))

    def append_block(self) -> Block:
        return Block(api.AppendBasicBlockInContext(self.context, self.function.ref, b""))

    def position_at(self, target: Block | Instruction) -> None:
        """Set the insertion point to the end of `target` if it is a block, and before it otherwise."""
        (api.PositionBuilderAtEnd if isinstance(target, Block) else api.PositionBuilderBefore)(self.ref, target.ref)

    def position_at_start(self, block: Block) -> None:
        """Set the insertion point before the first instruction of `block` and before its debug records.

        Debug records must not precede a phi.
        """
        api.PositionBuilderBeforeInstrAndDbgRecords(self.ref, block.first_instruction.ref)

    def insert(self, instruction: Instruction) -> None:
        api.InsertIntoBuilder(self.ref, instruction.ref)

    def alloca(self, type_ref: int) -> Value:
        """Allocate a stack slot of type `type_ref` at the start of the function, whatever the insertion point."""
        with Builder(self.function) as builder:
            entry = self.function.entry_block
            builder.position_at(entry.first_instruction if api.GetFirstInstruction(entry.ref) else entry)
            return Value(api.BuildAlloca(builder.ref, type_ref, b""))

    def load(self, slot: Value) -> Value:
        return Value(api.BuildLoad2(self.ref, api.GetAllocatedType(slot.ref), slot.ref, b""))

    def store(self, value: Value, slot: Value) -> None:
        api.BuildStore(self.ref, value.ref, slot.ref)

    def phi(self, type_ref: int) -> Instruction:
        return Instruction(api.BuildPhi(self.ref, type_ref, b""))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return Value(api.BuildSelect(self.ref, condition.ref, if_true.ref, if_false.ref, b""))

    def add_byte_offset(self, pointer: Value, byte_count: int) -> Value:
        """Return `pointer` plus `byte_count`. The result need not be in bounds."""
        index = create_pointer_array([api.ConstInt(api.Int32TypeInContext(self.context), byte_count, True)])
        return Value(api.BuildGEP2(self.ref, api.Int8TypeInContext(self.context), pointer.ref, index, 1, b""))

    def insert_optimisation_barrier(self, value: Value) -> Instruction:
        """Pass `value` through empty inline assembly, so that LLVM cannot analyse the result."""
        signature = api.FunctionType(value.type_ref, create_pointer_array([value.type_ref]), 1, False)
        constraints = b"=r,0"
        assembly = api.GetInlineAsm(signature, b"", 0, constraints, len(constraints), False, False, 0, False)
        call = Instruction(api.BuildCall2(self.ref, signature, assembly, create_pointer_array([value.ref]), 1, b""))
        for name in (BARRIER_ATTRIBUTE, "nounwind", "willreturn"):
            call.set_attribute(name)
        call.set_attribute("memory")  # Its value 0 is memory(none).
        return call

    def branch(self, target: Block) -> None:
        api.BuildBr(self.ref, target.ref)

    def cbranch(self, condition: Value, if_true: Block, if_false: Block) -> None:
        api.BuildCondBr(self.ref, condition.ref, if_true.ref, if_false.ref)

    def unreachable(self) -> None:
        api.BuildUnreachable(self.ref)

    def call(self, callee: Function, arguments: Sequence[Value]) -> Instruction:
        refs = create_pointer_array([argument.ref for argument in arguments])
        call = api.BuildCall2(self.ref, callee.function_type, callee.ref, refs, len(arguments), b"")
        api.SetInstructionCallConv(call, callee.calling_convention)
        for index in range(len(arguments) + 1):
            for kind in map(get_attribute_kind, EXTENSION_ATTRIBUTES):
                if attribute := api.GetEnumAttributeAtIndex(callee.ref, index, kind):
                    api.AddCallSiteAttribute(call, index, attribute)
        if not api.GetDebugLocLine(call):  # The verifier requires a location on every call that could be inlined.
            debug_info.set_inline_stack(Instruction(call), debug_info.get_entry_inline_stack(self.function))
        return Instruction(call)

    def ret(self, results: Sequence[Value]) -> None:
        """Emit a return of `results`: void for none, the value for one, and a struct for several."""
        if not results:
            api.BuildRetVoid(self.ref)
            return
        aggregate = results[0].ref
        if len(results) > 1:
            aggregate = api.GetPoison(api.GetReturnType(self.function.function_type))
            for index, result in enumerate(results):
                aggregate = api.BuildInsertValue(self.ref, aggregate, result.ref, index, b"")
        api.BuildRet(self.ref, aggregate)

    def extract_results(self, call: Instruction, result_count: int) -> list[Value]:
        """Return the `result_count` results of `call`, whose callee returns them as `ret` does."""
        if result_count == 1:
            return [call]
        return [Value(api.BuildExtractValue(self.ref, call.ref, index, b"")) for index in range(result_count)]
