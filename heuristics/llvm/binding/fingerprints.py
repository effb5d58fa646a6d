"""Digests of everything that code generation reads about a function, comparable between modules."""

import hashlib
import re
from functools import cache

from heuristics.llvm.binding.capi import api
from heuristics.llvm.binding.module import Module
from heuristics.llvm.binding.printed_module import PrintedModule
from heuristics.llvm.ir import FUNCTION_INDEX, Function, get_attribute_kind

_SYMBOL = r'@"[^"]*"|@[-\w$.]+'
# Strings are tokens too, so that nothing inside one, such as an immediate in inline assembly, is rewritten.
_TOKEN = re.compile(rf'{_SYMBOL}|"[^"]*"|[#!]\d+| *; preds = .*')
_NODE_DEFINITION = re.compile(r"\n(?:attributes )?([#!]\d+) = (.*)")
_FUNCTION_HEADER = re.compile(rf"\n(?:declare|define) [^@\n]*({_SYMBOL})(\(.*\))(?: \w*unnamed_addr)?(?: (#\d+))?")
_VARIABLE_DEFINITION = re.compile(rf"\n({_SYMBOL}) = (?:\w+ )*?((?:thread_local|global|constant)\b.*)")
_NUMBERED_NAME = re.compile(r" %\d+|, ![\w.]+ !\d+")
# A slice changes these to simulate the rest of the module: the linkage, and the attributes of unoptimised callees.
_LINKAGE = re.compile(r"^(?:weak_odr |linkonce_odr |internal |dso_local )*")
_SLICE_ATTRIBUTES = re.compile(r" (?:noinline|optnone)\b")
# LLVM infers these from a function's body, and optimises its callers by them.
_INFERRED_ATTRIBUTES = ("cold", "noreturn", "nounwind", "willreturn", "memory")


class Fingerprinter:
    """Computes the fingerprints of a module's functions.

    Each covers instructions, attributes and metadata, and the attributes and initializers of the symbols that they use.
    Attribute groups and metadata enter by their contents, since their numbers depend on the rest of the module. An
    instance describes `module` as it was when the instance was made.
    """

    def __init__(self, module: Module) -> None:
        self._printed = PrintedModule(module)
        text = self._printed.text
        self._node_texts: dict[str, str] = dict(_NODE_DEFINITION.findall(text))
        self._symbol_texts: dict[str, str] = dict(_VARIABLE_DEFINITION.findall(text))
        for name, parameters, attribute_group in _FUNCTION_HEADER.findall(text):
            self._symbol_texts[name] = parameters + _SLICE_ATTRIBUTES.sub("", self._node_texts.get(attribute_group, ""))
        self._hash_symbol = cache(lambda name: _hash_text(_NUMBERED_NAME.sub("", self._symbol_texts.get(name, ""))))

    def compute(self, function: Function) -> str:
        """Return the fingerprint of `function`, which must have a body."""
        texts = [_LINKAGE.sub("", self._printed.get_function_text(function))]
        node_numbers: dict[str, int] = {}

        def replace_token(match: re.Match[str]) -> str:
            token = match[0]
            if token[0] == "@":
                return token + self._hash_symbol(token)
            if token[0] not in "#!":
                return token if token[0] == '"' else ""
            if token not in node_numbers:
                node_numbers[token] = len(node_numbers)
                texts.append(self._node_texts[token])
            return f"{token[0]}{node_numbers[token]}"

        # `texts` grows with each new node, so nodes are numbered in the order of their first use, even in cycles.
        return _hash_text("\n".join(_TOKEN.sub(replace_token, text) for text in texts))


def compute_fingerprints(module: Module) -> dict[str, str]:
    """Return the fingerprint of each function that `module` defines, by name."""
    fingerprints = Fingerprinter(module)
    return {function.name: fingerprints.compute(function) for function in module.get_defined_functions()}


def get_inferred_attributes(function: Function) -> list[int | None]:
    """Return a handle for each of `_INFERRED_ATTRIBUTES`. Within a context, equal attributes have equal handles."""
    kinds = map(get_attribute_kind, _INFERRED_ATTRIBUTES)
    return [api.GetEnumAttributeAtIndex(function.ref, FUNCTION_INDEX, kind) for kind in kinds]


def _hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
