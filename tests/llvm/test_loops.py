"""Natural loops of random control-flow graphs, compared with their definition by dominators in networkx."""

import random
import subprocess

import networkx as nx

from harness import run_in_child
from heuristics.llvm.binding.module import Module
from heuristics.llvm.driver.clang import read_setup
from heuristics.llvm.toolchain import find_toolchain

FUNCTION_COUNT, BLOCK_COUNT = 200, 7


def generate_cfg(generator):
    """Return the successors of each block. Block 0 is the entry, which no block may branch to."""
    return {block: generator.choices(range(1, BLOCK_COUNT), k=generator.randint(1, 2)) for block in range(BLOCK_COUNT)}


def format_function(name, cfg):
    lines = [f"define void @{name}(i1 %c) {{"]
    for block, targets in cfg.items():
        operands = ["i1 %c"] * (len(targets) == 2) + [f"label %b{target}" for target in targets]
        lines.append(f"b{block}: br {', '.join(operands)}")
    return "\n".join([*lines, "}"])


def compute_natural_loops(cfg):
    """Return the (header, latches, blocks) of each loop, or None if `cfg` is irreducible."""
    graph = nx.DiGraph(cfg)
    graph = graph.subgraph({0} | nx.descendants(graph, 0))
    dominators = nx.transitive_closure(nx.DiGraph(list(nx.immediate_dominators(graph, 0).items())), reflexive=True)
    back_edges = [edge for edge in graph.edges if dominators.has_edge(*edge)]
    if not nx.is_directed_acyclic_graph(nx.restricted_view(graph, [], back_edges)):
        return None
    loops = []
    for header in sorted({target for _, target in back_edges}):
        latches = sorted(source for source, target in back_edges if target == header)
        body = nx.restricted_view(graph, [], list(graph.in_edges(header)))
        loops.append((header, latches, sorted({*latches}.union(*(nx.ancestors(body, latch) for latch in latches)))))
    return loops


def describe_loops(function):
    index = function.blocks.index
    return [(index(loop.header), [*map(index, loop.latches)], [*map(index, loop.blocks)]) for loop in function.loops]


def test_loops_of_reducible_graphs_match_networkx():
    generator = random.Random(0)
    cfgs = [cfg for _ in range(FUNCTION_COUNT) if compute_natural_loops(cfg := generate_cfg(generator))]
    assert len(cfgs) > FUNCTION_COUNT / 4
    ir = "\n".join(format_function(f"f{index}", cfg) for index, cfg in enumerate(cfgs))
    bitcode = subprocess.run(["llvm-as", "-o", "-"], input=ir.encode(), stdout=subprocess.PIPE, check=True).stdout
    setup = read_setup(find_toolchain(), ["-Oz"])
    loops = run_in_child(lambda: list(map(describe_loops, Module(setup, bitcode).get_defined_functions())))
    assert loops == list(map(compute_natural_loops, cfgs))
