"""Search LLVM's yes/no decisions, learn from the results, and compile with the model."""

# Lazy, because the compiler launcher must not wait for pandas.
lazy from heuristics.compiling.function_policy import Query
lazy from heuristics.compiling.policy import Always
lazy from heuristics.decisions.decision import FIRST, INLINER, LAST, MIDWAY, START, Decision
lazy from heuristics.decisions.registry import feature, register
lazy from heuristics.errors import HeuristicsError
lazy from heuristics.evaluation.evaluate import evaluate, sweep
lazy from heuristics.evaluation.flag_variants import compare_flags
lazy from heuristics.exploring.search import search
lazy from heuristics.features.catalog import describe_features
lazy from heuristics.inputs.corpus import corpus
lazy from heuristics.jit import optimise
lazy from heuristics.learning.dataset import Dataset, load_dataset
lazy from heuristics.learning.gain_classifier import GainClassifier
lazy from heuristics.learning.train import refine, train, validation
lazy from heuristics.model.model import Model
lazy from heuristics.model.shipped import shipped_model
lazy from heuristics.objectives.comparison import Comparison
lazy from heuristics.objectives.objective import Objective
lazy from heuristics.objectives.registry import objective
lazy from heuristics.profiling.collect import collect_profile, convert_counters
lazy from heuristics.results.export import export
lazy from heuristics.results.run import Run
lazy from heuristics.results.summary import headline
lazy from heuristics.views.classifier_tree import plot_rules
lazy from heuristics.views.frontier import plot_frontier
lazy from heuristics.views.gain_histogram import plot_gains
lazy from heuristics.views.heat_map import plot_heat_map

__version__ = "0.2.0.dev0"
__all__ = [
    "FIRST",
    "INLINER",
    "LAST",
    "MIDWAY",
    "START",
    "Always",
    "Comparison",
    "Dataset",
    "Decision",
    "GainClassifier",
    "HeuristicsError",
    "Model",
    "Objective",
    "Query",
    "Run",
    "collect_profile",
    "compare_flags",
    "convert_counters",
    "corpus",
    "describe_features",
    "evaluate",
    "export",
    "feature",
    "headline",
    "load_dataset",
    "objective",
    "optimise",
    "plot_frontier",
    "plot_gains",
    "plot_heat_map",
    "plot_rules",
    "refine",
    "register",
    "search",
    "shipped_model",
    "sweep",
    "train",
    "validation",
]
