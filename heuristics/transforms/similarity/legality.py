"""Legality of merging and outlining. Every check is an allow-list: unknown constructs are not moved."""

import re
from enum import IntEnum

from heuristics.analysis.tail_calls import find_tail_positions, is_in_tail_position, is_library_leaf
from heuristics.llvm.binding import calls, function_utils
from heuristics.llvm.binding.enumerations import FASTCC
from heuristics.llvm.binding.printed_module import PrintedModule
from heuristics.llvm.ir import Function, Instruction, Value
from heuristics.transforms.assembly import OWN_SECTION_ATTRIBUTE


class Mobility(IntEnum):
    """How far an instruction may move."""

    NOWHERE = 0
    WITH_FUNCTION = 1
    """A stack slot, which may move only together with its whole function."""
    DROPPABLE_HINT = 2
    """An optimiser hint, which a copy of the function may omit."""
    WITHIN_FUNCTION = 3
    """An instruction that may move within its function, or together with the whole function."""
    ANYWHERE = 4


_MOVABLE_OPCODES = """br switch unreachable phi add fadd sub fsub mul fmul udiv sdiv fdiv urem srem frem shl lshr ashr
    and or xor fneg load store getelementptr trunc zext sext fptoui fptosi uitofp sitofp fptrunc fpext ptrtoint inttoptr
    bitcast icmp fcmp select extractelement insertelement shufflevector extractvalue insertvalue fence cmpxchg
    atomicrmw freeze call""".split()  # noqa: SIM905
