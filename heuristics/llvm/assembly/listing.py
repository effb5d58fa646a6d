"""An assembly file, as the functions that have a section of their own and the text between them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

_SECTION_NAME = re.compile(r"^\t\.(?:push)?section\t([^,\n]+)", re.MULTILINE)
_FUNCTION = re.compile(
    r"""^\t\.section\t\.text\.(?P<prefix>(?:hot\.|unlikely\.|startup\.)?)(?P<name>[\w.$]+),"axG?",.*\n
    (?P<header>(?:(?!(?P=name):|\t\.(?:section|text)).*\n)*+(?P=name):\n)
    (?P<body>(?:(?!\.Lfunc_end|\t\.(?:section|text)).*\n)*+)
    (?P<trailer>\.Lfunc_end\d+:\n(?:\t\.(?:size\t.*|cfi_endproc)\n)*)""",
    re.MULTILINE | re.VERBOSE,
)
_EMPTY_INLINE_ASSEMBLY = re.compile(r"^\t(?:#|//)APP\n\s*(?:#|//)NO_APP\n", re.MULTILINE)
_INLINE_ASSEMBLY = re.compile(r"^\t(?:#|//)APP$", re.MULTILINE)
_DEBUG_SECTION = re.compile(r"^\t\.section\t\.debug_.*\n(?:(?!\t\.(?:section|text|data|bss)\b).*\n)*+", re.MULTILINE)
_TEMPORARY_LABEL = re.compile(r"\.Ltmp\d+")
_LABEL_OPERAND = re.compile(r"(?<=[\t ])\.Ltmp\d+")
_INSTRUCTION = re.compile(r"^\t[^.].*\n", re.MULTILINE)
_FUNCTION_NUMBER = re.compile(r"(?<=\.LBB|LJTI|LCPI)\d+")
_WORD = re.compile(r"[\w.$]+")
_MAX_FOLDING_ROUNDS = 8  # Each round reads the whole program, and finds one more level of callers.
FRAME_START, FRAME_END = "\t.cfi_startproc\n", "\t.cfi_endproc\n"


@dataclass(eq=False)
class FunctionText:
    """The lines of one function, from its section directive to the end of its call frame information."""

    name: str
    section_prefix: str
    """The part of the section's name that says how often the code runs, such as `unlikely.`."""
    section_directive: str
    header: str
    """It ends with the function's label."""
    body: str
    trailer: str

    def __str__(self) -> str:
        return self.section_directive + self.header + self.body + self.trailer


class Listing:
    """The assembly `text`. Its `functions` are those of `names` that have no inline assembly, and may be edited."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        label_counts = Counter(_TEMPORARY_LABEL.findall(_DEBUG_SECTION.sub("", text)))
        self.debug_labels = {label for label, count in label_counts.items() if count == 1}
        """The labels that only debug information refers to."""
        self.functions: list[FunctionText] = []
        self._parts: list[str | FunctionText] = []
        section_counts, position = Counter(_SECTION_NAME.findall(text)), 0
        for match in _FUNCTION.finditer(text):
            name, prefix, body = match["name"], match["prefix"], _EMPTY_INLINE_ASSEMBLY.sub("", match["body"])
            if name in names and section_counts[f".text.{prefix}{name}"] == 1 and not _INLINE_ASSEMBLY.search(body):
                directive = text[match.start() : match.start("header")]
                self.functions.append(FunctionText(name, prefix, directive, match["header"], body, match["trailer"]))
                self._parts += [text[position : match.start()], self.functions[-1]]
                position = match.end()
        self._parts.append(text[position:])

    def add_function(self, name: str, *, has_frames: bool) -> FunctionText:
        """Append a function with local binding, and return it with an empty body."""
        header, trailer = f"\t.type\t{name},@function\n{name}:\n", f"\t.size\t{name}, .-{name}\n"
        function = FunctionText(name, "", format_section_directive(name), header, "", trailer + FRAME_END * has_frames)
        self.functions.append(function)
        self._parts.append(function)
        return function

    def delay_location_changes(self, labels: Collection[str]) -> None:
        """Make the location lists of variables change one byte after each of `labels`."""

        def edit_section(section: re.Match[str]) -> str:
            if not section[0].startswith("\t.section\t.debug_loc"):
                return section[0]
            return _LABEL_OPERAND.sub(lambda match: f"{match[0]}+1" if match[0] in labels else match[0], section[0])

        self._parts = [
            _DEBUG_SECTION.sub(edit_section, part) if isinstance(part, str) else part for part in self._parts
        ]

    def __str__(self) -> str:
        return "".join(map(str, self._parts))


def format_section_directive(name: str) -> str:
    return f'\t.section\t.text.{name},"ax",@progbits\n'


def find_foldable_functions(functions: Collection[FunctionText]) -> set[FunctionText]:
    """Return those of `functions` that a linker's identical code folding may merge with another."""
    words = {function: _FUNCTION_NUMBER.sub("", "".join(_INSTRUCTION.findall(function.body))) for function in functions}
    representatives: dict[str, str] = {}
    for _ in range(_MAX_FOLDING_ROUNDS):
        classes = defaultdict(list)
        for function, text in words.items():
            classes[_rename_symbols(text, representatives, function.name)].append(function)
        renamed = {member.name: group[0].name for group in classes.values() if len(group) > 1 for member in group}
        if len(renamed) <= len(representatives):
            break
        representatives = renamed
    return {function for function in functions if function.name in representatives}


def _rename_symbols(text: str, new_names: dict[str, str], own_name: str) -> str:
    """Return `text` with `new_names`, and without `own_name`, so that recursive functions can be equal."""
    return _WORD.sub(lambda match: "" if match[0] == own_name else new_names.get(match[0], match[0]), text)
