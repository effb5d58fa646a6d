"""Views of in-memory LLVM IR for decisions and features: values, instructions, basic blocks and functions.

These wrappers cache what they read, so they are valid only until the next LLVM pass runs.
"""

import ctypes
import os
from collections import Counter
from functools import cache
from typing import Any

from heuristics.llvm.binding.capi import api, collect_refs, create_pointer_array, take_message
from heuristics.llvm.binding.data_layout import DataLayout
from heuristics.llvm.binding.enumerations import (
    ARRAY_TYPE,
    FLOAT_TYPES,
    ICMP_PREDICATES,
    INTEGER_TYPE,
    LINKAGES,
    OPCODES,
    POINTER_TYPE,
    REASSOCIATE,
    STRUCT_TYPE,
    VALUE_KINDS,
    VECTOR_TYPE,
    VOID_TYPE,
)
from heuristics.support.properties import cached_property
lazy from heuristics.llvm.loops import Loop, find_loops  # That module imports this one.

_TYPE_KINDS = {VOID_TYPE: "void", INTEGER_TYPE: "integer", POINTER_TYPE: "pointer", VECTOR_TYPE: "vector"}
_TYPE_KINDS |= dict.fromkeys((STRUCT_TYPE, ARRAY_TYPE), "aggregate") | dict.fromkeys(FLOAT_TYPES, "float")
_LINKAGE_NUMBERS = {name: number for number, name in LINKAGES.items()}
_CALL_OPCODES = ("call", "invoke")
FUNCTION_INDEX = 0xFFFFFFFF  # LLVMAttributeFunctionIndex
MARKER_INTRINSICS = ("llvm.lifetime", "llvm.assume", "llvm.experimental.noalias", "llvm.dbg")
"""Name prefixes of the intrinsics that emit no code."""


@cache
def get_attribute_kind(name: str) -> int:
    """Return LLVM's id for the enum attribute `name`, or 0 if there is no such enum attribute."""
    return int(api.GetEnumAttributeKindForName(name.encode(), len(name)))


def _get_source_location(ref: int) -> str:
    """Return the debug location of an instruction or function as `file:line`, or "" if it has no line."""
    if not (line := api.GetDebugLocLine(ref)):
        return ""
    length = ctypes.c_uint()
    name = api.GetDebugLocFilename(ref, ctypes.byref(length))
    return f"{os.fsdecode(ctypes.string_at(name, length.value))}:{line}"


class Value:
    """An LLVM value: anything that can be an operand. Two wrappers of the same value are equal.

    `str(value)` is its printed IR.
    """

    def __init__(self, ref: int) -> None:
        self.ref = ref
        """The `LLVMValueRef`, as an integer."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self.ref == other.ref

    def __hash__(self) -> int:
        return self.ref

    def __str__(self) -> str:
        return take_message(api.PrintValueToString(self.ref))

    @property
    def kind(self) -> str:
        """The category of this value.

        One of `instruction`, `argument`, `function`, `variable`, `alias`, `integer` (an integer constant),
        `constant` (any other constant), `block` or `other`.
        """
        return VALUE_KINDS.get(api.GetValueKind(self.ref), "constant")

    @property
    def is_constant(self) -> bool:
        """Whether this is a constant. The address of a function, variable or alias is one."""
        return self.kind in ("integer", "constant", "function", "variable", "alias")

    @property
    def constant_int(self) -> int | None:
        """The signed value of an integer constant of at most 64 bits. None for any other value."""
        is_scalar = api.IsAConstantInt(self.ref) and self.type_kind == "integer"  # A splat can be a ConstantInt too.
        return api.ConstIntGetSExtValue(self.ref) if is_scalar and self.bit_width <= 64 else None

    @property
    def bit_width(self) -> int:
        """The bit width of this value's type, which must be an integer type."""
        return int(api.GetIntTypeWidth(api.TypeOf(self.ref)))

    @property
    def type_kind(self) -> str:
        """The category of its type: `void`, `integer`, `float`, `pointer`, `vector`, `aggregate` or `other`."""
        return _TYPE_KINDS.get(api.GetTypeKind(api.TypeOf(self.ref)), "other")

    @property
    def operand_text(self) -> str:
        """The text of this constant as an operand in printed IR, without its type."""
        if api.IsAGlobalValue(self.ref):
            return f"@{Global(self.ref).name}"
        return str(self).removeprefix(take_message(api.PrintTypeToString(api.TypeOf(self.ref)))).lstrip()

    @property
    def type_ref(self) -> int:
        """The `LLVMTypeRef` of this value, as an integer. Within a module, equal types have equal references."""
        return int(api.TypeOf(self.ref))

    @property
    def is_used(self) -> bool:
        """Whether this value has at least one use."""
        return bool(api.GetFirstUse(self.ref))

    @property
    def use_count(self) -> int:
        """The number of uses, by instructions and by constants."""
        return len(collect_refs(api.GetFirstUse(self.ref), api.GetNextUse))

    @property
    def users(self) -> list[Instruction]:
        """The instructions that use this value directly, once for each use."""
        return [Instruction(user) for user in self._get_user_refs() if api.IsAInstruction(user)]

    @property
    def instruction(self) -> Instruction | None:
        """This value as an `Instruction`, or None if it is not one."""
        return Instruction(self.ref) if api.IsAInstruction(self.ref) else None

    @property
    def context(self) -> int:
        """The `LLVMContextRef` that owns this value, as an integer."""
        return int(api.GetTypeContext(api.TypeOf(self.ref)))

    def _get_user_refs(self) -> list[int]:
        return list(map(api.GetUser, collect_refs(api.GetFirstUse(self.ref), api.GetNextUse)))

    def _create_attribute(self, name: str, value: str) -> int:
        if kind := get_attribute_kind(name):
            return int(api.CreateEnumAttribute(self.context, kind, 0))
        return int(api.CreateStringAttribute(self.context, name.encode(), len(name), value.encode(), len(value)))


