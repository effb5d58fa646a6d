"""The location of the package's data files."""

from pathlib import Path

# Not `importlib.resources`, which would add `inspect` and `zipfile` to the imports of every compile.
DATA_DIRECTORY = Path(__file__).parents[1] / "data"
