"""Loads branch points from a shipped table, a Parquet file or a run, and arranges them for scikit-learn."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from heuristics.decisions.decision import FILE_WIDE_FEATURE, OPTION_PREFIX
from heuristics.errors import HeuristicsError
from heuristics.model.tables import QUESTION_KEY, compute_question_ids, convert_to_floats, get_file_wide_mask
from heuristics.support.package_data import DATA_DIRECTORY
from heuristics.support.schema import NON_FEATURE_COLUMNS
lazy from heuristics.results.manifest import MANIFEST_NAME
lazy from heuristics.results.run import Run

DATASET_DIRECTORY = DATA_DIRECTORY / "datasets"
_BATCH_ROW_COUNT = 8192
_DEDUPLICATION_KEY = ("module", "function", "site", "option", "against")
_REQUIRED_COLUMNS = ("project", "module", "function", "kind", "gain", "target", "level", "llvm")

type TrainingData = Dataset | pd.DataFrame | Run | str | os.PathLike[str] | Iterable[TrainingData]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Branch points as scikit-learn's `X`, `y` and `groups`, with one row per question. `load_dataset` returns it.

    `data`, `target` and `groups` share an index, which is that of each question's first row in `frame`.

    Parameters
    ----------
    data : DataFrame
        The features, as floats. NaN is a missing value. For a file-wide question, the sums over its functions.
    target : Series
        The gain of yes: bytes, or percent of the run time.
    groups : Series
        The name of each question's project.
    frame : DataFrame
        The branch points as stored, in which a file-wide question has one row per function. `train` takes it.
    """

    data: pd.DataFrame
    target: pd.Series
    groups: pd.Series
    frame: pd.DataFrame

    def __repr__(self) -> str:
        kinds = ", ".join(sorted(map(str, self.frame["kind"].unique())))
        question_count, feature_count = self.data.shape
        counts = f"{question_count:,} questions, {feature_count} features, {self.groups.nunique()} projects"
        return f"<Dataset of {kinds}: {counts}>"


def load_dataset(source: TrainingData, *, kind: str | None = None, size_weight: float | None = None) -> Dataset:
    """Load branch points as features, gains and projects, with one row per question.

    Failed and duplicate measurements are left out of all but `frame`, and so are features that no row has.

    Parameters
    ----------
    source : str, path-like, Run, DataFrame, or an iterable of these
        The name of a shipped dataset (such as `"x86_64"` or `"thumb-O2"`), a Parquet file, a run or its directory,
        or a table of branch points.
    kind : str, optional
        The decision kind to load. The default is every kind.
    size_weight : float, optional
        For an objective other than size, makes each gain `cost_gain + size_weight * size_gain`. The default is the
        weight of the search.

    Returns
    -------
    Dataset
        `data`, `target` and `groups` for scikit-learn, and `frame` for `train`.

    Examples
    --------
    >>> load_dataset("x86_64", kind="regalloc")
    <Dataset of regalloc: 705 questions, 31 features, 17 projects>
    """
    frame = _read_path(source, kind) if isinstance(source, str | os.PathLike) else read_branch_points(source)
    _check_columns(frame)
    frame = apply_size_weight(frame, size_weight)
    if not frame.index.is_unique:
        frame = frame.reset_index(drop=True)
    if kind is not None:
        if kind not in (kinds := sorted(map(str, frame["kind"].unique()))):
            raise HeuristicsError(f"there are no branch points of kind={kind!r}: choose from {', '.join(kinds)}")
        frame = frame[frame["kind"] == kind] if len(kinds) > 1 else frame
    positions = np.flatnonzero(_get_usable_row_mask(frame))
    points = frame.filter([*QUESTION_KEY, "function", "gain", FILE_WIDE_FEATURE]).iloc[positions]
    questions, is_file_wide = compute_question_ids(points), get_file_wide_mask(points)
    first_rows, question_numbers = np.unique(questions, return_inverse=True)
    first_positions, summed_positions = positions[first_rows], positions[is_file_wide]
    features = {}
    for name in (name for name in frame if name not in NON_FEATURE_COLUMNS):
        values = convert_to_floats(frame, name)
        column = values[first_positions]
        # The features that describe the option are equal in all rows of a question.
        if name != FILE_WIDE_FEATURE and not str(name).startswith(OPTION_PREFIX):
            is_known = ~np.isnan(terms := values[summed_positions])
            if is_known.any():
                numbers = question_numbers[is_file_wide][is_known]
                column[numbers] = np.bincount(numbers, terms[is_known])[numbers]
        if not np.isnan(column).all():
            features[name] = column
    groups = points["project"].iloc[first_rows]
    target = pd.Series(sum_gains(points, questions), groups.index, name="gain")
    return Dataset(pd.DataFrame(features, groups.index), target, groups, frame)


