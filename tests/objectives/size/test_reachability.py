from hypothesis import given, settings
from hypothesis import strategies as st

from heuristics.objectives.size.reachability import IncrementalReachability, Node

KEYS = st.integers(0, 6)
NODES = st.builds(Node, st.sampled_from([False, False, True]), st.frozensets(KEYS, max_size=3))


def compute_live_nodes(nodes):
    live = {key for key, node in nodes.items() if node and node.is_root}
    while frontier := {target for key in live if nodes.get(key) for target in nodes[key].references} - live:
        live |= frontier
    return live


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.dictionaries(KEYS, st.none() | NODES), max_size=6))
def test_preview_and_commit_match_full_traversal(history):
    reachability, nodes = IncrementalReachability(), {}
    for changes in history:
        nodes |= changes
        preview = reachability.preview(changes)
        assert {key for key in range(7) if preview.get(key, key in reachability.live)} == compute_live_nodes(nodes)
        reachability.commit(changes)
        assert reachability.live == compute_live_nodes(nodes)
