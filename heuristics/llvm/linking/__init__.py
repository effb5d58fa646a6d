"""Linking objects, and reading link commands, scripts and maps."""