class Instruction(Value):
    """An instruction in a basic block."""

    def __init__(self, ref: int) -> None:
        self.ref = ref
        self.opcode: str = OPCODES[api.GetInstructionOpcode(ref)]
        """The opcode as printed in IR, such as `add`, `load` or `getelementptr`."""

    @cached_property
    def operands(self) -> list[Value]:
        """The operands, in LLVM's order. The last operand of a call is the callee.

        The order of a conditional branch's blocks depends on the LLVM version: use `Block.successors`.
        """
        return [Value(ref) for ref in self.operand_refs]

    @property
    def operand_refs(self) -> list[int]:
        """The `ref` of each of `operands`. Unlike those, they are not kept in memory."""
        ref, get_operand = self.ref, api.GetOperand
        return [get_operand(ref, index) for index in range(api.GetNumOperands(ref))]

    @property
    def block(self) -> Block:
        """The basic block that contains this instruction."""
        return Block(api.GetInstructionParent(self.ref))

    @property
    def function(self) -> Function:
        """The function that contains this instruction."""
        return Function(api.GetBasicBlockParent(api.GetInstructionParent(self.ref)))

    @property
    def name(self) -> str:
        """The opcode and its ordinal within the function, such as `load 3`. It identifies a decision site."""
        same_opcode = [other for other in self.function.instructions if other.opcode == self.opcode]
        return f"{self.opcode} {same_opcode.index(self) + 1}"

    @property
    def next(self) -> Instruction | None:
        """The next instruction in the block, or None after the terminator."""
        return Instruction(ref) if (ref := api.GetNextInstruction(self.ref)) else None

    @property
    def previous(self) -> Instruction | None:
        """The previous instruction in the block, or None before the first."""
        return Instruction(ref) if (ref := api.GetPreviousInstruction(self.ref)) else None

    @property
    def function_type(self) -> int:
        """The `LLVMTypeRef` of the function type that this call or invoke uses, as an integer."""
        return int(api.GetCalledFunctionType(self.ref))

    @property
    def location(self) -> str:
        """The source location as `file:line`, or "" without debug information."""
        return _get_source_location(self.ref)

    @cached_property
    def callee(self) -> Function | None:
        """The function that a direct call or invoke calls. None for any other instruction."""
        ref = self.opcode in _CALL_OPCODES and api.IsAFunction(api.GetCalledValue(self.ref))
        return Function(ref) if ref else None

    @property
    def is_call(self) -> bool:
        """Whether this is a call or invoke, direct or indirect, of anything but an intrinsic."""
        return self.opcode in _CALL_OPCODES and not (self.callee and self.callee.is_intrinsic)

    @property
    def arguments(self) -> list[Value]:
        """The arguments of this instruction, which must be a call or invoke."""
        return self.operands[: self.argument_count]

    @property
    def argument_count(self) -> int:
        """The number of arguments of this instruction, which must be a call or invoke."""
        return int(api.GetNumArgOperands(self.ref))

    @property
    def predicate(self) -> str:
        """The predicate of this instruction, which must be an `icmp`: `eq`, `ne`, `ult`, `sge` and so on."""
        return ICMP_PREDICATES[api.GetICmpPredicate(self.ref)]

    @property
    def incoming(self) -> list[tuple[Block, Value]]:
        """The (predecessor, value) pairs of this instruction, which must be a `phi`."""
        return [(Block(api.GetIncomingBlock(self.ref, index)), value) for index, value in enumerate(self.operands)]

    @property
    def allocated_bytes(self) -> int:
        """The size of the type that this instruction, which must be an `alloca`, allocates. 0 if it is not fixed."""
        return self.function.data_layout.get_size(api.GetAllocatedType(self.ref)) or 0

    @property
    def byte_offset(self) -> int | None:
        """The offset of a `getelementptr i8` with one constant index. None for any other instruction.

        LLVM canonicalizes every constant offset to this form.
        """
        if self.opcode != "getelementptr" or api.GetNumOperands(self.ref) != 2:
            return None
        is_in_bytes = api.GetGEPSourceElementType(self.ref) == api.Int8TypeInContext(self.context)
        return Value(api.GetOperand(self.ref, 1)).constant_int if is_in_bytes else None

    @property
    def is_simple_access(self) -> bool:
        """Whether this instruction, which must be a load or store, is neither volatile nor atomic."""
        return not api.GetVolatile(self.ref) and not api.GetOrdering(self.ref)

    @property
    def may_reassociate(self) -> bool:
        """Whether this instruction has the fast-math flag `reassoc`."""
        return bool(api.CanValueUseFastMathFlags(self.ref) and api.GetFastMathFlags(self.ref) & REASSOCIATE)

    def set_attribute(self, name: str, value: str = "") -> None:
        """Add a function attribute to this instruction, which must be a call or invoke.

        Parameters
        ----------
        name : str
            An enum attribute, such as `noinline`, or the key of a string attribute.
        value : str
            The value of a string attribute. It is ignored for an enum attribute.
        """
        api.AddCallSiteAttribute(self.ref, FUNCTION_INDEX, self._create_attribute(name, value))


