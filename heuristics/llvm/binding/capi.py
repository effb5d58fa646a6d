"""ctypes declarations for LLVM's stable C API. `api.GetFirstBasicBlock` is `LLVMGetFirstBasicBlock`.

Pointers are plain integers, and None for null. ctypes imports in 3 ms, which matters in a compiler launcher.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from heuristics.errors import HeuristicsError
from heuristics.llvm.toolchain import Toolchain

_CTYPE_BY_CODE: dict[str, Any] = {
    "v": None,
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
    "i": ctypes.c_int,
    "u": ctypes.c_uint,
    "z": ctypes.c_size_t,
    "l": ctypes.c_longlong,
    "d": ctypes.c_double,
}

# Each key is a signature: the `_CTYPE_BY_CODE` code of the result, then that of each parameter.
_NAMES_BY_SIGNATURE = {
    "p": "ContextCreate CreatePassBuilderOptions CreateTargetMachineOptions",
    "pp": """AliasGetAliasee BuildRetVoid BuildUnreachable CloneModule ConstNull CreateBuilderInContext CreateDIBuilder
        CreateFunctionPassManagerForModule DILocationGetInlinedAt DILocationGetScope DIScopeGetFile GetAllocatedType
        GetBasicBlockParent GetBasicBlockTerminator GetBufferStart GetCalledFunctionType GetCalledValue GetComdat
        GetDiagInfoDescription GetElementType GetErrorMessage GetFirstBasicBlock GetFirstFunction GetFirstGlobal
        GetFirstGlobalAlias GetFirstGlobalIFunc GetFirstInstruction GetFirstUse GetGEPSourceElementType GetGlobalParent
        GetInitializer GetInsertBlock GetInstructionParent GetModuleDataLayout GetNextBasicBlock GetNextFunction
        GetNextGlobal GetNextGlobalAlias GetNextGlobalIFunc GetNextInstruction GetNextUse GetParamParent
        GetPersonalityFn GetPoison GetPreviousInstruction GetReturnType GetSubprogram GetTypeContext GetUser
        GlobalGetValueType InstructionClone InstructionGetDebugLoc Int1TypeInContext Int32TypeInContext
        Int64TypeInContext Int8TypeInContext IsAConstantExpr IsAConstantFP IsAConstantInt IsAConstantPointerNull
        IsAFunction IsAGlobalValue IsAGlobalVariable IsAInlineAsm IsAInstruction PrintModuleToString PrintTypeToString
        PrintValueToString TypeOf ValueAsMetadata VoidTypeInContext WriteBitcodeToMemoryBuffer""",
    "ip": """CanValueUseFastMathFlags CountParams CountStructElementTypes DILocationGetColumn DILocationGetLine
        GEPGetNoWrapFlags GetAlignment GetConstOpcode GetDebugLocLine GetDiagInfoSeverity GetEnumAttributeKind GetExact
        GetFCmpPredicate GetFastMathFlags GetFunctionCallConv GetICmpPredicate GetICmpSameSign GetInstructionCallConv
        GetInstructionOpcode GetIntTypeWidth GetIntrinsicID GetIsDisjoint GetLinkage GetMDNodeNumOperands
        GetMetadataKind GetNNeg GetNSW GetNUW GetNumArgOperands GetNumOperandBundles GetNumOperands GetNumSuccessors
        GetOrdering GetPointerAddressSpace GetTailCallKind GetThreadLocalMode GetTypeKind GetUnnamedAddress GetValueKind
        GetVectorSize GetVisibility GetVolatile HasPersonalityFn IsDeclaration IsExternallyInitialized IsFunctionVarArg
        IsGlobalConstant IsStringAttribute IsThreadLocal IsTypeAttribute IsUndef PointerSize StripModuleDebugInfo
        TypeIsSized""",
    "vp": """ContextDispose DeleteBasicBlock DeleteFunction DeleteGlobal DisposeBuilder DisposeDIBuilder
        DisposeErrorMessage DisposeMemoryBuffer DisposeMessage DisposePassBuilderOptions DisposePassManager
        DisposeTargetMachineOptions DisposeValueMetadataEntries InstructionEraseFromParent
        InstructionRemoveFromParent""",
    "sp": "GetSection GetValueName",
    "zp": "GetBufferSize",
    "lp": "ConstIntGetSExtValue GetArrayLength2",
    "dpp": "ConstRealGetDouble",
    "ppu": """GetAggregateElement GetIncomingBlock GetMetadata GetOperand GetParam GetSuccessor GetSwitchCaseValue
        IntTypeInContext StructGetTypeAtIndex ValueMetadataEntriesGetMetadata""",
    "ppp": """BuildBr BuildRet GetDebugLocFilename GlobalCopyAllMetadata InstructionGetAllMetadataOtherThanDebugLoc
        MetadataAsValue""",
    "ppsp": "AddFunction CreateTargetMachineWithOptions",
    "ppps": "AddGlobal AppendBasicBlockInContext BuildAlloca BuildPhi",
    "pppp": "BuildStore",
    "ppppp": "BuildCondBr",
    "pppps": """BuildAShr BuildAdd BuildAnd BuildBitCast BuildIntToPtr BuildLShr BuildLoad2 BuildMul BuildPtrToInt
        BuildShl BuildSub""",
    "ppppps": "BuildInsertElement BuildSelect",
    "pppus": "BuildExtractValue",
    "ppppus": "BuildInsertValue",
    "pppppus": "BuildCall2 BuildGEP2",
    "ppszsziiii": "GetInlineAsm",
    "pppui": "ConstStructInContext FunctionType StructTypeInContext",
    "ppuupp": "DIBuilderCreateDebugLocation",
    "pppszszpupiiuii": "DIBuilderCreateFunction",
    "ppppu": "DIBuilderCreateLexicalBlockFile",
    "ppppui": "DIBuilderCreateSubroutineType",
    "vpppu": "AddIncoming",
    "spp": """GetInlineAsmAsmString GetMDString GetModuleInlineAsm GetSourceFileName GetStringAttributeKind
        GetStringAttributeValue""",
    "ppsz": "GetModuleFlag MDStringInContext2",
    "pppz": "MDNodeInContext2 TemporaryMDNode",
    "ppli": "ConstInt",
    "ppul": "CreateEnumAttribute",
    "ppsusu": "CreateStringAttribute",
    "ppuu": "GetCallSiteEnumAttribute GetEnumAttributeAtIndex",
    "ppusu": "GetCallSiteStringAttribute GetStringAttributeAtIndex",
    "pps": "GetNamedFunction GetNamedGlobal GetOrInsertComdat",
    "pszs": "CreateMemoryBufferWithMemoryRangeCopy",
    "ipppp": "ParseIRInContext",
    "pppl": "ConstArray2",
    "ups": "GetNamedMetadataNumOperands",
    "vpsp": "GetNamedMetadataOperands",
    "vpusu": "RemoveStringAttributeAtIndex",
    "ppzsi": "CreateMemoryBufferWithMemoryRange",
    "ppspp": "RunPasses RunPassesOnFunction",
    "lpp": "ABISizeOfType",
    "lppu": "OffsetOfElement",
    "uppl": "ElementAtOffset",
    "upu": "GetAttributeCountAtIndex GetCallSiteAttributeCount ValueMetadataEntriesGetKind",
    "upsu": "GetMDKindIDInContext",
    "usz": "GetEnumAttributeKindForName",
    "ipp": "LinkModules2 RunFunctionPassManager",
    "ippp": "GetBitcodeModuleInContext2 ParseBitcodeInContext2",
    "ipip": "VerifyModule",
    "ispp": "GetTargetFromTriple",
    "ippipp": "TargetMachineEmitToMemoryBuffer",
    "vpi": """ContextSetDiscardValueNames GEPSetNoWrapFlags SetAlignment SetExact SetFastMathFlags SetGlobalConstant
        SetICmpSameSign SetIsDisjoint SetLinkage SetNNeg SetNSW SetNUW SetTailCallKind SetThreadLocalMode
        SetUnnamedAddress SetVisibility TargetMachineOptionsSetCodeGenOptLevel TargetMachineOptionsSetCodeModel
        TargetMachineOptionsSetRelocMode""",
    "vpp": """GetMDNodeOperands InsertIntoBuilder InstructionSetDebugLoc MetadataReplaceAllUsesWith MoveBasicBlockBefore
        PositionBuilderAtEnd PositionBuilderBefore PositionBuilderBeforeInstrAndDbgRecords ReplaceAllUsesWith SetComdat
        SetInitializer SetPersonalityFn SetSubprogram""",
    "vps": """SetSection SetValueName TargetMachineOptionsSetABI TargetMachineOptionsSetCPU
        TargetMachineOptionsSetFeatures""",
    "vpsz": "SetModuleInlineAsm2",
    "vpup": """AddAttributeAtIndex AddCallSiteAttribute GetAttributesAtIndex GetCallSiteAttributes GlobalSetMetadata
        ReplaceMDNodeOperandWith SetMetadata SetOperand SetSuccessor""",
    "vpu": "SetFunctionCallConv SetInstructionCallConv",
    "vpuu": "RemoveCallSiteEnumAttribute RemoveEnumAttributeAtIndex",
    "vppp": "ContextSetDiagnosticHandler GetVersion",
    "ppppis": "BuildIntCast2",
    "ppipps": "BuildICmp",
    "ppl": "ArrayType2",
    "vpiszp": "AddModuleFlag",
    "vips": "ParseCommandLineOptions",
}
_SIGNATURE_BY_NAME = {name: codes for codes, names in _NAMES_BY_SIGNATURE.items() for name in names.split()}


class _LazyApi:
    """Binds each C function on first use. A process loads only one libLLVM."""

    library: ctypes.PyDLL | None = None

    def __getattr__(self, name: str) -> Any:
        if not (codes := "v" if name.startswith("Initialize") else _SIGNATURE_BY_NAME.get(name)):
            raise AttributeError(name)
        function = getattr(self.library, f"LLVM{name}")
        function.restype = _CTYPE_BY_CODE[codes[0]]
        function.argtypes = [_CTYPE_BY_CODE[code] for code in codes[1:]]
        setattr(self, name, function)
        return function

    def __reduce__(self) -> str:
        return "api"  # A decision that a notebook defines is pickled with the globals that it uses.


api = _LazyApi()


def load_library(toolchain: Toolchain) -> None:
    """Load the libLLVM of `toolchain` and check its version, unless a libLLVM is already loaded."""
    if api.library:
        return
    try:
        api.library = ctypes.PyDLL(toolchain.libllvm_path)
        version_parts = [ctypes.c_uint() for _ in range(3)]
        api.GetVersion(*map(ctypes.byref, version_parts))
    except (OSError, AttributeError) as error:
        api.library = None
        raise HeuristicsError(f"{toolchain.libllvm_path} does not load as libLLVM: {error}") from None
    version = ".".join(str(part.value) for part in version_parts)
    if version != toolchain.version:
        api.library = None
        mismatch = f"{toolchain.libllvm_path} is LLVM {version}, not clang's {toolchain.version}"
        raise HeuristicsError(f"{mismatch}: set HEURISTICS_LIBLLVM")


def set_options(options: Sequence[str]) -> None:
    """Set the `-mllvm` `options`. They apply to the whole process, and some cannot be reset."""
    argv = [b"heuristics", *(option.encode() for option in options)]
    api.ParseCommandLineOptions(len(argv), (ctypes.c_char_p * len(argv))(*argv), b"")


def take_message(pointer: int) -> str:
    """Decode and free the string at `pointer`, which LLVM allocated."""
    text = ctypes.string_at(pointer).decode(errors="backslashreplace")
    api.DisposeMessage(pointer)
    return text


def take_buffer(buffer: int | None) -> bytes:
    """Copy and free the memory buffer `buffer`."""
    data = ctypes.string_at(api.GetBufferStart(buffer), api.GetBufferSize(buffer))
    api.DisposeMemoryBuffer(buffer)
    return data


def create_pointer_array(values: Sequence[int | None]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(values))(*values)


def collect_refs(ref: int | None, get_next: Callable[[int], int | None]) -> list[int]:
    """Return the elements of one of LLVM's linked lists, starting at `ref`."""
    refs = []
    while ref:
        refs.append(ref)
        ref = get_next(ref)
    return refs