def read_branch_points(source: TrainingData) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Dataset):
        return source.frame
    if isinstance(source, str | os.PathLike):
        return _read_path(source)
    if isinstance(source, Run):
        return source.branch_points
    if not isinstance(source, Iterable):
        raise HeuristicsError(f"expected a dataset's name, a path, a Run or a DataFrame, not {type(source).__name__}")
    tables = [table for table in map(read_branch_points, source) if len(table)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def apply_size_weight(frame: pd.DataFrame, size_weight: float | None) -> pd.DataFrame:
    """Return `frame` with the gains that a search at `size_weight` would have recorded. None changes nothing."""
    if size_weight is None:
        return frame
    if not 0 <= size_weight < math.inf:
        raise HeuristicsError(f"size_weight must be a finite number that is 0 or more, not {size_weight}")
    _check_columns(frame)
    parts = frame.reindex(columns=["cost_gain", "size_gain"]).astype(float)
    if parts[frame["gain"].notna().to_numpy()].isna().any(axis=None):
        raise HeuristicsError(
            f"size_weight={size_weight} needs branch points with cost_gain and size_gain: "
            "search with an objective other than size"
        )
    gains = (parts["cost_gain"] + size_weight * parts["size_gain"]).where(frame["gain"].notna().to_numpy())
    return frame.assign(gain=gains.to_numpy(), label=(gains > 0).to_numpy(), size_weight=size_weight)


def clean_branch_points(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop failed and duplicate rows, and convert the features and the gains to floats."""
    _check_columns(frame)
    is_kept = _get_usable_row_mask(frame)
    numeric_names = [name for name in frame if name == "gain" or name not in NON_FEATURE_COLUMNS]
    columns = {name: convert_to_floats(frame, name) if name in numeric_names else frame[name].array for name in frame}
    return pd.DataFrame({name: column[is_kept] for name, column in columns.items()}, frame.index[is_kept])


def select_features(points: pd.DataFrame) -> pd.DataFrame:
    """Return the feature columns that have a value in some row."""
    return points[[name for name in points if name not in NON_FEATURE_COLUMNS and points[name].notna().any()]]


def sum_gains(points: pd.DataFrame, questions: np.ndarray) -> np.ndarray:
    """Return the gain of each question, in the order of their first rows."""
    sums = pd.Series(convert_to_floats(points, "gain")).groupby(questions)
    # Dividing a gain among functions leaves a rounding error, which would turn a gain of 0 into a win or a loss.
    return np.where(sums.size() > 1, sums.sum().round(9) + 0.0, sums.sum())


def _get_usable_row_mask(frame: pd.DataFrame) -> np.ndarray:
    """Return which rows have a gain, and do not repeat an earlier row."""
    is_kept = frame["gain"].notna().to_numpy(copy=True)
    # Comparing every column is slow, so only the rows that agree in a few are compared.
    is_candidate = frame.duplicated([name for name in frame if name in _DEDUPLICATION_KEY], keep=False).to_numpy()
    if is_candidate.any():
        is_kept[is_candidate] &= ~frame[is_candidate].dropna(axis="columns", how="all").duplicated().to_numpy()
    return is_kept


def _check_columns(frame: pd.DataFrame) -> None:
    missing_names = [name for name in _REQUIRED_COLUMNS if name not in frame]
    if missing_names and len(frame):
        raise HeuristicsError(f"the branch points lack the columns {', '.join(missing_names)}")
    if missing_names or not frame["gain"].notna().any():
        raise HeuristicsError("there are no measured branch points to train on: search more inputs, or for longer")


def _read_path(source: str | os.PathLike[str], kind: str | None = None) -> pd.DataFrame:
    """Read a run directory, a shipped dataset or a Parquet file, in that order of precedence.

    The rows of other kinds than `kind` may be omitted.
    """
    path = Path(source)
    shipped_paths = {
        file.stem: file for file in sorted(DATASET_DIRECTORY.glob("*.parquet"), key=lambda file: file.stem)
    }
    if isinstance(source, str) and source in shipped_paths and not (path.is_dir() and (path / MANIFEST_NAME).exists()):
        path = shipped_paths[source]
    if path.is_dir():
        return Run(path).branch_points
    if not path.exists():
        raise HeuristicsError(
            f"{source} is not a run directory, a Parquet file or a shipped dataset ({', '.join(shipped_paths)})"
        )
    try:
        return _read_parquet(path, kind)
    except (OSError, ValueError) as error:
        raise HeuristicsError(f"cannot read {source} as a Parquet file: {str(error).splitlines()[0]}") from None


def _read_parquet(path: Path, kind: str | None) -> pd.DataFrame:
    """Read the rows of `kind`, or all rows if it has none. Filtering small batches is faster than a whole table."""
    with ParquetFile(path) as file:
        batches = file.iter_batches(_BATCH_ROW_COUNT, use_threads=False)
        if kind and "kind" in file.schema_arrow.names and kind in file.read(["kind"])["kind"].unique().to_pylist():
            batches = (batch.filter(pc.equal(batch["kind"], kind)) for batch in batches)
        frame: pd.DataFrame = pa.Table.from_batches(batches, file.schema_arrow).to_pandas(use_threads=False)
    return frame
