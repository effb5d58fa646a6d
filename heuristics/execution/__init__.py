"""Runs callables in isolated local or Dask workers, with a journal."""
