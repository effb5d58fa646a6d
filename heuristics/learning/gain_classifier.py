"""A scikit-learn meta-estimator that learns yes/no answers from gains."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data
from threadpoolctl import ThreadpoolController

from heuristics.learning.sample_weights import TrainingSet, fit_weighted
from heuristics.learning.sklearn_conversion import Array
from heuristics.learning.threshold import Splits, choose_threshold, score_out_of_fold

_MIN_MULTITHREADED_ROWS = 200_000
_THREAD_POOLS = ThreadpoolController()


def create_default_estimator() -> Any:
    # No early stopping: it would validate on rows from the same functions that it trains on.
    return HistGradientBoostingClassifier(
        max_leaf_nodes=15, min_samples_leaf=10, l2_regularization=5, max_features=0.5, early_stopping=False
    )


def limit_threads(row_count: int) -> Any:
    """Return a context that runs a small table on one thread, since OpenMP threads spin while they wait."""
    return _THREAD_POOLS.limit(limits=1 if row_count < _MIN_MULTITHREADED_ROWS else None, user_api="openmp")


class GainClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that is fitted to gains, and answers so as to gain most.

    `y` is each row's gain, not its class. A copy of `estimator` is fitted to the signs of the gains, weighted by their
    magnitudes, and the threshold for yes is the one that gains most on held-out rows.

    Parameters
    ----------
    estimator : object, optional
        Anything with `fit` and `predict`. A regressor is fitted to the gains themselves. If it rejects NaN, a missing
        feature is read as 0. The default is histogram gradient boosting.
    threshold : float, optional
        The score of `estimator` above which the answer is yes. By default it is chosen by cross-validation, which
        takes one more fit per fold.
    cv : int, splitter or iterable of splits, default 5
        The folds for choosing the threshold. An integer is their maximum number: they hold out whole groups if `fit`
        is given several, and otherwise consecutive rows.
    random_state : int or RandomState, optional
        The seed for resampling, and for each `random_state` of `estimator` that is unset.

    Attributes
    ----------
    estimator_ : object or None
        The fitted copy of `estimator`. None if there were under 10 rows, or only wins or no wins; the answer is then
        the better constant.
    threshold_ : float
        The threshold in use.
    out_of_fold_scores_ : ndarray
        Each training row's score from the other folds. They are infinite where no cross-validation was possible or
        needed.
    classes_ : ndarray
        `[False, True]`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray
        The column names, if `X` had any.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> sizes, gains = [[1], [9]] * 20, [12.0, -3.0] * 20
    >>> GainClassifier(DecisionTreeClassifier()).fit(sizes, gains).predict([[2], [8]])
    array([ True, False])
    """

    _parameter_constraints: ClassVar = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "threshold": [Interval(Real, None, None, closed="neither"), None],
        "cv": ["cv_object"],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self, estimator: Any = None, *, threshold: float | None = None, cv: Any = 5, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the estimator, and choose the threshold.

        Parameters
        ----------
        X : DataFrame or array-like
            The features. NaN is a missing value.
        y : array-like
            The gain of yes in each row. Booleans, or only the integers 0 and 1, are labels, and count as -1 and 1.
            More distinct integers with no negative one raise `ValueError`, since they may be label-encoded gains.
        groups : array-like, optional
            Each row's project. No project then has more weight than the median one. A search or a cross-validation
            passes its `groups` on only if scikit-learn's metadata routing is enabled.

        Returns
        -------
        GainClassifier
            This classifier.
        """
        self._fit(X, y, groups, needs_answers=False)
        return self

    def cross_fit(self, X: Any, y: Any, groups: Any = None) -> Array:
        """Fit as `fit` does, and return the answers of the cross-validation.

        Parameters
        ----------
        X, y, groups : array-like
            As for `fit`.

        Returns
        -------
        ndarray of bool
            Each row's answer from the estimator and the threshold of the other folds.
        """
        return self._fit(X, y, groups, needs_answers=True)

    def decision_function(self, X: Any) -> Array:
        """Compute how far each row's score is above the threshold.

        Parameters
        ----------
        X : DataFrame or array-like
            The features, in the columns that `fit` was given.

        Returns
        -------
        ndarray of float
            Positive where the answer is yes. For a constant, 1 or -1.
        """
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        if self._predictor is None:
            return np.full(len(rows), 1.0 if self._constant else -1.0)
        with limit_threads(len(rows)):
            return np.asarray(self._predictor.predict_rows(rows) - self.threshold_)

    def predict(self, X: Any) -> Array:
        """Answer each row.

        Parameters
        ----------
        X : DataFrame or array-like
            The features, in the columns that `fit` was given.

        Returns
        -------
        ndarray of bool
            True for yes.
        """
        return self.decision_function(X) > 0

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the share of the oracle's gain that the answers achieve.

        Parameters
        ----------
        X : DataFrame or array-like
            The features.
        y : array-like
            The gains, as for `fit`.
        sample_weight : array-like, optional
            A factor for each row's gain.

        Returns
        -------
        float
            1 for the oracle, which answers yes to exactly the positive gains, 0 for stock LLVM, and negative for a
            net loss. If no gain is positive, 0 without a loss and -1 with one.
        """
        answers, gains = self.predict(X), _convert_gains(y)
        check_consistent_length(answers, gains, sample_weight)
        gains = gains if sample_weight is None else gains * np.asarray(sample_weight)
        achieved_gain, oracle_gain = gains[answers].sum(), gains[gains > 0].sum()
        return float(achieved_gain / oracle_gain if oracle_gain else np.sign(achieved_gain))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    def _fit(self, X: Any, y: Any, groups: Any, *, needs_answers: bool) -> Array:
        """Fit, and return the out-of-fold answers. They are only valid if `needs_answers`."""
        self._validate_params()
        rows, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        gains = _convert_gains(y)
        if y.dtype.kind in "iu" and y.min() >= 0 and len(np.unique(y)) > 2:
            raise ValueError(
                "Only binary classification is supported. y has several non-negative integers and no loss, so it may "
                "be label-encoded gains, as from cross_val_predict with a method other than 'predict', or from an "
                "ensemble: use method='predict', and put an ensemble inside GainClassifier. Pass real gains as floats."
            )
        projects = np.zeros(len(rows)) if groups is None else column_or_1d(groups, input_name="groups")
        check_consistent_length(rows, projects)
        data = TrainingSet.from_gains(rows, gains, projects, getattr(self, "feature_names_in_", None))
        estimator = create_default_estimator() if self.estimator is None else self.estimator
        seed = self.random_state
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)

        with limit_threads(len(rows)):
            self._predictor = fit_weighted(estimator, data, int(seed)) if data.is_classifiable else None
            splits = self._split_rows(data, groups) if needs_answers or self.threshold is None else []
            scores = score_out_of_fold(estimator, data, splits, int(seed))
        self.out_of_fold_scores_ = scores
        self.estimator_ = self._predictor.estimator if self._predictor else None
        self.classes_ = np.array([False, True])
        self._constant = bool(data.gains @ data.weights > 0)
        if self.threshold is not None:
            self.threshold_ = float(self.threshold)
            return scores > self.threshold_
        default_threshold = get_default_threshold(estimator)
        self.threshold_, answers = choose_threshold(scores, data.gains * data.weights, splits, default_threshold)
        return answers

    def _split_rows(self, data: TrainingSet, groups: Any) -> Splits:
        if not isinstance(self.cv, Integral):
            return list(check_cv(self.cv).split(data.rows, data.gains > 0, groups))
        if (project_count := len(set(data.projects))) > 1:
            return list(GroupKFold(min(int(self.cv), project_count)).split(data.rows, groups=data.projects))
        return list(KFold(min(int(self.cv), len(data.rows))).split(data.rows)) if len(data.rows) > 1 else []


def get_default_threshold(estimator: Any) -> float:
    """Return the score that separates the classes: 0 for a margin or a gain, 0.5 for a probability or a label."""
    has_margin = hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba")
    return 0.0 if has_margin or (isinstance(estimator, BaseEstimator) and is_regressor(estimator)) else 0.5


def _convert_gains(y: Any) -> Array:
    values = column_or_1d(y)
    gains: Array = check_array(values, ensure_2d=False, dtype=float, input_name="y")
    return 2 * gains - 1 if values.dtype.kind in "biu" and np.isin(values, (0, 1)).all() else gains
