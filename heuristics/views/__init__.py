"""Plots and notebook displays of plain data."""