class Block(Value):
    """A basic block."""

    @property
    def function(self) -> Function:
        """The function that contains this block."""
        return Function(api.GetBasicBlockParent(self.ref))

    @property
    def name(self) -> str:
        """The ordinal of this block in its function's layout, such as `block 3`. It identifies a decision site."""
        first_block = api.GetFirstBasicBlock(api.GetBasicBlockParent(self.ref))
        return f"block {collect_refs(first_block, api.GetNextBasicBlock).index(self.ref) + 1}"

    @property
    def location(self) -> str:
        """The first source location in the block as `file:line`, or "" without debug information."""
        return next((location for instruction in self.instructions if (location := instruction.location)), "")

    @cached_property
    def instructions(self) -> list[Instruction]:
        """The instructions, in order."""
        return [Instruction(ref) for ref in collect_refs(api.GetFirstInstruction(self.ref), api.GetNextInstruction)]

    @property
    def opcode_counts(self) -> Counter[str]:
        """The number of instructions with each opcode."""
        return Counter([instruction.opcode for instruction in self.instructions])

    @property
    def live_out_count(self) -> int:
        """The number of instructions in this block that have a use in another block."""
        definitions = {instruction.ref for instruction in self.instructions}
        count, get_first_use, get_next_use, get_user = 0, api.GetFirstUse, api.GetNextUse, api.GetUser
        for ref in definitions:
            use = get_first_use(ref)
            while use and get_user(use) in definitions:
                use = get_next_use(use)
            count += bool(use)
        return count

    @property
    def first_instruction(self) -> Instruction:
        """The first instruction."""
        return Instruction(api.GetFirstInstruction(self.ref))

    @property
    def terminator(self) -> Instruction:
        """The last instruction, which transfers control."""
        return Instruction(api.GetBasicBlockTerminator(self.ref))

    @cached_property
    def successors(self) -> list[Block]:
        """The terminator's destination blocks, in LLVM's order, once for each edge."""
        terminator = api.GetBasicBlockTerminator(self.ref)
        return [Block(api.GetSuccessor(terminator, index)) for index in range(api.GetNumSuccessors(terminator))]


