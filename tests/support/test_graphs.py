"""The graph algorithms, compared with networkx on random directed graphs."""

import random

import networkx as nx
import pytest

from heuristics.support.graphs import build_dominator_tree, find_cycles, find_reachable, search_depth_first

GRAPH_COUNT = 200


@pytest.fixture(scope="module")
def graphs():
    """Return graphs that include self-loops, irreducible cycles and nodes that node 0 does not reach."""
    generator, graphs = random.Random(0), []
    for _ in range(GRAPH_COUNT):
        node_count = generator.randint(1, 14)
        graph = nx.empty_graph(node_count, nx.DiGraph)
        graph.add_edges_from(generator.choices(range(node_count), k=2) for _ in range(2 * node_count))
        graphs.append(graph)
    return graphs


def test_reachable_nodes_match_networkx(graphs):
    for graph in graphs:
        assert find_reachable([0], graph.successors) == {0} | nx.descendants(graph, 0)


def test_postorder_and_predecessors_match_networkx(graphs):
    for graph in graphs:
        postorder, predecessors = search_depth_first([0], graph.successors)
        assert postorder == list(nx.dfs_postorder_nodes(graph, 0))
        expected = {node: sorted(sources) for node, sources in graph.subgraph(postorder).pred.items()}
        assert {node: sorted(sources) for node, sources in predecessors.items()} == expected


def test_immediate_dominators_match_networkx(graphs):
    for graph in graphs:
        tree = build_dominator_tree(0, graph.successors)
        parents = {child: parent for parent, children in tree.items() for child in children}
        assert parents == nx.immediate_dominators(graph, 0)


def test_cycles_match_networkx(graphs):
    for graph in graphs:
        expected = [nodes for nodes in nx.strongly_connected_components(graph) if graph.subgraph(nodes).edges]
        assert sorted(map(sorted, find_cycles(graph, graph.successors))) == sorted(map(sorted, expected))
