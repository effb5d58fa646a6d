"""The C API's enumerations, which are read from the loaded libLLVM or checked against it.

The library exports no names for them, and LLVM 23 renumbered opcodes and value kinds. So each process parses a probe
module, in which the meaning of every value is known, and asks the library for the numbers.
"""

import ctypes
from collections.abc import Callable, Iterable

from heuristics.errors import HeuristicsError
from heuristics.llvm.binding.capi import api, collect_refs, take_message
from heuristics.llvm.toolchain import Toolchain

OPCODES: dict[int, str] = {}
"""The keyword in printed IR of each `LLVMOpcode`. From LLVM 23 on, two numbers mean `br`."""
VALUE_KINDS: dict[int, str] = {}
"""The `Value.kind` of each `LLVMValueKind`, except those whose kind is `constant`."""

LINKAGES = {0: "external", 1: "available_externally", 2: "linkonce", 3: "linkonce_odr", 5: "weak", 6: "weak_odr"}
LINKAGES |= {7: "appending", 8: "internal", 9: "private", 12: "extern_weak", 14: "common"}
ICMP_PREDICATES = dict(enumerate(("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"), 32))
VOID_TYPE, FLOAT_TYPE, DOUBLE_TYPE, INTEGER_TYPE, STRUCT_TYPE, ARRAY_TYPE, POINTER_TYPE = 0, 2, 3, 8, 10, 11, 12
VECTOR_TYPE, SCALABLE_VECTOR_TYPE, TARGET_TYPE = 13, 17, 20
FLOAT_TYPES = {FLOAT_TYPE: "float", DOUBLE_TYPE: "double", 1: "half", 4: "x86_fp80", 5: "fp128", 6: "ppc_fp128"}
FLOAT_TYPES |= {18: "bfloat"}
TAIL, MUST_TAIL, NO_TAIL = 1, 2, 3  # LLVMTailCallKind
REASSOCIATE, NO_NANS, NO_INFINITIES, NO_SIGNED_ZEROS, ALLOW_CONTRACT = 1, 2, 4, 8, 32  # LLVMFastMathFlags
FASTCC, HIDDEN_VISIBILITY, GLOBAL_UNNAMED_ADDR = 8, 1, 2
COMPOSITE_TYPE_NODE, SUBPROGRAM_NODE, NAMESPACE_NODE = 13, 17, 20  # LLVMMetadataKind
SCOPE_OPERAND, NAME_OPERAND, UNIT_OPERAND = 1, 2, 5  # Of a subprogram. The C API has no accessors for these.