class Global(Value):
    """A global value: a function, a global variable or an alias."""

    @cached_property
    def name(self) -> str:
        """The symbol name. Bytes that are not UTF-8 appear as backslash escapes."""
        return str(api.GetValueName(self.ref).decode(errors="backslashreplace"))

    @property
    def linkage(self) -> str:
        """The linkage as printed in IR, such as `external`, `internal` or `linkonce_odr`. It can be assigned."""
        return LINKAGES[api.GetLinkage(self.ref)]

    @linkage.setter
    def linkage(self, linkage: str) -> None:
        api.SetLinkage(self.ref, _LINKAGE_NUMBERS[linkage])

    @property
    def is_local(self) -> bool:
        """Whether the linkage is `internal` or `private`."""
        return self.linkage in ("internal", "private")

    @property
    def is_discardable(self) -> bool:
        """Whether LLVM may delete the definition once nothing in its module uses it."""
        return self.linkage in ("internal", "private", "linkonce", "linkonce_odr", "available_externally")

    def externalize(self) -> None:
        """Change the linkage so that LLVM neither deletes this definition nor infers anything from its uses."""
        if self.linkage != "available_externally" and self.is_discardable:
            self.linkage = {"linkonce_odr": "weak_odr", "linkonce": "weak"}.get(self.linkage, "external")

    @property
    def is_defined(self) -> bool:
        """Whether this is a definition rather than a declaration."""
        return not api.IsDeclaration(self.ref)

    @property
    def is_writable(self) -> bool:
        """Whether this is a global variable that is not `constant`."""
        return self.kind == "variable" and not api.IsGlobalConstant(self.ref)

    @property
    def section(self) -> str:
        """The name of the explicit section, or "" if there is none."""
        return str((api.GetSection(self.ref) or b"").decode(errors="backslashreplace"))

    @property
    def referrer_refs(self) -> set[int]:
        """The `ref` of each global value whose body or initializer refers to this one."""
        referrers, worklist = set(), self._get_user_refs()
        while worklist:
            user = worklist.pop()
            if api.IsAInstruction(user):
                referrers.add(api.GetBasicBlockParent(api.GetInstructionParent(user)))
            elif api.IsAGlobalValue(user):
                referrers.add(user)
            else:
                worklist += Value(user)._get_user_refs()
        return referrers


