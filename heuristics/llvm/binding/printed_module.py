"""A module's printed IR. Unlike the C API, it shows every property of an instruction, in any LLVM version."""

import hashlib
import re
from functools import cache, cached_property

from heuristics.llvm.binding.capi import api, take_message
from heuristics.llvm.binding.function_utils import get_passing_attributes
from heuristics.llvm.binding.module import Module
from heuristics.llvm.ir import Function

_DEBUG_RECORD = re.compile(r"\n    #dbg_.*")
_DEBUG_LOCATION = re.compile(r",? !dbg !\d+")
_LINE_CONTINUATION = re.compile(r"\n(?:    +|  (?=\]))")
_INSTRUCTION = re.compile(r"\n  (?:%\d+ = )?(.*)")
_DEFINITION = re.compile(r"\n(?:attributes )?([#!]\d+|%.+?) = (?:type )?(.*)")
# A quoted string comes first, so that nothing inside one is mistaken for a name.
_IDENTIFIER = re.compile(r'%"[^"]*"|"[^"]*"|[#!]\d+|%[-a-zA-Z$._][-\w$.]*')
_INDIRECT_CALL_HARDENING = re.compile(
    r'"cf-protection-branch"|"branch-target-enforcement"(?!, i32 0)|"ptrauth-calls"|"indirect_branch_cs_prefix"'
    r"|\+(?:retpoline|lvi-cfi|seses|harden-sls-(?:blr|ijmp))"
)


class PrintedModule:
    """Prints the module once, since printing even one function numbers the metadata of the whole module."""

    def __init__(self, module: Module) -> None:
        self.text = take_message(api.PrintModuleToString(module.ref))
        self.target = module.setup.target
        function_texts = self.text.split("\ndefine ")[1:]
        self._function_texts = dict(zip(module.get_defined_functions(), function_texts, strict=True))
        self.get_passing_attributes = cache(get_passing_attributes)
        self.canonicalize = cache(self._canonicalize)

    @cached_property
    def has_numbered_types(self) -> bool:
        """Whether any struct type is named like `%0`, which is indistinguishable from a value."""
        return "\n%0 = type" in self.text

    @cached_property
    def has_cfi_type_checks(self) -> bool:
        return " !kcfi_type !" in self.text or " !type !" in self.text

    @cached_property
    def hardens_indirect_calls(self) -> bool:
        """Whether the flags guard indirect calls, or give a landing pad to each address-taken function."""
        return self.has_cfi_type_checks or bool(_INDIRECT_CALL_HARDENING.search(self.text))

    @cached_property
    def blockaddress_function_names(self) -> set[str]:
        return set(re.findall(r'blockaddress\(@"?([^",]+)', self.text))

    def get_function_text(self, function: Function) -> str:
        text = self._function_texts[function]
        text = text[: text.index("\n}\n")]
        return _DEBUG_LOCATION.sub("", _DEBUG_RECORD.sub("", text)) if "dbg" in text else text

    def get_header(self, function: Function) -> str:
        return _DEBUG_LOCATION.sub("", self._function_texts[function].partition("\n")[0])

    def get_instruction_lines(self, function: Function) -> list[str]:
        """Return one line for each instruction of `function`, without its result name and debug information."""
        return _INSTRUCTION.findall(_LINE_CONTINUATION.sub(" ", self.get_function_text(function)))

    def _canonicalize(self, text: str) -> str:
        """Name the types, attribute groups and metadata in `text` by their contents, for comparison between modules."""
        return _IDENTIFIER.sub(lambda match: self._canonicalize_name(match[0]), text)

    def _canonicalize_name(self, name: str) -> str:
        contents = self._definitions.get(name)
        if contents is None or contents.startswith("distinct"):
            return name
        if name[0] == "#":
            return contents
        self._definitions[name] = None  # Metadata can refer to itself.
        canonical = self.canonicalize(contents)
        self._definitions[name] = contents
        return f"{name[0]}_{hashlib.blake2b(canonical.encode(), digest_size=10).hexdigest()}"

    @cached_property
    def _definitions(self) -> dict[str, str | None]:
        return dict(_DEFINITION.findall(self.text))
