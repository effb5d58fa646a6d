"""Runs jobs in local fork servers."""