class Function(Global):
    """A function definition or declaration."""

    @property
    def function(self) -> Function:
        """This function. Every decision site has a `function`, and a function can itself be a site."""
        return self

    @cached_property
    def analysis_cache(self) -> dict[object, Any]:
        """Cached results of analyses of this function. They last as long as this wrapper."""
        return {}

    @property
    def data_layout(self) -> DataLayout:
        """The data layout of the module, which gives the sizes of types."""
        return DataLayout(self.ref)

    @property
    def entry_block(self) -> Block:
        """The entry block. The function must be defined."""
        return Block(api.GetFirstBasicBlock(self.ref))

    @cached_property
    def blocks(self) -> list[Block]:
        """The basic blocks, in layout order. Empty for a declaration."""
        return [Block(ref) for ref in collect_refs(api.GetFirstBasicBlock(self.ref), api.GetNextBasicBlock)]

    @cached_property
    def instructions(self) -> list[Instruction]:
        """The instructions of all blocks, in layout order."""
        return [instruction for block in self.blocks for instruction in block.instructions]

    @cached_property
    def opcode_counts(self) -> Counter[str]:
        """The number of instructions with each opcode."""
        return Counter([instruction.opcode for instruction in self.instructions])

    @cached_property
    def calls(self) -> list[Instruction]:
        """The calls and invokes, except those of intrinsics."""
        return [value for value in self.instructions if value.opcode in _CALL_OPCODES and value.is_call]

    @cached_property
    def loops(self) -> list[Loop]:
        """The natural loops at every depth, in the layout order of their headers."""
        return find_loops(self)

    @cached_property
    def parameters(self) -> list[Value]:
        """The formal parameters, in order."""
        return [Value(api.GetParam(self.ref, index)) for index in range(api.CountParams(self.ref))]

    @cached_property
    def has_inline_assembly(self) -> bool:
        """Whether the body contains inline assembly."""
        calls = (call for call in self.instructions if call.opcode in ("call", "invoke", "callbr"))
        return any(api.IsAInlineAsm(api.GetCalledValue(call.ref)) for call in calls)

    @property
    def is_intrinsic(self) -> bool:
        """Whether this is an LLVM intrinsic, such as `llvm.memcpy`."""
        return bool(api.GetIntrinsicID(self.ref))

    @property
    def is_variadic(self) -> bool:
        """Whether this function takes a variable number of arguments."""
        return bool(api.IsFunctionVarArg(self.function_type))

    @property
    def calling_convention(self) -> int:
        """LLVM's id of the calling convention: 0 is `ccc`, and 8 is `fastcc`."""
        return int(api.GetFunctionCallConv(self.ref))

    def set_calling_convention(self, convention: int) -> None:
        """Set the calling convention of this function and of every direct call to it.

        Parameters
        ----------
        convention : int
            LLVM's id of the calling convention.
        """
        api.SetFunctionCallConv(self.ref, convention)
        for call in self.users:
            if call.callee == self:
                api.SetInstructionCallConv(call.ref, convention)

    @property
    def location(self) -> str:
        """The source location as `file:line`, or "" without debug information."""
        return _get_source_location(self.ref)

    @property
    def function_type(self) -> int:
        """The `LLVMTypeRef` of the function type, as an integer. Within a module, equal types have equal references."""
        return int(api.GlobalGetValueType(self.ref))

    @property
    def signature(self) -> str:
        """The function type as printed in IR, such as `i32 (ptr, i64)`."""
        return take_message(api.PrintTypeToString(self.function_type))

    def has_attribute(self, name: str) -> bool:
        """Test for a function attribute.

        Parameters
        ----------
        name : str
            An enum attribute, such as `minsize`, or the key of a string attribute.

        Returns
        -------
        bool
            Whether this function has the attribute.
        """
        if kind := get_attribute_kind(name):
            return bool(api.GetEnumAttributeAtIndex(self.ref, FUNCTION_INDEX, kind))
        return bool(api.GetStringAttributeAtIndex(self.ref, FUNCTION_INDEX, name.encode(), len(name)))

    def get_attribute(self, name: str) -> str | None:
        """Read a string attribute of this function.

        Parameters
        ----------
        name : str
            The key of the attribute, such as `target-cpu`.

        Returns
        -------
        str or None
            Its value, or None if this function does not have the attribute.
        """
        ref = api.GetStringAttributeAtIndex(self.ref, FUNCTION_INDEX, name.encode(), len(name))
        return os.fsdecode(api.GetStringAttributeValue(ref, ctypes.byref(ctypes.c_uint())) or b"") if ref else None

    def set_attribute(self, name: str, value: str = "") -> None:
        """Add a function attribute.

        Parameters
        ----------
        name : str
            An enum attribute, such as `minsize`, or the key of a string attribute.
        value : str
            The value of a string attribute. It is ignored for an enum attribute.
        """
        api.AddAttributeAtIndex(self.ref, FUNCTION_INDEX, self._create_attribute(name, value))

    def remove_attribute(self, name: str) -> None:
        """Remove a function attribute, if it is present.

        Parameters
        ----------
        name : str
            An enum attribute, such as `minsize`, or the key of a string attribute.
        """
        if kind := get_attribute_kind(name):
            api.RemoveEnumAttributeAtIndex(self.ref, FUNCTION_INDEX, kind)
        else:
            api.RemoveStringAttributeAtIndex(self.ref, FUNCTION_INDEX, name.encode(), len(name))

    def copy_attributes(self, source: Function) -> None:
        """Add the attributes of another function, except type attributes such as `byval`.

        Parameters
        ----------
        source : Function
            The function to copy from. The attributes of its result and parameters are copied only if it has the
            same function type.
        """
        has_same_type = self.function_type == source.function_type
        for index in (FUNCTION_INDEX, *range(api.CountParams(self.ref) + 1 if has_same_type else 0)):
            for attribute in source.get_attributes(index):
                if not api.IsTypeAttribute(attribute):
                    api.AddAttributeAtIndex(self.ref, index, attribute)

    @property
    def string_attributes(self) -> list[tuple[bytes, bytes]]:
        """The (key, value) pair of each string attribute of this function."""
        length = ctypes.byref(ctypes.c_uint())
        refs = filter(api.IsStringAttribute, self.get_attributes(FUNCTION_INDEX))
        return [(api.GetStringAttributeKind(ref, length), api.GetStringAttributeValue(ref, length)) for ref in refs]

    def get_attributes(self, index: int) -> list[int]:
        """List the attributes of this function, of its result or of a parameter.

        Parameters
        ----------
        index : int
            `FUNCTION_INDEX` for the function, 0 for the result, or the position of a parameter, counted from 1.

        Returns
        -------
        list of int
            The `LLVMAttributeRef` of each attribute. Within a module, equal attributes have equal references.
        """
        attributes = create_pointer_array([None] * api.GetAttributeCountAtIndex(self.ref, index))
        api.GetAttributesAtIndex(self.ref, index, attributes)
        return list(attributes)
