"""Data that a search compresses or spills to disk is restored without loss."""

import math
import os
import pickle

from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from pyarrow import parquet

import heuristics as hx
from harness import LIBRARY, write_file
from heuristics.decisions.licm import SkipLicm
from heuristics.exploring import recorder
from heuristics.measurement.feature_table import CompressedFeatureTable

ROWS = st.lists(st.dictionaries(st.sampled_from(["a", "b c", "größe", "d\n"]), st.floats()), max_size=40)


@given(ROWS)
def test_compressed_rows_drop_only_missing_values(rows):
    table = CompressedFeatureTable.from_rows(rows)
    expected = [{name: value for name, value in row.items() if not math.isnan(value)} for row in rows]
    assert [table.get_row(number) for number in range(len(rows))] == expected


def test_batch_size_does_not_change_the_table(monkeypatch):
    settings = {"decisions": "inline,licm,unroll", "strategy": "each", "jobs": 1}
    expected = hx.search(write_file("x.c", LIBRARY), **settings).branch_points
    monkeypatch.setattr(recorder, "_ROWS_PER_BATCH", 2)
    assert expected["kind"].nunique() == 3
    assert_frame_equal(hx.search("x.c", **settings).branch_points, expected)


def test_batch_of_failed_flips_has_null_gains(monkeypatch):
    class CrashingLicm(SkipLicm):
        def apply(self, loop):
            os.abort()

    monkeypatch.setattr(recorder, "_ROWS_PER_BATCH", 1)
    run = hx.search(write_file("x.c", LIBRARY), decisions=[CrashingLicm, "unroll"], strategy="each", jobs=1)
    gains = parquet.read_table(run.directory / "branch_points.parquet")["gain"]
    assert 0 < gains.null_count == (run.branch_points["failure"] != "").sum() < len(gains)


def test_bitcode_stays_on_disk_until_it_is_pickled():
    observed = []

    def inspect_blobs(explorer):
        (unit,) = explorer.units
        snapshot = unit.current.snapshot
        for blob in (
            unit.prepared_bitcode,
            snapshot.post_inline_bitcode,
            snapshot.post_sharing_bitcode,
            snapshot.optimised_bitcode,
        ):
            observed.append((isinstance(blob, bytes), pickle.loads(pickle.dumps(blob))[:2]))

    hx.search(write_file("x.c", LIBRARY), decisions="inline", strategy=inspect_blobs, jobs=1)
    assert observed == [(False, b"BC")] * 4