_MOBILITY_BY_OPCODE = dict.fromkeys(_MOVABLE_OPCODES, Mobility.ANYWHERE)
_MOBILITY_BY_OPCODE |= dict.fromkeys(("ret", "invoke", "landingpad", "resume"), Mobility.WITHIN_FUNCTION)
_INTRINSICS_BY_MOBILITY = {
    Mobility.DROPPABLE_HINT: r"assume|experimental\.noalias\.scope\.decl",
    Mobility.WITHIN_FUNCTION: r"lifetime|eh\.typeid\.for",
    Mobility.ANYWHERE: r"""mem(cpy|move|set)|[su](min|max|cmp)|abs|ct(lz|tz|pop)|bswap|bitreverse|fsh[lr]|trap|prefetch
        |[su](add|sub|mul)\.(with\.overflow|sat)|fabs|fma|fmuladd|sqrt|floor|ceil|trunc|round|rint|copysign|(min|max)num
        |sin|cos|pow|exp|exp2|log|log2|log10|is\.fpclass|vector\.reduce|load\.relative|threadlocal\.address
        |x86\.(sse2|ssse3|sse41|avx2|avx512|pclmulqdq|bmi)|(aarch64|arm)\.neon""",
}
_INTRINSIC_PATTERNS = {
    name: re.compile(rf"llvm\.({pattern})(\.|$)", re.VERBOSE) for name, pattern in _INTRINSICS_BY_MOBILITY.items()
}
# Inline assembly, operand bundles, and calls that depend on their stack frame or their position.
_NON_MOVABLE_SYNTAX = re.compile(
    r' asm |\[ "|^(?:must|no)tail|\b(?:nomerge|noduplicate|convergent|inalloca|preallocated|swift\w+)\b'
)
# Attributes that say how to compile code. Any other may say how a function is entered or left, as CMSE's and SME's do.
_CODEGEN_ATTRIBUTE = re.compile(
    rf"""minsize|optsize|uwtable(\(\w+\))?|ssp(strong|req)?|noredzone|null_pointer_is_valid|noimplicitfloat|nonlazybind
    |flatten|denormal_fpenv\(.*\)
    |nobuiltin|nocallback|vscale_range\S+|"(target-\w+|tune-cpu|frame-pointer|(min-legal|prefer)-vector-width|alloc-family
    |[\w-]+-(fp-)?math(-f32)?|less-precise-fpmad|use-soft-float|no-builtin[\w-]*|no-jump-tables|disable-tail-calls
    |{OWN_SECTION_ATTRIBUTE}
    |stack-(protector-buffer|probe)-size|probe-stack|branch-target-enforcement|sign-return-address(-key)?)"(="[^"]*")?""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"\w+\(.*?\)|\S+")
_INFERRED_NAMES = "|".join(function_utils.PRESERVED_ATTRIBUTES + function_utils.DROPPED_ATTRIBUTES)
_INFERRED_ATTRIBUTES = re.compile(rf"\b(?:{_INFERRED_NAMES})(?:\(.*?\))?(?: |$)")
_MAX_VECTOR_BITS = 128
_NON_INTERPOSABLE_LINKAGES = ("external", "internal", "private", "linkonce_odr", "weak_odr")
_NATIVE_64_BIT_TARGETS = ("x86_64", "aarch64")
_PLAIN_HEADER_SUFFIX = re.compile(
    r"\) ((local_)?unnamed_addr )?(#\d+ )?(comdat\S* )?(align \d+ )?(personality ptr \S+ )?(![\w.]+ !\d+ )*\{$"
)
_REWRITABLE_LINKAGES = ("external", "internal", "private", "linkonce", "linkonce_odr", "weak", "weak_odr")
_UNSUPPORTED_CONTROL_FLOW = {"indirectbr", "callbr", "catchswitch", "catchpad", "cleanuppad"}


def get_mobility(instruction: Instruction, text: str) -> Mobility:
    if instruction.opcode == "alloca":
        is_static = instruction.operands[0].is_constant and instruction.block == instruction.function.entry_block
        return Mobility.WITH_FUNCTION if is_static and not _NON_MOVABLE_SYNTAX.search(text) else Mobility.NOWHERE
    if instruction.opcode in ("call", "invoke"):
        callee = instruction.callee
        is_non_movable = _NON_MOVABLE_SYNTAX.search(text) or (callee and callee.has_attribute("nomerge"))
        if callee and callee.is_intrinsic:
            matches = (name for name, pattern in _INTRINSIC_PATTERNS.items() if pattern.match(callee.name))
            mobility = next(matches, Mobility.NOWHERE)
            return Mobility.NOWHERE if is_non_movable and mobility != Mobility.DROPPABLE_HINT else mobility
        if is_non_movable:
            return Mobility.NOWHERE
    return _MOBILITY_BY_OPCODE.get(instruction.opcode, Mobility.NOWHERE)


def may_parameterize_operand(
    instruction: Instruction, operand_index: int, operand: Value, text: str, printed: PrintedModule
) -> bool:
    """Return whether a variable may replace the constant `operand` of `instruction`, which is printed as `text`."""
    if (type_kind := operand.type_kind) in ("aggregate", "other"):
        return False
    if type_kind in ("float", "vector"):
        # As a parameter it needs a floating-point register, and for a wide vector each function has its own ABI.
        is_wide = calls.get_size_in_bits(instruction, operand) > _MAX_VECTOR_BITS
        if is_wide or instruction.function.has_attribute("noimplicitfloat"):
            return False
    match instruction.opcode:
        case "getelementptr":
            return operand_index < 2  # A later index may select a field.
        case "switch":
            return operand_index == 0
        case "alloca" | "landingpad":
            return False
        case "udiv" | "sdiv" | "urem" | "srem":  # By a variable, these may need a library that the program lacks.
            return operand_index == 0
        case "mul" | "shl" | "lshr" | "ashr" if operand_index:
            return (
                printed.target in _NATIVE_64_BIT_TARGETS
                and instruction.type_kind == "integer"
                and instruction.bit_width <= 64
            )
        case "call" | "invoke":
            callee = instruction.callee
            if callee and callee.is_intrinsic:
                return False
            if operand_index < instruction.argument_count:
                return True
            return bool(callee and _may_call_indirectly(instruction, callee, text, printed))
    return True


def _may_call_indirectly(call: Instruction, callee: Function, text: str, printed: PrintedModule) -> bool:
    """Return whether a call through the address of `callee` is known to do just what the direct `call` does.

    A declared function may be weak and absent, bound lazily, or written in assembly with no landing pad or Thumb bit.
    """
    return (
        callee.is_defined
        and callee.linkage in _NON_INTERPOSABLE_LINKAGES
        and not printed.hardens_indirect_calls
        and _has_known_attributes(callee, printed)
        # A direct call may leave it to the callee's declaration to say how values are passed.
        and all(f" {name}" in text for _, name in printed.get_passing_attributes(callee))
        # A chain of tail calls must stay visible, so that it can be compared with stock LLVM's.
        and (not is_in_tail_position(call) or _tail_calls_only_library_leaves(callee))
    )


def _tail_calls_only_library_leaves(function: Function) -> bool:
    callees = (position.call.callee for position in find_tail_positions(function))
    return all(callee and is_library_leaf(callee) for callee in callees)


def _has_known_attributes(function: Function, printed: PrintedModule) -> bool:
    return all(map(_CODEGEN_ATTRIBUTE.fullmatch, _ATTRIBUTE.findall(get_codegen_attributes(function, printed))))


def get_codegen_attributes(function: Function, printed: PrintedModule) -> str:
    """Return the attributes of `function` as text, without those that only describe its behaviour."""
    attribute_groups = re.findall(r" (#\d+) ", printed.get_header(function))
    return _INFERRED_ATTRIBUTES.sub("", printed.canonicalize(" ".join(attribute_groups)).strip("{ }")).strip()


def may_rewrite(function: Function, printed: PrintedModule) -> bool:
    """Return whether any code of `function` may be moved or merged."""
    text = printed.get_function_text(function)
    callees = {call.callee for call in function.calls if call.callee}
    return (
        bool(function.name)
        and _has_known_attributes(function, printed)
        and not printed.has_numbered_types
        and function.linkage in _REWRITABLE_LINKAGES
        and bool(_PLAIN_HEADER_SUFFIX.search(printed.get_header(function)))  # No section, collector, prefix, etc.
        and _UNSUPPORTED_CONTROL_FLOW.isdisjoint(function.opcode_counts)
        and function.name not in printed.blockaddress_function_names
        and not any(callee.has_attribute("returns_twice") for callee in callees)
        and not any("returns_twice" in printed.canonicalize(group) for group in set(re.findall(r"#\d+", text)))
    )


def may_become_thunk(function: Function) -> bool:
    """Return whether `function` can forward its arguments to another function."""
    return (
        not function.is_variadic
        and function.calling_convention in (0, FASTCC)
        and function_utils.has_only_known_attributes(function)
    )
