"""Utilities that every layer uses: the cache, graphs, process isolation and the table schema."""
