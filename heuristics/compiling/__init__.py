"""Runs the pass pipeline on one module under one policy."""
