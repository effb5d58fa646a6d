"""Compiles one trial or one slice, and reports what changed."""