# The probe has to parse, but need not be valid IR.
_INSTRUCTIONS = [
    *(f"{name} i8 0, 0" for name in "add sub mul udiv sdiv urem srem shl lshr ashr and or xor".split()),  # noqa: SIM905
    *(f"{name} float 0.0, 0.0" for name in ("fadd", "fsub", "fmul", "fdiv", "frem", "fcmp oeq")),
    *"""fneg float 0.0; freeze i8 0; icmp eq i8 0, 0; select i1 0, i8 0, i8 0; phi i8 [0, %entry]; call void @f()
    trunc i8 0 to i1; zext i1 0 to i8; sext i1 0 to i8; bitcast i8 0 to i8; ptrtoint ptr @f to i8; inttoptr i8 0 to ptr
    fptoui half 0.0 to i8; fptosi half 0.0 to i8; uitofp i8 0 to half; sitofp i8 0 to half; fpext half 0.0 to float
    fptrunc float 0.0 to half; addrspacecast ptr @f to ptr addrspace(1); getelementptr i8, ptr @f; va_arg ptr @f, i8
    alloca i8; load i8, ptr @f; store i8 0, ptr @f; fence seq_cst; atomicrmw add ptr @f, i8 0 seq_cst
    cmpxchg ptr @f, i8 0, i8 0 seq_cst seq_cst; extractvalue {i8} poison, 0; insertvalue {i8} poison, i8 0, 0
    extractelement <1 x i8> poison, i8 0; insertelement <1 x i8> poison, i8 0, i8 0; landingpad i8 cleanup
    shufflevector <1 x i8> poison, <1 x i8> poison, <1 x i32> poison; ret void; unreachable; resume i8 0
    br label %entry; br i1 0, label %entry, label %entry; switch i8 0, label %entry []; indirectbr ptr @f, []
    invoke void @f() to label %entry unwind label %entry; callbr void @f() to label %entry []
    cleanuppad within none []; cleanupret from none unwind to caller; catchret from none to label %entry
    catchswitch within none [label %entry] unwind to caller; catchpad within %token []
    """.replace("\n", ";").split(";")[:-1],
]  # fmt: skip
_FIRST_PTRTOADDR_VERSION = 22
_KIND_BY_ARGUMENT = {"token %token": "argument", "ptr @f": "function", "ptr @alias": "alias", "ptr @ifunc": "alias"}
_KIND_BY_ARGUMENT |= {"ptr @variable": "variable", "i8 0": "integer", "metadata !{}": "other"}
_DEFINITIONS = """
@variable = global i8 0
@alias = alias i8, ptr @variable
@ifunc = ifunc void (), ptr @f
declare void @f()
!0 = !DINamespace(scope: null)
!1 = !DICompositeType(tag: DW_TAG_structure_type)
!2 = distinct !DISubprogram(scope: !0, name: "name", unit: !1, type: !DISubroutineType(types: !{}))
"""


def load_enumerations(toolchain: Toolchain) -> None:
    """Fill `OPCODES` and `VALUE_KINDS`. Raise `HeuristicsError` if the library contradicts a constant here."""
    if OPCODES:
        return
    context = api.ContextCreate()
    try:
        _check_constants(context)
        _read_value_kinds(context)
        has_ptrtoaddr = toolchain.major_version >= _FIRST_PTRTOADDR_VERSION
        lines = _INSTRUCTIONS + ["ptrtoaddr ptr @f to i64"] * has_ptrtoaddr
        opcodes = map(api.GetInstructionOpcode, _parse_instructions(context, lines))
        OPCODES.update(zip(opcodes, (line.split()[0] for line in lines), strict=True))
    except HeuristicsError as error:
        raise HeuristicsError(f"the C API of {toolchain.libllvm_path} is not supported: {error}") from None
    finally:
        api.ContextDispose(context)


def _read_value_kinds(context: int) -> None:
    kind_by_line = {f"call void @f({argument})": kind for argument, kind in _KIND_BY_ARGUMENT.items()}
    kind_by_line |= {"br label %entry": "block", 'call void asm "", ""()': "other"}
    for instruction, kind in zip(_parse_instructions(context, kind_by_line), kind_by_line.values(), strict=True):
        VALUE_KINDS[api.GetValueKind(api.GetOperand(instruction, 0))] = kind
    VALUE_KINDS[api.GetValueKind(instruction)] = "instruction"


