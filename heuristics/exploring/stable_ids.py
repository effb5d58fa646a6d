"""The names under which a run's settings identify built-in strategies, objectives and decisions.

Every string here is stored data. It keeps its value when the class, function or attribute beside it is renamed, so
that the same search still resumes a stored run. The tables are closed: a new built-in decision needs no entry.
"""

from heuristics.decisions.code_sharing import CodeSharingDecision
from heuristics.decisions.decision import Decision, FileDecision, ModuleDecision
from heuristics.decisions.inline import Inline
from heuristics.decisions.licm import SkipLicm
from heuristics.decisions.merge import Fuse, Merge
from heuristics.decisions.options.block_placement import SourceBlockPlacement
from heuristics.decisions.options.calling_convention import CallingConventionOption
from heuristics.decisions.options.function_passes import FunctionPassOption, RunCleanupPass
from heuristics.decisions.options.loop_hints import LoopHintOption
from heuristics.decisions.options.pointer_rebase import PointerRebase
from heuristics.decisions.options.table import BackEndOptions
from heuristics.decisions.outline import Outline
from heuristics.decisions.speculate import Speculate
from heuristics.decisions.unroll import Unroll, UnrollLate, UnrollWhatFolds
from heuristics.exploring.strategies.exhaustive import each
from heuristics.exploring.strategies.greedy import greedy
from heuristics.exploring.strategies.tree_search import priority
from heuristics.objectives.runtime.metrics import count_instructions, measure_cpu_time
from heuristics.transforms.costs import instruction_counts, target_bytes
from heuristics.transforms.extraction import extract
from heuristics.transforms.numbering import NUMBERING_IDS
from heuristics.transforms.repeats import find_repeats
from heuristics.transforms.speculation import flat_costs, opcode_costs

# The names of public classes and functions never change, so they serve as their ids.
_PUBLIC_CLASSES = (Decision, ModuleDecision, UnrollWhatFolds, Speculate, Merge, Fuse, Outline)
_PUBLIC_FUNCTIONS = (target_bytes, instruction_counts, opcode_costs, flat_costs, find_repeats, extract)
STABLE_IDS: dict[object, str] = {
    **{definition: definition.__name__ for definition in (*_PUBLIC_CLASSES, *_PUBLIC_FUNCTIONS)},
    greedy: "greedy",
    priority: "priority",
    each: "each",
    measure_cpu_time: "cpu_time",
    count_instructions: "counted_instructions",
    FileDecision: "FileDecision",
    Inline: "Inline",
    SkipLicm: "SkipLicm",
    Unroll: "Unroll",
    UnrollLate: "UnrollLate",
    CodeSharingDecision: "Sharing",
    BackEndOptions: "BackEndOptions",
    FunctionPassOption: "VaryFunction",
    RunCleanupPass: "Polish",
    LoopHintOption: "HintLoop",
    SourceBlockPlacement: "KeepOrder",
    CallingConventionOption: "Convention",
    PointerRebase: "Rebase",
    **NUMBERING_IDS,
}
# The parameters that format 1 hashes for each class, in order.
_HASHED_PARAMETERS: dict[type, str] = {
    CodeSharingDecision: "transform costs suffixes slack accepted taken",
    Merge: "before",
    Speculate: "max_cost max_left costs before",
    UnrollWhatFolds: "least_removed most_instructions",
    FunctionPassOption: "before edits",
    RunCleanupPass: "passes",
    BackEndOptions: "kind",
    Inline: "simplified caller_shapes positions",
    CallingConventionOption: "known",
}
_RENAMED_ATTRIBUTES = {"slack": "max_loss_ratio"}
# These are part of format 1's digest as empty collections, and correspond to no parameter.
_EMPTY_KEYS = {"accepted", "taken", "edits", "passes", "simplified", "caller_shapes", "positions", "known"}


def get_stable_id(definition: object) -> str:
    """Return the id of a built-in class or function, or else the name under which the user refers to `definition`."""
    ids = (stable_id for built_in, stable_id in STABLE_IDS.items() if built_in is definition)
    return next(ids, getattr(definition, "__name__", "custom"))


def get_parameters(decision: object) -> dict[str, object]:
    """Return the parameters that `decision` has from its built-in classes, by their stable names."""
    keys = (key for base in reversed(type(decision).__mro__) for key in _HASHED_PARAMETERS.get(base, "").split())
    return {key: () if key in _EMPTY_KEYS else getattr(decision, _RENAMED_ATTRIBUTES.get(key, key)) for key in keys}
