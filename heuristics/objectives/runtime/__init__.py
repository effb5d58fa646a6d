"""Objectives that run the program: time, instruction counts, or a user's function."""