def _check_constants(context: int) -> None:
    types = FLOAT_TYPES | {VOID_TYPE: "void", INTEGER_TYPE: "i8", STRUCT_TYPE: "{i8}", ARRAY_TYPE: "[1 x i8]"}
    types |= {POINTER_TYPE: "ptr", VECTOR_TYPE: "<1 x i8>", SCALABLE_VECTOR_TYPE: "<vscale x 1 x i8>"}
    types |= {TARGET_TYPE: 'target("t")'}
    flags = {REASSOCIATE: "reassoc", NO_NANS: "nnan", NO_INFINITIES: "ninf", NO_SIGNED_ZEROS: "nsz"}
    nodes = {NAMESPACE_NODE: "!0", COMPOSITE_TYPE_NODE: "!1", SUBPROGRAM_NODE: "!2"}
    # Each check has the keyword of each number, the template of an instruction, and the getter of its number.
    checks: list[tuple[dict[int, str], str, Callable[[int], int]]] = [
        (types, "call {} @f()", lambda ref: api.GetTypeKind(api.TypeOf(ref))),
        (ICMP_PREDICATES, "icmp {} i8 0, 0", api.GetICmpPredicate),
        ({1: "oeq", 2: "ogt", 4: "olt", 8: "uno"}, "fcmp {} float 0.0, 0.0", api.GetFCmpPredicate),
        (flags | {ALLOW_CONTRACT: "contract"}, "fneg {} float 0.0", api.GetFastMathFlags),
        ({TAIL: "tail", MUST_TAIL: "musttail", NO_TAIL: "notail"}, "{} call void @f()", api.GetTailCallKind),
        ({0: "ccc", FASTCC: "fastcc"}, "call {} void @f()", api.GetInstructionCallConv),
        (
            nodes,
            "call void @f(metadata {})",
            _get_argument_node_kind,
        ),
    ]
    for keywords, template, read_number in checks:
        _compare_numbers(
            keywords, map(read_number, _parse_instructions(context, map(template.format, keywords.values())))
        )
    for keywords, read_number in (
        (LINKAGES, api.GetLinkage),
        ({HIDDEN_VISIBILITY: "hidden"}, api.GetVisibility),
        ({GLOBAL_UNNAMED_ADDR: "unnamed_addr"}, api.GetUnnamedAddress),
    ):
        initializers = {"external": "", "extern_weak": ""}
        lines = (f"@{name} = {name} global i8 {initializers.get(name, '0')}" for name in keywords.values())
        module = _parse_module(context, "\n".join(lines))
        _compare_numbers(keywords, map(read_number, collect_refs(api.GetFirstGlobal(module), api.GetNextGlobal)))
    [call] = _parse_instructions(context, ['call void @f(metadata !2, metadata !0, metadata !"name", metadata !1)'])
    subprogram, *fields = (api.GetOperand(call, index) for index in range(4))
    operands = [api.GetOperand(subprogram, index) for index in range(api.GetNumOperands(subprogram))]
    _compare_numbers({SCOPE_OPERAND: "scope", NAME_OPERAND: "name", UNIT_OPERAND: "unit"}, map(operands.index, fields))


def _get_argument_node_kind(call: int) -> int:
    return int(api.GetMetadataKind(api.ValueAsMetadata(api.GetOperand(call, 0))))


def _compare_numbers(keywords: dict[int, str], numbers: Iterable[int]) -> None:
    for (expected, keyword), number in zip(keywords.items(), numbers, strict=True):
        if number != expected:
            raise HeuristicsError(f"`{keyword}` has the number {number}, not {expected}")


def _parse_instructions(context: int, lines: Iterable[str]) -> list[int]:
    """Return the instruction for each of `lines`. They may refer to `_DEFINITIONS`, `%token` and `%entry`."""
    body = "\n".join(lines)
    module = _parse_module(context, f"{_DEFINITIONS}define void @probe(token %token) {{entry:\n{body}\nret void}}")
    blocks = collect_refs(api.GetFirstBasicBlock(api.GetNamedFunction(module, b"probe")), api.GetNextBasicBlock)
    refs = [ref for block in blocks for ref in collect_refs(api.GetFirstInstruction(block), api.GetNextInstruction)]
    return refs[:-1]


def _parse_module(context: int, text: str) -> int:
    """Return the module for `text`, which `context` owns."""
    buffer = api.CreateMemoryBufferWithMemoryRangeCopy(text.encode(), len(text), b"probe")
    module, message = ctypes.c_void_p(), ctypes.c_void_p()
    if api.ParseIRInContext(context, buffer, ctypes.byref(module), ctypes.byref(message)):
        raise HeuristicsError(take_message(message.value or 0).partition("\n")[0])
    return module.value or 0
