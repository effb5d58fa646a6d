"""Outlining: replace repeated regions by calls to one function."""

lazy from heuristics.transforms.outlining.search import Outlining

__all__ = ["Outlining"]
