"""A model, which holds one classifier per decision kind, and its JSON file format."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import cloudpickle
lazy import pandas as pd

from heuristics.errors import HeuristicsError
from heuristics.model.classifier import Classifier, EstimatorPredictor
from heuristics.model.native_library import ScoreFunction, load_native_functions
from heuristics.model.predictor import Predictor
from heuristics.support.cache import compute_sha256, write_atomically
from heuristics.support.json_fields import get_field, parse_number, read_json, require
from heuristics.support.schema import SIZE_OBJECTIVE
lazy from heuristics.model.tables import predict_table
lazy from heuristics.support.log import warn
lazy from heuristics.views.model_summary import render_model_html

FORMAT_VERSION = 2
_COLD_COUNT_PER_WEIGHT, _MIN_HOT_COUNT = 0.5, 2.0**-20
_ALWAYS_NO = Classifier(constant=False)


class Model:
    """One classifier per decision kind, which predicts decisions from their features.

    An absent feature counts as missing, and an unknown kind is answered no. `key` and the native code are cached on
    first use, so create a new model instead of modifying `classifiers`.

    Parameters
    ----------
    target : str
        The architecture that the model was trained for, such as `"x86_64"`.
    level : str
        The optimisation level that it was trained at, such as `"-Oz"`.
    classifiers : mapping of str to Classifier
        The classifier for each decision kind.
    provenance : dict, optional
        JSON metadata about the training: objective, projects, estimator, seed and validation results.

    Examples
    --------
    >>> model = Model("x86_64", "-Oz", {"licm": Classifier(constant=True)})
    >>> model.answer("licm", {}), model.answer("inline", {})
    (True, False)
    """

    def __init__(
        self, target: str, level: str, classifiers: Mapping[str, Classifier], provenance: dict[str, Any] | None = None
    ) -> None:
        self.target = target
        self.level = level
        self.classifiers = dict(classifiers)
        self.provenance = provenance or {}

    @property
    def objective(self) -> str:
        """The name of the objective that the model minimises, such as `"size"`."""
        return str(self.provenance.get("objective", SIZE_OBJECTIVE))

    @property
    def size_weight(self) -> float:
        """The weight of a percent of bytes against a percent of the objective's cost. 0 if bytes are not traded."""
        return float(self.provenance.get("size_weight", 0))

    @property
    def is_profile_guided(self) -> bool:
        """Whether the model chooses goals. If so, it leaves the other decisions in cold code to the model for -Oz."""
        return self.is_enabled_for("goal")

    @property
    def cold_threshold(self) -> float:
        """The `profile_density` below which code is cold. `provenance` may set it.

        By default it is where a typical saving of bytes is worth its cost in time, at the model's size weight.
        """
        default = math.log2(max(self.size_weight * _COLD_COUNT_PER_WEIGHT, _MIN_HOT_COUNT))
        return float(self.provenance.get("cold_threshold", default))

    @property
    def max_slowdown_ratio(self) -> float:
        """The percent of time that a merge or an outline may cost for each percent of code. `provenance` may set it."""
        return float(self.provenance.get("max_slowdown_ratio", math.inf))

    def is_enabled_for(self, kind: str) -> bool:
        """Check whether the model can ever answer yes. If not, features need not be computed.

        Parameters
        ----------
        kind : str
            The decision kind.

        Returns
        -------
        bool
            False for an unknown kind, or one whose classifier is the constant no.
        """
        classifier = self.classifiers.get(kind, _ALWAYS_NO)
        return bool(classifier.predictor or classifier.constant)

    def answer(self, kind: str, features: Mapping[str, float]) -> bool:
        """Predict the decision at one site.

        Parameters
        ----------
        kind : str
            The decision kind.
        features : mapping of str to float
            The site's feature values, by name.

        Returns
        -------
        bool
            True to override LLVM's decision.
        """
        classifier = self.classifiers.get(kind, _ALWAYS_NO)
        return self.score(kind, features) > classifier.threshold if classifier.predictor else bool(classifier.constant)

    def predict(self, table: pd.DataFrame, kind: str | None = None) -> pd.Series:
        """Predict the decision for every row of a table.

        The rows of a file-wide question all get the answer for their file.

        Parameters
        ----------
        table : DataFrame
            Branch points, such as `Dataset.frame`, or only their features, such as `Dataset.data`. File-wide
            questions need the branch points.
        kind : str, optional
            The decision kind of all rows. It is required if `table` has no column `kind` and the model has several.

        Returns
        -------
        Series of bool
            True to override LLVM's decision, with the index of `table`.
        """
        return predict_table(self, table, kind)

    def score(self, kind: str, features: Mapping[str, float]) -> float:
        """Compute the score that the classifier compares with its threshold.

        Parameters
        ----------
        kind : str
            The decision kind.
        features : mapping of str to float
            The site's feature values, by name.

        Returns
        -------
        float
            For most estimators, the probability of yes. For a constant classifier, 0 or 1.
        """
        classifier = self.classifiers.get(kind, _ALWAYS_NO)
        if classifier.predictor is None:
            return float(bool(classifier.constant))
        return self._functions[kind, "score"](classifier.build_row(features))

    def predict_gain(self, kind: str, features: Mapping[str, float]) -> float:
        """Estimate what yes saves at one site.

        Parameters
        ----------
        kind : str
            The decision kind.
        features : mapping of str to float
            The site's feature values, by name.

        Returns
        -------
        float
            Bytes, or percent of the run time. 0 if the kind has no gain predictor.
        """
        classifier = self.classifiers.get(kind, _ALWAYS_NO)
        return self._functions[kind, "gain"](classifier.build_row(features)) if classifier.gain_predictor else 0.0

    def predict_cost_gain(self, kind: str, features: Mapping[str, float]) -> float:
        """Estimate what yes saves of the cost alone, for a model that trades it against bytes.

        Parameters
        ----------
        kind : str
            The decision kind.
        features : mapping of str to float
            The site's feature values, by name.

        Returns
        -------
        float
            Percent of the cost. NaN if the kind has no predictor for it.
        """
        classifier = self.classifiers.get(kind, _ALWAYS_NO)
        return self._functions[kind, "cost"](classifier.build_row(features)) if classifier.cost_predictor else math.nan

    def predict_file_gain(
        self, kind: str, features: Mapping[str, float], functions: Iterable[Mapping[str, float]]
    ) -> float:
        """Estimate what yes saves for a file-wide decision.

        Parameters
        ----------
        kind : str
            The decision kind.
        features : mapping of str to float
            The features of the file-wide option.
        functions : iterable of mappings of str to float
            The features of each function in the file.

        Returns
        -------
        float
            The sum of the estimated gains of `functions`.
        """
        return sum(self.predict_gain(kind, {**function, **features}) for function in functions)

    @cached_property
    def key(self) -> str:
        """A SHA-256 digest of everything that affects the predictions, which excludes `provenance`."""
        if any(isinstance(classifier.predictor, EstimatorPredictor) for classifier in self.classifiers.values()):
            return compute_sha256(cloudpickle.dumps((self.target, self.level, self.classifiers)))
        return compute_sha256(json.dumps(self._to_json(), sort_keys=True).encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. Raise `HeuristicsError` if an estimator could not be converted to plain data.

        Parameters
        ----------
        path : str or path-like
            The file to create, or to replace atomically.
        """
        version = max((classifier.format_version for classifier in self.classifiers.values()), default=1)
        text = json.dumps({"format": version, "provenance": self.provenance, **self._to_json()}, indent=1)
        try:
            write_atomically(Path(path), f"{text}\n".encode())
        except (OSError, ValueError) as error:
            raise HeuristicsError(f"cannot write the model {path}: {getattr(error, 'strerror', error)}") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read and validate a model file. Raise `HeuristicsError` if it is invalid.

        Parameters
        ----------
        path : str or path-like
            A file written by `save` or by `heuristics train`.

        Returns
        -------
        Model
            The stored model, without scikit-learn estimators.
        """
        try:
            return cls._from_json(read_json(path))
        except OSError as error:
            reason = error.strerror
        except ValueError, RecursionError:
            reason = "it is not valid JSON"
        except HeuristicsError as error:
            reason = str(error)
        raise HeuristicsError(f"cannot load the model {path}: {reason}")

    def __repr__(self) -> str:
        return f"<Model for {self.target} {self.level}: {', '.join(self.classifiers) or 'no classifiers'}>"

    def _repr_html_(self) -> str:
        return render_model_html(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_functions"}

    @classmethod
    def _from_json(cls, record: Any) -> Model:
        version = get_field(record, "format", int)
        require(version <= FORMAT_VERSION, f"format {version} is newer than {FORMAT_VERSION}: upgrade llvm-heuristics")
        require(version >= 1, f"format {version} is unknown")
        entries = get_field(record, "classifiers", dict)
        classifiers = {kind: Classifier.from_json(entry) for kind, entry in entries.items()}
        target, level = get_field(record, "target", str), get_field(record, "level", str)
        provenance = get_field(record, "provenance", dict)
        require(parse_number(provenance.get("size_weight", 0), "size_weight") >= 0, "'size_weight' is negative")
        for name in ("cold_threshold", "max_slowdown_ratio"):
            parse_number(provenance.get(name, 0), name)
        return cls(target, level, classifiers, provenance)

    def _to_json(self) -> dict[str, Any]:
        """Serialise the fields that affect predictions."""
        classifiers = {kind: classifier.to_json() for kind, classifier in self.classifiers.items()}
        return {"target": self.target, "level": self.level, "classifiers": classifiers}

    @cached_property
    def _functions(self) -> dict[tuple[str, str], ScoreFunction]:
        """The function of each predictor, by kind and role: native code where possible, else Python."""
        predictors = {(kind, "score"): classifier.predictor for kind, classifier in self.classifiers.items()}
        predictors |= {(kind, "gain"): classifier.gain_predictor for kind, classifier in self.classifiers.items()}
        predictors |= {(kind, "cost"): classifier.cost_predictor for kind, classifier in self.classifiers.items()}
        functions: dict[Any, ScoreFunction] = {key: value.predict_row for key, value in predictors.items() if value}
        compilable = {key: value for key, value in predictors.items() if isinstance(value, Predictor)}
        try:
            functions.update(zip(compilable, load_native_functions(list(compilable.values())), strict=True))
        except (HeuristicsError, OSError) as error:
            # There is no linker, or the cache is read-only or mounted noexec. Python gives the same predictions.
            warn(f"the model runs in Python, which is slower: {error}")
        return functions
